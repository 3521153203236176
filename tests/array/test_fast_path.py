"""The compiled ``a[key]``, ``a[key] = value`` and ``np.asarray(a)``, against the general ones."""

import sys
import warnings

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._array.conversion import to_array
from duckdarray._array.indexing import get_item, set_item
from tests.helpers import EVERY_KIND, assert_eq, compiled, pairs, sample, shapes, tiny

pytestmark = compiled
MANY = settings(max_examples=max(400, settings().max_examples))
TILES = st.sampled_from([64, 200, 1000, 1 << 14])


@st.composite
def keys(draw, shape):
    """Integers, slices and integer arrays in any mixture, now and then out of bounds."""
    count, items = draw(st.integers(1, 4)), []
    for length in shape[: draw(st.integers(0, len(shape)))]:
        number = st.integers(-length, length - 1) | st.integers(-length - 1, length)
        sizes = st.sampled_from([(count,), (count,), (1,), (2, 1)])
        array = hnp.arrays(st.sampled_from(["i8", "i1", ">i4"]), sizes, elements=number)
        lists = array.map(np.ndarray.tolist)
        items.append(draw(number | number.map(np.int16) | st.slices(length) | array | lists))
    for extra in draw(st.sampled_from([[], [], [None], [...], [..., None]])):
        items.insert(draw(st.integers(0, len(items))), extra)
    return items[0] if len(items) == 1 and draw(st.booleans()) else tuple(items)


def outcome(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except (IndexError, OverflowError, TypeError, ValueError) as error:
            result = type(error)
    return result, {warning.category for warning in caught}


def facts(array):
    steps = [step for step, n in zip(array.strides, array.shape, strict=True) if n > 1]
    return array.shape, array.dtype, array.size and steps, array.flags.writeable


@MANY
@given(st.data())
def test_reads(data):
    with tiny(data.draw(TILES)):
        duck, values = data.draw(pairs(shapes(1, 3, 1, 12), EVERY_KIND, "compressed", True))
        duck.flags.writeable = data.draw(st.booleans())
        key = data.draw(keys(duck.shape))
        fast, general, want = (
            outcome(*call, key)[0]
            for call in ([duck.__getitem__], [get_item, duck], [values.__getitem__])
        )
        assert_eq(fast, want)
        if isinstance(want, np.ndarray):
            assert (facts(fast), fast.storage) == (facts(general), general.storage)
            assert fast.base is general.base
            for copy in None, True:
                one, other = fast.__array__(copy=copy), to_array(fast, copy=copy)
                assert facts(one) == facts(other)


@MANY
@given(st.data())
def test_writes(data):
    with tiny(data.draw(TILES)):
        duck, values = data.draw(pairs(shapes(1, 3, 1, 12), EVERY_KIND, "compressed", True))
        twin, key = duck.copy(), data.draw(keys(duck.shape))
        shape = getattr(outcome(values.__getitem__, key)[0], "shape", (2,))
        shape = data.draw(st.sampled_from([shape, shape, shape[1:], (), (1, *shape), (13,)]))
        new = sample(shape, data.draw(st.sampled_from([duck.dtype, "i8", "f4"])), 1)
        numbers = [3, -1, 300, 2.5, True, 1j, np.nan, np.float32(2), np.int64(-300)]
        new = data.draw(st.sampled_from([new, new, new.T.copy().T, dk.compressed(new), *numbers]))
        fast = outcome(duck.__setitem__, key, new)
        assert fast == outcome(set_item, twin, key, new)
        assert np.asarray(duck).tobytes() == np.asarray(twin).tobytes() or duck.dtype.char in "gV"
        if fast[0] is None:
            outcome(values.__setitem__, key, np.asarray(new) if type(new) is dk.DuckArray else new)
        assert_eq(duck, values)


def python_calls(work):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        work()
    finally:
        sys.setprofile(None)
    return names


ROWS = np.array([5, 700, 5])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "key", [3, (3, -4), np.s_[:, 7], np.s_[90:9:-2, None, 5:70], ROWS, (ROWS, ROWS % 7), [4, 2]]
)
def test_plain_keys_stay_out_of_python(key, order):
    values = np.asarray(sample((1000, 400), "f8"), order=order)
    a = dk.compressed(values)
    new = values[key].copy()
    a[key] = new
    assert len(python_calls(lambda: np.asarray(a[key]))) < 13
    assert len(python_calls(lambda: a.__setitem__(key, new))) < 9
    assert len(python_calls(lambda: np.asarray(a[values[:, 0] > 7, 0]))) > 50
