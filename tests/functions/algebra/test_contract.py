"""What the blocking promises: bounded memory, few decodes, and no dependence on threads."""

import threading
from collections import Counter

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import duckdarray as dk
from duckdarray._pool.blas import single_threaded
from duckdarray._storage import Tile
from tests.helpers import assert_eq, check, peak_bytes, sample, tiny

MIB = 1 << 20


@pytest.fixture
def budget():
    with dk.options(tile_bytes=64 << 10, work_bytes=2 * MIB, threads=2, fallback="raise"):
        warm = dk.compressed(noise((300, 40)))  # so that no import counts as memory
        np.linalg.svd(warm.T @ warm)
        yield


def noise(shape, dtype="f8"):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def counts(shape):
    return np.random.default_rng(0).integers(0, 4, shape).astype("f8")


TALL = {
    "gram": lambda a: a.T @ a,
    "centred": lambda a: (a - a.mean(0)).T @ (a - a.mean(0)),
    "matvec": lambda a: a @ np.arange(32.0),
    "vecmat": lambda a: a[:, 0] @ a,
    "einsum": lambda a: np.einsum("ij,ik,ik->jk", a, a, a[::-1]),
    "norms": lambda a: [np.linalg.norm(a, ord) for ord in (None, 1, 2)],
    "qr": lambda a: np.linalg.qr(a).Q[::1000].copy(),
    "wide svd": lambda a: np.linalg.svd(a.T, full_matrices=False).Vh[:, ::1000].copy(),
    "lstsq": lambda a: np.linalg.lstsq(a[:, 1:], a[:, 0]),
    "pinv": lambda a: np.linalg.pinv(a) @ a,
    "batches": lambda a: np.linalg.svdvals(a.reshape(-1, 128, 32)),
}


@pytest.mark.parametrize(
    "name", [name for name in TALL if name not in ("gram", "qr", "pinv", "vecmat")]
)
def test_a_tall_matrix_needs_little_memory(name, budget):
    values = counts((1 << 16, 32))
    a, got = dk.compressed(values), []
    assert peak_bytes(lambda: got.append(TALL[name](a))) < values.nbytes // 3
    assert_eq(got[0], TALL[name](values), close=1e-9)


@pytest.mark.parametrize(("m", "k", "n"), [(800, 800, 800), (20, 40_000, 20), (1000, 3, 1000)])
def test_both_operands_or_the_result_may_be_huge(m, k, n, budget):
    x, y = counts((m, k)), counts((k, n))[::-1]
    a, b, got = dk.compressed(x), dk.compressed(y), []
    peak = peak_bytes(lambda: got.append(a @ b))
    assert peak - got[0].stored_nbytes < 4 * MIB
    assert_eq(got[0], x @ y)


def test_a_large_u_stays_out_of_memory_even_when_written(budget):
    def flip_signs():
        u = np.linalg.svd(a, full_matrices=False).U
        u *= -1
        assert u.storage == "compressed"

    a = dk.compressed(counts((1 << 16, 32)))
    assert peak_bytes(flip_signs) < a.nbytes // 3


@pytest.mark.parametrize("name", ["matvec", "gram", "centred", "norm"])
def test_each_tile_is_decoded_once(name, budget, monkeypatch):
    a, decodes, decode = dk.compressed(noise((8192, 32))), Counter(), Tile.decode
    mean = noise(32)
    monkeypatch.setattr(Tile, "decode", lambda t, out: (decodes.update([t.key]), decode(t, out)))
    work = TALL | {"norm": np.linalg.norm, "centred": lambda a: (a - mean).T @ (a - mean)}
    with dk.profile():  # so that every read goes through Python
        work[name](a)
    assert [decodes[tile.key] for tile in a._view().buffer.tiles()] == [1] * 32


@pytest.mark.parametrize("name", TALL)
def test_files_and_workspaces(name, tmp_path):
    values = noise((384, 32))
    dk.save(tmp_path / "a.b2nd", values)
    want = TALL[name](values)
    with tiny(4096, work_bytes=MIB // 4):
        assert_eq(TALL[name](dk.open(tmp_path / "a.b2nd")), want, close=1e-9)
        with dk.workspace("algebra", limit="1MB"):
            assert_eq(TALL[name](dk.asarray(values)), want, close=1e-9)


def test_a_large_gram_matrix_is_exactly_symmetric():
    values = noise((70, 90))
    with tiny(256):
        gram = check(lambda a: a.T @ a, (dk.compressed(values), values), close=True)
        assert np.array_equal(gram, gram.T)


@pytest.mark.parametrize("name", ["gram", "vecmat", "qr", "lstsq", "batches"])
def test_results_do_not_depend_on_threads(name, budget):
    a, results = dk.compressed(noise((4096, 32), "f4")), []
    for threads in 1, 3:
        with dk.options(threads=threads), ThreadpoolController().limit(limits=threads):
            results.append(TALL[name](a))
    one, other = ([np.asarray(x).tobytes() for x in result] for result in results)
    assert one == other


def test_long_single_precision_sums_stay_accurate(budget):
    values = np.abs(noise(1 << 21, "f4"))
    a, exact = dk.compressed(values), values.astype("f8")
    assert a @ a == pytest.approx(exact @ exact, rel=1e-6)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "u8"])
@pytest.mark.parametrize("scale", [1, 2**22, 2**29 + 1])
def test_integer_products_are_exact_and_wrap(dtype, scale):
    values = (sample((50, 40), "i8") * scale).astype(dtype)
    with tiny(4096):
        for product in lambda a: a.T @ a[::-1], lambda a: a @ a[7]:
            check(product, (dk.compressed(np.tile(values, (3, 1))), np.tile(values, (3, 1))))


def test_constant_tiles():
    values = np.repeat([0, 2.5, np.inf, 0], 200).reshape(-1, 4)
    values[-1] = np.nan
    with tiny(64):
        for product in lambda a: a @ a.T, lambda a: a[:100].T @ a[100:], lambda a: a @ a[60]:
            check(product, (dk.compressed(values), values))


def test_overlapping_callers_restore_blas():
    def blas():
        return {x["num_threads"] for x in ThreadpoolController().select(user_api="blas").info()}

    entered, leave = threading.Event(), threading.Event()

    def other():
        with single_threaded():
            entered.set()
            leave.wait()

    thread = threading.Thread(target=other)
    before = blas()
    with single_threaded():
        thread.start()
        entered.wait()
    during = blas()
    leave.set()
    thread.join()
    assert 1 in during
    assert blas() == before
