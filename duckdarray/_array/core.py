"""What a DuckArray is made of, and how it turns into a View or an ndarray and back."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from duckdarray._array.cell import Cell
from duckdarray._engine import output
from duckdarray._engine.convert import convert
from duckdarray._engine.grain import Grain
from duckdarray._layout import Layout
from duckdarray._layout.layout import address
from duckdarray._memory import allocator, events
from duckdarray._storage import DenseStorage, Unstreamable, View, is_streamable
from duckdarray._typing import Array, DType, Shape

if TYPE_CHECKING:
    from duckdarray._array.duckarray import DuckArray

_new = object.__new__


class Core:
    """A cell, and a layout in it. The public methods come from the other bases of DuckArray."""

    _public: ClassVar["type[DuckArray]"]
    _cell: Cell
    #: None for the cell's first array, as long as it is writeable.
    _layout: Layout | None = None
    _writeable = True
    _base: "DuckArray | None" = None

    def _ndarray(self) -> Array | None:
        """Return the memory of a dense array. It may be shared, so do not hand it to users."""
        cell, layout = self._cell, self._layout
        if layout is None:
            if (root := cell.root) is not None:
                return root
            layout = cell.layout
        if cell.scope is not None:
            cell.scope.check()
        buffer = cell.buffer
        if type(buffer) is not DenseStorage:
            return None
        values = View(buffer, layout).memory()
        if not self._writeable:
            values.setflags(write=False)
        return values

    def _view(self) -> View:
        """Return the array for reading. Object and StringDType arrays raise Unstreamable."""
        cell = self._cell
        if cell.scope is not None:
            cell.scope.check()
        return View(cell.buffer, self._layout or cell.layout)

    def _derive(self, layout: Layout, writeable: bool = True) -> "DuckArray":
        """Return a view of the same storage."""
        array = _new(self._public)
        array._cell, array._layout = self._cell, layout
        array._base = self._owner()
        if not (writeable and self._writeable):
            array._writeable = False
        if events.listeners:
            events.created(array, view=True)
        return array

    def _owner(self) -> "DuckArray":
        owner: Any = self if self._base is None else self._base
        return owner  # type: ignore[no-any-return]

    def _adopt(self, values: Array) -> "DuckArray | None":
        """Return `values` as a view of this dense array's storage, if it lies there."""
        root = self._cell.root
        if not is_streamable(values.dtype) or (root is not None and not is_streamable(root.dtype)):
            view = from_ndarray(values)  # always dense, so it needs no shared cell
            view._base = self._owner()
            return view
        buffer = self._cell.buffer
        if type(buffer) is not DenseStorage:
            return None
        offset = address(values) - buffer.address if values.size else 0
        layout = Layout(offset, values.shape, values.strides, values.dtype)
        start, stop = layout.span()
        if start < 0 or stop > buffer.facts.nbytes:
            return None
        return self._derive(layout, values.flags.writeable)

    def _is_writeable(self) -> bool:
        if (root := self._cell.root) is not None and self._layout is None:
            return bool(root.flags.writeable)
        return self._writeable and self._cell.buffer.facts.writeable

    def _stand_in(self) -> Array:
        """Return zeros of the same shape and dtype that take no memory, for NumPy's errors."""
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)

    def _described(self) -> Array | Layout:
        if self._layout is not None:
            return self._layout
        root = self._cell.root
        return self._cell.layout if root is None else root

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._described().shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._described().dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """The step along each axis, in bytes of the decoded buffer."""
        return self._described().strides

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._described().shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._described().shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._described().dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that the elements would take in an ndarray."""
        return self._described().nbytes

    @property
    def storage(self) -> str:
        """How the elements are held: "dense", "compressed", "sparse" or "file"."""
        return "dense" if self._cell.root is not None else self._cell.buffer.facts.name


def from_ndarray(values: Array) -> "DuckArray":
    """Return a dense array over `values`, an ndarray object that nobody else holds."""
    cell, array = _new(Cell), _new(Core._public)
    cell.root, array._cell = values, cell
    if not values.flags.writeable and is_streamable(values.dtype):
        array._layout, array._writeable = cell.layout, False
    if events.listeners:
        events.held(values, values.nbytes)
        events.created(array, view=False)
    return array


def wrap(view: View) -> "DuckArray":
    """Return a new array that owns the view's buffer. Use ``_derive`` for a view of an array."""
    array = _new(Core._public)
    array._cell = Cell.of(view)
    if events.listeners:
        events.created(array, view=False)
    return array


def wrap_values(values: Array, grain: Grain | None = None) -> "DuckArray":
    """Return NumPy's new result as an array, stored as `grain` and the workspace ask."""
    home = allocator.current.get()
    if not is_streamable(values.dtype):
        return from_ndarray(values)
    if grain is None or not grain.compressed or values.nbytes <= grain.tile_bytes:
        if home is allocator.HEAP:
            return from_ndarray(values)
        if values.flags.c_contiguous and values.size > 1:
            if (memory := home.allocate(values.nbytes)) is not None:
                layout = Layout.packed(values.shape, values.dtype)
                layout.over(memory)[...] = values
                return wrap(View(DenseStorage(memory), layout))
            return wrap(convert(View.of(values), "compressed"))
    grain = grain or Grain.fresh(values.dtype, compressed=False)
    return wrap(output.from_values(values, grain))


def as_view(value: Any, dtype: Any = None) -> View:
    """Return a DuckArray, or anything that ``np.asarray`` takes, for reading.

    `dtype` applies to sequences and scalars. An array keeps its own.
    """
    if isinstance(value, Core):
        return value._view()
    return View.of(np.asarray(value, None if isinstance(value, np.ndarray) else dtype))


def as_operand(value: Any) -> Any:
    """Like `as_view`, but scalars stay as they are, so that Python's remain weakly typed."""
    if type(value) in (int, float, complex, bool) or isinstance(value, np.generic):
        return value
    if not hasattr(value, "shape"):
        value = np.asarray(value)
        if value.ndim == 0 and value.dtype == object:  # such as None, which kernels can compare
            return value
    return as_view(value)


def dummy(operand: Any) -> Any:
    """Return an empty ndarray for a View, so that NumPy can give a result's dtype or its error."""
    return np.empty(0, operand.dtype) if type(operand) is View else operand


@contextmanager
def writing(target: Any, name: str = "assignment destination") -> Iterator[View]:
    """Give a DuckArray or an ndarray as a View to write to. Its storage stays put meanwhile.

    Take the other operands' views inside the block: one of them may be a view of `target`.
    """
    if isinstance(target, np.ndarray):
        if not target.flags.writeable:
            raise ValueError(f"{name} is read-only")
        yield View.of(target)
    elif not isinstance(target, Core):
        raise Unstreamable  # NumPy says what is wrong with it
    elif not target._is_writeable():
        raise ValueError(f"{name} is read-only")
    else:
        with target._cell.lock:
            target._cell.settled()
            yield target._view()
