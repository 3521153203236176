"""Stacks of square matrices. One matrix larger than a lane has no bounded algorithm here."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import as_duck, as_view, deliver, implements, probe
from duckdarray._base import Array
from duckdarray._engine import copy, empty, prepare
from duckdarray._functions.algebra.batches import by_batch, check_square, fits, one_by_one, whole
from duckdarray._functions.algebra.decompositions import like_result, parts_of
from duckdarray._memory import Size, allocator
from duckdarray._pool import single_threaded
from duckdarray._storage import Unstreamable, View


def _apply(function: Callable[..., Any], a: Any, *args: Any, **kwargs: Any) -> Any:
    view = as_view(a)
    check_square(view)
    sample = function(probe(view), *args, **kwargs)
    results = by_batch(lambda x: parts_of(function(x, *args, **kwargs)), [view], [2])
    return like_result(sample, results)


def _eigen(function: Callable[..., Any], a: Any) -> Any:
    """The results are real only if every eigenvalue of every matrix is."""
    view = as_view(a)
    check_square(view)
    sample = function(probe(view))
    real = parts_of(sample)[0].dtype
    if real.kind == "c" or math.prod(view.shape[:-2]) <= 1:
        return _apply(function, a)
    kinds = set()

    def kernel(x: Array) -> list[Array]:
        parts = parts_of(function(x))
        kinds.add(parts[0].dtype.kind)
        return [part.astype(np.result_type(real, 1j), copy=False) for part in parts]

    results = by_batch(kernel, [view], [2])
    if "c" not in kinds:
        results = [copy(x.with_layout(x.layout.field(real, 0))) for x in results]
    return like_result(sample, results)


for _general, _names in (_apply, "inv det slogdet cholesky eigh eigvalsh"), (_eigen, "eig eigvals"):
    for _function in [getattr(np.linalg, name) for name in _names.split()]:
        implements(_function, direct_if_small=True)(partial(_general, _function))


def _solve_by_columns(a: View, b: View) -> Sequence[View]:
    if not (a.memory is not None or fits(a)):
        raise Unstreamable
    matrix, dtype = whole(a), np.linalg.solve(probe(a), probe(b)).dtype
    result = empty(b.shape, dtype, [a, b])
    work = prepare([b], whole=(0,), holds=Size.BAND, dtype=np.promote_types(dtype, float))
    with single_threaded():
        work.write(result, partial(np.linalg.solve, matrix))
    return [result]


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    matrix, sides = as_view(a), as_view(b)
    check_square(matrix)
    np.linalg.solve(probe(matrix), probe(sides))
    columns = sides[:, None] if sides.ndim == 1 else sides
    if columns.shape[-2] != matrix.shape[-1]:
        raise ValueError(
            f"solve: Input operand 1 has a mismatch in its core dimension 0 (size "
            f"{columns.shape[-2]} is different from {matrix.shape[-1]})"
        )
    if fits(columns) or matrix.size == 0 or columns.size == 0:
        (result,) = by_batch(lambda x, y: [np.linalg.solve(x, y)], [matrix, columns], [2, 2])
    else:
        (result,) = one_by_one(_solve_by_columns, [matrix, columns], [2, 2])
    return deliver(result[..., 0] if sides.ndim == 1 else result)


@implements(np.linalg.tensorinv, direct_if_small=True)
def tensorinv(a: Any, ind: int = 2) -> Any:
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    with allocator.intermediate():
        matrix = a.reshape(math.prod(a.shape[ind:]), -1)
    return _apply(np.linalg.inv, matrix).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.tensorsolve, direct_if_small=True)
def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Any:
    a, b = as_duck(a), as_duck(b)
    order = list(range(a.ndim))
    for axis in () if axes is None else axes:
        order.remove(axis)
        order.append(axis)
    shape = tuple([a.shape[axis] for axis in order[b.ndim - a.ndim :]])
    side = math.prod(shape)
    if a.size != side * side:
        raise np.linalg.LinAlgError(
            "Input arrays must satisfy the requirement "
            "prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])"
        )
    with allocator.intermediate():
        matrix, vector = a.transpose(order).reshape(side, side), b.ravel()
    return solve(matrix, vector).reshape(shape)
