"""``import duckdarray as np``: NumPy's names and signatures, on operands of every kind."""

import inspect
import io
import pickle

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._array.masked import _MASK_AWARE
from tests.helpers import (
    STORAGES,
    assert_eq,
    numpy_since,
    peak_bytes,
    run_python,
    sample,
    stored,
    tiny,
)

VALUES = sample((6, 5), "f8", 1) + np.arange(5)

#: Each is run with `np` as NumPy and as duckdarray, and a 6 x 5 matrix `a`.
CALLS = """
np.sum(a, 0, "f4", None, True)
np.sum(a=a, axis=1, where=a > 2, initial=3)
np.max(a, 0, None, False, 0)
np.min(a, initial=0), np.min(a, 0, None, False, 9, a > 2)
np.sum(a, 0, None, None, False, 1, a > 2)
np.require(a, like=a), np.ascontiguousarray(a.T, like=a)
np.std(a, axis=0, ddof=1)
np.var(a, correction=1)
np.mean(a, dtype="f8")
np.all(a, 0), np.any(a, where=a > 100), np.prod(a[0])
np.argmax(a, 1), np.argmin(a, keepdims=True)
np.clip(a, 1, 3), np.clip(a, a_min=1, a_max=None), np.clip(a, max=2)
np.round(a / 7, 2), np.around(a)
np.diff(a, 2, 0), np.diff(a, prepend=0)
np.sort(a, 0), np.sort(a, None), np.argsort(a, kind="stable")
np.reshape(a, (5, 6), "F"), np.ravel(a), np.transpose(a), np.squeeze(a[None])
np.concatenate([a, a], 1), np.concat((a, a), axis=None, dtype="f4"), np.vstack([a, [0] * 5])
np.stack([a, a], -1), np.hstack((a, a)), np.split(a, 2)
np.take(a, [7, 1], 0, mode="wrap"), np.repeat(a, 2), np.tile(a, 2), np.roll(a, 1)
np.where(a > 2), np.where(a > 2, a, 0), np.nonzero(a)
np.isin(a, [1, 2], invert=True), np.unique(a, return_counts=True)
np.nanmean(a, 0), np.median(a), np.percentile(a, [10, 90], axis=1)
np.add.reduce(a), np.add.accumulate(a, 1), np.multiply.outer(a[0], [1, 2])
np.maximum.reduce([a, a[::-1]]), np.sum([a, a], axis=0), np.add([a, a], 1)
np.add.reduceat(a, [0, 2]), np.divmod(a, 2), np.arctan2(a, 2), np.power(a, 2, dtype="f4")
np.dot(a.T, a), np.matmul(a, a.T), np.einsum("ij->j", a), np.linalg.norm(a, axis=0)
np.linalg.svd(a, compute_uv=False), np.linalg.multi_dot([a, a.T, a])
np.fft.fft2(a), np.fft.rfft(a, 8, 0, "ortho"), np.fft.fftshift(a)
np.lib.stride_tricks.sliding_window_view(a, 2, 0)
np.lib.stride_tricks.as_strided(a, (3, 4), (8, 16)), np.lib.stride_tricks.as_strided(a, (7,))
np.r_[a[0], 0, 1:3], np.c_[a, a[:, 0]], np.r_[a, a]
np.ascontiguousarray(a.T), np.asfortranarray(a), np.asanyarray(a), np.asarray_chkfinite(a)
np.require(a.T, "f4", ["C", "W"]), np.require(a[1:], None, "O")
np.ndim(a), np.shape(a), np.size(a), np.allclose(a, a), np.iscomplexobj(a)
""".strip().splitlines()

CREATIONS = """
np.indices((4, 7)), np.indices((4, 7), "f4", sparse=True), np.indices((0, 3))
np.fromfunction(lambda i, j: i * 2 + j, (5, 9))
np.mgrid[0:5, 0:1:7j], np.mgrid[1:40], np.ogrid[0:9, 0:8]
np.logspace(0, 3, 30), np.logspace(0, 3, 30, base=2, dtype=int), np.geomspace(1, 100, 20)
np.logspace(0, 1, 9, base=[2, 3]), np.hanning(20), np.kaiser(20, 3), np.tril_indices(7)
np.fromiter(range(30), float), np.loadtxt(io.StringIO("1 2 3 4 5\\n6 7 8 9 10"))
np.fft.fftfreq(21, 0.1), np.fft.fftfreq(20), np.fft.rfftfreq(41, 3)
""".strip().splitlines()


def as_arrays(result):
    """The namespace gives a 0-d array where NumPy gives a scalar."""
    if isinstance(result, (tuple, list)):
        return type(result)(map(as_arrays, result))
    return np.asarray(result) if isinstance(result, np.generic) else result


@pytest.mark.parametrize("kind", [*STORAGES, "ndarray"])
@pytest.mark.parametrize("code", CALLS)
def test_numpys_signatures(code, kind):
    with tiny():
        a = VALUES.copy() if kind == "ndarray" else stored(VALUES, kind)
        got = eval(code, {"np": dk, "a": a})
    want = as_arrays(eval(code, {"np": np, "a": VALUES}))
    assert_eq(got, want, close=1e-5 if "f4" in code else True)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("code", CREATIONS)
