"""Kernels that take whole matrices or vectors, applied to a stack a few at a time."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext

import numpy as np

from duckdarray._engine import output
from duckdarray._engine.contract import block_writer
from duckdarray._engine.contract_blas import run_blas, single_threaded
from duckdarray._engine.grain import Grain
from duckdarray._engine.lanes import lane_limit
from duckdarray._engine.map import assign, broadcast_shape
from duckdarray._engine.relayout import copy_values, is_costly, reader
from duckdarray._layout import Blocks, clip_box, whole_box
from duckdarray._memory import allocator
from duckdarray._options import get_options
from duckdarray._pool import run
from duckdarray._storage import Unstreamable, View
from duckdarray._typing import Array, Box, DType, Shape


def working_dtype(*views: View) -> DType:
    """Return the dtype in which NumPy calls LAPACK."""
    return np.dtype(complex if any(view.dtype.kind == "c" for view in views) else float)


def fits(view: View, elements: int | None = None) -> bool:
    """Tell whether one matrix of a stack, or that many `elements`, may go to LAPACK whole."""
    if elements is None:
        elements = math.prod(view.shape[-2:])
    return elements * working_dtype(view).itemsize <= lane_limit()


def check_square(view: View) -> None:
    if view.ndim < 2 or view.shape[-1] != view.shape[-2]:
        np.linalg.det(np.empty((1, 2)[: view.ndim]))  # NumPy's error


def whole(view: View) -> Array:
    """Return all of an array that `fits`."""
    if view.is_dense or view.nbytes <= view.tile_bytes:
        return view.read()
    values = np.empty(view.shape, view.dtype)
    copy_values(View.of(values), view)
    return values


def _with_core(blocks: Blocks, shape: Shape) -> Blocks:
    """Return the grid over an array of `shape` that cuts its leading axes as `blocks` does."""
    return Blocks(shape, blocks.chunk + shape[len(blocks.shape) :])


def _aligned(views: Sequence[View], cores: Sequence[int]) -> tuple[Shape, list[View]]:
    """Return the shape of the stack, and the operands with an axis for each of its own."""
    pairs = list(zip(views, cores, strict=True))
    stack = broadcast_shape([view.transpose(range(view.ndim - core)) for view, core in pairs])
    return stack, [x.with_layout(x.layout.with_ndim(len(stack) + core)) for x, core in pairs]


def by_batch(
    kernel: Callable[..., Sequence[Array]],
    views: Sequence[View],
    cores: Sequence[int],
    result_size: int = 1,
) -> list[View]:
    """Return the results of ``kernel(*blocks)``, which are stacked as its operands are.

    The last `cores` axes of each operand are never cut, and the others broadcast. The results'
    dtypes must not depend on the values. A matrix past ``lane_limit`` raises Unstreamable.
    Give `result_size`, the elements that one matrix yields, if it can dwarf the matrix.
    """
    stack, views = _aligned(views, cores)
    depth, grain = len(stack), Grain.of(*views)
    sizes = [math.prod(view.shape[depth:]) for view in views]
    if 0 in stack:
        views = [view.broadcast_to(stack + view.shape[depth:]) for view in views]
    elif not all(x.is_dense or fits(x, size) for x, size in zip(views, sizes, strict=True)):
        raise Unstreamable
    if math.prod(stack) <= 1:
        return [output.from_values(np.asarray(x), grain) for x in kernel(*map(whole, views))]
    largest, work = max(1, result_size, *sizes), working_dtype(*views)
    blocks = Blocks.flat(stack, max(1, grain.length(work) // largest))
    if any(view.size and is_costly(view, _with_core(blocks, view.shape)) for view in views):
        blocks = Blocks.flat(stack, max(1, get_options().band_bytes // work.itemsize // largest))
    reads = [
        reader(view, _with_core(blocks, view.shape), once=view.shape[:depth] == stack)
        if view.size
        else view.read
        for view in views
    ]

    def compute(box: Box) -> Sequence[Array]:
        boxes = [clip_box(box, x.shape[:depth]) + whole_box(x.shape[depth:]) for x in views]
        return kernel(*[read(own) for read, own in zip(reads, boxes, strict=True)])

    def task(index: int) -> None:
        box = blocks[index]
        for put, values in zip(puts, compute(box) if index else known.pop(), strict=True):
            put(box + whole_box(values.shape[depth:]), values)

    weight = blocks.elements * largest * work.itemsize
    # Matrices too large to work on side by side are left to LAPACK's own threads.
    alone = largest * work.itemsize > get_options().band_bytes
    with nullcontext() if alone else single_threaded():
        known = [compute(blocks[0])]
        results = [output.empty(stack + x.shape[depth:], x.dtype, grain) for x in known[0]]
        with ExitStack() as writers:
            puts = [
                writers.enter_context(block_writer(x, _with_core(blocks, x.shape))) for x in results
            ]
            if alone:
                run(task, len(blocks), weight=get_options().work_bytes)
            else:
                run_blas(task, len(blocks), weight=weight)
    return results


def one_by_one(
    function: Callable[..., Sequence[View]], views: Sequence[View], cores: Sequence[int]
) -> Sequence[View]:
    """Like `by_batch`, for a `function` of Views that streams one matrix by itself."""
    stack, views = _aligned(views, cores)
    if not stack:
        return function(*views)
    views = [view.broadcast_to(stack + view.shape[len(stack) :]) for view in views]
    grain = Grain.of(*views)
    results: list[View] = []
    for index in np.ndindex(stack):
        with allocator.intermediate():
            parts = function(*[view[index] for view in views])
        results = results or [spilling(stack + x.shape, x.dtype, grain) for x in parts]
        for result, part in zip(results, parts, strict=True):
            assign(result[index], part)
    return results


def spilling(shape: Shape, dtype: DType, grain: Grain) -> View:
    """Return an array for a large factor, such as U, whose values will not compress.

    It can be many times the stored size of its operand. So outside a workspace its tiles count
    against the work budget and spill past it, also when they are written again later.
    """
    home = allocator.current.get()
    is_large = grain.compressed and math.prod(shape) * dtype.itemsize > get_options().work_bytes
    with allocator.using(allocator.INTERMEDIATES if is_large and home is allocator.HEAP else home):
        return output.empty(shape, dtype, grain)
