"""A layout over a buffer: what the engine takes and returns."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from duckdarray._codecs import Codec
from duckdarray._layout import Layout
from duckdarray._memory import events, scratch
from duckdarray._options import get_options
from duckdarray._sizes import format_size
from duckdarray._storage.base import Facts, Storage
from duckdarray._storage.dense import DenseStorage
from duckdarray._storage.forms import Constant, Encoded, Memory, Narrow
from duckdarray._storage.records import is_streamable, write_fields
from duckdarray._storage.where import Masked
from duckdarray._typing import Array, Box, DType, Shape
from duckdarray.errors import DensifyError

F = TypeVar("F")


class Unstreamable(Exception):
    """A call has no streamed form for these arguments, so the dispatcher takes the fallback.

    Raise it before anything is written.
    """


def check_visit(layout: Layout, limit: float) -> None:
    """Refuse to visit more than `limit` elements, unless they would fit in memory."""
    if layout.size > limit and layout.nbytes > get_options().max_dense_bytes:
        raise DensifyError(
            f"{events.running.get() or 'this operation'} would have to visit all "
            f"{layout.size:,} elements ({format_size(layout.nbytes)}) of a sparse array of "
            f"shape {layout.shape}, not only those that are stored; work on slices or on "
            "to_coo(), or raise max_dense_bytes past that size to let it run"
        )


class View:
    """An array as the engine sees it. It never changes buffers, as a DuckArray can."""

    __slots__ = ("buffer", "layout")

    def __init__(self, buffer: Storage, layout: Layout) -> None:
        self.buffer, self.layout = buffer, layout

    @staticmethod
    def of(values: Array) -> "View":
        """Return a view of an ndarray's own memory."""
        if not is_streamable(values.dtype):
            raise Unstreamable
        return View(*DenseStorage.around(values))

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
        return type(self.buffer) is DenseStorage

    @property
    def facts(self) -> Facts:
        return self.buffer.facts

    @property
    def storage(self) -> str:
        return self.buffer.facts.name

    @property
    def tile_bytes(self) -> int:
        return self.buffer.facts.tile_bytes or get_options().tile_bytes

    @property
    def codec(self) -> Codec | None:
        return self.buffer.facts.codec

    def admit(self, layout: Layout | None = None) -> None:
        """Raise if visiting every element, or those of `layout`, would take unreasonably long."""
        check_visit(layout or self.layout, self.buffer.facts.visit_limit)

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

    def form(self, *kinds: type[F]) -> F | None:
        """Return the elements in the first of `kinds` that the storage can give cheaply."""
        return None if 0 in self.layout.shape else self.buffer.form(self.layout, *kinds)

    def item(self) -> Any:
        """Return the element of a 0-d view as a NumPy scalar."""
        if not self.layout.dtype.names:
            return self.buffer.read(self.layout)[()]
        if self.is_dense:
            return self.memory()[()]
        values = self.read().copy()
        values.setflags(write=False)  # such a scalar is a view, and a write to it would be lost
        return values[()]

    def read_narrow(self, box: Box) -> Array:
        """Like `read`, but the same values may come in a smaller dtype."""
        found = self.box(box).form(Narrow)
        return self.read(box) if found is None else found.values

    def fetch(self, box: Box, narrow: bool = False) -> Array:
        """Return a box with elements in its cheapest form.

        That is 0-d if the box is constant, in a smaller dtype if `narrow` allows, or as `read`.
        """
        buffer, layout = self.buffer, self.layout.box(box)
        if 0 in layout.shape:
            return np.empty(layout.shape, layout.dtype)
        if not any(layout.strides):
            return buffer.read(Layout(layout.offset, (), (), layout.dtype))
        kinds: tuple[type[Constant | Narrow], ...] = (Constant, Narrow) if narrow else (Constant,)
        found = buffer.form(layout, *kinds)
        return buffer.read(layout) if found is None else found.values

    def constant(self, box: Box | None = None) -> Array | None:
        """Return a 0-d array if the box is known, cheaply, to repeat one element."""
        layout = self.layout if box is None else self.layout.box(box)
        if 0 in layout.shape:
            return None
        if not any(layout.strides):
            return self.buffer.read(Layout(layout.offset, (), (), layout.dtype))
        found = self.buffer.form(layout, Constant)
        return None if found is None else found.values

    def own_tiles(self) -> Encoded | None:
        """Return the tiles, if they hold exactly these elements and are not in a file."""
        found = self.form(Encoded)
        return found if found and found.span == self.layout.span() and not found.in_file else None

    def write(self, box: Box | None, values: Array) -> None:
        """Store `values` in a box, broadcasting and casting as an assignment does."""
        layout = self.layout if box is None else self.layout.box(box)
        if 0 in layout.shape:
            return
        if values.dtype != layout.dtype:
            values = scratch.contiguous(values, layout.dtype)
        if values.shape != layout.shape:
            values = np.broadcast_to(values, layout.shape)
        write_fields(self.buffer, layout, values)

    def write_where(self, box: Box, values: Array, mask: Array) -> None:
        """Store the elements of a box that `mask` selects, and never touch the others.

        `values` has this view's dtype. Both it and `mask` broadcast to the box.
        """
        layout = self.layout.box(box)
        if mask.all():
            self.write(box, values)
        else:
            where = Masked(layout, np.broadcast_to(mask, layout.shape))
            self.buffer.write(where, np.broadcast_to(values, layout.shape))

    def memory(self) -> Array:
        """Return a dense view's ndarray, writeable if its memory is."""
        if 0 in self.layout.shape:
            return self.layout._replace(offset=0).over(np.empty(1, np.uint8))
        found = self.buffer.form(self.layout, Memory)
        assert found is not None
        return found.values

    def snapshot(self) -> "View":
        """Return today's elements, out of reach of later writes. Only dense ones are copied."""
        if (frozen := self.buffer.snapshot()) is not None:
            return View(frozen, self.layout)
        own = View(self.buffer, self.layout.unbroadcast()).read().copy("K")
        return View.of(own).broadcast_to(self.shape)

    def may_overlap(self, other: "View") -> bool:
        """Tell whether a write to one may show in the other. Dense memory is judged by address."""
        if self.is_dense and other.is_dense:
            return bool(np.may_share_memory(self.memory(), other.memory()))
        if self.buffer is not other.buffer:
            return False
        (start, stop), (other_start, other_stop) = self.layout.span(), other.layout.span()
        return max(start, other_start) < min(stop, other_stop)
