"""Reductions of values that punish a regrouping, against NumPy or a wider precision."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import STORAGES, axes_of, sample, shapes, stored, tile_sizes, tiny

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each = pytest.mark.parametrize
MOMENTS = np.sum, np.mean, np.var, np.std, np.nansum, np.nanmean, np.nanvar, np.nanstd


def assert_each_close(got, want, rtol, note=""):
    """Hold every element to `rtol` of its own size. `want` may have a wider dtype."""
    got = np.asarray(got)
    np.testing.assert_allclose(got, np.asarray(want).astype(got.dtype), rtol, err_msg=note)


def exactly(values):
    return values.astype(np.promote_types(values.dtype, "f8"))


@each("storage", STORAGES)
@each("dtype", ["f4", "f8", "c16"])
@each("head, rest", [(0, 2), (np.inf, 0.5), (-np.inf, -0.5), (2, 2), (1e30, 0)])
def test_a_long_product_ends_where_numpys_does(storage, dtype, head, rest):
    values = np.full((5001, 3), rest, dtype)
    values[0] = head
    with tiny(12_000):
        a = stored(values, storage)
        for function, axis in itertools.product([np.prod, np.nanprod], [None, 0]):
            got, want = np.asarray(function(a, axis)), function(values, axis)
            np.testing.assert_array_equal(np.isfinite(got), np.isfinite(want))
            if want.dtype.kind == "f" or np.isfinite(want).all():
                np.testing.assert_array_equal(got, want)


@settings(max_examples=3 * settings().max_examples)
@given(st.data(), st.sampled_from(["f4", "f8"]), st.sampled_from(STORAGES))
def test_products_overflow_and_vanish_in_numpys_order(data, dtype, storage):
    large = 2.0 ** (np.finfo(dtype).maxexp * 5 // 8)
    choices = [0, 1, -1, large, -large, 1 / large, np.inf]
    shape = data.draw(shapes(1, min_side=1))
    rng, fill = np.random.default_rng(data.draw(st.integers(0, 999))), data.draw(st.integers(0, 6))
    values = np.where(rng.random(shape) < 0.7, choices[fill], rng.choice(choices, shape))
    values, order = values.astype(dtype), data.draw(st.permutations(range(len(shape))))
    keywords = data.draw(st.fixed_dictionaries({}, optional={"initial": st.sampled_from(choices)}))
    axis = data.draw(axes_of(len(shape)))
    if isinstance(axis, int) and data.draw(st.booleans()):
        keywords["where"] = sample(values.transpose(order).shape, "?")
    with tiny(data.draw(tile_sizes)):
        sparse = storage == "sparse"
        a = dk.sparse(values, fill_value=choices[fill]) if sparse else stored(values, storage)
        got, want = (x.transpose(order)[::-1].prod(axis, **keywords) for x in (a, values))
    np.testing.assert_array_equal(got, want)


def columns(kind, shape, dtype):
    noise = np.random.default_rng(0).random(shape)
    values = {
        "offset": 300 + noise,
        "far": 1e5 + 10 * noise if dtype != "f2" else 900 + 10 * noise,
        "two values": np.where(noise < 0.2, 0.1, 0.7),
    }[kind]
    return (values * (1 + 0.3j) if dtype == "c8" else values).astype(dtype)


@each("kind", ["offset", "far", "two values"])
@each(
    "shape, order, dtype, storage",
    [
        ((300_001, 2), "C", "f4", "compressed"),
        ((600_001, 2), "C", "f4", "dense"),
        ((100_001, 3), "C", "f4", "sparse"),
        ((3, 100_001), "F", "f4", "compressed"),
        ((2, 150_001), "C", ">f4", "compressed"),
        ((3, 40_001, 3), "C", "f4", "compressed"),
        ((1001, 300), "C", "f4", "compressed"),
        ((100_001, 2), "C", "c8", "compressed"),
        ((300_001, 2), "C", "f2", "compressed"),
    ],
)
def test_long_lanes_meet_the_tolerance(kind, shape, order, dtype, storage):
    values = np.asarray(columns(kind, shape, dtype), order=order)
    a, exact = stored(values, storage), exactly(values)
    rtol, longest = 1e-3 if dtype == "f2" else 1e-6, int(np.argmax(shape))
    for function, axis in itertools.product(MOMENTS, {None, longest, (0, 1)}):
        assert_each_close(function(a, axis), function(exact, axis), rtol, f"{function} {axis}")
    mask = np.random.default_rng(1).random(shape) < 0.9
    for function in MOMENTS[:3]:
        want = function(exact, longest, where=mask)
        assert_each_close(function(a, longest, where=mask), want, rtol, str(function))
    holed = np.where(mask, values, values.dtype.type(np.nan))
    for function in MOMENTS[4:7]:
        want = function(exactly(holed), longest)
        assert_each_close(function(stored(holed, storage), longest), want, rtol, str(function))
    if dtype != "f2":  # whose sums are out of its range
        for order, axis in (None, None), (2, longest), (1, longest), (3, longest):
            want = np.linalg.norm(exact, order, axis)
            assert_each_close(np.linalg.norm(a, order, axis), want, rtol, f"norm {order}")
        want = np.average(exact, longest, abs(exact))
        assert_each_close(np.average(a, longest, abs(a)), want, rtol)


@each("storage", STORAGES)
@each("dtype", ["f4", "f8", "c8"])
@each("signs", [[1, -1] * 300, [-1] + [0] * 299 + [1, 1] + [0] * 298, [1] * 301 + [-1] * 299])
def test_partial_sums_that_overflow_do_no_harm(storage, dtype, signs):
    if np.finfo("g").maxexp == np.finfo(dtype).maxexp:
        pytest.skip("this machine has no wider float")
    signs, large = np.repeat(signs, 2).reshape(-1, 2), np.ldexp(1.0, np.finfo(dtype).maxexp - 1)
    with tiny(800):
        a = stored((signs * large).astype(dtype), storage)
        for function in np.sum, np.mean, np.std, np.nansum, np.nanmean, np.nanstd:
            for axis in None, 0:
                want = function(signs, axis) * large
                assert_each_close(function(a, axis), want, 1e-6, f"{function} {axis}")
        assert_each_close(a.var(0), [np.inf] * 2, 0)


def test_a_sum_that_does_overflow_says_so():
    with tiny():
        a = dk.full(99, 1e38, "f4", storage="compressed")
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert a.sum() == np.inf
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            a.sum()


@each("function", [np.prod, np.sum, np.std, np.linalg.norm])
def test_no_answer_depends_on_the_threads(function):
    values = 1 + np.random.default_rng(0).normal(size=(40_000, 3)).astype("f4") / 100
    values[:2, 2] = 3e38
    with tiny(4096):
        a, answers = dk.compressed(values), set()
        for threads in 1, 2, 5:
            with dk.options(threads=threads):
                answers.add(function(a, axis=0).tobytes())
    assert len(answers) == 1
