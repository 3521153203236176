"""``map_blocks`` and ``map_overlap``, against the same function on the whole array."""

import doctest
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import assert_eq, budgets, pairs, peak_bytes, sample, shapes, tiny

PADS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "wrap": "wrap"}
PADS |= {"constant": "constant", "grid-wrap": "wrap", "none": None}


def reach(x, depths):
    """Depend on every element within `depths`, and tell left from right."""
    for axis, depth in enumerate(depths):
        x = sum(
            (step + 20) * np.roll(x.astype(int), step, axis) for step in range(-depth, depth + 1)
        )
    return x


@settings(max_examples=4 * settings.default.max_examples)
@given(st.data())
def test_overlap(data):
    with budgets(data), dk.options(codec=data.draw(st.sampled_from(["fast", "zstd"]))):
        a, x = data.draw(pairs(shapes(1, 3, 1, 11), ("u1", "i8", ">i4"), writeable=False))
        depths = [data.draw(st.sampled_from([0, 1, 2, 5])) for _ in x.shape]
        modes = [data.draw(st.sampled_from(list(PADS)[:-1])) for _ in x.shape]
        got = dk.map_overlap(reach, a, depth=depths, boundary=modes, cval=7, depths=depths)
    for axis, mode in enumerate(modes):
        widths = [(depths[axis] * (i == axis),) * 2 for i in range(x.ndim)]
        x = np.pad(x, widths, PADS[mode], **{"constant_values": 7} if mode == "constant" else {})
    inner = tuple([slice(d, n - d) for d, n in zip(depths, x.shape, strict=True)])
    assert_eq(got, reach(x, depths)[inner])


@given(st.data())
def test_without_a_boundary_the_function_sees_the_ends(data):
    def slope(x, y):
        return np.gradient(x, axis=-1) * y

    with budgets(data):
        a, x = data.draw(pairs(shapes(1, 3, 2, 12), "f8"))
        b, y = data.draw(pairs(x.shape[-1:], "i4"))
        assert_eq(dk.map_overlap(slope, a, b, depth={-1: 1}, boundary="none"), slope(x, y))


@given(st.data())
def test_blocks_broadcast_and_are_the_functions_own(data):
    def spoil(x, y, scale, shift):
        result = x * scale + y + shift
        x[...] = y[...] = 1
        return result

    with budgets(data):
        a, x = data.draw(pairs(dtype=("i4", "f4"), writeable=False))
        b, y = data.draw(pairs(x.shape[1:], "f4"))
        assert_eq(dk.map_blocks(spoil, a, b, 2, shift=1), np.asarray(x * 2 + y + 1))
        assert_eq((a, b), (x, y))


@given(st.data())
def test_whole_axes_may_change_or_go(data):
    with budgets(data):
        a, x = data.draw(pairs(shapes(1, 3, 1, 9), "i8"))
        axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
        for func in np.sort, np.diff, np.sum, lambda v, axis: v.repeat(2, axis):
            got = dk.map_blocks(func, a, whole=axis, axis=axis)
            assert_eq(got, np.asarray(func(x, axis=axis)))


def test_dtypes():
    with tiny():
        a = dk.compressed(np.arange(40))
        assert_eq(dk.map_blocks(np.sqrt, a, dtype="f4"), np.sqrt(np.arange(40)).astype("f4"))
        with pytest.raises(TypeError, match="give dtype="):
            dk.map_blocks(lambda x: x / 2 if x[0] else x, a)


@pytest.mark.parametrize(
    ("func", "keywords", "error", "words"),
    [
        (abs, {"depth": -1}, ValueError, "negative"),
        (abs, {"depth": 1.5}, TypeError, "whole number"),
        (abs, {"depth": (1, 1, 1)}, ValueError, "3 entries"),
        (abs, {"depth": {2: 1}}, ValueError, "axis 2"),
        (abs, {"depth": 1, "boundary": "periodic"}, ValueError, "'wrap'"),
        (abs, {"depth": 10**6}, dk.DensifyError, "margins"),
        (lambda x: x[1:-1], {"depth": 1}, ValueError, "made shape"),
        (np.sum, {"depth": 0}, ValueError, "made shape"),
        (np.modf, {"depth": 1}, TypeError, "one array"),
        (lambda x: x.astype(object), {"depth": 1}, TypeError, "dtype object"),
        (lambda x: 1 / 0, {"depth": 1}, ZeroDivisionError, "zero"),
        (None, {"depth": 1}, TypeError, "function"),
    ],
)
def test_mistakes_are_named(func, keywords, error, words):
    with tiny(), pytest.raises(error, match=words):
        dk.map_overlap(func, dk.compressed(np.ones((9, 9))), **keywords)


def test_blocks_run_at_once():
    both = threading.Barrier(2, timeout=30)

    def meet(x):
        return x + both.wait() * 0

    with tiny(threads=2):
        assert_eq(dk.map_blocks(meet, dk.compressed(np.arange(16))), np.arange(16))


@pytest.mark.parametrize("codec", ["fast", "zstd"])
def test_memory_is_bounded_where_one_plane_is_not(codec):
    values = np.tile(sample((2, 100, 1500), "f8"), (1, 6, 1))
    with dk.options(tile_bytes="64KiB", work_bytes="4MiB", max_dense_bytes=0, threads=1):
        a, found = dk.compressed(values, codec=codec), []
        peak = peak_bytes(lambda: found.append(dk.map_overlap(np.signbit, a, depth=1)))
    assert peak < (6 << 20) + found[0].stored_nbytes < values[0].nbytes
    assert_eq(found[0], np.signbit(values))


@pytest.mark.parametrize("function", [dk.map_blocks, dk.map_overlap, dk.DuckArray.as_ndarray])
def test_docstrings(function):
    (test,) = doctest.DocTestFinder().find(function, "", globs={"np": np})
    assert doctest.DocTestRunner().run(test) == (0, len(test.examples))