def test_creation_follows_the_storage_option(code, storage):
    with tiny(storage=storage):
        got = eval(code, {"np": dk, "io": io})
    assert_eq(got, eval(code, {"np": np, "io": io}))
    if "fromfunction" not in code:
        assert got[0].storage == storage


def test_grids_are_never_whole():
    with dk.options(tile_bytes="64KiB"):
        dk.indices((300, 300), storage="compressed")
        assert peak_bytes(lambda: dk.indices((1024, 1024), storage="compressed")) < 4 << 20


def test_sequences_and_scalars():
    assert_eq(dk.sum([1, 2]), np.array(3))
    assert_eq(dk.add([1, 2], (3, 4)), np.array([4, 6]))
    assert_eq(dk.reshape([1, 2], (2, dk.asarray(1))), np.array([[1], [2]]))
    assert_eq(dk.abs(np.float32(-1)), np.array(1, "f4"))
    assert_eq(dk.count_nonzero([0, 1]), np.array(1))
    assert_eq(dk.r_[1, 2:4], np.array([1, 2, 3]))
    assert_eq(dk.strings.upper(["a"]), np.array(["A"]))
    assert_eq(dk.emath.sqrt([-1]), np.array([1j]))
    assert_eq(dk.vectorize(max)(dk.asarray([1, 5]), 3), np.array([3, 5]))
    assert_eq(dk.frompyfunc(str, 1, 1)([1]), np.array(["1"], object))
    assert_eq(dk.sqrt(4), np.float64(2))  # with no array in the call, a number stays a number
    assert (dk.asarray([1], "f4") + dk.add(dk.asarray([1], "f4"), 2.0)).dtype == "f4"


def test_writes_reach_plain_arrays():
    values = np.zeros(4)
    dk.add.at(values, [1, 1], 1)
    dk.copyto(values, 5, where=values == 0)
    dk.reshape(values, (2, 2))[1, 1] = 7
    assert dk.add(values, 1, out=values) is values
    assert values.tolist() == [6, 3, 6, 8]


def test_masks_are_kept_or_refused():
    masked = np.ma.array([1.0, 2.0, 30.0], mask=[0, 0, 1])
    assert dk.sum(masked) == 3
    assert dk.asanyarray(masked) is masked
    for result in (
        dk.sqrt(masked),
        dk.add(dk.compressed(np.ones(3)), masked),
        dk.reshape(masked, (3,)),
        dk.astype(masked, "f4"),
        dk.sort(masked),
        dk.clip(masked, 0, 1),
    ):
        assert result.mask.tolist() == [False, False, True]
    for lossy in (
        dk.asarray,
        dk.from_dlpack,
        dk.median,
        lambda m: dk.concat([dk.ones(3), m]),
        lambda m: dk.where(dk.ones(3), m, 0),
        lambda m: dk.broadcast_to(m, (2, 3)),
        lambda m: dk.sum([m, m]),
        lambda m: dk.matmul(dk.ones(3), m),
        lambda m: dk.add(m, 1, out=dk.ones(3)),
    ):
        with pytest.raises(TypeError, match="mask"):
            lossy(masked)
        lossy(np.ma.array(masked.data))  # with nothing masked, nothing is lost


def test_results_belong_to_the_workspace():
    with dk.workspace(strict=True):
        results = [
            dk.sqrt([1.0, 4.0]),
            dk.sum(np.ones((2, 2))),
            dk.cumsum(np.ones(4)),
            dk.hanning(5),
            dk.ogrid[0:3],
            dk.mgrid[0:3],
            dk.random.default_rng(0).random(5),
            dk.random.permutation(5),
        ]
    for result in results:
        with pytest.raises(dk.ScopeError):
            np.asarray(result)


def test_every_name_of_numpy_is_there():
    for ours, theirs in (dk, np), (dk.linalg, np.linalg), (dk.fft, np.fft), (dk.random, np.random):
        for name in set(theirs.__all__) - {"core", "f2py", "test"}:
            assert hasattr(ours, name), name
            assert name in dir(ours) or name.startswith("_")
    for name in "nothing", "__wrapped__", "_core", "":
        with pytest.raises(AttributeError, match="duckdarray"):
            getattr(dk, name)


def test_names_behave_as_numpys():
    assert (dk.add.nin, dk.add.identity, dk.add.__name__) == (2, 0, "add")
    assert dk.abs == dk.absolute == np.abs
    assert inspect.signature(dk.nanmean) == inspect.signature(np.nanmean)
    for function in dk.add, dk.tanh, dk.cbrt, dk.sum, dk.nanmean, dk.linalg.norm, dk.hanning:
        assert pickle.loads(pickle.dumps(function)) == function
    for array in dk.zeros(2), np.zeros(2), dk.ndarray(2):
        assert isinstance(array, dk.ndarray)
    assert not isinstance([0], dk.ndarray)
    with dk.errstate(divide="raise"), pytest.raises(FloatingPointError):
        dk.divide(dk.ones(2), 0)
    dk.testing.assert_allclose(dk.compressed(VALUES), VALUES)
    assert dk.finfo("f4").tiny == np.finfo("f4").tiny
    assert dk.finfo(dk.longdouble).max == np.finfo(np.longdouble).max


