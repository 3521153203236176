"""A layout over a buffer: what the engine takes and returns."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from duckdarray._base import Array, Box, DType, Shape, format_size, get_options
from duckdarray._codecs import Codec
from duckdarray._layout import Layout, address, tight
from duckdarray._memory import Size, events, scratch
from duckdarray._storage.base import Facts, Storage
from duckdarray._storage.dense import DenseStorage
from duckdarray._storage.forms import Constant, Encoded, Narrow
from duckdarray._storage.records import streamable, write_fields
from duckdarray._storage.where import Masked
from duckdarray.errors import DensifyError

F = TypeVar("F")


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
    def of(values: Array, derived: bool = False) -> "View":
        """Return a view of an ndarray's own memory."""
        streamable(values.dtype)
        return View(*DenseStorage.around(values, derived))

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
    def memory(self) -> Array | None:
        """The elements where they lie, if they do. It is writeable if that memory is."""
        if type(self.buffer) is not DenseStorage:  # the one storage that gives the form
            return None
        if 0 in self.layout.shape:
            return self.layout._replace(offset=0).over(np.empty(1, np.uint8))
        return self.layout.over(self.buffer.memory)

    @property
    def fits_tile(self) -> bool:
        """Whether reading all of it at once takes no more memory than a tile."""
        return self.nbytes <= self.tile_bytes or self.size <= 1

    def lane_bytes(self, axes: Iterable[int]) -> int:
        return math.prod([self.shape[axis] for axis in axes]) * self.dtype.itemsize

    def fits_lane(self, nbytes: int) -> bool:
        """Tell whether a kernel may have so much of it whole. What is in memory anyway, it may."""
        return nbytes <= Size.LANE.nbytes or type(self.buffer) is DenseStorage

    @property
    def covers(self) -> bool:
        """Whether it is all of its storage, in C order."""
        layout = self.layout
        return layout.offset == 0 and layout.nbytes == self.facts.nbytes and layout.is_packed()

    @property
    def reads_file(self) -> bool:
        """Whether it is an open file, or a deferred expression that still needs one."""
        waiting, seen = [self], set()
        for view in waiting:
            if (expression := view.buffer.expression) is None:
                if view.storage == "file":
                    return True
            elif expression not in seen:  # as a tree, ``z * z`` again and again is exponential
                seen.add(expression)
                waiting += expression.views()
        return False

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

    def undoing(self, *sources: "View") -> AbstractContextManager[None]:
        """Return a context for a write in several steps, which is taken back after an error."""
        return self.buffer.undoing(self.layout, may_fail=any(x.reads_file for x in sources))

    def with_layout(self, layout: Layout) -> "View":
        return View(self.buffer, layout)

    def box(self, box: Box) -> "View":
        return View(self.buffer, self.layout.box(box))

    def transpose(self, axes: Sequence[int]) -> "View":
        return View(self.buffer, self.layout.transpose(axes))

    def restrided(self, view: Callable[[Array], Any]) -> "View":
        """Apply a NumPy view operation that keeps the dtype, such as ``np.flip``."""
        return View(self.buffer, self.layout.restrided(view))

    def strided(self, shape: Sequence[int] | None, strides: Sequence[int] | None) -> Layout:
        """Return the layout that ``as_strided`` means, or raise if that leaves the storage."""
        lengths = self.shape if shape is None else np.empty(tuple(shape), "V0").shape
        if strides is None:
            packed = Layout.packed(lengths, self.dtype)
            strides = packed.strides if self.layout.is_packed() else self.layout.strides
        if len(strides) != len(lengths):
            raise ValueError("mismatch in length of strides and shape")
        steps = tuple(map(operator.index, strides))
        layout = Layout(self.layout.offset, lengths, steps, self.dtype)
        start, stop = layout.span()
        if layout.size and (start < 0 or stop > self.facts.nbytes):
            raise ValueError(
                f"the view reaches bytes {start:,} to {stop:,} of only {self.facts.nbytes:,}"
            )
        return layout

    def __getitem__(self, index: Any) -> "View":
        """Apply a basic index."""
        items = index if isinstance(index, tuple) else (index,)
        return self.restrided(lambda p: p[items if any(i is ... for i in items) else (*items, ...)])

    def broadcast_to(self, shape: Shape) -> "View":
        return self if shape == self.shape else self.restrided(lambda p: np.broadcast_to(p, shape))

    def unbroadcast(self) -> "View":
        return View(self.buffer, self.layout.unbroadcast())

    def with_ndim(self, ndim: int) -> "View":
        """Return the view with enough leading axes of length 1 to have `ndim`."""
        return View(self.buffer, self.layout.with_ndim(ndim)) if self.ndim < ndim else self

    def cut(self, axis: int, start: int, stop: int) -> "View":
        """Return a range of one axis. The bounds lie within it."""
        return View(
            self.buffer, self.layout.along(axis, start if stop > start else 0, stop - start)
        )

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
        if (memory := self.memory) is not None:
            return memory[()]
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
        write_fields(self.buffer, layout, scratch.fitted(values, layout.shape, layout.dtype))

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

    def snapshot(self, may_be_small: bool = True) -> "View":
        """Return today's elements, out of reach of later writes, and little else of the storage."""
        is_small = may_be_small and self.unbroadcast().fits_tile
        if not (is_small and self.buffer.keeps(self.layout) > 4 * self.tile_bytes):
            if (frozen := self.buffer.snapshot(self.layout)) is not None:
                return View(frozen, self.layout)
        return View.of(self.unbroadcast().read().copy("K")).broadcast_to(self.shape)

    def _behind(self, *, exact: bool) -> Array | None:
        """Return the memory that reads come from, if others can write to it."""
        memory = self.memory
        return self.buffer.borrowed(self.layout, exact=exact) if memory is None else memory

    def detached(self, target: "View") -> "View":
        """Return this view, out of reach of writes to `target`. Memory is judged by address."""
        theirs = target.memory
        if theirs is not None and (mine := self._behind(exact=False)) is not None:
            return self.snapshot() if np.may_share_memory(mine, theirs) else self
        if self.buffer is not target.buffer:
            return self
        (start, stop), (low, high) = self.layout.span(), target.layout.span()
        return self.snapshot() if max(start, low) < min(stop, high) else self

    def is_same(self, other: "View") -> bool:
        """Tell whether both show the very same elements."""
        if (theirs := other.memory) is not None and (mine := self._behind(exact=True)) is not None:
            is_alike = self.shape == other.shape and self.dtype == other.dtype
            return is_alike and mine.strides == theirs.strides and address(mine) == address(theirs)
        return self.buffer is other.buffer and self.layout == other.layout


def views_in(operands: Iterable[Any]) -> list[View]:
    return [operand for operand in operands if type(operand) is View]


def broadcast_shape(operands: Iterable[Any]) -> Shape:
    """Return the common shape of the operands that are views, or raise as a ufunc does."""
    shapes = [view.shape for view in views_in(operands)]
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError as error:
        if "mismatch" not in str(error):
            raise
        listed = " ".join(map(tight, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None
