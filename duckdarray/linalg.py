"""Linear algebra: the standard's ``linalg`` extension, and the rest of :mod:`numpy.linalg`."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np

from duckdarray._api import matmul, matrix_transpose, tensordot, vecdot
from duckdarray._api.entry import array_from, run
from duckdarray._api.mirror import mirror
from duckdarray._array import DuckArray
from duckdarray._base.hints import ArrayLike, Axis, DTypeLike

__all__ = [
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
if TYPE_CHECKING:
    from duckdarray._stubs.linalg import *  # noqa: F403
else:
    __getattr__, __dir__ = mirror(__name__, "numpy.linalg")


class EigResult(NamedTuple):
    eigenvalues: DuckArray
    eigenvectors: DuckArray


class QRResult(NamedTuple):
    Q: DuckArray
    R: DuckArray


class SlogdetResult(NamedTuple):
    sign: DuckArray
    logabsdet: DuckArray


class SVDResult(NamedTuple):
    U: DuckArray
    S: DuckArray
    Vh: DuckArray


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> DuckArray:
    """Return the Cholesky factor of each positive-definite matrix."""
    return array_from(np.linalg.cholesky, a, upper=upper)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> DuckArray:
    """Return the cross product of the 3-element vectors along `axis`."""
    return array_from(np.linalg.cross, x1, x2, axis=axis)


def det(a: ArrayLike) -> DuckArray:
    """Return the determinant of each matrix."""
    return array_from(np.linalg.det, a)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> DuckArray:
    """Return a view of a diagonal of each matrix."""
    return array_from(np.linalg.diagonal, x, offset=offset)


def _complex(x: DuckArray) -> DuckArray:
    return x.astype(np.result_type(x.dtype, np.complex64), copy=False)


def eig(a: ArrayLike) -> EigResult:
    """Return the eigenvalues and eigenvectors of each matrix. Both are always complex."""
    return EigResult(*map(_complex, run(np.linalg.eig, a)))


def eigvals(a: ArrayLike) -> DuckArray:
    """Return the eigenvalues of each matrix. They are always complex."""
    return _complex(run(np.linalg.eigvals, a))


def eigh(a: ArrayLike, UPLO: Literal["L", "U"] = "L") -> EigResult:
    """Return the eigenvalues and eigenvectors of each Hermitian matrix."""
    return EigResult(*run(np.linalg.eigh, a, UPLO))


def eigvalsh(a: ArrayLike, UPLO: Literal["L", "U"] = "L") -> DuckArray:
    """Return the eigenvalues of each Hermitian matrix."""
    return array_from(np.linalg.eigvalsh, a, UPLO)


def inv(a: ArrayLike) -> DuckArray:
    """Return the inverse of each matrix."""
    return array_from(np.linalg.inv, a)


def matrix_norm(
    x: ArrayLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> DuckArray:
    """Return the norm of each matrix."""
    return array_from(np.linalg.matrix_norm, x, keepdims=keepdims, ord=ord)


def matrix_power(a: ArrayLike, n: int) -> DuckArray:
    """Return each matrix raised to the integer power `n`."""
    return array_from(np.linalg.matrix_power, a, n)


def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> DuckArray:
    """Return the number of singular values of each matrix that pass the tolerance."""
    return array_from(np.linalg.matrix_rank, A, tol, hermitian, rtol=rtol)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> DuckArray:
    """Return the outer product of two vectors."""
    return array_from(np.linalg.outer, x1, x2)


def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> DuckArray:
    """Return the pseudo-inverse of each matrix. The default `rtol` is ``max(M, N) * eps``."""
    cutoff = {} if rtol is None and rcond is not None else {"rtol": rtol}
    return array_from(np.linalg.pinv, a, rcond, hermitian, **cutoff)


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r", "raw"]) -> Any: ...
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """Return the QR factors of each matrix."""
    result = run(np.linalg.qr, a, mode)
    return QRResult(*result) if mode in ("reduced", "complete") else result


def slogdet(a: ArrayLike) -> SlogdetResult:
    """Return the sign of each determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*run(np.linalg.slogdet, a))


def solve(a: ArrayLike, b: ArrayLike) -> DuckArray:
    """Return the `x` for which ``a @ x`` is `b`."""
    return array_from(np.linalg.solve, a, b)


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = True, *, compute_uv: Literal[False], hermitian: bool = False
) -> DuckArray: ...
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """Return the singular value decomposition of each matrix."""
    result = run(np.linalg.svd, a, full_matrices, compute_uv, hermitian)
    return SVDResult(*result) if compute_uv else result


def svdvals(x: ArrayLike, /) -> DuckArray:
    """Return the singular values of each matrix."""
    return array_from(np.linalg.svdvals, x)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> DuckArray:
    """Return the sum along a diagonal of each matrix."""
    return array_from(np.linalg.trace, x, offset=offset, dtype=dtype)


def vector_norm(
    x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: float = 2
) -> DuckArray:
    """Return the norm of the vectors along `axis`."""
    return array_from(np.linalg.vector_norm, x, axis=axis, keepdims=keepdims, ord=ord)
