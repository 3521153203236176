"""Masks and integer arrays as indices, against NumPy."""

import operator

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import EVERY_KIND, check, pairs, sample, shapes, stored, tile_sizes, tiny

MORE = settings(max_examples=5 * settings().max_examples)
#: Budgets so small that a few dozen elements take the paths for arrays larger than memory.
budgets = st.sampled_from([{}, {"work_bytes": 64}, {"work_bytes": 1024}])


def dressed(draw, values):
    """Return an array as the two sides get it: a list, an ndarray or a DuckArray."""
    form = draw(st.sampled_from(["ndarray", "list", "compressed", "dense", "transposed"]))
    if form == "list":
        return values.tolist(), values.tolist()
    if form == "transposed":
        return stored(values.T.copy(), "compressed").T, values
    return values if form == "ndarray" else stored(values, form), values


@st.composite
def indices(draw, shape):
    """Draw an advanced index for both sides. Now and then it is a wrong one."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    common = draw(shapes(0, 2, max_side=9))
    wrong = draw(st.integers(0, 11)) == 7
    kinds = ["array", "array", "slice", "all", "int", "mask", "new", "bool", "ellipsis"]
    items, axis, advanced = [], 0, False
    while not advanced or (axis < len(shape) and draw(st.integers(0, 4))):
        kind = draw(st.sampled_from(kinds if axis < len(shape) else ["bool"]))
        length = shape[axis] if axis < len(shape) else 1
        advanced |= kind in ("array", "mask", "bool")
        if kind == "array":
            own = [n if rng.random() < 0.7 else 1 for n in common][rng.integers(4) // 3 :]
            values = np.asarray(rng.integers(-length, max(length, 1) + wrong, own))
            if rng.random() < 0.3:
                values = np.sort(abs(values) % max(length, 1), None).reshape(own)
            items.append(dressed(draw, values.astype(rng.choice(["i8", "i1", ">i4", "u8"]))))
        elif kind == "mask":
            own = list(shape[axis : axis + draw(st.integers(1, 3))])
            own[-1] += wrong
            values = np.asarray(rng.random(own) < rng.choice([0.1, 0.5, 0.5, 1]))
            items.append(dressed(draw, values))
            axis += len(own) - 1
            common = (int(values.sum()),)
        elif kind == "bool":
            items.append(dressed(draw, np.array(rng.random() < 0.8)))
        elif kind == "ellipsis":
            if wrong or not any(item is ... for item, _ in items):
                items.append((..., ...))
                axis += draw(st.integers(0, len(shape) - axis))
        else:
            item = {"slice": draw(st.slices(length)), "all": slice(None), "new": None}.get(
                kind, int(rng.integers(-length, max(length, 1) + wrong))
            )
            items.append((item, item))
        axis += kind not in ("new", "bool", "ellipsis")
    ours, theirs = zip(*items, strict=True)
    return (ours[0], theirs[0]) if len(items) == 1 and draw(st.booleans()) else (ours, theirs)


def selected_shape(array, index):
    try:
        return np.shape(array[index])
    except (IndexError, OverflowError):
        return ()


def side(array, pair):
    return pair[0] if isinstance(array, dk.DuckArray) else pair[1]


@MORE
@given(st.data())
def test_get(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(shapes(0, 4), EVERY_KIND, writeable=False))
        index = data.draw(indices(pair[1].shape))
        check(lambda a: a[side(a, index)], pair)


@MORE
@given(st.data())
def test_set(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(shapes(0, 4), EVERY_KIND))
        index = data.draw(indices(pair[1].shape))
        shape = selected_shape(pair[1], index[1])
        shape = data.draw(st.sampled_from([shape, shape, shape[1:], (), (1, *shape), (2,)]))
        dtype = pair[1].dtype
        if dtype.kind in "if":
            dtype = data.draw(st.sampled_from([dtype, "i2", "f4"]))
        values = sample(shape, dtype, 5)
        value = dressed(data.draw, values) if values.dtype.kind in "biuf" else (values, values)
        check(lambda a: operator.setitem(a, side(a, index), side(a, value)), pair)


@settings(max_examples=2 * settings().max_examples)
@given(st.data(), st.sampled_from([np.add, np.add, np.maximum, np.power, np.subtract, np.negative]))
def test_ufunc_at(data, ufunc):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(dtype=("i1", "i8") if ufunc is np.power else ("i1", "f4", ">f8")))
        basic = st.sampled_from([(), ..., 0, slice(1, None), (..., -1)]).map(lambda x: (x, x))
        index = data.draw(indices(pair[1].shape) if data.draw(st.integers(0, 4)) else basic)
        shape = selected_shape(pair[1], index[1])
        shape = data.draw(st.sampled_from([shape, shape, shape[1:], (), (2,)]))
        value = dressed(data.draw, sample(shape, "i1" if ufunc is np.power else "f4", 5))
        operands = [value] * (ufunc.nin - 1)
        check(lambda a: ufunc.at(a, side(a, index), *[side(a, x) for x in operands]), pair)
