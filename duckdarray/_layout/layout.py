"""Where an array's elements lie in a flat buffer."""

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from duckdarray._base import BYTE, Array, Axes, Box, DType, Shape

_PHANTOM_ADDRESS = 1 << 62


def address(values: Array) -> int:
    """Return the address of an ndarray's first element."""
    return int(values.__array_interface__["data"][0])


class Layout(NamedTuple):
    """An offset, shape, strides and dtype. The offset and strides count bytes."""

    offset: int
    shape: Shape
    strides: tuple[int, ...]
    dtype: DType

    @classmethod
    def packed(cls, shape: Shape, dtype: DType, order: Axes | None = None) -> "Layout":
        """Return a layout with no gaps. `order` lists the axes, slowest first."""
        strides = [0] * len(shape)
        step = dtype.itemsize
        for axis in reversed(order or range(len(shape))):
            strides[axis] = step
            step *= shape[axis] or 1
        return cls(0, shape, tuple(strides), dtype)

    @classmethod
    def of_bytes(cls, start: int, stop: int) -> "Layout":
        """Return a range of the buffer as uint8."""
        return cls(start, (stop - start,), (1,), BYTE)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def span(self) -> tuple[int, int]:
        """Return the smallest byte range that holds every element."""
        start = stop = self.offset
        for length, stride in zip(self.shape, self.strides, strict=True):
            if length == 0:
                return self.offset, self.offset
            if stride < 0:
                start += (length - 1) * stride
            else:
                stop += (length - 1) * stride
        return start, stop + self.dtype.itemsize

    def is_packed(self, order: Axes | None = None) -> bool:
        """Tell whether the elements follow each other in `order` (default: C) with no gaps."""
        step = self.dtype.itemsize
        for axis in reversed(order or range(len(self.shape))):
            if self.shape[axis] != 1 and self.strides[axis] != step:
                return 0 in self.shape
            step *= self.shape[axis]
        return True

    def may_overlap(self) -> bool:
        """Tell whether two elements might share bytes, as those of sliding windows do."""
        reach = self.dtype.itemsize
        for stride, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and stride < reach:
                return 0 not in self.shape
            reach += stride * (length - 1)
        return False

    def is_fortran(self) -> bool:
        """Tell whether the elements are packed in Fortran's order."""
        return self.is_packed(tuple(reversed(range(len(self.shape)))))

    def order(self) -> Axes:
        """Return the axes by falling stride."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis])))

    def slowest_axis(self) -> int:
        """Return the axis with the largest stride, of those that have several elements."""
        return next(axis for axis in self.order() if self.shape[axis] > 1)

    def box(self, box: Box) -> "Layout":
        offset = self.offset
        shape = []
        for part, stride in zip(box, self.strides, strict=True):
            offset += part.start * stride
            shape.append(part.stop - part.start)
        return Layout(offset, tuple(shape), self.strides, self.dtype)

    def along(self, axis: int, start: int, count: int) -> "Layout":
        """Return a range of one axis, which may reach past its ends."""
        offset, shape, strides, dtype = self
        shape = (*shape[:axis], count, *shape[axis + 1 :])
        return Layout(offset + start * strides[axis], shape, strides, dtype)

    def sliced(self, index: Any) -> "Layout | None":
        """Apply plain integers in range and slices that select something, or else return None.

        It is a shortcut: NumPy itself applies any basic index to a `phantom`.
        """
        offset, lengths, steps, dtype = self
        items = index if type(index) is tuple else (index,)
        count = len(items)
        if not 0 < count <= len(lengths):
            return None
        shape, strides = [], []
        for axis, item in enumerate(items):
            length, stride = lengths[axis], steps[axis]
            if type(item) is slice:
                start, stop, step = item.indices(length)
                if (length := len(range(start, stop, step))) == 0 or abs(step) > lengths[axis]:
                    return None
                offset += start * stride
                shape.append(length)
                strides.append(stride * step)
            elif type(item) is int and -length <= item < length:
                offset += item % length * stride
            else:
                return None
        return Layout(offset, (*shape, *lengths[count:]), (*strides, *steps[count:]), dtype)

    def point(self, index: Any) -> "Layout | None":
        """Return the element that a full set of integers, all in range, picks."""
        offset = self.offset_of(index)
        return None if offset is None else tuple.__new__(Layout, (offset, (), (), self.dtype))

    def offset_of(self, index: Any) -> int | None:
        """Like `point`, with only the element's offset."""
        offset, shape, strides, _ = self
        items = index if type(index) is tuple else (index,)
        if len(items) != len(shape):
            return None
        for axis, item in enumerate(items):
            if type(item) is not int:
                if not isinstance(item, np.integer):
                    return None
                item = int(item)
            if item < 0:
                item += shape[axis]
            if not 0 <= item < shape[axis]:
                return None
            offset += item * strides[axis]
        return offset

    def transpose(self, axes: Sequence[int]) -> "Layout":
        """Return the listed axes in that order. An axis left out is fixed at index 0."""
        shape = tuple([self.shape[axis] for axis in axes])
        return Layout(self.offset, shape, tuple([self.strides[axis] for axis in axes]), self.dtype)

    def with_ndim(self, ndim: int) -> "Layout":
        """Return this layout with leading axes of length 1, as broadcasting adds them."""
        extra = ndim - len(self.shape)
        return Layout(
            self.offset, (1,) * extra + self.shape, (0,) * extra + self.strides, self.dtype
        )

    def unbroadcast(self) -> "Layout":
        """Return this layout with each axis that repeats one element cut to length 1."""
        pairs = zip(self.shape, self.strides, strict=True)
        return self._replace(shape=tuple([n if stride else min(n, 1) for n, stride in pairs]))

    def ascending(self) -> tuple["Layout", Callable[[Array], Array]]:
        """Return the same elements in address order, and a function that reorders values alike."""
        order = self.order()
        flips = (*[slice(None, None, -1 if stride < 0 else 1) for stride in self.strides], ...)
        rising = Layout(self.span()[0], self.shape, tuple(map(abs, self.strides)), self.dtype)
        return rising.transpose(order), lambda values: values[flips].transpose(order)

    def field(self, dtype: DType, offset: int) -> "Layout":
        """Return a part of each element. A subarray dtype adds axes, as in NumPy."""
        inner = Layout.packed(dtype.shape, dtype.base)
        shape, strides = self.shape + inner.shape, self.strides + inner.strides
        return Layout(self.offset + offset, shape, strides, inner.dtype)

    def over(self, memory: Array, start: int = 0) -> Array:
        """Return the ndarray over `memory`, which holds the buffer's bytes from `start` on."""
        return np.ndarray(self.shape, self.dtype, memory, self.offset - start, self.strides)

    def phantom(self) -> Array:
        """Return an ndarray with this shape and these strides, whose elements have no bytes.

        NumPy's own view functions work on it, with their own errors, and can never read memory.
        """
        interface = {
            "version": 3,
            "typestr": "|V0",
            "data": (_PHANTOM_ADDRESS + self.offset, False),
            "shape": self.shape,
            "strides": self.strides,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def from_phantom(self, phantom: Array) -> "Layout":
        """Return the layout of a view of :meth:`phantom`."""
        offset = address(phantom) - _PHANTOM_ADDRESS if phantom.size else 0
        return Layout(offset, phantom.shape, phantom.strides, self.dtype)

    def restrided(self, view: Callable[[Array], Any]) -> "Layout":
        """Return the layout that the NumPy view operation `view` would give."""
        return self.from_phantom(view(self.phantom()))

    def reshaped(self, shape: Shape, order: str = "C") -> "Layout | None":
        """Return a view with the new shape, in "C" or "F" order, exactly when NumPy would."""
        old, new = range(len(self.shape)), range(len(shape))
        step = -1 if order == "F" else 1
        if shape == self.shape:
            return self
        if self.is_packed(tuple(old[::step])):
            return Layout.packed(shape, self.dtype, tuple(new[::step]))._replace(offset=self.offset)
        try:
            return self.restrided(lambda p: p.reshape(shape, order=order, copy=False))  # type: ignore[call-overload]
        except ValueError:
            return None
