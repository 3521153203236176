"""Kernels that take whole matrices or vectors, applied to a stack a few at a time."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext

import numpy as np

from duckdarray._base import Array, Box, DType, Shape
from duckdarray._engine import adopt, assign, decode, empty, prepare, tile_length
from duckdarray._layout import Blocks
from duckdarray._memory import Size, allocator
from duckdarray._pool import run, run_blas, single_threaded
from duckdarray._storage import Unstreamable, View, broadcast_shape


def working_dtype(*views: View) -> DType:
    """Return the dtype in which NumPy calls LAPACK."""
    return np.dtype(complex if any(view.dtype.kind == "c" for view in views) else float)


def fits(view: View, elements: int | None = None) -> bool:
    """Tell whether one matrix of a stack, or that many `elements`, may go to LAPACK whole."""
    if elements is None:
        elements = math.prod(view.shape[-2:])
    return elements * working_dtype(view).itemsize <= Size.LANE.nbytes


def check_square(view: View) -> None:
    if view.ndim < 2 or view.shape[-1] != view.shape[-2]:
        np.linalg.det(np.empty((1, 2)[: view.ndim]))  # NumPy's error


def whole(view: View) -> Array:
    """Return all of an array that `fits`."""
    return decode(view, share=True)


def spilling(shape: Shape, dtype: DType, like: View) -> View:
    """Return an array for a large factor, such as U, whose values will not compress.

    It can be many times the stored size of its operand. So outside a workspace its tiles count
    against the work budget and spill past it, also when they are written again later.
    """
    is_large = math.prod(shape) * dtype.itemsize > 2 * Size.SPARE.nbytes
    with allocator.intermediate(is_large and like.memory is None and allocator.on_heap()):
        return empty(shape, dtype, like)


def _aligned(views: Sequence[View], cores: Sequence[int]) -> tuple[Shape, list[View]]:
    """Return the shape of the stack, and the operands with an axis for each of its own."""
    pairs = list(zip(views, cores, strict=True))
    stack = broadcast_shape([view.transpose(range(view.ndim - core)) for view, core in pairs])
    return stack, [x.with_ndim(len(stack) + core) for x, core in pairs]


def by_batch(
    kernel: Callable[..., Sequence[Array]],
    views: Sequence[View],
    cores: Sequence[int],
    result_size: int = 1,
) -> list[View]:
    """Return the results of ``kernel(*blocks)``, which are stacked as its operands are.

    The last `cores` axes of each operand are never cut, and the others broadcast. The results'
    dtypes must not depend on the values. A matrix past a lane raises Unstreamable.
    Give `result_size`, the elements that one matrix yields, if it can dwarf the matrix.
    """
    stack, views = _aligned(views, cores)
    depth, like = len(stack), views
    sizes = [math.prod(view.shape[depth:]) for view in views]
    if 0 in stack:
        views = [view.broadcast_to(stack + view.shape[depth:]) for view in views]
    elif not all(
        x.memory is not None or fits(x, size) for x, size in zip(views, sizes, strict=True)
    ):
        raise Unstreamable
    if math.prod(stack) <= 1:
        return [adopt(np.asarray(x), like) for x in kernel(*map(whole, views))]
    largest, dtype = max(1, result_size, *sizes), working_dtype(*views)
    ndim = max(view.ndim for view in views)
    padded = [view[(..., *[None] * (ndim - view.ndim))] for view in views]
    blocks = Blocks.flat(stack, max(1, tile_length(dtype, views) // largest))
    if not all(x.memory is not None or x.layout.is_packed() for x in views):
        blocks = Blocks.flat(stack, max(1, Size.BAND.nbytes // dtype.itemsize // largest))
    work = prepare(padded, whole=tuple(range(depth, ndim)), blocks=blocks)

    def compute(box: Box) -> Sequence[Array]:
        pairs = zip(work.read(box), views, strict=True)
        return kernel(*[block.reshape(block.shape[: view.ndim]) for block, view in pairs])

    def task(index: int) -> None:
        for put, values in zip(puts, compute(blocks[index]) if index else known.pop(), strict=True):
            put(blocks[index], values)

    # Matrices too large to work on side by side are left to LAPACK's own threads.
    alone = largest * dtype.itemsize > Size.BAND.nbytes
    with nullcontext() if alone else single_threaded(), ExitStack() as writers:
        known = [compute(blocks[0])]
        results = [empty(stack + x.shape[depth:], x.dtype, views) for x in known[0]]
        puts = [writers.enter_context(work.writer(result)) for result in results]
        if alone:
            run(task, len(blocks), serial=True)
        else:
            run_blas(task, len(blocks), weight=blocks.elements * largest * dtype.itemsize)
    return results


def one_by_one(
    function: Callable[..., Sequence[View]], views: Sequence[View], cores: Sequence[int]
) -> Sequence[View]:
    """Like `by_batch`, for a `function` of Views that streams one matrix by itself."""
    stack, views = _aligned(views, cores)
    if not stack:
        return function(*views)
    views = [view.broadcast_to(stack + view.shape[len(stack) :]) for view in views]
    like, results = max(views, key=lambda x: (x.memory is None, x.size)), list[View]()
    for index in np.ndindex(stack):
        with allocator.intermediate():
            parts = function(*[view[index] for view in views])
        results = results or [spilling(stack + x.shape, x.dtype, like) for x in parts]
        for result, part in zip(results, parts, strict=True):
            assign(result[index], part)
    return results
