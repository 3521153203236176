"""Storages whose tiles are computed when they are read."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from duckdarray._base import BYTE, Array, Box, DType, lazy
from duckdarray._codecs import Codec
from duckdarray._layout import Blocks, Layout, box_shape
from duckdarray._memory import Size, allocator, scratch
from duckdarray._storage.base import Facts, Storage
from duckdarray._storage.expression import Expression, Program
from duckdarray._storage.tile import new_key
from duckdarray._storage.tiled import Produced
from duckdarray._storage.tiles import TileTable
from duckdarray._storage.where import Picks


class Computed(Produced):
    """A read-only C-ordered array whose boxes come from a pure function."""

    def __init__(
        self, blocks: Blocks, facts: Facts, compute: Callable[[Box], Array] | None
    ) -> None:
        self.blocks, self.facts, self.key, self._compute = blocks, facts, new_key(), compute

    @staticmethod
    def facts_for(blocks: Blocks, dtype: DType, elements: int, codec: Codec) -> Facts:
        size = dtype.itemsize
        nbytes = math.prod(blocks.shape) * size
        return Facts("compressed", nbytes, dtype, elements * size, blocks.elements * size, codec)

    @property
    def codec(self) -> Codec:
        assert self.facts.codec is not None
        return self.facts.codec

    @lazy
    def bounds(self) -> list[int]:
        return self.blocks.bounds(self.facts.dtype.itemsize)

    def stored_nbytes(self) -> int:
        return 0

    def _values(self, box: Box) -> Array:
        assert self._compute is not None
        values = scratch.empty(box_shape(box), self.facts.dtype)
        values[...] = self._compute(box)
        return values

    def _produce(self, tile: int, out: Array | None) -> Array:
        memory = self._values(self.blocks[tile]).reshape(-1).view(BYTE)
        if out is None:
            return memory
        out[:] = memory
        return out


class Deferred(Computed):
    """An elementwise expression over snapshots, until it is stored."""

    stored: TileTable | None = None
    #: How many full passes have streamed through the expression.
    passes = 0
    _program: Program | None = None

    def __init__(
        self, expression: Expression, blocks: Blocks, facts: Facts, depth: int, keeps: int
    ) -> None:
        super().__init__(blocks, facts, None)
        #: None once stored, which lets go of the operands.
        self.expression: Expression | None = expression
        #: The number of operations that one element costs.
        self.depth = depth
        self._keeps = keeps

    def program(self) -> Program | None:
        """Return the compiled expression, or None once it is stored."""
        program, expression = self._program, self.expression
        if expression is None:
            return None
        if program is None:
            program = self._program = Program(expression)
        return program

    def store(self) -> TileTable:
        """Store the values, in the workspace of the call, and serve every later read from them.

        The result is never written. After an error this can be tried again.
        """
        expression, program = self.expression, self.program()
        if expression is not None and program is not None:
            dtype, tile_bytes, codec = self.facts.dtype, self.facts.tile_bytes, self.codec
            with allocator.using(expression.home):
                self.stored = TileTable.encode(self.blocks, dtype, codec, tile_bytes, program.fetch)
            self.depth = 0
            self.expression = self._program = None
        assert self.stored is not None
        return self.stored

    def begin_pass(self) -> None:
        """Note a read of every element. The second stores the values, if they fit the budget."""
        self.passes += 1
        if self.passes == 2 and self._estimate() <= Size.SPARE.nbytes:
            with suppress(MemoryError, OSError):  # storing is only an economy
                self.store()

    def _estimate(self) -> int:
        program, count = self.program(), len(self.blocks)
        if program is None or self.facts.nbytes <= Size.SPARE.nbytes:
            return 0
        boxes = [self.blocks[count * sixths // 6] for sixths in (1, 3, 5)]
        return count * sum(len(self.codec.encode(program.run(x).ravel())[1]) for x in boxes) // 3

    def settle(self) -> Storage:
        stored = self.store()
        with allocator.using(stored.home):
            return stored.copy()

    def snapshot(self, layout: Layout | None = None) -> Storage:
        return self.stored.snapshot(layout) if self.stored else self

    def keeps(self, layout: Layout) -> int:
        return self.stored.keeps(layout) if self.stored else self._keeps

    def cost(self, layout: Layout) -> float:
        return self.stored.cost(layout) if self.stored else super().cost(layout)

    def read(self, where: Layout | Picks, out: Array | None = None) -> Array:
        return self.stored.read(where, out) if self.stored else super().read(where, out)

    def _form(self, layout: Layout, kind: type) -> Any:
        if kind is Deferred:
            return self
        if kind is Expression:
            expression = self.expression
            if expression is None or (layout.shape, layout.dtype) != expression.outline:
                return None
            return expression if layout.offset == 0 and layout.is_packed() else None
        return self.stored._form(layout, kind) if self.stored else super()._form(layout, kind)

    def _values(self, box: Box) -> Array:
        if (program := self.program()) is not None:
            return program.run(box)
        return self.store().read(Layout.packed(self.blocks.shape, self.facts.dtype).box(box))

    def _tile_constant(self, tile: int) -> Array | None:
        if (program := self.program()) is not None:
            return program.constant(self.blocks[tile])
        return self.store()._tile_constant(tile)
