"""When a deferred expression is stored."""

from contextlib import suppress

from duckdarray._engine.grain import Grain
from duckdarray._engine.output import encode_blocks
from duckdarray._layout import Layout
from duckdarray._memory import allocator
from duckdarray._options import get_options
from duckdarray._storage import CompressedBuffer, DeferredBuffer, Tile, View

_SAMPLES = 3


def evaluate(buffer: DeferredBuffer) -> CompressedBuffer:
    """Store the expression, in the workspace of its call. After an error it can be tried again."""
    expression, program = buffer.expression, buffer.program()
    if expression is not None and program is not None:
        view = View(buffer, Layout.packed(expression.shape, buffer.dtype))
        with allocator.using(expression.context.get(allocator.variable, allocator.HEAP)):
            buffer.settle(encode_blocks(buffer.blocks, buffer.dtype, Grain.of(view), program.fetch))
    assert buffer.stored is not None
    return buffer.stored


def begin_pass(view: View) -> None:
    """Announce that all of `view` is about to be read.

    A buffer may refuse. An expression that is read in full for the second time is stored, if it
    fits the work budget.
    """
    buffer = view.buffer
    buffer.admit(view.layout)
    if type(buffer) is not DeferredBuffer or view.nbytes < buffer.nbytes:
        return
    buffer.passes += 1
    if buffer.passes == 2 and _estimate(buffer) <= get_options().work_bytes // 2:
        with suppress(MemoryError):  # storing is only an economy
            evaluate(buffer)


def _estimate(buffer: DeferredBuffer) -> int:
    program, count = buffer.program(), len(buffer.blocks)
    if program is None or buffer.nbytes <= get_options().work_bytes // 2:
        return 0
    boxes = [buffer.blocks[count * (2 * i + 1) // (2 * _SAMPLES)] for i in range(_SAMPLES)]
    tiles = [Tile.encode(program.run(box), buffer.codec, allocator.HEAP) for box in boxes]
    return count * sum(len(tile.payload) for tile in tiles) // _SAMPLES
