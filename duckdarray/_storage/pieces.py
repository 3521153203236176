"""Values that a pass sets aside. They are compressed, count as intermediates, and may spill."""

import math
from collections.abc import Hashable

from duckdarray._base import BYTE, Array, Axes, Box, DType
from duckdarray._codecs import CONSTANT, decode, get_codec
from duckdarray._layout import Blocks, box_shape, meet, within
from duckdarray._memory import Payload, events, heap, ledger, scratch, spill

#: Pieces on disk give their space back in this many steps, each of which holds a descriptor.
_GROUPS = 8
#: Noise is not worth encoding. After a run of it, as many pieces again stay raw, up to this.
_SKIPPED = 15
#: The fewest and the most pieces to cut a block into, and the size below which one costs more in
#: bookkeeping than a further stage would.
_FAN_OUT = 8, 256
_LEAST_BYTES = 1 << 15


def stage_count(cuts: float, blocks: int, block_bytes: int) -> int:
    """Return in how many stages to cut each of `blocks` into `cuts` pieces."""
    most = min(block_bytes // _LEAST_BYTES, ledger.most_pieces() // blocks, _FAN_OUT[1])
    return max(1, math.ceil(math.log(cuts, max(most, _FAN_OUT[0]))))


class Piece:
    """A copy of an ndarray. There are many and they are small, so it is lighter than a tile."""

    __slots__ = ("__weakref__", "_encoding", "_group", "_payload", "dtype", "shape")
    _payload: Payload

    def __init__(self, values: Array, group: Hashable = None, codec: str = "fast") -> None:
        self.shape, self.dtype, self._group = values.shape, values.dtype, group
        flat, encode = scratch.contiguous(values).reshape(-1), get_codec(codec).encode
        self._encoding, self._payload = events.timed("encode", flat.nbytes, encode, flat)
        if self._encoding != CONSTANT:
            events.held(self, len(self._payload))
            ledger.house(self, len(self._payload), temporary=True)
            ledger.make_room()
            heap.note("encoded", len(self._payload))

    @staticmethod
    def group(owner: object, turn: int, turns: int) -> Hashable:
        """Return the group of a piece that `owner` will let go of at that turn."""
        return id(owner), turn * _GROUPS // turns

    @property
    def is_noise(self) -> bool:
        return 4 * len(self._payload) > 3 * math.prod(self.shape) * self.dtype.itemsize

    def was_used(self) -> bool:
        return False

    def evict(self) -> None:
        self._payload = spill(bytes(self._payload), group=self._group)
        events.count("spill", len(self._payload))

    def read(self, out: Array | None = None) -> Array:
        """Return the values, in `out` if that is given. It is contiguous."""
        out = scratch.empty(self.shape, self.dtype) if out is None else out
        payload, memory = bytes(self._payload), out.reshape(-1).view(BYTE)
        events.timed("decode", out.nbytes, decode, self._encoding, payload, memory)
        return out


class Pieces:
    """An array that is written in any disjoint boxes and then read in the boxes of `blocks`.

    Each piece is kept with its axes in `order`.
    """

    def __init__(self, blocks: Blocks, dtype: DType, order: Axes) -> None:
        self._blocks, self._dtype, self._order = blocks, dtype, order
        self._pieces: dict[int, list[tuple[Box, Piece]]] = {}

    def put(self, box: Box, values: Array) -> None:
        values, noisy, skipped = scratch.fitted(values, box_shape(box), self._dtype), 0, 0
        for index in self._blocks.touching(box):
            part = meet(box, self._blocks[index])
            group = Piece.group(self, index, len(self._blocks))
            own = values[within(part, box)].transpose(self._order)
            piece = Piece(own, group, "noop" if skipped else "fast")
            noisy = noisy + 1 if piece.is_noise else 0
            if skipped:
                skipped -= 1
            elif noisy:
                skipped = min(noisy - 1, _SKIPPED)
            self._pieces.setdefault(index, []).append((box, piece))

    def get(self, box: Box, *, last: bool = False) -> Array:
        """Return one of the boxes, laid out in the order of `blocks`. `last` frees its pieces."""
        (index,) = self._blocks.touching(box)
        out = scratch.ordered(box_shape(box), self._dtype, self._blocks.order)
        for written, piece in self._pieces.pop(index) if last else self._pieces[index]:
            out[within(meet(written, box), box)].transpose(self._order)[...] = piece.read()
        return out

    def take(self, box: Box) -> Array:
        return self.get(box, last=True)
