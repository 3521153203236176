"""A result is a view exactly when NumPy's is, on every storage."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    STORAGES,
    assert_eq,
    check,
    pairs,
    sample,
    shapes,
    stored,
    tile_sizes,
    tiny,
)

#: Each takes an array and two small integers, which may be out of range.
VIEWS = {
    "array_split": lambda a, i, j: np.array_split(a, 3, i),
    "atleast": lambda a, i, j: [f(a) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)],
    "broadcast_to": lambda a, i, j: np.broadcast_to(a, (i + 1, *a.shape)),
    "diagonal": lambda a, i, j: [a.diagonal(i, j), np.linalg.diagonal(a, offset=i)],
    "dsplit": lambda a, i, j: np.dsplit(a, [i, j]),
    "expand_dims": lambda a, i, j: np.expand_dims(a, (i, j)),
    "flatten": lambda a, i, j: a.flatten("CFAK"[i]),
    "flip": lambda a, i, j: [np.flip(a), np.flip(a, i or None)],
    "fliplr": lambda a, i, j: [np.flipud(a), np.fliplr(a)],
    "getfield": lambda a, i, j: a.getfield("u1", i + 1),
    "hsplit": lambda a, i, j: np.hsplit(a, [1, j]),
    "matrix_transpose": lambda a, i, j: [a.mT, np.linalg.matrix_transpose(a)],
    "moveaxis": lambda a, i, j: np.moveaxis(a, i, j),
    "parts": lambda a, i, j: [a.real, a.imag, a.conj()],
    "ravel": lambda a, i, j: a.ravel("CFAK"[i]),
    "reshape": lambda a, i, j: a.reshape(-1, j + 3, order="CFAK"[i]),
    "reshape, copy": lambda a, i, j: np.reshape(a, a.shape[::-1], copy=[None, True, False][i]),
    "rollaxis": lambda a, i, j: np.rollaxis(a, i, j),
    "rot90": lambda a, i, j: np.rot90(a, i, (j, 0)),
    "sliding_window_view": lambda a, i, j: sliding_window_view(a, 2, i),
    "split": lambda a, i, j: np.split(a, j + 3, i),
    "squeeze": lambda a, i, j: [a.squeeze(), np.squeeze(a[None], i)],
    "swapaxes": lambda a, i, j: a.swapaxes(i, j),
    "transpose": lambda a, i, j: [a.T, np.permute_dims(a), a.transpose(np.roll(range(a.ndim), i))],
    "unstack": lambda a, i, j: np.unstack(a, axis=i),
    "view": lambda a, i, j: [a.view(), a.view(["u1", "i2", "V8", ("u1", (2,))][i])],
    "vsplit": lambda a, i, j: np.vsplit(a, [i]),
}


def listed(result):
    return list(result) if isinstance(result, (list, tuple)) else [result]


@pytest.mark.parametrize("name", VIEWS)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_views_are_numpys(name, data):
    with tiny(data.draw(tile_sizes)):
        duck, array = data.draw(pairs(shapes(max_side=4), EVERY_KIND))
        i, j = data.draw(st.integers(-2, 2)), data.draw(st.integers(-2, 2))
        if data.draw(st.integers(0, 3)) == 3:
            duck.flags.writeable = array.flags.writeable = False
        results = check(lambda a: VIEWS[name](a, i, j), (duck, array))
        if results is None:
            return
        for got, want in zip(listed(results), listed(VIEWS[name](array, i, j)), strict=True):
            if isinstance(want, np.ndarray) and want.size:
                assert np.shares_memory(got, duck) == np.shares_memory(want, array)
                for flag in "WRITEABLE", "C_CONTIGUOUS", "F_CONTIGUOUS":
                    assert got.flags[flag] == want.flags[flag], flag
                value = sample(want.shape, want.dtype, 5) if want.dtype != "V8" else b"\0" * 8
                if array.dtype == want.dtype or array.dtype.kind in "iu":
                    check(lambda a, v=value: a.__setitem__(..., v), (got, want))
                    assert_eq(duck, array)


@pytest.mark.parametrize("name", VIEWS)
def test_every_view_succeeds_on_a_cube(name):
    values = sample((4, 4, 4), "f8")
    with tiny():
        function, pair = VIEWS[name], (dk.compressed(values), values)
        results = [check(lambda a, n=n: function(a, *n), pair) for n in ((0, 1), (1, 0), (1, 1))]
    assert any(result is not None for result in results)


@pytest.mark.parametrize("storage", STORAGES)
def test_broadcast_arrays_gives_read_only_views(storage):
    values = sample((4, 1), "f8")
    with tiny(8):
        a = stored(values, storage)
        wide, _ = check(lambda a: np.broadcast_arrays(a, [1, 2, 3]), (a, values))
        a[0] = 77
        assert wide[0, 2] == 77
        with pytest.raises(ValueError, match="read-only"):
            wide[0, 0] = 1
        assert np.broadcast_arrays(a, 1)[0] is a


@given(st.data())
def test_facts(data):
    with tiny():
        a = data.draw(pairs())
        for function in np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.common_type:
            check(function, a)
        check(lambda a: [np.can_cast(a, "f4"), np.result_type(a, 1.0), np.size(a, 0)], a)


@given(st.data())
def test_sharing_of_memory(data):
    with tiny():
        a = data.draw(pairs((6, 8), ("u1", "f8", "c16")))
        one, other = (data.draw(st.tuples(st.slices(6), st.slices(8))) for _ in range(2))
        for function in np.shares_memory, np.may_share_memory:
            check(lambda a, f=function: [f(a[one], a[other]), f(a.real, a[other].imag)], a)
            check(lambda a, f=function: [f(a, a.copy()), f(np.ones(3), a), f(a, a, max_work=-7)], a)


def test_a_dense_array_shares_with_the_ndarray_that_it_wraps():
    values = np.arange(6)
    assert np.shares_memory(dk.asarray(values, storage="dense")[2:], values)
    assert not np.shares_memory(dk.compressed(values), values)


def test_views_of_a_vast_array_cost_nothing():
    a = dk.zeros((100_000, 100_000), storage="compressed")
    with dk.profile() as profile:
        view = sliding_window_view(np.rot90(a).T.reshape(1000, 100, -1), 5, 2)
    assert view.shape == (1000, 100, 99_996, 5)
    assert np.may_share_memory(view, a)
    assert profile.to_dict()["decode"]["count"] == 0


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("tile_bytes", [64, 1 << 20])
@pytest.mark.parametrize("key", [np.s_[:, 1], np.s_[::-2, 0], np.s_[3], np.s_[1:, ::2]])
def test_numpys_as_strided_finds_the_elements_that_the_strides_say(storage, tile_bytes, key):
    def windows(v):
        return as_strided(v, (len(v) - 2, 3, *v.shape[1:]), (v.strides[0], *v.strides))

    x = np.arange(60.0).reshape(12, 5)
    with tiny(tile_bytes):
        a = stored(x, storage)
        assert np.array_equal(windows(a[key]), windows(x[key]))
        assert np.array_equal(as_strided(a[key]), x[key])
        assert np.array_equal(as_strided(a[2], (9,), (16,)), as_strided(x[2], (9,), (16,)))
        if storage != "dense":
            assert not windows(a[key]).flags.writeable
            with pytest.raises(ValueError, match="reaches bytes"):
                as_strided(a[key], (100,), (8,))
