"""ndarray's methods that change an array in place."""

import math
import operator
import sys
from typing import Any

import numpy as np

from duckdarray._array.core import Core, as_view, from_ndarray, wrap, writing
from duckdarray._array.direct import call_numpy, substitute
from duckdarray._array.dispatch import call
from duckdarray._array.masked import assignable
from duckdarray._engine import convert, output
from duckdarray._engine.append import Appender
from duckdarray._engine.grain import Grain
from duckdarray._engine.map import assign, elementwise, elementwise_into
from duckdarray._layout import Layout, copy_order
from duckdarray._storage import View
from duckdarray._typing import Array, Shape


def _swap_bytes(values: Array) -> Array:
    return values.byteswap()


def _resized(view: View, shape: Shape) -> View:
    """Return the buffer's elements in their own order, cut short or followed by zeros."""
    order, size = copy_order(view.layout, "A"), math.prod(shape)
    flat, grain = convert.reshape(view.transpose(order), (view.size,)), Grain.of(view)
    zero = np.zeros((), view.dtype)
    appender = Appender(view.dtype, grain)
    appender.extend(flat[: min(size, view.size)])
    if size > view.size:
        appender.extend(output.filled((size - view.size,), zero, grain))
    result = appender.finish()
    if result.storage != view.storage and view.storage in convert.STORERS:
        result = convert.convert(result, view.storage)
    axes = tuple(range(len(shape)))[:: 1 if view.layout.is_packed() else -1]
    return View(result.buffer, Layout.packed(shape, view.dtype, axes))


class Mutation(Core):
    def fill(self, value: Any) -> None:
        """Set every element to a scalar. Compressed tiles that it covers are not decoded."""
        value = assignable(value, self.dtype)
        value = substitute(value, lambda x: np.asarray(x) if x.size <= 1 else x._stand_in(), Core)
        if (values := self._ndarray()) is not None:
            values.fill(value)
            return
        with writing(self) as target:
            element = np.empty((), self.dtype)
            element.fill(value)
            assign(target, View.of(element))

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        """See :func:`numpy.put`."""
        call(np.put, self, indices, values, mode)

    def _rearrange(self, name: str, *args: Any, axis: Any, **keywords: Any) -> None:
        axis = operator.index(axis)
        if self.storage == "dense":
            call_numpy(getattr(np.ndarray, name), name, (self, *args, axis), keywords)
            return
        with writing(self, f"{name} array") as target:
            assign(target, as_view(call(getattr(np, name), self, *args, axis, **keywords)))

    def sort(self, axis: Any = -1, kind: Any = None, order: Any = None, **keywords: Any) -> None:
        """Sort in place. See :func:`numpy.sort`."""
        self._rearrange("sort", axis=axis, kind=kind, order=order, **keywords)

    def partition(
        self, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
    ) -> None:
        """Partition in place. See :func:`numpy.partition`."""
        self._rearrange("partition", kth, axis=axis, kind=kind, order=order)

    def byteswap(self, inplace: bool = False) -> Any:
        """See :meth:`numpy.ndarray.byteswap`."""
        if self.storage == "dense":
            return call_numpy(np.ndarray.byteswap, "byteswap", (self, inplace), {})
        if inplace:
            with writing(self, "array to be byte-swapped") as target:
                elementwise_into(target, _swap_bytes, [target])
            return self
        view = self._view()
        order = copy_order(view.layout, "A")
        return wrap(elementwise(_swap_bytes, [view], view.dtype, order=order))

    def resize(self, *new_shape: Any, refcheck: bool = True) -> None:
        """Change the shape and size in place. See :meth:`numpy.ndarray.resize`.

        With ``refcheck=False`` it goes ahead although views exist. They keep the old elements.
        """
        if not new_shape or (len(new_shape) == 1 and new_shape[0] is None):
            return
        array: Any = self
        shape = np.empty(new_shape[0] if len(new_shape) == 1 else new_shape, "V0").shape
        if not array.flags.forc:
            raise ValueError("resize only works on single-segment arrays")
        if math.prod(shape) == self.size:
            array._become(array.reshape(shape, order="A"))
            return
        if self._base is not None:
            raise ValueError("cannot resize this array: it does not own its data")
        if refcheck and sys.getrefcount(self._cell) > 2:
            raise ValueError(
                "cannot resize an array that is referenced by another array; use numpy.resize, "
                "or refcheck=False"
            )
        writeable = self._is_writeable()
        if (values := self._ndarray()) is not None:
            values = values.copy("A")
            values.resize(shape, refcheck=False)
            resized = from_ndarray(values)
        else:
            resized = wrap(_resized(self._view(), shape))
        self._cell, self._layout, self._writeable = resized._cell, None, True
        array.setflags(write=writeable)
