"""The lanes primitive: a kernel that needs some axes whole."""

import math
from collections.abc import Callable, Sequence

from duckdarray._engine import output
from duckdarray._engine.grain import Grain, bands
from duckdarray._engine.relayout import is_costly, reader, write_blocks
from duckdarray._layout import Blocks, iteration_order
from duckdarray._options import get_options
from duckdarray._storage import Unstreamable, View
from duckdarray._typing import Array, Axes, Box, DType, Shape


def lane_limit() -> int:
    """Return the bytes of the largest lane that a kernel may get whole."""
    return max(get_options().band_bytes, get_options().work_bytes // 4)


def lane_fits(view: View, axes: Axes) -> bool:
    return math.prod(view.shape[axis] for axis in axes) * view.dtype.itemsize <= lane_limit()


def lanes(
    kernel: Callable[..., Array],
    views: Sequence[View],
    axes: Axes,
    dtype: DType,
    lengths: Shape | None = None,
    *,
    order: Axes | None = None,
) -> View:
    """Return ``kernel(*blocks)`` over blocks that hold `axes` whole.

    The operands have one shape, except along `axes`, where the result has `lengths` (by default
    the first operand's). Blocks have any strides, and a writeable one is the kernel's to change.
    A lane past `lane_limit` raises Unstreamable.
    """
    if not all(view.is_dense or lane_fits(view, axes) for view in views):
        raise Unstreamable
    first = views[0]
    new = dict(zip(axes, lengths, strict=True)) if lengths is not None else {}
    shape = tuple([new.get(axis, length) for axis, length in enumerate(first.shape)])
    grain = Grain.of(*views)
    natural = iteration_order([first.layout])
    result = output.empty(shape, dtype, grain, natural if order is None else order)
    if result.size == 0:
        return result
    largest = max([*views, result], key=lambda view: view.nbytes)
    plan = grain.blocks(largest.shape, largest.dtype, natural, axes)
    if any(is_costly(view, _grid(plan, view, axes)) for view in (*views, result) if view.size):
        plan = bands(largest.shape, largest.dtype, natural, axes)
    reads = [
        reader(view, _grid(plan, view, axes), once=True) if view.size else view.read
        for view in views
    ]

    def compute(box: Box) -> Array:
        boxes = [
            tuple([slice(0, view.shape[i]) if i in axes else part for i, part in enumerate(box)])
            for view in views
        ]
        return kernel(*[read(own) for read, own in zip(reads, boxes, strict=True)])

    weight = plan.elements * largest.dtype.itemsize
    write_blocks(result, _grid(plan, result, axes), compute, weight=weight)
    return result


def _grid(plan: Blocks, view: View, axes: Axes) -> Blocks:
    chunk = [view.shape[axis] if axis in axes else step for axis, step in enumerate(plan.chunk)]
    return Blocks(view.shape, tuple(chunk), plan.order)
