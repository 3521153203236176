"""How a strided layout falls on tiles."""

from bisect import bisect_right
from collections.abc import Iterator

from duckdarray._base import BYTE, Array
from duckdarray._layout.layout import Layout


def split(layout: Layout, values: Array, bounds: list[int]) -> Iterator[tuple[int, Layout, Array]]:
    """Yield (tile number, a part of `layout` inside that tile, the same part of `values`).

    `values` has the layout's shape and dtype. An element that crosses a bound comes as bytes.
    """
    ascending, reorder = layout.ascending()
    return _split(ascending, reorder(values), bounds)


def _split(layout: Layout, values: Array, bounds: list[int]) -> Iterator[tuple[int, Layout, Array]]:
    offset, shape, strides, dtype = layout
    if not shape:
        layout = Layout.of_bytes(offset, offset + dtype.itemsize)
        yield from _split(layout, values[None].view(BYTE), bounds)
        return
    row = Layout(0, shape[1:], strides[1:], dtype)
    extent = row.span()[1]
    index = 0
    while index < shape[0]:
        start = offset + index * strides[0]
        tile = bisect_right(bounds, start) - 1
        room = bounds[tile + 1] - start - extent
        if room < 0:
            yield from _split(row._replace(offset=start), values[index, ...], bounds)
            index += 1
        else:
            count = min(shape[0] - index, room // strides[0] + 1 if strides[0] else shape[0])
            part = Layout(start, (count, *row.shape), strides, dtype)
            yield tile, part, values[index : index + count]
            index += count


def footprint(layout: Layout, tile_bytes: int) -> int:
    """Estimate how many bytes must be decoded to read `layout` from tiles of `tile_bytes`."""
    extent, runs = layout.dtype.itemsize, 1
    for axis in reversed(layout.order()):
        length, stride = layout.shape[axis], abs(layout.strides[axis])
        if stride <= extent + tile_bytes:
            extent += (length - 1) * stride
        else:
            runs *= length
    return runs * max(extent, tile_bytes)
