"""Telling which slice of a packed array a layout is."""

from typing import NamedTuple

from duckdarray._base import Box
from duckdarray._layout.blocks import box_shape
from duckdarray._layout.layout import Layout


class Slicing(NamedTuple):
    #: The smallest box of the array that holds the layout's elements.
    box: Box
    #: The layout's place in a packed copy of the box.
    place: Layout
    #: For each axis of the layout that moves, the array's axis that it moves along, and its step.
    moves: dict[int, tuple[int, int]]


def slicing(layout: Layout, whole: Layout) -> Slicing | None:
    """Find how `layout` slices the packed array `whole`, in any order and steps.

    None means that the layout is something else, such as a reshape or a field.
    """
    if layout.dtype != whole.dtype:
        return None
    rest, first = layout.offset, []
    for stride in whole.strides:
        index, rest = divmod(rest, stride)
        first.append(index)
    box = [slice(index, index + 1) for index in first]
    moves: dict[int, tuple[int, int]] = {}
    for axis, (length, stride) in enumerate(zip(layout.shape, layout.strides, strict=True)):
        if length == 1 or stride == 0:
            continue
        along = next((k for k, unit in enumerate(whole.strides) if unit <= abs(stride)), None)
        if along is None or stride % whole.strides[along] or box[along].stop - box[along].start > 1:
            return None
        step = stride // whole.strides[along]
        low, high = sorted((first[along], first[along] + (length - 1) * step))
        if low < 0 or high >= whole.shape[along]:
            return None
        box[along], moves[axis] = slice(low, high + 1), (along, step)
    if rest:
        return None
    units = Layout.packed(box_shape(tuple(box)), whole.dtype).strides
    offset = sum((i - part.start) * unit for i, part, unit in zip(first, box, units, strict=True))
    strides = [0] * len(layout.shape)
    for axis, (along, step) in moves.items():
        strides[axis] = step * units[along]
    return Slicing(tuple(box), Layout(offset, layout.shape, tuple(strides), layout.dtype), moves)
