"""Fusing ufuncs on the large dense arrays of a workspace.

Nobody else can change such an array while no ndarray refers to it. So a result gets its memory at
once and its values later: before any other use of a workspace's array, and before the workspace is
left. A temporary that has gone by then is computed within what needs it, and is never written.
"""

import sys
import weakref
from contextvars import Context
from typing import Any

import numpy as np

from duckdarray._array.core import Core, dummy, wrap
from duckdarray._array.holder import Holder
from duckdarray._base import DType, get_options
from duckdarray._engine import MAX_DEPTH, elementwise, empty, inlined, may_wait
from duckdarray._layout import DENSE_TILES
from duckdarray._memory import Size, allocator, events, postponed
from duckdarray._storage import DenseStorage, View


class _Step:
    """A ufunc's result that is still to be computed. An operand is a step, a View or a number."""

    def __init__(
        self, ufunc: np.ufunc, operands: list[Any], result: View, context: Context
    ) -> None:
        self._ufunc, self._operands, self._context = ufunc, operands, context
        self.layout = result.layout
        self.depth: int = 1 + sum(x.depth for x in operands if type(x) is _Step)
        self._view: View | None = None
        self.holder: weakref.ref[Holder]

    def _arguments(self) -> list[Any]:
        return [x._as_view() if type(x) is _Step else x for x in self._operands]

    def _as_view(self) -> View:
        if self._view is None:
            self._view = inlined(self._ufunc, self._arguments(), self.layout, self._context)
        return self._view

    def __call__(self) -> None:
        if (holder := self.holder()) is not None and holder.step is self:
            target, dtype = View(holder.buffer, self.layout), self.layout.dtype
            how: dict[str, Any] = {"takes_out": True, "out": target, "context": self._context}
            elementwise(self._ufunc, self._arguments(), dtype, **how)
            self._view, self._operands, holder.step = target, [], None


#: The operands that waiting steps read, with their sizes.
_read: dict["weakref.ref[Holder]", int] = {}


def _operand(array: Core) -> _Step | View | None:
    holder = array._holder
    if holder.scope is None or holder.busy or type(buffer := holder.buffer) is not DenseStorage:
        return None
    holder.scope.check_age()
    if holder.step is not None:
        return holder.step if array._layout is None else None
    view = View(buffer, array._layout or holder.layout)
    is_large = DENSE_TILES * get_options().tile_bytes < view.nbytes <= Size.SPARE.nbytes
    # Views of a view refer to its base, so they would not show in its count.
    is_private = sys.getrefcount(buffer.memory) == 2 and type(buffer.memory.base) is not np.ndarray
    return view if is_large and is_private and view.layout.is_packed() else None


def _result_type(ufunc: np.ufunc, operands: list[Any]) -> DType | None:
    """Return the result's dtype, if the call is plain and no value can make it fail."""
    layouts = [x.layout for x in operands if type(x) in (_Step, View)]
    if any(x.shape != layouts[0].shape or x.dtype.kind not in "fc" for x in layouts):
        return None
    stand_ins = [np.empty(0, x.layout.dtype) if type(x) is _Step else dummy(x) for x in operands]
    return ufunc(*stand_ins).dtype  # type: ignore[no-any-return]


def postpone(ufunc: Any, inputs: tuple[Any, ...]) -> Core | None:
    """Return ``ufunc(*inputs)`` with its values still to come, or None if they cannot wait."""
    if not (allocator.current().postpones and get_options().fuse) or events.listeners:
        return None
    if not isinstance(ufunc, np.ufunc) or ufunc != vars(np).get(ufunc.__name__):
        return None
    arrays = [x for x in inputs if not isinstance(x, int | float | complex | np.number)]
    if ufunc.nout != 1 or ufunc.signature or not all(isinstance(x, Core) for x in arrays):
        return None
    with postponed.lock:
        # Operands that live on only for waiting steps are intermediates.
        kept = sum(nbytes for holder, nbytes in _read.items() if holder() is None)
        if kept > Size.SPARE.nbytes or len(postponed.waiting) >= MAX_DEPTH:
            postponed.finish()
        if not postponed.waiting:
            _read.clear()
        operands = [_operand(x) if isinstance(x, Core) else x for x in inputs]
        if any(x is None for x in operands) or (context := may_wait(ufunc.__name__)) is None:
            return None
        if (dtype := _result_type(ufunc, operands)) is None:
            return None
        view = empty(arrays[0].shape, dtype, None)
        step, result = _Step(ufunc, operands, view, context), wrap(view)
        step.holder, result._holder.step = weakref.ref(result._holder), step
        _read.update({weakref.ref(x._holder): x.nbytes for x in arrays if not x._holder.step})
        postponed.waiting.append(step)
        if step.depth > MAX_DEPTH:
            postponed.finish()
        return result
