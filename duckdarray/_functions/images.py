"""The patches of a batch of images as columns, and back, which make a convolution a product."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from duckdarray._array import DuckArray, as_view, wrap
from duckdarray._base import Array, Box
from duckdarray._base.hints import ArrayLike
from duckdarray._engine import build, prepare, tile_length
from duckdarray._layout import Blocks, box_shape
from duckdarray._memory import Size, scratch
from duckdarray._storage import Unstreamable, View

Pair = int | tuple[int, int]


class _Axis(NamedTuple):
    """How patches lie along the height or the width."""

    length: int
    kernel: int
    stride: int
    padding: int
    dilation: int

    @property
    def patches(self) -> int:
        reach = self.dilation * (self.kernel - 1) + 1
        return (self.length + 2 * self.padding - reach) // self.stride + 1

    def meetings(
        self, taps: slice, patches: slice, pixels: slice
    ) -> Iterator[tuple[int, slice, slice]]:
        """Yield each tap of the kernel, with the patches in which it falls on which pixels."""
        for tap in range(taps.start, taps.stop):
            offset = tap * self.dilation - self.padding
            first = max(patches.start, -((offset - pixels.start) // self.stride))
            stop = min(patches.stop, -((offset - pixels.stop) // self.stride))
            if first < stop:
                low, high = first * self.stride + offset, (stop - 1) * self.stride + offset + 1
                yield tap, slice(first, stop), slice(low, high, self.stride)


def _pair(value: Any, name: str, least: int) -> tuple[int, int]:
    try:
        first, second = map(operator.index, value if np.ndim(value) else (value, value))
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a whole number or a pair of them, not {value!r}") from None
    if min(first, second) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return first, second


def _axes(size: Any, kernel: Any, stride: Any, padding: Any, dilation: Any) -> list[_Axis]:
    settings = (
        _pair(size, "size", 0),
        _pair(kernel, "kernel", 1),
        _pair(stride, "stride", 1),
        _pair(padding, "padding", 0),
        _pair(dilation, "dilation", 1),
    )
    axes = [_Axis(*values) for values in zip(*settings, strict=True)]
    for axis, name in zip(axes, ("height", "width"), strict=True):
        if axis.patches < 1:
            raise ValueError(
                f"a kernel of {axis.kernel} with dilation {axis.dilation} does not fit in the "
                f"{name} of {axis.length} with padding {axis.padding}"
            )
    return axes


def _numbers(value: Any, function: str, names: str) -> View:
    try:
        view = as_view(value)
    except Unstreamable:
        view = None
    if view is None or view.dtype.kind not in "biufc":
        dtype = value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype
        raise TypeError(f"{function} needs numbers, not dtype {dtype}")
    if view.ndim != names.count(",") + 1:
        raise ValueError(f"{function} needs an array of shape ({names}), not {view.shape}")
    return view


def _shifted(part: slice, origin: slice) -> slice:
    return slice(part.start - origin.start, part.stop - origin.start, part.step)


def _cutter(view: View, parts: list[Box]) -> Callable[[Box], Array]:
    """Return a reader of the strided `parts`, which decodes once if they lie close together."""
    around = tuple(
        [
            slice(min(part.start for part in axis), max(part.stop for part in axis))
            for axis in zip(*parts, strict=True)
        ]
    )
    if not parts or view.box(around).nbytes > Size.BAND.nbytes:
        return lambda part: view[part].read()
    block = view.read(around)
    return lambda part: block[tuple(map(_shifted, part, around))]


def _zeros(box: Box, view: View) -> Array:
    values = scratch.empty(box_shape(box), view.dtype)
    values[...] = 0
    return values


def im2col(
    images: ArrayLike, kernel: Pair, stride: Pair = 1, padding: Pair = 0, dilation: Pair = 1
) -> DuckArray:
    """Return every patch of a batch of images.

    Parameters
    ----------
    images : array_like of shape (N, C, H, W)
        Numbers, in any storage.
    kernel, stride, padding, dilation : int or (int, int)
        The size of a patch, the step between patches, the zeros added on each side, and the step
        within a patch. A pair is (height, width).

    Returns
    -------
    DuckArray of shape (N, C, kH, kW, oH, oW)
        Element ``[n, c, i, j, y, x]`` is pixel ``(i, j)`` of patch ``(y, x)``, where
        ``oH = (H + 2 * padding - dilation * (kH - 1) - 1) // stride + 1``.

    Raises
    ------
    ValueError
        If there are not four axes, or a setting is out of range.

    Examples
    --------
    >>> dk.im2col(np.ones((1, 3, 8, 8)), kernel=3).shape
    (1, 3, 3, 3, 6, 6)
    """
    view = _numbers(images, "im2col", "N, C, H, W")
    down, across = _axes(view.shape[2:], kernel, stride, padding, dilation)
    (source,) = prepare([view]).views

    def compute(box: Box) -> Array:
        rows = down.meetings(box[2], box[4], slice(0, down.length))
        columns = across.meetings(box[3], box[5], slice(0, across.length))
        meetings = list(itertools.product(rows, columns))
        parts = [(*box[:2], row[2], column[2]) for row, column in meetings]
        read, values = _cutter(source, parts), _zeros(box, view)
        for ((i, ys, _), (j, xs, _)), part in zip(meetings, parts, strict=True):
            place = i - box[2].start, j - box[3].start, _shifted(ys, box[4]), _shifted(xs, box[5])
            values[:, :, *place] = read(part)
        return values

    shape = (*view.shape[:2], down.kernel, across.kernel, down.patches, across.patches)
    return wrap(build(shape, view.dtype, view, compute))


def col2im(
    columns: ArrayLike, size: Pair, stride: Pair = 1, padding: Pair = 0, dilation: Pair = 1
) -> DuckArray:
    """Add patches back into images. This is the adjoint of :func:`im2col`, not its inverse.

    Parameters
    ----------
    columns : array_like of shape (N, C, kH, kW, oH, oW)
        The patches. Their shape gives the kernel.
    size : int or (int, int)
        The images' (H, W), without padding.
    stride, padding, dilation : int or (int, int)
        As they were given to :func:`im2col`.

    Returns
    -------
    DuckArray of shape (N, C, H, W)
        Each pixel is the sum, in the dtype of `columns`, of the elements that came from it.

    Raises
    ------
    ValueError
        If the settings do not give as many patches as `columns` has.

    Examples
    --------
    >>> dk.col2im(dk.im2col(np.ones((1, 1, 2, 3)), 2), (2, 3))[0, 0].tolist()
    [[1.0, 2.0, 1.0], [1.0, 2.0, 1.0]]
    """
    view = _numbers(columns, "col2im", "N, C, kH, kW, oH, oW")
    down, across = _axes(size, view.shape[2:4], stride, padding, dilation)
    if view.shape[4:] != (down.patches, across.patches):
        raise ValueError(
            f"images of size {(down.length, across.length)} have {(down.patches, across.patches)} "
            f"patches with these settings, but the columns hold {view.shape[4:]}"
        )
    (source,) = prepare([view]).views

    def compute(box: Box) -> Array:
        rows = down.meetings(slice(0, down.kernel), slice(0, down.patches), box[2])
        columns = across.meetings(slice(0, across.kernel), slice(0, across.patches), box[3])
        meetings = list(itertools.product(rows, columns))
        parts = [
            (*box[:2], slice(i, i + 1), slice(j, j + 1), ys, xs)
            for (i, ys, _), (j, xs, _) in meetings
        ]
        read, values = _cutter(source, parts), _zeros(box, view)
        for (row, column), part in zip(meetings, parts, strict=True):
            place = _shifted(row[2], box[2]), _shifted(column[2], box[3])
            values[:, :, *place] += read(part)[:, :, 0, 0]
        return values

    shape = (*view.shape[:2], down.length, across.length)
    # Few enough pixels at a time that all their patches fit well within a band.
    share = Size.BAND.nbytes // 4 // view.dtype.itemsize * math.prod(shape) // max(1, view.size)
    blocks = Blocks.flat(shape, max(1, min(share, tile_length(view.dtype, view))))
    return wrap(build(shape, view.dtype, view, compute, blocks=blocks))
