"""Putting an elementwise operation off. A ufunc's plan is kept, for loops that call it again."""

from collections.abc import Sequence
from contextvars import Context
from typing import Any

import numpy as np

from duckdarray._base import Axes, DType, Kernel, get_options
from duckdarray._codecs import get_codec
from duckdarray._engine.copying import copy
from duckdarray._engine.errstate import capture
from duckdarray._engine.grain import Grain
from duckdarray._layout import Blocks, Layout, inverse
from duckdarray._memory import Size, allocator, ledger
from duckdarray._storage import Computed, Deferred, DenseStorage, Expression, View, is_streamable

#: An expression that costs more operations than this for each element is stored.
MAX_DEPTH = 32
_OPERAND_DEPTH = 2
_MOST_PLANS = 256
#: A shorter copy of an operand takes little more than the deferred result itself.
_COUNTED_BYTES = 1 << 13
_plans: dict[Any, tuple[Any, "Plan"]] = {}


def _counted(operand: View, buffer: DenseStorage) -> View:
    """Return a dense copy of an operand, which is compressed if too many such are alive."""
    buffer.charge = ledger.charge_copy(buffer.facts.nbytes)
    if buffer.charge is not None or not is_streamable(operand.dtype):
        return operand
    own = operand.unbroadcast()
    with allocator.using(allocator.HEAP):
        own = copy(own, own.layout.order(), "compressed", codec=get_codec("fast"))
    return own.broadcast_to(operand.shape)


class Plan:
    """All that follows from the operands' layouts and facts, and not from their contents."""

    def __init__(
        self,
        kernel: Kernel,
        operands: Sequence[Any],
        dtype: DType,
        takes_out: bool,
        blocks: Blocks,
        grain: Grain,
        order: Axes,
    ) -> None:
        self._kernel, self._takes_out, self._blocks = kernel, takes_out, blocks
        self._facts = Computed.facts_for(blocks, dtype, grain.length(dtype), grain.codec)
        self._layout = layout = Layout.packed(blocks.shape, dtype).transpose(inverse(order))
        self._size = layout.size
        self._copied = min(Size.RUN.nbytes, layout.nbytes // 8)
        self._unit = max(1, 2 * Size.SPARE.nbytes // MAX_DEPTH)
        #: For each view: its layout, its size, whether it fits a tile, and whether it is memory.
        self._views = [
            (x.layout, x.nbytes, x.fits_tile, x.memory is not None) if type(x) is View else None
            for x in operands
        ]

    def defer(self, operands: Sequence[Any], context: Context) -> View | None:
        """Return the result, unless memory is too large to copy or it would keep too much alive."""
        frozen, depths, keeps, dtype = [], {}, 0, self._layout.dtype
        for operand, known in zip(operands, self._views, strict=True):
            if known is not None:
                (layout, nbytes, is_small, is_memory), buffer = known, operand.buffer
                elements = 0 if is_small else buffer.keeps(layout) // layout.dtype.itemsize
                if not is_small and (
                    nbytes > self._copied if is_memory else elements > 4 * self._size
                ):
                    return None
                operand = View(buffer, layout).snapshot(is_small)
                buffer, keeps = operand.buffer, max(keeps, 0 if is_memory else elements)
                # The operands count too, to bound what is kept alive.
                own = buffer.depth or _OPERAND_DEPTH
                depths[buffer, layout] = own if buffer.facts.tile_bytes else nbytes // self._unit
                if nbytes >= _COUNTED_BYTES and type(buffer) is DenseStorage:
                    operand = _counted(operand, buffer)
            frozen.append(operand)
        shape, depth = self._blocks.shape, 1 + sum(depths.values())
        expression = Expression(self._kernel, tuple(frozen), shape, dtype, self._takes_out, context)
        result = Deferred(expression, self._blocks, self._facts, depth, keeps * dtype.itemsize)
        if depth > MAX_DEPTH:
            result.store()
        return View(result, self._layout)

    def remember(self, given: Sequence[Any], operands: Sequence[Any]) -> None:
        """Keep a ufunc's plan, if its operands have stayed in their storages."""
        pairs = zip(given, operands, strict=True)
        if all(type(x) is not View or x.buffer is y.buffer for x, y in pairs):
            if len(_plans) >= _MOST_PLANS:
                _plans.clear()
            key, facts = _described(self._kernel, given)
            _plans[key] = facts, self


def _described(ufunc: Kernel, operands: Sequence[Any]) -> tuple[Any, Any]:
    """Return what a plan depends on: the part that is quick to hash, and the rest."""
    key: list[Any] = [ufunc]
    facts: list[Any] = [get_options()]
    for operand in operands:
        if type(operand) is View:
            key.append(operand.layout)
            facts += type(operand.buffer), operand.buffer.facts
        elif isinstance(operand, float | np.floating) and 1e-4 < abs(float(operand)) < 6e4:
            key.append(type(operand))  # any float holds it
        elif isinstance(operand, np.timedelta64):  # a day equals 24 hours, and is no substitute
            key.append(operand.dtype)
        elif isinstance(operand, int | float | np.number):
            key += type(operand), operand
        else:
            return None, None
    return tuple(key), facts


def deferred_again(ufunc: np.ufunc, operands: Sequence[Any]) -> View | None:
    """Return ``ufunc(*operands)``, if such a call has been deferred before and can be now."""
    key, facts = _described(ufunc, operands)
    known, plan = _plans.get(key, (None, None))
    if plan is None or key is None or known != facts:
        return None
    context = may_wait(ufunc.__name__)
    return None if context is None else plan.defer(operands, context)


def may_wait(name: str) -> Context | None:
    """Return the context in which a kernel can run later, unless its errors must come now."""
    context, urgent = capture(name)
    return None if urgent else context


def inlined(ufunc: np.ufunc, operands: Sequence[Any], layout: Layout, context: Context) -> View:
    """Return an operand for `elementwise` that is computed within it, from memory as it is then."""
    shape, dtype, grain = layout.shape, layout.dtype, Grain.of(None, layout.dtype)
    blocks = grain.tiles(shape, dtype)
    facts = Computed.facts_for(blocks, dtype, grain.elements, grain.codec)._replace(name="dense")
    expression = Expression(ufunc, tuple(operands), shape, dtype, True, context)
    return View(Deferred(expression, blocks, facts, 1, 0), layout)
