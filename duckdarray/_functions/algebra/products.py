"""``dot`` and its relatives."""

import math
import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from duckdarray._array import as_duck, as_view, deliver, implements, probe
from duckdarray._base import Array, Box, DType, Shape
from duckdarray._engine import build, contract
from duckdarray._functions.algebra.batches import by_batch, check_square
from duckdarray._functions.algebra.common import directly, is_small, numeric
from duckdarray._functions.operands import raveled, reshaped
from duckdarray._memory import allocator
from duckdarray._storage import View


def _dtype(a: View, b: View) -> DType:
    return numeric(np.dot(np.empty(0, numeric(a.dtype)), np.empty(0, numeric(b.dtype))).dtype)


def _kept(a: View, b: View, mine: Sequence[int], theirs: Sequence[int]) -> Shape:
    """Return the shape that is left after summing over pairs of axes."""
    pairs = (a, mine), (b, theirs)
    return tuple([n for x, axes in pairs for axis, n in enumerate(x.shape) if axis not in axes])


def _paired(a: View, b: View, mine: Sequence[int], theirs: Sequence[int]) -> View:
    """Return the sum of products over pairs of axes, as ``tensordot`` does."""
    first, second = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for axis, other in zip(mine, theirs, strict=True):
        if a.shape[axis] != b.shape[other]:
            raise ValueError(
                f"shapes {a.shape} and {b.shape} not aligned: {a.shape[axis]} (dim {axis}) != "
                f"{b.shape[other]} (dim {other})"
            )
        second[other] = axis
    labels = [label for label in first + second if label not in mine]
    return contract(a, first, b, second, labels, _dtype(a, b))


def _check_out(out: Any, shape: Shape, dtype: DType) -> None:
    if not hasattr(out, "dtype"):
        raise TypeError("'out' must be an array")
    target = as_view(out)
    if target.dtype != dtype or target.ndim != len(shape) or not target.layout.is_packed():
        raise ValueError(
            "output array is not acceptable (must have the right datatype, number of dimensions, "
            "and be a C-Array)"
        )
    if target.shape != shape:
        raise ValueError("output array has wrong dimensions")


def _miniature(view: View) -> Array:
    shape = [min(length, 2) for length in view.shape]
    return np.zeros(shape, view.dtype, "C" if view.layout.is_packed() else "F")


def _dot(x: Any, y: Any, out: Any, function: Any) -> Any:
    a, b = as_view(x), as_view(y)
    dtype = _dtype(a, b)
    mine, theirs = [a.ndim - 1], [max(0, b.ndim - (2 if function is np.dot else 1))]
    if a.ndim == 0 or b.ndim == 0:
        mine = theirs = []
    shape = _kept(a, b, mine, theirs)
    if out is not None and not mine and hasattr(out, "dtype"):
        # Which outputs NumPy takes for a scaling depends on the loop that it picks.
        sample = np.dot(_miniature(a), _miniature(b), _miniature(as_view(out)))
        np.multiply(as_duck(a), as_duck(b), out=out, dtype=dtype)
        return out if isinstance(sample, np.ndarray) else out[()]
    if out is not None:
        _check_out(out, shape, dtype)
    elif is_small(math.prod(shape) * dtype.itemsize, a, b):
        return directly(function, x, y)
    if not mine:
        return np.multiply(as_duck(a), as_duck(b), dtype=dtype)
    with allocator.intermediate(out is not None):
        result = _paired(a, b, mine, theirs)
    delivered = deliver(result, out)
    return delivered if shape else deliver(result)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    return _dot(a, b, out, np.dot)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    return _dot(a, b, None, np.inner)


@implements(np.vdot, direct_if_small=True)
def vdot(a: Any, b: Any, /) -> Any:
    x, y = as_view(a), as_view(b)
    dtype = _dtype(x, y)
    if x.size != y.size:
        raise ValueError(f"cannot reshape array of size {y.size} into shape ({x.size},)")
    if (layout := x.layout.reshaped(y.shape)) is not None:
        x = x.with_layout(layout)
    y = reshaped(y, x.shape)
    labels = range(x.ndim)
    return deliver(contract(x, labels, y, labels, (), dtype, conjugate=True))


def _axis_list(axes: Any) -> list[int]:
    return [operator.index(axis) for axis in (axes if np.iterable(axes) else [axes])]


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = as_view(a), as_view(b)
    np.tensordot(probe(x), probe(y), axes)
    mine, theirs = map(_axis_list, axes if np.iterable(axes) else (range(-axes, 0), range(axes)))
    mine, theirs = [axis % x.ndim for axis in mine], [axis % y.ndim for axis in theirs]
    if [x.shape[axis] for axis in mine] != [y.shape[axis] for axis in theirs]:
        raise ValueError("shape-mismatch for sum")
    if is_small(math.prod(_kept(x, y, mine, theirs)) * _dtype(x, y).itemsize, x, y):
        return directly(np.tensordot, a, b, axes)
    return deliver(_paired(x, y, mine, theirs), scalar=False)


