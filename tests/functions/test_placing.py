"""``storage="auto"`` and ``codec=``, on everything that makes an array."""

import io
import os

import numpy as np
import pytest
import scipy.sparse

import duckdarray as dk
from tests.helpers import assert_eq, peak_bytes, run_python, tiny


def rng(xp):
    return xp.random.default_rng(1)


def thirds(n):
    return np.arange(n) / 3


#: Each makes about `n` floats, with NumPy or with us.
MAKERS = {
    "zeros": lambda xp, n, **how: xp.zeros(n, **how),
    "ones": lambda xp, n, **how: xp.ones((2, n // 2), order="F", **how),
    "full": lambda xp, n, **how: xp.full(n, 0.1, **how),
    "full of rows": lambda xp, n, **how: xp.full((n // 2, 2), [0.1, 0.7], **how),
    "full_like": lambda xp, n, **how: xp.full_like(thirds(n), 0.1, **how),
    "zeros_like": lambda xp, n, **how: xp.zeros_like([1.0], shape=n, **how),
    "array": lambda xp, n, **how: xp.array(thirds(n).tolist(), **how),
    "asarray": lambda xp, n, **how: xp.asarray(np.arange(n, dtype="u1"), "f8", **how),
    "asfortranarray": lambda xp, n, **how: xp.asfortranarray(thirds(n), **how),
    "arange": lambda xp, n, **how: xp.arange(0, n / 3, 1 / 3, **how),
    "linspace": lambda xp, n, **how: xp.linspace(0, 1, n, **how),
    "logspace": lambda xp, n, **how: xp.logspace(0, 1, n, **how),
    "eye": lambda xp, n, **how: xp.eye(2, n // 2, **how),
    "identity": lambda xp, n, **how: xp.identity(int(n**0.5), **how),
    "tri": lambda xp, n, **how: xp.tri(2, n // 2, **how),
    "indices": lambda xp, n, **how: xp.indices((n,), float, **how),
    "hanning": lambda xp, n, **how: xp.hanning(n, **how),
    "fftfreq": lambda xp, n, **how: xp.fft.fftfreq(n, **how),
    "normal": lambda xp, n, **how: rng(xp).normal(scale=2, size=n, **how),
    "dirichlet": lambda xp, n, **how: rng(xp).dirichlet([1, 2], n // 2, **how),
    "choice": lambda xp, n, **how: rng(xp).choice(thirds(9), n, **how),
    "permutation": lambda xp, n, **how: rng(xp).permutation(thirds(n), **how),
    "permuted": lambda xp, n, **how: rng(xp).permuted(thirds(n), **how),
    "rand": lambda xp, n, **how: xp.random.RandomState(1).rand(n, **how),
}
makers = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@makers
@pytest.mark.parametrize(("n", "storage"), [(64, "dense"), (100, "compressed")])
def test_auto_goes_by_size(make, n, storage):
    with tiny(fallback="allow"):  # which puts the line at 512 bytes
        given = make(dk, n, storage="auto")
        with dk.options(storage="auto"):
            by_default = make(dk, n)
    for got in given, by_default:
        assert got.storage == storage
        assert_eq(got, make(np, n), close=make is MAKERS["logspace"])


@makers
@pytest.mark.parametrize(
    "how", [{"codec": "zstd", "level": 9}, {"codec": "float16"}, {"keepbits": 3}]
)
def test_a_codec_gives_what_compressed_gives(make, how):
    with tiny(fallback="allow"):
        got, want = make(dk, 100, **how), dk.compressed(make(np, 100), **how)
    assert got.storage == "compressed"
    assert got._view().codec == want._view().codec
    assert_eq(got, np.asarray(want), close=make is MAKERS["logspace"])


@makers
@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ({"storage": "atuo"}, ValueError, "'auto', not 'atuo'"),
        ({"codec": "zip"}, ValueError, "unknown codec"),
        ({"codec": "zip", "storage": "auto"}, ValueError, "unknown codec"),
        ({"codec": "zstd", "storage": "dense"}, TypeError, "takes no 'codec'"),
        ({"codec": "float16", "storage": "sparse"}, TypeError, "takes no 'codec'"),
        ({"codec": "noop", "level": 1}, TypeError, "no parameter 'level'"),
        ({"dtpye": int}, TypeError, "unexpected keyword argument 'dtpye'"),
    ],
)
def test_mistakes_are_named(make, how, error, message):
    with pytest.raises(error, match=message):
        make(dk, 4, **how)


def test_auto_uses_the_codec_only_if_it_compresses():
    assert dk.full(9, 0.1, storage="auto", codec="float16")[0] == 0.1
    assert dk.full(10**7, 0.1, storage="auto", codec="float16")[0] == np.float16(0.1)


def test_auto_leaves_alone_what_it_should():
    values = thirds(1000)
    with tiny(storage="auto"):
        assert dk.zeros(1000, object).storage == dk.array([None] * 1000).storage == "dense"
        assert np.shares_memory(np.asarray(dk.asarray(values[:9])), values)
        assert np.shares_memory(np.asarray(dk.asarray(values, copy=False)), values)
        assert dk.asarray(scipy.sparse.eye_array(99), storage="auto").storage == "sparse"
        for storage in "dense", "compressed", "sparse":
            a = dk.asarray(values, storage=storage)
            assert dk.asarray(a) is dk.asarray(a, storage="auto", copy=False) is a
            assert dk.zeros_like(a).storage == storage
            moved = [dk.asarray(x, storage="auto").storage for x in (a[:9], a)]
            assert moved == (["sparse"] * 2 if storage == "sparse" else ["dense", "compressed"])


@pytest.mark.parametrize(("n", "storage"), [(8, "dense"), (9, "compressed")])
def test_auto_goes_by_the_size_of_a_grid(n, storage):
    with tiny(storage="auto"):
        grids = dk.meshgrid(dk.arange(n), thirds(n))
        assert {x.storage for x in (*grids, dk.mgrid[:n, : n // 2 + n % 2])} == {storage}
    assert_eq(grids, tuple(np.meshgrid(np.arange(n), thirds(n))))


def test_auto_stays_under_max_dense_bytes():
    with dk.options(storage="auto", max_dense_bytes=800):
        assert [dk.ones(n).storage for n in (100, 101)] == ["dense", "compressed"]


def test_auto_reads_streams_by_size():
    for n, storage in (9, "dense"), (999, "compressed"):
        dk.nd4j.write(file := io.BytesIO(), thirds(n))
        with tiny(storage="auto"):
            got = dk.nd4j.read(io.BytesIO(file.getvalue()))
        assert got.storage == storage
        assert_eq(got, thirds(n))


def test_a_name_of_numpys_keeps_its_meaning(tmp_path):
    thirds(9).tofile(tmp_path / "raw")
    assert_eq(dk.fromfile(tmp_path / "raw", offset=8, codec="zstd"), thirds(9)[1:])
    assert_eq(dk.frombuffer(thirds(9), offset=8, codec="zstd"), thirds(9)[1:])
    with pytest.raises(TypeError, match="out keeps"):
        rng(dk).random(out=dk.zeros(3), codec="zstd")


@pytest.mark.parametrize(
    "make",
    [
        lambda: dk.full((10**4, 10**5), 0.1, codec="float16"),
        lambda: dk.arange(10**7, storage="auto"),
        lambda: rng(dk).integers(2, size=10**7, storage="auto"),
    ],
)
def test_large_arrays_are_never_whole(make):
    dk.compressed(thirds(999), "zstd")  # imports blosc2
    with dk.options(threads=2):
        assert peak_bytes(make) < 30e6


def test_the_variable_takes_auto():
    code = "import duckdarray as np; print(np.ones(2**21).storage, np.ones(2**21 + 1).storage)"
    printed = run_python(code, env=os.environ | {"DUCKDARRAY_STORAGE": "auto"})
    assert printed.split() == ["dense", "compressed"]
