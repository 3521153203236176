"""Buffers whose tiles are computed when they are read."""

import math
from bisect import bisect_right
from collections.abc import Callable, Hashable

from duckdarray._codecs import Codec
from duckdarray._layout import Blocks, Layout, box_shape
from duckdarray._layout.layout import BYTE
from duckdarray._lazy import lazy
from duckdarray._memory import scratch
from duckdarray._storage.base import Buffer
from duckdarray._storage.compressed import CompressedBuffer
from duckdarray._storage.expression import Expression, Program
from duckdarray._storage.tile import new_key
from duckdarray._storage.tiled import TiledBuffer
from duckdarray._typing import Array, Box, DType, Shape


class ComputedBuffer(TiledBuffer):
    """A read-only C-ordered array whose boxes come from a pure function."""

    storage = "compressed"
    codec: Codec

    def __init__(
        self,
        blocks: Blocks,
        dtype: DType,
        compute: Callable[[Box], Array] | None,
        elements: int,
        codec: Codec,
    ) -> None:
        self.blocks = blocks
        self.dtype, self.codec = dtype, codec
        self.nbytes = math.prod(blocks.shape) * dtype.itemsize
        self.tile_bytes = elements * dtype.itemsize
        self._compute = compute
        self._name = new_key()

    @lazy
    def _bounds(self) -> list[int]:
        return self.blocks.bounds(self.dtype.itemsize)

    @property
    def bounds(self) -> list[int]:
        return self._bounds

    @property
    def first_tile_bytes(self) -> int:
        return self.blocks.elements * self.dtype.itemsize

    @property
    def stored_nbytes(self) -> int:
        return 0

    def write(self, layout: Layout, values: Array) -> None:
        raise ValueError("a computed buffer must be stored before it is written")

    def snapshot(self) -> Buffer:
        return self

    def _key(self, tile: int) -> Hashable:
        return self._name, tile

    def _values(self, box: Box) -> Array:
        assert self._compute is not None
        values = scratch.empty(box_shape(box), self.dtype)
        values[...] = self._compute(box)
        return values

    def _produce(self, tile: int, out: Array | None) -> Array:
        memory = self._values(self.blocks[tile]).reshape(-1).view(BYTE)
        if out is None:
            return memory
        out[:] = memory
        return out


class DeferredBuffer(ComputedBuffer):
    """An elementwise expression over snapshots, until the engine stores it."""

    def __init__(
        self, expression: Expression, blocks: Blocks, elements: int, codec: Codec, depth: int
    ) -> None:
        super().__init__(blocks, expression.dtype, None, elements, codec)
        #: None once stored, which lets go of the operands.
        self.expression: Expression | None = expression
        self.stored: CompressedBuffer | None = None
        #: The number of operations that one element costs.
        self.depth = depth
        #: How many full passes have streamed through the expression.
        self.passes = 0
        self._program: Program | None = None

    def program(self) -> Program | None:
        """Return the compiled expression, or None once it is stored."""
        program, expression = self._program, self.expression
        if expression is None:
            return None
        if program is None:
            program = self._program = Program(expression)
        return program

    def settle(self, stored: CompressedBuffer) -> None:
        """Serve every later read from `stored`, which has the same tiles and is never written."""
        self.stored = stored
        self.depth = 0
        self.expression = self._program = None

    def snapshot(self) -> Buffer:
        return self.stored or self

    def _values(self, box: Box) -> Array:
        if (program := self.program()) is not None:
            return program.run(box)
        assert self.stored is not None
        layout = Layout.packed(self.blocks.shape, self.dtype).box(box)
        return self.stored.read(layout)

    def fetch_tile(self, start: int, shape: Shape, dtype: DType, narrow: bool) -> Array | None:
        program = self.program()
        if program is None:
            assert self.stored is not None
            return self.stored.fetch_tile(start, shape, dtype, narrow)
        bounds = self._bounds
        tile = bisect_right(bounds, start) - 1
        stop = start + math.prod(shape) * dtype.itemsize
        if (start, stop) != (bounds[tile], bounds[tile + 1]) or dtype != self.dtype:
            return None
        values = program.fetch(self.blocks[tile])
        return values.reshape(shape) if values.ndim else values

    def _tile_constant(self, tile: int) -> Array | None:
        if (program := self.program()) is not None:
            return program.constant(self.blocks[tile])
        assert self.stored is not None
        return self.stored._tile_constant(tile)
