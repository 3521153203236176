"""The compiled evaluator and its reductions, against the Python route and against NumPy."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._storage import Strips, expression
from tests.helpers import KERNELS, assert_eq, compiled, kernels, sample

pytestmark = compiled
MANY = settings(max_examples=max(150, settings().max_examples))
SHAPE = 24, 700
TYPES = st.sampled_from(["?", "u1", "i2", "i4", "u8", "i8", "f4", "f4", "f8", "f8", "f2", "c8"])
UNARY = "negative absolute sqrt exp log sin tanh floor sign isnan logical_not square reciprocal"
BINARY = """add subtract multiply divide floor_divide remainder maximum fmin less equal
    logical_and bitwise_and hypot arctan2 power copysign"""
SCALARS = 2, 0, -3, 300, 0.5, 1e30, True, np.float32(1.5), np.int8(3), np.float64(0.1)


@st.composite
def values(draw, dtype=TYPES, shape=SHAPE):
    """Arrays that get each of the encodings, with empty blocks, constant tiles and outliers."""
    rng, dtype = np.random.default_rng(draw(st.integers(0, 99))), np.dtype(draw(dtype))
    kind = draw(st.sampled_from(["few", "sparse", "listed", "noise", "repeats"]))
    if kind == "few":
        return sample(shape, dtype, rng.integers(99), special=draw(st.booleans()))
    flat = {
        "sparse": lambda n: rng.integers(1, 200, n) * (rng.random(n) < 0.2),
        "listed": lambda n: rng.choice(rng.random(20) * 100, n),
        "noise": lambda n: rng.random(n) * 100,
        "repeats": lambda n: np.resize(rng.random(333) * 100, n),
    }[kind](np.prod(shape))
    flat[1000:3300], flat[rng.integers(flat.size, size=3)] = draw(st.sampled_from([0, 7])), 120
    return flat.astype(dtype).reshape(shape)


@st.composite
def programs(draw, depth=3):
    """A function of two arrays."""
    choice = draw(st.integers(0, 5 if depth else 0))
    if choice == 0:
        views = [np.s_[:], np.s_[:], np.s_[:], np.s_[::-1], np.s_[:, ::-1], np.s_[3], np.s_[:, 5:6]]
        which, key = draw(st.integers(0, 1)), draw(st.sampled_from(views))
        return lambda *arrays: arrays[which][key]
    one, other = draw(programs(depth - 1)), draw(programs(depth - 1))
    if choice == 1:
        unary = getattr(np, draw(st.sampled_from(UNARY.split())))
        return lambda *x: unary(one(*x))
    if choice == 2:
        dtype = draw(st.sampled_from(["?", "f4", "f8", ">f4", ">f8"]))
        return lambda *x: one(*x).real.astype(dtype)
    binary, scalar = (
        getattr(np, draw(st.sampled_from(BINARY.split()))),
        draw(st.sampled_from(SCALARS)),
    )
    if choice == 3:
        return lambda *x: np.where(one(*x), other(*x), 2)
    return lambda *x: binary(one(*x), scalar if choice == 4 else other(*x))


def outcome(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = np.array(work())
        except (TypeError, ValueError, OverflowError) as error:
            return type(error), None
    if result.dtype.kind in "fc":  # which of two NaNs comes through depends on NumPy's lanes
        result[np.isnan(result)] = np.nan
    return (result.dtype, result.shape, result.tobytes()), {str(x.message) for x in caught}


@MANY
@given(programs(), values(), values(), st.sampled_from(KERNELS[1:]), st.data())
def test_expressions_have_the_bits_and_warnings_of_the_python_route(program, x, y, name, data):
    storages = st.sampled_from(["compressed", "compressed", "dense"])
    with dk.options(tile_bytes=data.draw(st.sampled_from([2000, 1 << 14]))), kernels(name):
        a, b = dk.compressed(x), dk.asarray(y, storage=data.draw(storages))
        a[2, 10:20] = x[2, 10:20] = 1
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(expression, "_WORTH_STRIPS", 2)
            got = outcome(lambda: program(a, b))
            patch.setattr(expression, "_WORTH_STRIPS", np.inf)
            assert got == outcome(lambda: program(a, b))


@pytest.mark.parametrize("function", [np.exp, np.log, lambda x: np.tanh(x / 7) > 0.5])
@pytest.mark.parametrize("levels", [np.arange(200.0), np.arange(1.0, 9), np.geomspace(1, 9, 30)])
def test_a_function_of_few_values_is_looked_up(function, levels):
    x = np.random.default_rng(0).choice(levels[levels != 100] - levels[0] * 2, 300_000)
    assert outcome(lambda: function(dk.compressed(x))) == outcome(lambda: function(x))
    holed = np.where(x == 0, 1, x)  # a value that a tile could hold, but does not, must not warn
    assert outcome(lambda: dk.compressed(holed) ** -1.5) == outcome(lambda: holed**-1.5)


def test_ordinary_expressions_reach_the_evaluator(monkeypatch):
    x = np.arange(600_000.0).reshape(600, 1000) % 97
    a, stored, store = dk.compressed(x), [], Strips.store
    monkeypatch.setattr(Strips, "store", lambda *args: stored.append(store(*args)))
    for work in (
        lambda a: a * a[::-1] + 2 * a[0] - 1,
        lambda a: np.where(a > 3, np.sqrt(a), 0).astype("f4"),
        lambda a: np.clip(a, 2, 9) ** 2,
    ):
        stored.clear()
        assert_eq(work(a), work(x))
        assert stored


def test_a_deferred_step_keeps_the_error_state_of_its_call():
    a = dk.compressed(np.arange(300_000.0) % 5)
    for _ in range(2):  # the second time from a kept plan
        with np.errstate(divide="ignore"):
            quiet = 1 / a
        assert outcome(lambda: quiet * 0)[1] == {"invalid value encountered in multiply"}  # noqa: B023
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
            1 / a


def test_a_kept_plan_serves_other_operands_and_no_other_call():
    x = (np.arange(3_000_000) % 251).astype("u1")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for shift in range(3):
            a, y = dk.compressed(x + shift), x + shift
            results = [a + 5, a * 0.5, a * 1e300, a[::2] + 5, a + a]
            a[:] = 0
            assert_eq(results, [y + 5, y * 0.5, y * 1e300, y[::2] + 5, y + y])
            with pytest.raises(OverflowError):
                a + 300
        assert np.add(a, 5, dtype="f4").dtype == "f4"
        assert (a + 5).dtype == "u1"


def test_a_kept_plan_tells_equal_times_apart_by_their_units():
    days = np.arange(400_000).astype("M8[D]")
    a = dk.compressed(days)
    for step in np.timedelta64(1, "D"), np.timedelta64(24, "h"), np.timedelta64(1, "D"):
        assert_eq(a + step, days + step)


@pytest.mark.parametrize("code", ["i2", "u8", "f4", "c8"])
def test_a_result_may_have_the_other_byte_order(code):
    x, swapped = sample(SHAPE, code), np.dtype(code).newbyteorder()

    def work(a):
        outs = [np.zeros_like(a, swapped) for _ in range(3)]
        outs[0][...] = a
        np.add(a, 1, out=outs[1])
        np.cumsum(a, 0, out=outs[2])
        return [*outs, a.astype(swapped), (a + 1).astype(swapped) + 1]

    with dk.options(tile_bytes=1 << 16):
        assert_eq(work(dk.compressed(x)), work(x))


def test_a_huge_integer_rounds_as_each_function_rounds_it():
    x, huge = np.arange(1_000_000, dtype="f4"), 2**62 + 2**38 + 1
    for work in lambda a: np.where(a > 0, a, huge), lambda a: a + huge:
        assert_eq(work(dk.compressed(x)), work(x))


REDUCTIONS = {
    "sum": lambda x, axis: x.sum(axis),
    "mean": lambda x, axis: x.mean(axis),
    "var": lambda x, axis: x.var(axis),
    "max": lambda x, axis: x.max(axis),
    "any": lambda x, axis: (x > 100).any(axis),
    "count": lambda x, axis: np.count_nonzero(x > 3, axis),
    "fused": lambda x, axis: (x * x[::-1]).sum(axis),
}


@MANY
@given(st.data())
def test_reductions_depend_on_the_values_alone(data):
    shape = data.draw(st.sampled_from([(6, 40, 70), (3, 2, 2800), (2800, 2, 3), (5, 1120, 3)]))
    x = data.draw(values(st.sampled_from(["?", "i1", "u2", "i8", "f4", "f8"]), shape))
    axis = data.draw(st.sampled_from([None, None, 0, 1, 2, (0, 1), (1, 2), (0, 2)]))
    order, reduction = (
        data.draw(st.permutations(range(3))),
        data.draw(st.sampled_from(list(REDUCTIONS))),
    )

    def run(codec="fast", **options):
        with dk.options(tile_bytes=1 << 13, **options), np.errstate(all="ignore"):
            return REDUCTIONS[reduction](dk.compressed(x, codec=codec).transpose(order), axis)

    got = run(threads=1)
    with np.errstate(all="ignore"):
        assert_eq(
            got,
            REDUCTIONS[reduction](x.transpose(order), axis),
            close=1e-4 if x.dtype == "f4" else 1e-12,
        )
    with kernels(data.draw(st.sampled_from(KERNELS[1:]))):
        others = run(threads=3), run(memory_bytes=2000), run("zstd"), run(fuse=False)
    for other in others:
        np.testing.assert_array_equal(np.array(other), np.array(got))


@given(
    values(st.sampled_from(["f4", "f8"]), (130, 129)),
    st.sampled_from([(), (1,), (3,), (4,)]),
    st.booleans(),
)
def test_products_with_vectors(x, extra, is_finite):
    vectors = [
        np.linspace(-1, 2, n * max([1, *extra]), dtype=x.dtype).reshape(n, *extra) for n in x.shape
    ]
    vectors[1].flat[7] = 1 if is_finite else np.inf
    with dk.options(tile_bytes=1 << 12), np.errstate(all="ignore"):
        a = dk.compressed(x)
        for work in (
            lambda m: m @ vectors[1],
            lambda m: vectors[0].T @ m,
            lambda m: m.T @ vectors[0],
        ):
            assert_eq(work(a), work(x), close=True)


@given(values(st.sampled_from(["i1", "u2", "i4", "u8", "f4", "f8"])), st.sampled_from([0, 1, None]))
def test_running_sums(x, axis):
    with dk.options(tile_bytes=1 << 14):
        for dtype in None, x.dtype:
            got = outcome(lambda dtype=dtype: dk.compressed(x).cumsum(axis, dtype))
            assert got == outcome(lambda dtype=dtype: x.cumsum(axis, dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_running_sums_down_rows_keep_the_first_nan(dtype):
    x = np.full((50, 300), -np.nan, dtype)
    x[0] = np.nan
    with dk.options(tile_bytes=1 << 14):
        assert not np.signbit(dk.compressed(x).cumsum(0)).any()
