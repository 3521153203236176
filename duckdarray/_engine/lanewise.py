"""The lanes primitive: a kernel that needs some axes whole."""

from collections.abc import Callable, Sequence

from duckdarray._base import Array, Axes, DType, Shape
from duckdarray._engine.passes import prepare
from duckdarray._engine.results import empty
from duckdarray._layout import iteration_order
from duckdarray._storage import Unstreamable, View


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
    A lane that does not fit raises Unstreamable.
    """
    if not all(x.fits_lane(x.lane_bytes(axes)) for x in views):
        raise Unstreamable
    new = dict(zip(axes, lengths, strict=True)) if lengths is not None else {}
    shape = tuple([new.get(axis, length) for axis, length in enumerate(views[0].shape)])
    natural = iteration_order([views[0].layout])
    result = empty(shape, dtype, views, natural if order is None else order)
    if result.size:
        largest = max([*views, result], key=lambda view: view.nbytes)
        work = prepare(views, whole=axes, order=natural, dtype=largest.dtype, results=[result])
        work.write(result, kernel)
    return result
