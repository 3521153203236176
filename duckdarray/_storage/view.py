"""A layout over a buffer: what the engine takes and returns."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from duckdarray._codecs import Codec
from duckdarray._layout import Layout
from duckdarray._layout.blocks import halves
from duckdarray._memory import scratch
from duckdarray._storage.base import Buffer
from duckdarray._storage.dense import DenseBuffer
from duckdarray._typing import Array, Box, DType, Shape


class Unstreamable(Exception):
    """A call has no streamed form for these arguments, so the dispatcher takes the fallback.

    Raise it before anything is written.
    """


def is_streamable(dtype: DType) -> bool:
    """Tell whether elements are plain bytes. Object and StringDType arrays hold pointers."""
    return not dtype.hasobject and dtype.itemsize > 0


def has_gaps(dtype: DType) -> bool:
    """Tell whether a structured dtype skips bytes, which another view may own."""
    fields = [dtype[name] for name in dtype.names or ()]
    covered = sum(field.itemsize for field in fields)
    return bool(fields) and (covered != dtype.itemsize or any(has_gaps(f.base) for f in fields))


class View:
    """An array as the engine sees it. It never changes buffers, as a DuckArray can."""

    __slots__ = ("_packed", "buffer", "layout")

    def __init__(self, buffer: Buffer, layout: Layout) -> None:
        self.buffer, self.layout = buffer, layout
        self._packed: bool | None = None

    @staticmethod
    def of(values: Array) -> "View":
        """Return a view of an ndarray's own memory."""
        if not is_streamable(values.dtype):
            raise Unstreamable
        return View(*DenseBuffer.around(values))

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def dtype(self) -> DType:
        return self.layout.dtype

    @property
    def ndim(self) -> int:
        return len(self.layout.shape)

    @property
    def size(self) -> int:
        return math.prod(self.layout.shape)

    @property
    def nbytes(self) -> int:
        return self.layout.nbytes

    @property
    def is_dense(self) -> bool:
        return type(self.buffer) is DenseBuffer

    @property
    def storage(self) -> str:
        return self.buffer.storage

    @property
    def tile_bytes(self) -> int:
        return self.buffer.tile_bytes

    @property
    def codec(self) -> Codec | None:
        return self.buffer.codec

    def admit(self) -> None:
        """Raise if visiting every element would take unreasonably long."""
        self.buffer.admit(self.layout)

    def with_layout(self, layout: Layout) -> "View":
        return View(self.buffer, layout)

    def box(self, box: Box) -> "View":
        return View(self.buffer, self.layout.box(box))

    def transpose(self, axes: Sequence[int]) -> "View":
        return View(self.buffer, self.layout.transpose(axes))

    def restrided(self, view: Callable[[Array], Any]) -> "View":
        """Apply a NumPy view operation that keeps the dtype, such as ``np.flip``."""
        return View(self.buffer, self.layout.restrided(view))

    def __getitem__(self, index: Any) -> "View":
        """Apply a basic index."""
        items = index if isinstance(index, tuple) else (index,)
        return self.restrided(lambda p: p[items if any(i is ... for i in items) else (*items, ...)])

    def broadcast_to(self, shape: Shape) -> "View":
        return self if shape == self.shape else self.restrided(lambda p: np.broadcast_to(p, shape))

    def field(self, name: str) -> "View":
        assert self.dtype.fields is not None
        return View(self.buffer, self.layout.field(*self.dtype.fields[name][:2]))

    def read(self, box: Box | None = None) -> Array:
        """Return a box, with any strides. It is the caller's to change only if it is writeable."""
        layout = self.layout if box is None else self.layout.box(box)
        if 0 in layout.shape:
            return np.empty(layout.shape, layout.dtype)
        return self.buffer.read(layout)

    def read_narrow(self, box: Box) -> Array:
        """Like `read`, but the same values may come in a smaller dtype."""
        layout = self.layout.box(box)
        values = None if 0 in layout.shape else self.buffer.narrow(layout)
        return self.read(box) if values is None else values

    def fetch(self, box: Box, narrow: bool = False) -> Array:
        """Return a box with elements in its cheapest form, which is the quickest way to a tile.

        That is 0-d if the box is constant, in a smaller dtype if `narrow` allows, or as `read`.
        """
        if self._packed is None:
            self._packed = not self.buffer.random_access and self.layout.is_packed()
        if self._packed:
            start, _, strides, dtype = self.layout
            shape, extent, size = [], dtype.itemsize, dtype.itemsize
            for part, stride in zip(box, strides, strict=True):
                length = part.stop - part.start
                start += part.start * stride
                extent += (length - 1) * stride
                size *= length
                shape.append(length)
            if extent == size:
                values = self.buffer.fetch_tile(start, tuple(shape), dtype, narrow)
                if values is not None:
                    return values
        if (values := self.constant(box)) is not None:
            return values
        return self.read_narrow(box) if narrow else self.read(box)

    def constant(self, box: Box | None = None) -> Array | None:
        """Return a 0-d array if the box is known, cheaply, to repeat one element."""
        layout = self.layout if box is None else self.layout.box(box)
        if 0 in layout.shape:
            return None
        if not any(layout.strides):
            return self.buffer.read(Layout(layout.offset, (), (), layout.dtype))
        return self.buffer.constant(layout)

    def write(self, box: Box | None, values: Array) -> None:
        """Store `values` in a box, broadcasting and casting as an assignment does."""
        layout = self.layout if box is None else self.layout.box(box)
        if 0 in layout.shape:
            return
        if values.dtype != layout.dtype:
            values = scratch.contiguous(values, layout.dtype)
        if values.shape != layout.shape:
            values = np.broadcast_to(values, layout.shape)
        if layout.dtype.names and has_gaps(layout.dtype):
            for name in layout.dtype.names:
                View(self.buffer, layout).field(name).write(None, values[name])
        else:
            self.buffer.write(layout, values)

    def write_where(self, box: Box, values: Array, mask: Array) -> None:
        """Store the elements of a box that `mask` selects, and never touch the others.

        `values` has this view's dtype. Both it and `mask` broadcast to the box.
        """
        layout = self.layout.box(box)
        if mask.all():
            return self.write(box, values)
        values, mask = np.broadcast_to(values, layout.shape), np.broadcast_to(mask, layout.shape)
        if not mask.any():
            return None
        start, stop = layout.span()
        if self.is_dense or np.ptp(self.buffer.block_of(np.array([start, stop - 1]))) == 0:
            return self.buffer.edit(
                start,
                stop,
                lambda memory: np.copyto(layout.over(memory, start), values, where=mask),
            )
        # Only an edit within one block is safe from other writers.
        for part in halves(layout.shape, layout.slowest_axis()):
            View(self.buffer, layout).write_where(part, values[part], mask[part])
        return None

    def memory(self) -> Array:
        """Return a dense view's ndarray, writeable if its memory is."""
        assert isinstance(self.buffer, DenseBuffer)
        if 0 in self.shape:
            return self.layout._replace(offset=0).over(np.empty(1, np.uint8))
        return self.layout.over(self.buffer.memory)

    def snapshot(self) -> "View":
        """Return today's elements, out of reach of later writes. Only dense ones are copied."""
        if self.is_dense:
            own = View(self.buffer, self.layout.unbroadcast()).read().copy("K")
            return View.of(own).broadcast_to(self.shape)
        return View(self.buffer.snapshot(), self.layout)

    def may_overlap(self, other: "View") -> bool:
        """Tell whether a write to one may show in the other. Dense memory is judged by address."""
        if self.is_dense and other.is_dense:
            return bool(np.may_share_memory(self.memory(), other.memory()))
        if self.buffer is not other.buffer:
            return False
        (start, stop), (other_start, other_stop) = self.layout.span(), other.layout.span()
        return max(start, other_start) < min(stop, other_stop)
