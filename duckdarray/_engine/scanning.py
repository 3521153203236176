"""The scan primitive: ``ufunc.accumulate`` along one axis, bit for bit as NumPy does it.

Where lanes cross blocks, each block starts from the last slice of the one before. Only that step
is serial: the threads decode before it and encode after it.
"""

import math
import threading

import numpy as np

from duckdarray._base import Array, Box, DType, get_options
from duckdarray._engine.grain import Grain
from duckdarray._engine.relayout import in_order
from duckdarray._engine.results import empty
from duckdarray._layout import Blocks, box_shape, inverse, iteration_order
from duckdarray._memory import scratch
from duckdarray._pool import check_cancelled, run
from duckdarray._storage import View, has_running_sums, running_sums

#: NumPy holds the GIL while it accumulates several lanes, unless they are at least this many.
_LANES_TO_FREE_GIL = 501
#: A lane of this length is worth a call of its own, which does free the GIL.
_LONG_LANE = 4096
#: A slice across this many lanes is worth a call of its own.
_WIDE_SLICE = 256
#: A slice is read at the memory's speed if this many of its elements lie together.
_LONG_RUN = 32


def scan(ufunc: np.ufunc, view: View, axis: int, dtype: DType) -> View:
    """Return the running results along `axis`, computed in `dtype`, in the operand's order."""
    order = iteration_order([view.layout])
    view, axis = view.transpose(order), order.index(axis)
    view.admit()
    grain = Grain.of(view)
    result = empty(view.shape, dtype, grain)
    if view.size:
        in_memory = result.memory is not None
        blocks = (grain.blocks if in_memory else grain.tiles)(view.shape, dtype)
        if in_memory and not grain.compressed and math.prod(view.shape[axis + 1 :]) < _LONG_RUN:
            # With nothing to decode or encode, a chain would leave the other threads idle.
            blocks = grain.blocks(view.shape, dtype, None, tuple(range(axis, view.ndim)))
        source = in_order(view, blocks)
        (_apart if blocks.counts[axis] == 1 else _chained)(ufunc, source, axis, result, blocks)
    return result.transpose(inverse(order))


def _by_slices(ufunc: np.ufunc, block: Array, axis: int) -> bool:
    """Tell whether stepping all lanes at once is quicker, and rounds as one at a time does."""
    kind, length = block.dtype.kind, block.shape[axis]
    exact = kind in "biu" or (kind == "f" and ufunc in (np.add, np.multiply))
    contiguous = math.prod(block.shape[axis + 1 :]) >= _LONG_RUN
    return exact and block.size >= _WIDE_SLICE * length and (contiguous or length <= 4)


def _step_slices(ufunc: np.ufunc, block: Array, axis: int, out: Array, carry: Array | None) -> None:
    for values, target in zip(block.swapaxes(0, axis), out.swapaxes(0, axis), strict=True):
        if carry is None:
            target[...] = values
        else:
            ufunc(carry, values, out=target)
        carry = target


def _accumulate(ufunc: np.ufunc, block: Array, axis: int, out: Array) -> None:
    """`block` and `out` have one dtype, and do not overlap."""
    length = block.shape[axis]
    if has_running_sums(ufunc, block.dtype) and running_sums(block, axis, out):
        return
    if _by_slices(ufunc, block, axis):
        _step_slices(ufunc, block, axis, out, None)
    elif length >= _LONG_LANE:
        lanes, targets = block.swapaxes(axis, -1), out.swapaxes(axis, -1)
        for index in np.ndindex(lanes.shape[:-1]):
            ufunc.accumulate(lanes[index], out=targets[index])
    else:
        ufunc.accumulate(block, axis, out=out)


def _read(view: View, box: Box, dtype: DType) -> Array:
    block = view.read(box)
    return block if block.dtype == dtype else scratch.contiguous(block, dtype)


def _apart(ufunc: np.ufunc, view: View, axis: int, result: View, blocks: Blocks) -> None:
    """Scan blocks that hold whole lanes, a few at once if that frees the GIL."""
    dtype, shape = result.dtype, view.shape
    nbytes, lanes = blocks.elements * dtype.itemsize, blocks.elements // shape[axis]
    count = -(-_LANES_TO_FREE_GIL // lanes)
    is_free = shape[axis] >= _LONG_LANE or has_running_sums(ufunc, dtype)
    if is_free or count * nbytes > get_options().band_bytes:
        count = 1
    cut = max([i for i, n in enumerate(blocks.counts) if n > 1], default=0)
    groups = Blocks(
        shape, tuple([n * count if i == cut else n for i, n in enumerate(blocks.chunk)])
    )
    memory = result.memory

    def task(index: int) -> None:
        box = groups[index]
        if ufunc is np.add and (zero := view.constant(box)) is not None and not zero:
            result.write(box, zero)
            return
        out = scratch.empty(box_shape(box), dtype) if memory is None else memory[box]
        _accumulate(ufunc, _read(view, box, dtype), axis, out)
        if memory is None:
            result.write(box, out)

    run(task, len(groups), weight=count * nbytes)


class _Relay:
    """Hands each block's last slice to the next. Tasks start in order, so no wait is endless."""

    def __init__(self) -> None:
        self._carries: dict[int, Array] = {}
        self._changed = threading.Condition()

    def give(self, index: int, carry: Array) -> None:
        with self._changed:
            self._carries[index] = carry
            self._changed.notify_all()

    def take(self, index: int) -> Array:
        with self._changed:
            while index not in self._carries:
                self._changed.wait(0.02)
                check_cancelled()
            return self._carries.pop(index)


def _chained(ufunc: np.ufunc, view: View, axis: int, result: View, blocks: Blocks) -> None:
    """Scan flat blocks that cut the lanes. Going along the lanes first keeps the carry small."""
    dtype, relay = result.dtype, _Relay()
    others = [other for other in range(view.ndim) if other != axis]
    blocks = Blocks(view.shape, blocks.chunk, (*others, axis))

    def task(index: int) -> None:
        box = blocks[index]
        block = _read(view, box, dtype)[(0,) * axis]  # the axes before have length 1
        first = box[axis].start == 0
        if _by_slices(ufunc, block, 0):
            out = block if block.flags.writeable else scratch.empty(block.shape, dtype)
            carry = None if first else relay.take(index)
            if not (has_running_sums(ufunc, dtype) and running_sums(block, 0, out, carry)):
                _step_slices(ufunc, block, 0, out, carry)
        else:
            start = 0 if first else 1
            stop = start + len(block)
            # A lane of two takes NumPy's vector loops, which round differently, so add a NaN.
            extra = stop == 2 < view.shape[axis] and dtype.kind in "fc"
            longer, out = (scratch.empty((stop + extra, *block.shape[1:]), dtype) for _ in range(2))
            longer[start:stop] = block
            if extra:
                longer[stop] = np.nan
            if not first:
                longer[0] = relay.take(index)
            _accumulate(ufunc, longer, 0, out)
            out = out[start:stop]
        if box[axis].stop < view.shape[axis]:
            relay.give(index + 1, out[-1, ...])
        result.write(box, out)

    run(task, len(blocks), weight=blocks.elements * dtype.itemsize)
