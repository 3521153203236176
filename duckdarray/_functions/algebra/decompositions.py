"""QR, SVD, and what follows from the singular values. Tall and wide matrices stream."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckdarray._array import as_duck, as_view, deliver, implements, probe
from duckdarray._base import NO_VALUE, Array, DType
from duckdarray._engine import adopt, assign, contract
from duckdarray._functions.algebra.batches import (
    by_batch,
    check_square,
    fits,
    one_by_one,
    spilling,
    whole,
    working_dtype,
)
from duckdarray._functions.algebra.tall import Shrunk
from duckdarray._memory import allocator
from duckdarray._storage import Unstreamable, View


def _is_wide(view: View) -> bool:
    return view.shape[0] < view.shape[1]


def _transposed(view: View) -> View:
    return view.transpose((1, 0))


def _core(view: View) -> Array:
    """Return a small matrix with the same singular values."""
    return Shrunk(_transposed(view) if _is_wide(view) else view).core


def _stored(values: Any, dtype: DType, like: View) -> View:
    return adopt(np.asarray(values, dtype), like)


def parts_of(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple) else (result,)


def like_result(sample: Any, views: Sequence[View]) -> Any:
    """Return `views` as NumPy returned `sample`: alone, in a tuple or in a named tuple."""
    parts = [deliver(view) for view in views]
    if not isinstance(sample, tuple):
        return parts[0]
    return sample._make(parts) if hasattr(sample, "_make") else tuple(parts)


def _decompose(
    function: Callable[..., Any],
    streamed: Callable[..., Sequence[View]],
    view: View,
    limit: Any = None,
    *,
    square: bool = False,
    full: bool = False,
) -> Any:
    """Apply NumPy's `function` by batch if the matrices fit, and else `streamed` to each.

    Both take the matrix and any `limit`, which broadcasts against the stack. `streamed` also takes
    the dtypes of the results, first. With `square` the matrices must be so. With `full` there is
    a square factor as large as the longer side, which has no streamed form.
    """
    views = [view] if limit is None else [view, as_view(limit)]
    sample = function(*map(probe, views))
    if square:
        check_square(view)
    cores, size = [2, 0][: len(views)], max(view.shape[-2:]) ** 2 if full else 1
    if not (view.memory is not None or fits(view, size)):
        raise Unstreamable
    if view.memory is not None or view.size == 0 or fits(view):
        return like_result(sample, by_batch(lambda *x: parts_of(function(*x)), views, cores, size))
    dtypes = [part.dtype for part in parts_of(sample)]
    return like_result(sample, one_by_one(lambda *x: streamed(dtypes, *x), views, cores))


def _lifted(shrunk: Shrunk, values: Array, dtype: DType, like: View, **keywords: bool) -> View:
    result = spilling((max(like.shape), values.shape[1]), dtype, like)
    shrunk.lift(values, result, **keywords)
    return result


def _thin_svd(dtypes: list[DType], view: View) -> Sequence[View]:
    if len(dtypes) == 1:
        return [_stored(np.linalg.svdvals(_core(view)), dtypes[0], view)]
    wide = _is_wide(view)
    shrunk = Shrunk(_transposed(view) if wide else view, keep=True)
    u, s, vh = np.linalg.svd(shrunk.core.T if wide else shrunk.core, full_matrices=False)
    short, values = _stored(u if wide else vh, dtypes[0], view), _stored(s, dtypes[1], view)
    long = _lifted(shrunk, vh.T if wide else u, dtypes[0], view)
    return (short, values, _transposed(long)) if wide else (long, values, short)


@implements(np.linalg.svd)
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    def function(x: Array) -> Any:
        return np.linalg.svd(x, full_matrices, compute_uv, hermitian)  # type: ignore[call-overload]

    return _decompose(
        function, _thin_svd, as_view(a), square=hermitian, full=full_matrices and compute_uv
    )


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def _tall_qr(mode: str, dtype: DType, view: View) -> Sequence[View]:
    shrunk = Shrunk(view, keep=mode != "r")
    if mode == "r":
        return [_stored(np.linalg.qr(shrunk.core, "r"), dtype, view)]
    if mode == "raw":
        reflectors, scales = np.linalg.qr(shrunk.core, "raw")
        return _transposed(_lifted(shrunk, reflectors.T, dtype, view)), _stored(scales, dtype, view)
    q, r = np.linalg.qr(shrunk.core)
    return _lifted(shrunk, q, dtype, view), _stored(r, dtype, view)


def _wide_qr(mode: str, dtype: DType, view: View) -> Sequence[View]:
    """Q depends on the leading square alone, and the rest of R is a product."""
    side, like = view.shape[0], view
    if not fits(view, side * side):
        raise Unstreamable
    square = whole(view[:, :side]).astype(working_dtype(view))
    q, corner = np.linalg.qr(square)
    with allocator.intermediate():
        rest = contract(View.of(q), "ki", view[:, side:], "kj", "ij", q.dtype, conjugate=True)
    if mode == "raw":
        reflectors, scales = np.linalg.qr(square, "raw")
        corner = reflectors.T
    r = spilling(view.shape, dtype, like)
    assign(r[:, side:], rest)
    assign(r[:, :side], View.of(corner))
    if mode == "raw":
        return _transposed(r), _stored(scales, dtype, view)
    return [r] if mode == "r" else [_stored(q, dtype, view), r]


@implements(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    view = as_view(a)
    if mode not in ("reduced", "complete", "r", "raw"):
        if mode not in ("f", "full", "e", "economic"):
            np.linalg.qr(probe(view), mode)  # NumPy's error
        raise Unstreamable  # deprecated spellings

    def streamed(dtypes: list[DType], matrix: View) -> Sequence[View]:
        return (_wide_qr if _is_wide(matrix) else _tall_qr)(mode, dtypes[0], matrix)

    full = mode == "complete" and view.shape[-2:-1] > view.shape[-1:]
    return _decompose(lambda x: np.linalg.qr(x, mode), streamed, view, full=full)


def _streamed_pinv(dtypes: list[DType], view: View, rcond: View) -> Sequence[View]:
    wide = _is_wide(view)
    shrunk = Shrunk(_transposed(view) if wide else view, keep=True)
    inverse = np.linalg.pinv(shrunk.core, rcond.read())
    long = _lifted(shrunk, inverse.conj().T, dtypes[0], view, conjugate=True)
    return [long if wide else _transposed(long)]


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = NO_VALUE) -> Any:
    view = as_view(a)
    if rcond is not None and rtol is not NO_VALUE:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rcond is None:
        rcond = 1e-15 if rtol is NO_VALUE else rtol
    if rcond is None:
        rcond = max(view.shape[-2:]) * np.finfo(view.dtype).eps

    def function(x: Array, limit: Array) -> Any:
        return np.linalg.pinv(x, limit, hermitian)

    if view.size == 0 and view.ndim >= 2:
        return deliver(adopt(np.linalg.pinv(view.read()), view))
    return _decompose(function, _streamed_pinv, view, rcond, square=hermitian)


@implements(np.linalg.matrix_rank, direct_if_small=True)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    view = as_view(A)
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    if view.ndim < 2:
        return int(not np.all(as_duck(view) == 0))
    with allocator.intermediate():
        values = svd(A, compute_uv=False, hermitian=hermitian)
        if tol is not None:
            tol = as_duck(tol)[..., None]
        elif rtol is not None:
            tol = values.max(-1, keepdims=True, initial=0) * as_duck(rtol)[..., None]
        else:
            scale = max(view.shape[-2:]) * np.finfo(values.dtype).eps
            tol = values.max(-1, keepdims=True, initial=0) * scale
        counted = values > tol
    return np.count_nonzero(counted, axis=-1)


@implements(np.linalg.cond, direct_if_small=True)
def cond(x: Any, p: Any = None) -> Any:
    def streamed(dtypes: list[DType], matrix: View) -> Sequence[View]:
        return [_stored(np.linalg.cond(_core(matrix), p), dtypes[0], matrix)]

    needs_inverse = p is not None and p not in (2, -2)
    return _decompose(lambda a: np.linalg.cond(a, p), streamed, as_view(x), square=needs_inverse)
