"""How a product is cut into blocks. Pure arithmetic on lengths and labels."""

import math
from typing import NamedTuple

from duckdarray._base import DType, Labels, Lengths, get_options
from duckdarray._engine.grain import Grain
from duckdarray._layout import Blocks, volume


class Groups(NamedTuple):
    """The labels of ``(batch, left, summed) x (batch, right, summed) -> (batch, left, right)``.

    Within a group they run from the slowest in memory to the fastest.
    """

    batch: Labels
    left: Labels
    right: Labels
    summed: Labels

    @property
    def first(self) -> Labels:
        return self.batch + self.left + self.summed

    @property
    def second(self) -> Labels:
        return self.batch + self.right + self.summed

    @property
    def result(self) -> Labels:
        return self.batch + self.left + self.right


def grid(lengths: Lengths, chunk: Lengths, labels: Labels) -> Blocks:
    return Blocks(tuple([lengths[x] for x in labels]), tuple([chunk[x] for x in labels]))


def choose_chunk(
    lengths: Lengths, groups: Groups, lead: Labels, grain: Grain, dtype: DType, coarse: bool
) -> Lengths:
    """Return a block's length along each label.

    `lead` is the largest of the operands and the result, in memory order. Its tiles are the best
    blocks, as each is decoded once and used while it is in the processor's cache. They are joined
    only until the other two arrays' blocks, which BLAS also passes over, stop dominating.
    `coarse` asks for the largest blocks, which suit an array that lies across the lead.
    """
    shape = tuple([lengths[label] for label in lead])
    blocks = grain.blocks(shape, dtype)
    tile = grain.length(dtype)
    # A quarter at most, so that a product of moderate size still has work for several threads.
    most = math.prod(shape) // 4
    itemsize = dtype.itemsize if dtype.kind in "fc" else 8  # integers may be multiplied as floats
    most = max(tile, min(most, get_options().band_bytes // itemsize))
    if coarse:
        blocks = Blocks.flat(shape, most)
    elements = blocks.elements
    while True:
        chunk = lengths | dict(zip(lead, blocks.chunk, strict=True))
        traffic = sum(volume(chunk, x) for x in (groups.first, groups.second, groups.result))
        # Larger blocks gain nothing for inner products, or where only the batch is cut.
        matrices = groups.left + groups.right + groups.summed
        is_plain = matrices == groups.summed or all(chunk[x] == lengths[x] for x in matrices)
        if is_plain or 2 * traffic <= 5 * blocks.elements:
            return chunk
        elements *= 2
        if elements > most or len(blocks) == 1:
            return _squarish(lengths, groups, most)
        blocks = Blocks.flat(shape, elements)


def _squarish(lengths: Lengths, groups: Groups, elements: int) -> Lengths:
    """Return the blocks with the most arithmetic for three matrices of at most `elements`."""
    chunk: Lengths = {}

    def cut(group: Labels, room: int) -> int:
        shape = tuple([lengths[label] for label in group])
        steps = Blocks.flat(shape, max(1, room)).chunk
        for label, length, step in zip(group, shape, steps, strict=True):
            chunk[label] = -(-length // -(-length // step))  # no short remainder
        return volume(chunk, group)

    short, middle, long = sorted(groups[1:], key=lambda group: volume(lengths, group))
    side = max(cut(short, math.isqrt(elements)), cut(middle, math.isqrt(elements)))
    cut(groups.batch, elements // (side * cut(long, elements // side)))
    return chunk