@pytest.mark.parametrize("storage", STORAGES)
def test_sorts_are_stable_both_ways(storage):
    values = np.resize([0.0, -0.0, 1.0, -0.0, -1.0, 0.0, 1.0], 70)
    with tiny():
        x = stored(values, storage)
        for descending in False, True:
            order = np.argsort(-values if descending else values, stable=True)
            assert_eq(dk.argsort(x, descending=descending), order)
            assert_eq(dk.sort(x, descending=descending), values[order])


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("dtype", ["f2", ">f8", "c8", "m8[s]", ">M8[D]"])
def test_a_descending_sort_puts_nan_last(storage, dtype):
    values = np.resize([1, 0, 3, 2], 40).astype(dtype)
    values[1::4] = "NaT" if values.dtype.kind in "mM" else np.nan
    order = np.concatenate([np.arange(start, 40, 4) for start in (2, 3, 0, 1)])
    with tiny():
        assert_eq(dk.argsort(stored(values, storage), descending=True), order)
        assert_eq(dk.sort(stored(values, storage), descending=True), values[order])


@numpy_since("2.4.0")
def test_array_takes_ndmax():
    rows = [[1, 2], [3, 4]]
    assert dk.array(rows, object, ndmax=1).tolist() == rows
    assert np.array(rows, object, ndmax=1, like=dk.zeros(1)).shape == (2,)
    assert_eq(dk.array(dk.compressed(rows), ndmax=2), np.array(rows))
    assert dk.array(rows, ndmax=2, storage="compressed").storage == "compressed"
    with pytest.raises(ValueError):
        dk.array(rows, ndmax=1)


@numpy_since("2.5.0")
def test_as_strided_takes_check_bounds():
    for a in np.arange(6.0), dk.compressed(np.arange(6.0)):
        assert dk.lib.stride_tricks.as_strided(a, (2,), (16,), check_bounds=True).tolist() == [0, 2]
        with pytest.raises(ValueError):
            dk.lib.stride_tricks.as_strided(a, (7,), check_bounds=True)


def test_complex_zeros_have_the_standards_signs():
    values = np.array([complex(np.inf, 2), complex(-np.inf, -2), 1 + 2j])
    result = dk.tanh(dk.asarray(values))
    assert_eq(result, np.tanh(values))
    assert_eq(np.signbit(result.imag), np.array([False, True, True]))
    values = np.array([complex(-0.0, 0.0), complex(-0.0, -0.0), -1 + 0j])
    result = dk.expm1(dk.asarray(values))
    assert_eq(result, np.expm1(values))
    assert_eq(np.signbit(result.real), np.array([False, False, True]))
    assert_eq(np.signbit(result.imag), np.signbit(values.imag))


@pytest.mark.parametrize(
    "act",
    [
        lambda a: dk.std(a, ddof=1, correction=1),
        lambda a: dk.clip(a, 0, a_min=1),
        lambda a: dk.lib.stride_tricks.as_strided(a, (100,), (8,)),
        lambda a: dk.asarray_chkfinite(a * np.nan),
        lambda a: dk.fft.fftfreq(2.5),
    ],
)
def test_bad_arguments(act):
    with pytest.raises(ValueError, match=r"ddof|once|reaches|NaN|integer"):
        act(dk.compressed(VALUES))


def test_importing_brings_no_other_library():
    loaded = run_python("import sys, duckdarray; print(*sys.modules)").split()
    heavy = {"dask", "xarray", "scipy", "pandas", "blosc2", "numpy.random", "numpy.ma"}
    assert not heavy & set(loaded)


MORE_ARGUMENTS = {
    np.allclose: (2,), np.array_split: (2,), np.astype: ("f4",), np.can_cast: ("f4",),
    np.clip: (0, 50), np.expand_dims: (0,), np.isclose: (2,), np.may_share_memory: (1,),
    np.moveaxis: (0, 1), np.repeat: (2,), np.reshape: (-1,), np.roll: (1,),
    np.shares_memory: (1,), np.split: (2,), np.swapaxes: (0, 1), np.take: ([0, 3],), np.tile: (2,),
}  # fmt: skip


def test_no_function_that_takes_masks_reads_under_them():
    for function in _MASK_AWARE - {np.ufunc.__call__}:
        results = {
            repr(getattr(dk, function.__name__)(masked, *MORE_ARGUMENTS.get(function, ())))
            for hidden in (-9.0, 0.0, 2.0, 9.0)
            for masked in [np.ma.array([[hidden, 2.0], [2.0, 2.0]], mask=[[1, 0], [0, 0]])]
        }
        assert len(results) == 1, function
