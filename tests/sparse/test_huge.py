"""Arrays of 10**12 elements, which prove that a path follows the entries. SciPy is the oracle."""

import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp

import duckdarray as dk
from duckdarray._engine.sparse import products
from tests.helpers import assert_eq, peak_bytes, tiny
from tests.sparse.cases import N, assert_same_matrix, huge

V = np.random.default_rng(1).integers(-3, 4, N).astype(float)
ROWS = np.array([N - 1, 0, 17, 0])


def doubled_in_place(a):
    a *= 2
    a -= a.T.copy()
    return a


#: Our side, and SciPy's where it is written differently.
MATRICES = {
    "scale": (lambda a: a * -2,),
    "sum with the transpose": (lambda a: a * 2 + a.T,),
    "product": (lambda a: a * a.T,),
    "compare": (lambda a: a > a.T,),
    "through another fill": (lambda a: np.log(np.exp(a + 1)).round(9) - 1, lambda a: a),
    "scale columns": (lambda a: a * V,),
    "scale rows": (lambda a: dk.compressed(V)[:, None] * a, lambda a: a * V[:, None]),
    "scale by a sparse row": (lambda a: a * a[0], lambda a: a * a[[0]].toarray()),
    "where": (lambda a: np.where(a > 0, a, 0), lambda a: a.maximum(0)),
    "imag": (lambda a: a.imag,),
    "astype": (lambda a: a.astype("i1"),),
    "slice": (lambda a: a[N - 1 : 5 : -3, ::2].copy(),),
    "reshape": (lambda a: a.T.reshape(N // 4, N * 4),),
    "rows": (lambda a: a[ROWS],),
    "columns": (lambda a: a.take(ROWS, 1), lambda a: a[:, ROWS]),
    "row mask": (lambda a: a[V > 0],),
    "outer": (lambda a: a[np.ix_(V > -2, V < 2)], lambda a: a[V > -2][:, V < 2]),
    "vstack": (lambda a: np.vstack([a, -a.T]), lambda a: sp.vstack([a, -a.T])),
    "hstack": (lambda a: np.concatenate([a, a > 0], 1), lambda a: sp.hstack([a, a > 0])),
    "triu": (lambda a: np.triu(a, 1), lambda a: sp.triu(a, 1)),
    "diag": (lambda a: np.diag(np.diag(a)), lambda a: sp.diags_array(a.diagonal())),
    "matmul": (lambda a: a @ a.T,),
    "einsum": (lambda a: np.einsum("ij,ki->jk", a, a), lambda a: a.T @ a.T),
    "in place": (doubled_in_place, lambda a: 2 * a - 2 * a.T),
}


@pytest.mark.parametrize("name", MATRICES)
def test_results_stay_sparse(name):
    a, peer = huge()
    with dk.options(fallback="raise"):
        got = MATRICES[name][0](a)
    assert_same_matrix(got, MATRICES[name][-1](peer))


VALUES = {
    "sum": (lambda a: a.sum(axis=0),),
    "total": (lambda a: (a + 1).sum(), lambda a: a.sum() + N * N),
    "mean": (lambda a: a.T.mean(axis=1),),
    "var": (lambda a: a.var(0), lambda a: (a * a).mean(0) - a.mean(0) ** 2),
    "nanmean": (lambda a: np.nanmean(np.where(a == 0, np.nan, a)), lambda a: a.data.mean()),
    "max": (lambda a: a.max(1), lambda a: a.max(1).toarray()),
    "ptp": (lambda a: np.ptp(a, 0), lambda a: (a.max(0) - a.min(0)).toarray()),
    "argmin": (lambda a: a.argmin(1),),
    "count": (lambda a: np.count_nonzero(a, 0), lambda a: (a != 0).sum(0)),
    "nonzero": (lambda a: np.stack(a.nonzero()),),
    "mask": (lambda a: a[a > 2], lambda a: a.data[a.data > 2]),
    "points": (lambda a: a[ROWS, ROWS[::-1]],),
    "trace": (lambda a: a.trace(),),
    "matrix, vector": (lambda a: a @ V,),
    "vector, matrix": (lambda a: V @ a,),
    "transposed": (lambda a: a.T.dot(dk.compressed(V)), lambda a: a.T @ V),
    "another fill": (lambda a: (a + 2) @ V, lambda a: a @ V + 2 * V.sum()),
    "matrix": (lambda a: a @ np.stack([V, V[::-1]], 1),),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    a, peer = huge()
    with dk.options(fallback="raise"):
        got = VALUES[name][0](a)
    np.testing.assert_allclose(got, VALUES[name][-1](peer), rtol=1e-12, atol=1e-15)


def test_writes_through_views_insert_update_and_remove():
    a = dk.zeros((N, N), storage="sparse")
    a[5][7] = 3
    a.T[7, 6] = 4
    a[5, 7] += 1
    assert (a.nnz, a[5, 7], a[6, 7]) == (2, 4, 4)
    a[:, 7] = 0
    assert a.nnz == 0
    b, peer = huge()
    a[::-1] = b[::-1]
    a[1:, 1:] *= 2
    a[a > 10] = 0
    a[[N - 1]] = b[[0]]
    a[:, [0, 5]] = 0
    np.add.at(a, ([1, 1], [2, 2]), 1)
    want = peer.tocoo()
    want.data[(want.row > 0) & (want.col > 0)] *= 2
    want.data[(want.data > 10) | (want.row == N - 1)] = 0
    want = sp.vstack([want.tocsr()[:-1], peer[[0]]]).tocoo()
    want.data[np.isin(want.col, [0, 5])] = 0
    assert_same_matrix(a, want + sp.coo_array(([2.0], ([1], [2])), (N, N)))
    a += 1
    assert a.fill_value == 1
    a[...] = 5
    assert (a.nnz, a.fill_value) == (0, 5)


def test_the_csr_form_is_kept_until_a_write():
    a, peer = huge()
    with mock.patch.object(products, "_matrix", wraps=products._matrix) as built:
        for _ in range(3):
            a @ V, V @ a
        assert built.call_count == 2
        a[5][7] = 3
        assert (a @ V)[5] == (peer @ V)[5] + 3 * V[7]
        assert built.call_count == 3


def set_half(a):
    a[::2] = 1


REFUSED = {
    "cumsum": lambda a: a.cumsum(axis=0),
    "sort": lambda a: np.sort(a),
    "add a vector": lambda a: a + V,
    "outer sum": lambda a: a[0, :, None] + V,
    "mask": lambda a: a[a == 0],
    "set half": set_half,
    "compress": dk.compressed,
    "create": lambda a: dk.tri(N, storage="sparse"),
    "subtract.reduce": np.subtract.reduce,
    "join other fills": lambda a: np.concatenate([a, a + 1]),
}


@pytest.mark.parametrize("name", REFUSED)
@pytest.mark.timeout(60)
def test_visiting_every_element_is_refused(name):
    a, peer = huge()

    def work():
        with pytest.raises(dk.DensifyError, match=r"visit all [\d,]+ elements.*max_dense_bytes"):
            REFUSED[name](a)

    assert peak_bytes(work) < 100 << 20
    assert_same_matrix(a, peer)


def test_two_million_entries_need_little_memory():
    rng = np.random.default_rng(0)

    def work():
        a = dk.from_coo(rng.integers(N, size=(2, 2 * N)), rng.random(2 * N), (N, N))
        assert (a @ np.ones(N)).sum() == pytest.approx(a.sum())
        assert (a * 2 + a.T).sum(axis=0).sum() == pytest.approx(3 * a.sum())
        a[5][7] = 3
        assert a[5, 7] == 3

    assert peak_bytes(work) < 400 << 20


def test_a_result_that_is_no_longer_sparse_is_compressed():
    rng = np.random.default_rng(0)
    x, y = (rng.random((60, 60)) * (rng.random((60, 60)) < 0.4) for _ in range(2))
    with tiny(256, work_bytes=1 << 20):
        a, b = dk.sparse(x), dk.sparse(y)
        for result in a + b, a @ b, a + y, a + y[0], a.sum(0), a.cumsum(0):
            assert result.storage == "compressed"
        for result in a + 1, np.exp(a), a * b, a * y, a * y[0], a[[1, 2]], np.vstack([a, b]):
            assert result.storage == "sparse"


def test_unstored_zeros_lose_their_sign_only_in_large_results():
    v = np.array([-1.0, 1.0] * 1024)
    for rows, keeps_sign in (512, True), (513, False):
        scaled = dk.from_coo([[0], [0]], [2.0], (rows, v.size)) * v
        assert (scaled.storage, scaled[0, 0], scaled[1, 0]) == ("sparse", -2, 0)
        assert np.signbit(scaled[1, 0]) == keeps_sign


def test_infinities_in_a_vector_meet_the_zeros():
    x, v = np.eye(40), np.ones(40)
    v[3] = np.inf
    with tiny(64), np.errstate(invalid="ignore"):
        assert_eq(dk.sparse(x) * v, x * v)
        assert_eq(dk.sparse(x) @ v, x @ v)


def test_only_values_that_show_warn_or_raise():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_eq(np.log(dk.sparse([1.0, 1.0])), np.zeros(2))
        assert_eq(2 ** dk.sparse([1, 2], -1), np.array([2, 4]))
        x, v = np.array([[np.nan, 0, 0, 0]] * 3), np.array([0.0, 1, 1, 1])
        assert_eq(dk.sparse(x) / v, x / v)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        np.log(dk.sparse([1.0, 0.0]))
    with pytest.raises(ValueError, match="negative integer powers"):
        2 ** dk.sparse([1, -1], -1)


@pytest.mark.parametrize("rows", [50, 200_000])
@pytest.mark.parametrize("storage", ["dense", "compressed"])
def test_products_with_wide_operands_and_tall_results(rows, storage):
    rng = np.random.default_rng(0)
    coords = rng.integers((rows, 300), size=(40, 2)).T
    a, dense = dk.from_coo(coords, np.arange(40.0), (rows, 300)), rng.random((300, 12))
    want = a.to_scipy() @ dense
    with dk.options(tile_bytes=1 << 10, work_bytes=1 << 15, fallback="raise"):
        other = dk.asarray(dense, storage=storage)
    with dk.options(tile_bytes=1 << (10 if rows == 50 else 18), work_bytes=1 << 15):
        assert_eq(a @ other, want, close=True)
        assert_eq((a + 1) @ other, want + dense.sum(0), close=True)