@implements(np.linalg.tensordot)
def linalg_tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return tensordot(x1, x2, axes)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    x, y = raveled(as_view(a)), raveled(as_view(b))
    return np.multiply(as_duck(x[:, None]), as_duck(y[None, :]), out=out, order="C")


@implements(np.linalg.outer)
def linalg_outer(x1: Any, x2: Any, /) -> Any:
    np.linalg.outer(probe(as_view(x1)), probe(as_view(x2)))
    return outer(x1, x2)


@implements(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    dtype = dtype if dtype is None else np.dtype(dtype).type  # unlike a ufunc, it takes any
    return np.sum(np.diagonal(as_duck(a), offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def linalg_trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


def _vectors_last(view: View, axis: int) -> View:
    return view.restrided(lambda phantom: np.moveaxis(phantom, axis, -1))


def _vector_probe(view: View, axis: int) -> Array:
    """Return a probe that keeps the length of the vectors, as far as NumPy's checks need."""
    axes = axis, axis + view.ndim
    return probe(view, [min(4, n) if i in axes else 1 for i, n in enumerate(view.shape)])


def _crossed(x: Array, y: Array) -> tuple[Array]:
    """NumPy's own ``cross`` would warn of vectors of length 2 once for every block."""
    dtype = np.promote_types(x.dtype, y.dtype)
    x, y = x.astype(dtype, copy=False), y.astype(dtype, copy=False)
    if x.shape[-1] == y.shape[-1] == 3:
        return (np.cross(x, y),)
    last = x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
    if x.shape[-1] == 3:
        return (np.stack([-(x[..., 2] * y[..., 1]), x[..., 2] * y[..., 0], last], -1),)
    if y.shape[-1] == 3:
        return (np.stack([x[..., 1] * y[..., 2], -(x[..., 0] * y[..., 2]), last], -1),)
    return (last,)


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = as_view(a), as_view(b)
    numeric(np.cross(_vector_probe(x, axisa), _vector_probe(y, axisb), axisa, axisb, axisc).dtype)
    x, y = _vectors_last(x, axisa), _vectors_last(y, axisb)
    (result,) = by_batch(_crossed, [x, y], [1, 1])
    if 3 in (x.shape[-1], y.shape[-1]):
        result = result.restrided(lambda phantom: np.moveaxis(phantom, -1, axisc))
    return deliver(result, scalar=False)


@implements(np.linalg.cross)
def linalg_cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    np.linalg.cross(_vector_probe(as_view(x1), axis), _vector_probe(as_view(x2), axis), axis=axis)
    return cross(x1, x2, axis=axis)


def _splits(sides: list[int]) -> dict[tuple[int, int], int]:
    """Return where each run of a chain of matrices is best split, for the least arithmetic."""
    count = len(sides) - 1
    cost = {(i, i + 1): 0 for i in range(count)}
    splits = {}
    for length in range(2, count + 1):
        for i, j in enumerate(range(length, count + 1)):
            cost[i, j], splits[i, j] = min(
                (cost[i, k] + cost[k, j] + sides[i] * sides[k] * sides[j], k)
                for k in range(i + 1, j)
            )
    return splits


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    views = [as_view(array) for array in arrays]
    np.linalg.multi_dot([probe(view) for view in views])
    if len(views) == 2:
        return dot(arrays[0], arrays[1], out)
    starts_flat, ends_flat = views[0].ndim == 1, views[-1].ndim == 1
    views[0] = views[0][None] if starts_flat else views[0]
    views[-1] = views[-1][:, None] if ends_flat else views[-1]
    for a, b in pairwise(views):
        if a.shape[1] != b.shape[0]:
            raise ValueError(f"shapes {a.shape} and {b.shape} not aligned")
    splits = _splits([*(view.shape[0] for view in views), views[-1].shape[1]])

    def chain(i: int, j: int, out: Any = None) -> Any:
        if j == i + 1:
            return as_duck(views[i])
        with allocator.intermediate():
            factors = chain(i, splits[i, j]), chain(splits[i, j], j)
        return dot(*factors, out)

    result = chain(0, len(views), out)
    if starts_flat and ends_flat:
        return result[0, 0]
    return result.ravel() if starts_flat or ends_flat else result


def _identities(view: View) -> View:
    def compute(box: Box) -> Array:
        rows, columns = box[-2:]
        shape = rows.stop - rows.start, columns.stop - columns.start
        return np.eye(*shape, rows.start - columns.start, view.dtype)

    return build(view.shape, view.dtype, view, compute)


@implements(np.linalg.matrix_power, direct_if_small=True)
def matrix_power(a: Any, n: int) -> Any:
    view = as_view(a)
    check_square(view)
    np.linalg.matrix_power(probe(view), n)
    n = operator.index(n)
    if n == 0:
        return deliver(_identities(view))
    if abs(n) == 1:
        return a if n == 1 else np.linalg.inv(a)
    with allocator.intermediate():
        square, n = np.linalg.inv(a) if n < 0 else a, abs(n)
        factors: list[Any] = []  # the last product is the result, so it is made outside this block
        while n > 2 or (n == 2 and factors):
            if n % 2:
                factors = [factors[0] @ square if factors else square]
            square, n = square @ square, n // 2
    return (factors[0] if factors else square) @ square
