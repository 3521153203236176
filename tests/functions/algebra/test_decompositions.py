"""With tiles of 8 bytes a matrix of more than 64 elements is past the limit, and must stream."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import assert_eq, check, pairs, sample, shapes, tile_sizes, tiny

la = np.linalg
DTYPES = ("i4", "f4", "f8", "c16", ">f8")
few = settings(max_examples=settings().max_examples // 5)


def generic(data, shape, dtypes=DTYPES):
    """Draw a pair with no ties or zeros, so that its decompositions are unique."""
    duck, values = data.draw(pairs(tuple(shape), dtypes))
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    noise = rng.normal(size=(2, *shape)) * (1000 if values.dtype.kind == "i" else 1)
    values[...] = noise[0] + 1j * noise[1] if values.dtype.kind == "c" else noise[0]
    duck[...] = values
    return duck, values


def tolerance(pair):
    return 2e-4 if pair[1].dtype == "f4" else 1e-9


def positive(a):
    return a @ a.conj().mT + np.eye(a.shape[-1], dtype=a.dtype)


SQUARE = {
    "inv": la.inv,
    "det": la.det,
    "slogdet": lambda a: (la.slogdet(a).sign, la.slogdet(a).logabsdet),
    "cholesky": la.cholesky,
    "eig": la.eig,
    "eigvals": la.eigvals,
    "eigh": lambda a: (la.eigh(a).eigenvalues, la.eigh(a, "U").eigenvectors),
    "eigvalsh": lambda a: la.eigvalsh(a, UPLO="U"),
    "hermitian": lambda a: (
        la.svd(a, hermitian=True),
        la.pinv(a, hermitian=True),
        la.matrix_rank(a, hermitian=True),
    ),
    "cond": lambda a: [la.cond(a, p) for p in (1, "fro")],
    "power": lambda a: la.matrix_power(a, -2),
}


@pytest.mark.parametrize("name", SQUARE)
@few
@given(data=st.data())
def test_stacks_of_square_matrices(name, data):
    side = data.draw(st.sampled_from([(3, 3), (2, 2), (4, 4), (1, 1), (0, 0), (2, 3)]))
    with tiny(data.draw(tile_sizes)):
        pair = generic(data, data.draw(shapes(max_dims=2, max_side=5)) + side)
        check(SQUARE[name], pair, close=tolerance(pair))


@pytest.mark.parametrize("function", [la.eig, la.eigvals, lambda a: la.cholesky(a, upper=True)])
def test_one_matrix_decides_for_the_whole_stack(function):
    values = positive(sample((20, 2, 2), "f8"))
    with tiny():
        check(function, (dk.compressed(values), values), close=True)
        values[17] = [[0, 1], [-1, 0]]
        check(function, (dk.compressed(values), values), close=True)


@pytest.mark.parametrize("function", [la.inv, la.eigh, la.det, la.svd, la.qr, la.pinv, la.cond])
def test_one_huge_square_matrix_is_a_fallback(function):
    values = positive(sample((12, 12), "f8"))
    with tiny(8), pytest.raises(dk.DensifyError, match=f"{function.__name__}.*1,152 bytes"):
        function(dk.compressed(values))
    with tiny(8, fallback="allow"):
        check(function, (dk.compressed(values), values), close=True)


@pytest.mark.parametrize("function", [la.inv, la.svd, la.qr, la.eig, la.pinv, la.matrix_rank])
@pytest.mark.parametrize(("shape", "dtype"), [((40,), "f8"), ((9, 3, 3), "f2"), ((), "f8")])
def test_bad_input(function, shape, dtype):
    values = sample(shape, dtype)
    with tiny(8):
        check(function, (dk.compressed(values), values))


@given(data=st.data())
def test_solve(data):
    first = data.draw(st.sampled_from([(3, 3), (5, 3, 3), (2, 1, 3, 3), (0, 3, 3), (5, 3, 2)]))
    second = data.draw(st.sampled_from([(3,), (3, 2), (5, 3, 1), (3, 50), (5, 3, 30), (4, 2)]))
    with tiny(data.draw(tile_sizes)):
        check(la.solve, generic(data, first), generic(data, second), close=1e-4)


@few
@given(data=st.data())
def test_tensorinv_and_tensorsolve(data):
    with tiny(data.draw(st.sampled_from([24, 64]))):
        a, b = generic(data, (2, 3, 6)), generic(data, (6,))
        for ind in 2, 1, 0:
            check(lambda a: la.tensorinv(a, ind), a, close=1e-4)  # noqa: B023
        for axes in (0, 1), (1, 0), None:
            check(lambda a, b: la.tensorsolve(a, b, axes), a, b, close=1e-4)  # noqa: B023


RECTANGULAR = {
    "svd": lambda a: la.svd(a, full_matrices=False),
    "svdvals": la.svdvals,
    "qr": la.qr,
    "r": lambda a: la.qr(a, "r"),
    "raw": lambda a: la.qr(a, "raw"),
    "pinv": la.pinv,
    "truncated pinv": lambda a: la.pinv(a, rtol=np.full(a.shape[:-2], 0.8)),
    "rank": lambda a: [la.matrix_rank(a), la.matrix_rank(a, rtol=0.8), la.matrix_rank(a, 6)],
    "cond": lambda a: (la.cond(a), la.cond(a, -2)),
}


@pytest.mark.parametrize("name", RECTANGULAR)
@few
@given(data=st.data())
def test_tall_and_wide_matrices_have_numpys_signs(name, data):
    stack = data.draw(st.sampled_from([(), (), (2,), (0,)]))
    sides = data.draw(st.sampled_from([70, 33, 18, 5])), data.draw(st.sampled_from([4, 3, 1, 5]))
    with tiny(data.draw(st.sampled_from([8, 8, 24]))):
        pair = generic(data, stack + sides[:: data.draw(st.sampled_from([1, -1]))])
        check(RECTANGULAR[name], pair, close=tolerance(pair))


@pytest.mark.parametrize("shape", [(9, 8), (8, 9), (15, 8), (17, 8), (25, 8)])
def test_nearly_square_matrices(shape):
    values = np.random.default_rng(0).normal(size=shape)
    with tiny(8):
        check(la.qr, (dk.compressed(values), values), close=1e-10)
        u, s, vh = la.svd(dk.compressed(values), full_matrices=False)
        assert_eq(u * s @ vh, values, close=1e-12)


@pytest.mark.parametrize("rows", [1000, 843])
def test_blocks_of_a_narrow_matrix_are_factored_as_stacks(rows):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    with tiny(64):
        for name in "svd", "qr", "r":
            check(RECTANGULAR[name], (dk.compressed(values), values), close=1e-10)


@pytest.mark.parametrize("function", [la.svd, lambda a: la.qr(a, "complete")])
def test_square_factors_stream_while_they_fit(function):
    values = np.random.default_rng(0).normal(size=(9, 5, 2))
    with tiny(8):
        check(function, (dk.compressed(values), values), close=True)
        with pytest.raises(dk.DensifyError):
            function(dk.compressed(values.reshape(45, 2)))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
@pytest.mark.parametrize("rank", [0, 2, 5])
def test_factors_stay_orthonormal_when_rank_or_conditioning_is_poor(rank, scale):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(90, rank)) * 1e-3 ** np.arange(rank) @ rng.normal(size=(rank, 5))
    values[20:50] = 0
    with tiny(8):
        a = dk.compressed(values * scale)
        (u, s, vh), (q, r) = la.svd(a, full_matrices=False), la.qr(a)
        for basis, product in (u, u * (s / scale) @ vh), (q, q @ (r / scale)):
            assert_eq(basis.T @ basis, np.eye(5), close=True)
            assert_eq(product, values, close=True)
        assert la.matrix_rank(a) == rank


def test_nan_in_a_tall_matrix_raises_as_in_numpy():
    values = sample((60, 3), "f8")
    values[41, 1] = np.nan
    with tiny(8), pytest.raises(la.LinAlgError):
        la.svd(dk.compressed(values), full_matrices=False)


@given(data=st.data())
def test_lstsq(data):
    shape = data.draw(st.sampled_from([(50, 3), (50, 1), (3, 50), (5, 3), (3, 3), (0, 3), (1, 0)]))
    columns = data.draw(st.sampled_from([(), (2,), (30,), (0,)]))
    rcond = data.draw(st.sampled_from([None, None, -1, 0.8]))
    with tiny(data.draw(st.sampled_from([8, 8, 24]))):
        a, b = generic(data, shape), generic(data, shape[:1] + columns)
        if data.draw(st.booleans()):
            b = b[1], b[1]
        check(lambda a, b: la.lstsq(a, b, rcond), a, b, close=max(tolerance(a), tolerance(b)))


def test_lstsq_with_dependent_columns_a_nan_or_a_mismatch():
    x, y = sample((60, 3), "f8", 1), sample((60, 3), "f8", 2)
    y[40, 0] = np.nan
    with tiny(8):
        for a, b in (x, y), (x[:, [0, 1, 0]], y[:, 1:]), (x, y[1:]):
            check(la.lstsq, (dk.compressed(a), a), (dk.compressed(b), b), close=1e-10)


@given(data=st.data())
def test_polyfit(data):
    keywords = data.draw(st.sampled_from([{}, {"full": True}, {"cov": True}, {"cov": "unscaled"}]))
    degree, weighted = data.draw(st.sampled_from([2, 1, 0, 3, -1])), data.draw(st.booleans())
    shape = data.draw(st.sampled_from([(40,), (40, 2), (40, 9), (39,)]))
    with tiny(data.draw(st.sampled_from([8, 24]))):
        x, y, w = (generic(data, s, ("i4", "f8", "f4")) for s in ((40,), shape, (40,)))
        check(
            lambda x, y, w: np.polyfit(x, y, degree, w=w if weighted else None, **keywords),
            *(x, y, w),
            close=max(map(tolerance, (x, y, w))),
        )


def test_polyfit_warns_of_a_poor_fit():
    with tiny(8), pytest.warns(np.exceptions.RankWarning):
        np.polyfit(dk.compressed(np.ones(50)), np.arange(50), 2)
