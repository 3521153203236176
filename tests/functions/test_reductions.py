import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import NUMBERS, axes_of, check, pairs, sample, shapes, tile_sizes, tiny

many = settings(max_examples=2 * settings().max_examples)
PRECISE = tuple(dtype for dtype in NUMBERS if dtype != "f2")


@st.composite
def keywords_for(draw, shape, **optional):
    masks = hnp.broadcastable_shapes(
        shape, max_dims=len(shape), min_side=(0 in shape and 0) or 1, max_side=max((1, *shape))
    )
    masks = masks.filter(lambda s: np.broadcast_shapes(s, shape) == shape)
    choices = {
        "keepdims": st.booleans(),
        "where": masks.map(lambda s: sample(s, "?", 3)),
    } | optional
    return {"axis": draw(axes_of(len(shape))), **draw(st.fixed_dictionaries({}, optional=choices))}


@pytest.mark.parametrize("function", [np.sum, np.prod])
@many
@given(st.data())
def test_sum_and_prod(function, data):
    with tiny(data.draw(tile_sizes)):
        shape = shapes(max_side=7 if function is np.sum else 3)
        pair = data.draw(pairs(shape, PRECISE, writeable=False))
        dtypes = st.sampled_from(["f8", "c16", "i8" if pair[1].dtype.kind != "c" else None])
        keywords = data.draw(keywords_for(pair[1].shape, dtype=dtypes, initial=st.just(2)))
        check(lambda a: function(a, **keywords), pair, close=True)


@pytest.mark.parametrize("function", [np.min, np.max, np.amin, np.amax, np.any, np.all])
@given(st.data())
def test_extremes_and_truth(function, data):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(dtype=(*NUMBERS, "m8[s]"), special=True, writeable=False))
        more = {} if function in (np.any, np.all) else {"initial": st.just(2)}
        keywords = data.draw(keywords_for(pair[1].shape, **more))
        check(lambda a: function(a, **keywords), pair, close=True)


@pytest.mark.parametrize("function", [np.mean, np.var, np.std])
@many
@given(st.data())
def test_moments(function, data):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(dtype=NUMBERS, special=data.draw(st.booleans()), writeable=False))
        more = {"dtype": st.just("c16" if pair[1].dtype.kind == "c" else "f8")}
        if function is not np.mean:
            more |= {"ddof": st.just(1), "correction": st.just(0.5), "mean": st.just(1.5)}
        keywords = data.draw(keywords_for(pair[1].shape, **more))
        if pair[1].dtype.kind != "c" or np.isfinite(pair[1]).all():
            check(lambda a: function(a, **keywords), pair, close=True)


@pytest.mark.parametrize("function", [np.argmin, np.argmax, np.count_nonzero])
@many
@given(st.data())
def test_positions_and_counts(function, data):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(dtype=(*NUMBERS, "m8[s]", "U2"), special=True, writeable=False))
        axis = data.draw(axes_of(pair[1].ndim, several=function is np.count_nonzero))
        keepdims = data.draw(st.booleans())
        check(lambda a: function(a, axis, keepdims=keepdims), pair)


@many
@given(st.data())
def test_any_ufunc_reduces(data):
    ufuncs = [
        np.add,
        np.subtract,
        np.bitwise_xor,
        np.logical_xor,
        np.fmax,
        np.gcd,
        np.equal,
        np.logaddexp,
    ]
    ufunc = data.draw(st.sampled_from(ufuncs))
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(dtype=("?", "i4", "u1", "f8")))
        keywords = data.draw(keywords_for(pair[1].shape, initial=st.sampled_from([1, None])))
        check(lambda a: ufunc.reduce(a, **keywords), pair, close=True)
        check(ufunc.reduce, pair, close=True)


@given(st.data())
def test_out(data):
    function = data.draw(st.sampled_from([np.sum, np.max, np.mean, np.std, np.argmax, np.any]))
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(shapes(min_dims=1, min_side=1), ("i4", "f8")))
        shape = pair[1].shape[1:] + data.draw(st.sampled_from([(), (), (), (2,)]))
        positions = ("i8", "f4") if shape == pair[1].shape[1:] else "i8"  # one fault at a time
        out = data.draw(pairs(shape, ("f8", "f4") if function is not np.argmax else positions))
        result = check(lambda a, o: function(a, axis=0, out=o), pair, out, close=True)
        assert result is None or result is out[0]


@pytest.mark.parametrize("axis", [2, -3, (0, 0), 1.5])
@pytest.mark.parametrize("function", [np.sum, np.mean, np.var, np.argmax, np.count_nonzero])
def test_a_wrong_axis_raises_what_numpy_raises(function, axis):
    values = sample((6, 6), "f8")
    with tiny():
        assert check(lambda a: function(a, axis), (dk.compressed(values), values)) is None


def test_float_sums_meet_the_tolerance_whatever_the_threads():
    values = (np.random.default_rng(0).normal(size=(3000, 70)) + 1000).astype("f4")
    exact = values.astype("g")
    with dk.options(tile_bytes=4096):
        a = dk.compressed(values)
        for function in np.sum, np.mean, np.var:
            for axis in None, 0, 1:
                answers = []
                for threads in 1, 2, 5:
                    with dk.options(threads=threads):
                        answers.append(np.asarray(function(a, axis)))
                assert answers[0].tobytes() == answers[1].tobytes() == answers[2].tobytes()
                np.testing.assert_allclose(answers[0], function(exact, axis), rtol=1e-6)


def test_half_precision_sums_do_not_stall():
    with dk.options(tile_bytes=1024):
        assert dk.ones((5000, 2), "f2", storage="compressed").sum(0)[0] == 5000


def test_an_empty_selection_warns_as_numpy_does():
    with tiny(), np.errstate(all="ignore"):
        a = dk.compressed(np.ones((9, 9)))
        with pytest.warns(RuntimeWarning, match="Mean of empty slice"):
            a.mean(where=False)
        with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
            a.var(axis=0, ddof=9)


@pytest.mark.parametrize("ufunc", [np.gcd, np.hypot])
@pytest.mark.parametrize("rows", [1, 3])
def test_initial_none_starts_from_the_first_element(ufunc, rows):
    values = np.full((rows, 6), -4)
    with tiny(16):
        check(lambda a: ufunc.reduce(a, 0, initial=None), (dk.compressed(values), values))
