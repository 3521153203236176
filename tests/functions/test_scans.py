"""Running totals, differences and stencils, bit for bit against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import (
    FLOATS,
    NUMBERS,
    REALS,
    assert_eq,
    axes_of,
    check,
    pairs,
    sample,
    shapes,
    stored,
    tile_sizes,
    tiny,
)

some_axes = shapes(min_dims=1)
#: For tests that run once for each of many functions.
fewer = settings(max_examples=settings().max_examples // 3)


def operand(data, shape=None, dtype=NUMBERS, **keywords):
    return data.draw(pairs(shape, dtype, writeable=False, **keywords))


def one_axis(data, pair):
    return data.draw(st.integers(-pair[1].ndim, pair[1].ndim - 1))


@pytest.mark.parametrize("function", [np.cumsum, np.cumprod, np.nancumsum, np.nancumprod])
@fewer
@given(data=st.data())
def test_running_totals(function, data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, dtype=(*NUMBERS, "m8[ms]"), special=True)
        axis = data.draw(axes_of(a[1].ndim, several=False))
        dtype = data.draw(st.sampled_from([None, None, "f4", "c8"]))
        check(lambda a: function(a, axis, dtype), a)


@pytest.mark.parametrize("function", [np.cumulative_sum, np.cumulative_prod])
@fewer
@given(data=st.data())
def test_cumulative(function, data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data)
        axis = data.draw(axes_of(a[1].ndim, several=False))
        initial = data.draw(st.booleans())
        got = check(lambda a: function(a, axis=axis, include_initial=initial), a)
        if got is not None:
            out = data.draw(pairs(got.shape, "c16"))
            check(lambda a, out: function(a, axis=axis, out=out, include_initial=initial), a, out)


UFUNCS = (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.fmin, np.hypot, np.equal)
UFUNCS += (np.logical_xor, np.bitwise_or, np.logaddexp, np.gcd)


@given(st.data())
def test_accumulate(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, some_axes, (*NUMBERS, "M8[s]"), special=True)
        axis = one_axis(data, a)
        for ufunc in data.draw(st.lists(st.sampled_from(UFUNCS), min_size=3, max_size=3)):
            check(lambda a, ufunc=ufunc: ufunc.accumulate(a, axis), a)


@given(st.data())
def test_out(data):
    with tiny(data.draw(tile_sizes)):
        a = data.draw(pairs(some_axes, ("u1", "i4", "f4")))
        axis, out = one_axis(data, a), data.draw(pairs(a[1].shape, ("i8", "f4", "f8")))
        check(lambda a, out: a.cumsum(axis, out=out), a, out)
        check(lambda a: np.add.accumulate(a[::-1], axis, out=a), a)


@pytest.mark.parametrize("storage", ["dense", "compressed"])
@pytest.mark.parametrize("shape", [(40, 300), (3, 5000), (3000, 3), (4, 9, 300), (9000,)])
@pytest.mark.parametrize("tile_bytes", [2048, 20_000])
def test_each_way_through_a_block_rounds_as_numpy_does(storage, shape, tile_bytes):
    values = np.random.default_rng(0).normal(1, 0.1, shape).astype("f4")
    with tiny(tile_bytes):
        a = stored(values, storage)
        for axis in range(len(shape)):
            assert_eq(np.cumsum(a, axis), np.cumsum(values, axis))
            assert_eq(np.cumprod(a, axis), np.cumprod(values, axis))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("low, high", [(0, 256), (-100, 100), (60_000, 65_000), (0, 1)])
def test_sums_of_whole_numbers_round_as_floats_do(dtype, low, high):
    values = np.random.default_rng(0).integers(low, high, (60, 400)).astype("f4")
    values[10:30], values[40, 7], values[50:] = 0, 0.5, -0.0
    with tiny(8000):
        check(lambda a: np.cumsum(a, 1, dtype), (dk.compressed(values), values))


@pytest.mark.parametrize("threads", [1, 4])
def test_an_error_in_one_block_stops_those_that_wait_for_it(threads):
    values = np.ones(400)
    values[200:202] = 1e308
    with tiny(threads=threads), np.errstate(over="raise"):
        a = dk.compressed(values)
        with pytest.raises(FloatingPointError):
            np.cumsum(a, out=a)
        assert_eq(a, values)


@given(st.data())
def test_reduceat(data):
    with tiny(data.draw(tile_sizes)):
        shape = shapes(1, min_side=1) | st.sampled_from([(300,), (2, 150), (150, 2)])
        a = operand(data, shape, ("?", "u1", "i8", "f8"))
        axis = one_axis(data, a)
        starts = data.draw(st.lists(st.integers(0, a[1].shape[axis] - 1), max_size=30))
        starts = np.array(sorted(starts) if data.draw(st.booleans()) else starts, int)
        ufunc = data.draw(st.sampled_from([np.add, np.maximum, np.subtract, np.logical_or]))
        check(lambda a: ufunc.reduceat(a, starts, axis), a, close=True)
        out = data.draw(pairs(np.add.reduceat(a[1], starts, axis).shape, "f8"))
        check(lambda a, out: np.add.reduceat(a, starts, axis, out=out), a, out, close=True)


@given(st.data())
def test_outer(data):
    with tiny(data.draw(tile_sizes)):
        a, b = operand(data, shapes(max_dims=2)), operand(data, shapes(max_dims=2, max_side=4))
        check(np.subtract.outer, a, b)
        check(lambda a: np.divmod.outer([1, 2], a), a)
        check(lambda a: np.add.outer(a, 3, dtype="c16"), a)


@given(st.data())
def test_diff(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, some_axes, (*NUMBERS, "M8[s]"))
        axis, n = one_axis(data, a), data.draw(st.integers(0, 7))
        check(lambda a: np.diff(a, n, axis), a)
        check(lambda a: np.diff(a, n, axis, prepend=0, append=a), a)
        check(np.ediff1d, a)
        check(lambda a, b: np.ediff1d(a, b, [1, 2]), a, operand(data))


@given(st.data())
def test_gradient(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, shapes(1, min_side=2), (*REALS, "c16", "M8[s]"))
        axis, edge_order = one_axis(data, a), data.draw(st.integers(1, 2))
        check(lambda a: np.gradient(a, edge_order=edge_order), a)
        check(lambda a: np.gradient(a, 0.3, axis=(axis,)), a)
        steps = st.lists(st.sampled_from([3, 3, 3, 7]), min_size=7, max_size=7)
        x = np.cumsum(data.draw(steps))[: a[1].shape[axis]] * data.draw(st.sampled_from([1, 0.25]))
        x = dk.compressed(x), x
        check(lambda a, x: np.gradient(a, x, axis=axis, edge_order=edge_order), a, x)


@given(st.data())
def test_trapezoid(data):
    with tiny(data.draw(tile_sizes)):
        y = operand(data, some_axes, REALS)
        axis = one_axis(data, y)
        x = operand(data, data.draw(st.sampled_from([y[1].shape, (y[1].shape[axis],)])), REALS)
        check(lambda y: np.trapezoid(y, dx=0.1, axis=axis), y, close=True)
        check(lambda y, x: np.trapezoid(y, x, axis=axis), y, x, close=True)


@given(st.data())
def test_unwrap(data):
    with tiny(data.draw(tile_sizes)):
        p = operand(data, some_axes, REALS, special=True)
        axis, discont = one_axis(data, p), data.draw(st.sampled_from([None, 1, 5.5]))
        period = data.draw(st.sampled_from([2 * np.pi, 4, 5, 2.0]))
        check(lambda p: np.unwrap(p, discont, axis, period=period), p)


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@fewer
@given(data=st.data())
def test_sliding_products(function, data):
    with tiny(data.draw(tile_sizes)):
        dtypes = ("?", "i4", *FLOATS, "c16")
        a = operand(data, shapes(1, 1, max_side=40), dtypes, special=True)
        v = operand(data, shapes(1, 1, max_side=14), dtypes)
        for mode in "full", "same", "valid":
            check(lambda a, v, mode=mode: function(a, v, mode), a, v, close=True)
            check(lambda a, v, mode=mode: function(v, a, mode), a, v, close=True)


CASES = {
    "axis": lambda a: np.cumsum(a, 2),
    "axes": lambda a: np.cumsum(a, (0,)),
    "no axis": lambda a: np.add.accumulate(a, None),
    "axis in a tuple": lambda a: np.add.accumulate(a, (1,)),
    "scalar": lambda a: np.add.accumulate(a[0, 0, ...]),
    "unary": lambda a: np.sqrt.accumulate(a),
    "out shape": lambda a: np.cumsum(a, 0, out=a.T),
    "out list": lambda a: np.cumsum(a, 0, out=[]),
    "negative power": lambda a: np.power.accumulate(a - 20, out=a),
    "reduceat outside": lambda a: np.add.reduceat(a, [0, 5]),
    "reduceat negative": lambda a: np.add.reduceat(a, [-1]),
    "reduceat 2-d": lambda a: np.add.reduceat(a, [[1]]),
    "reduceat floats": lambda a: np.add.reduceat(a, np.ones(2)),
    "reduceat nothing": lambda a: np.add.reduceat(a, []),
    "outer unary": lambda a: np.sqrt.outer(a, a),
    "diff order": lambda a: np.diff(a, -1),
    "diff scalar": lambda a: np.diff(a[0, 0, ...]),
    "diff misfit": lambda a: np.diff(a, prepend=[1]),
    "gradient short": lambda a: np.gradient(a[:1]),
    "gradient order": lambda a: np.gradient(a, edge_order=3),
    "gradient spacings": lambda a: np.gradient(a, 1, 2, 3),
    "gradient misfit": lambda a: np.gradient(a, [1, 2], axis=0),
    "gradient 2-d spacing": lambda a: np.gradient(a, a, axis=0),
    "gradient of each axis": lambda a: np.gradient(a, 2, [0, 1, 3, 4, 8, 9]),
    "trapezoid axis": lambda a: np.trapezoid(a, axis=2),
    "convolve 2-d": lambda a: np.convolve(a, [1]),
    "convolve mode": lambda a: np.convolve(a[0], [1], "wide"),
    "convolve scalar": lambda a: np.convolve(a[0], 2),
}


@pytest.mark.parametrize("case", CASES)
def test_special_and_bad_arguments(case):
    with tiny():
        values = sample((5, 6), "i8", 3)
        check(CASES[case], (dk.compressed(values), values))


def test_an_infinity_convolved_with_one_complex_tap():
    x, tap = np.array([np.inf], "f4"), np.array([0.6 + 1.4j])
    with tiny(8):
        check(np.convolve, (dk.compressed(x), x), (dk.asarray(tap), tap), close=True)
