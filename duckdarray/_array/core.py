"""What a DuckArray is made of, and how it turns into a View or an ndarray and back."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from duckdarray import _native
from duckdarray._array.holder import Holder
from duckdarray._base import NO_VALUE, Array, DType, Shape
from duckdarray._engine import Like, adopt, assign
from duckdarray._layout import Layout, address
from duckdarray._memory import allocator, events
from duckdarray._storage import Unstreamable, View, is_streamable

if TYPE_CHECKING:
    from duckdarray._array.duckarray import DuckArray

_new = object.__new__
#: Arguments that hold no array.
ATOMS = frozenset(
    {int, float, complex, bool, str, slice, type, type(None), type(NO_VALUE), np.ufunc}
)


class _Handle:
    """An array's fields. The compiled core has its own form of them."""

    _holder: Holder
    #: None for the holder's first array, as long as it is writeable.
    _layout: Layout | None = None
    _writeable = True
    _base: "DuckArray | None" = None


if not TYPE_CHECKING and _native.core is not None:
    _Handle = _native.core.Handle


class Core(_Handle):
    """A holder, and a layout in it: all that dispatch needs of a DuckArray."""

    _public: ClassVar["type[DuckArray]"]

    def _ndarray(self) -> Array | None:
        """Return the memory of a dense array. It may be shared, so do not hand it to users."""
        holder, layout = self._holder, self._layout
        if layout is None:
            if (root := holder.root) is not None:
                return root
            layout = holder.layout
        if holder.scope is not None:
            holder.scope.check()
        values = View(holder.buffer, layout).memory
        if values is not None and not self._writeable:
            values.setflags(write=False)
        return values

    def _shown(self) -> Array | None:
        """Like `_ndarray`, for memory that a user will get."""
        if self._holder.folded:
            self._holder.unfold()
        return self._ndarray()

    def _view(self) -> View:
        """Return the array for reading. Object and StringDType arrays raise Unstreamable."""
        holder = self._holder
        if holder.scope is not None:
            holder.scope.check()
        return View(holder.buffer, self._layout or holder.layout)

    def _derive(self, layout: Layout, writeable: bool = True) -> "DuckArray":
        """Return a view of the same storage."""
        array = _new(self._public)
        array._holder, array._layout = self._holder, layout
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
        root = self._holder.root
        if not is_streamable(values.dtype) or (root is not None and not is_streamable(root.dtype)):
            view = from_ndarray(values)  # always dense, so it needs no shared holder
            view._base = self._owner()
            return view
        buffer = self._holder.buffer
        if (first := getattr(buffer, "address", None)) is None:
            return None
        offset = address(values) - first if values.size else 0
        layout = Layout(offset, values.shape, values.strides, values.dtype)
        start, stop = layout.span()
        if start < 0 or stop > buffer.facts.nbytes:
            return None
        return self._derive(layout, values.flags.writeable)

    def _is_writeable(self) -> bool:
        if (root := self._holder.root) is not None and self._layout is None:
            return bool(root.flags.writeable)
        return self._writeable and self._holder.buffer.facts.writeable

    def _described(self) -> Array | Layout:
        if self._layout is not None:
            return self._layout
        root = self._holder.root
        return self._holder.layout if root is None else root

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
        holder = self._holder
        return "dense" if holder.root is not None or holder.folded else holder.buffer.facts.name


def from_ndarray(values: Array, derived: bool = False) -> "DuckArray":
    """Return a dense array over `values`, an ndarray object that nobody else holds.

    With `derived` it is a new result, of operands that are stored or derived.
    """
    holder, array = _new(Holder), _new(Core._public)
    holder.root, array._holder = values, holder
    if not values.flags.writeable and is_streamable(values.dtype):
        array._layout, array._writeable = holder.layout, False
    elif derived:
        holder.count()
    if events.listeners:
        events.held(values, values.nbytes)
        events.created(array, view=False)
    return array


def wrap(view: View) -> "DuckArray":
    """Return a new array that owns the view's buffer. Use ``_derive`` for a view of an array."""
    array = _new(Core._public)
    array._holder = Holder.of(view)
    if events.listeners:
        events.created(array, view=False)
    return array


def wrap_values(values: Array, like: Like = None) -> "DuckArray":
    """Return NumPy's new result as an array, stored as `like` and the workspace ask."""
    if not is_streamable(values.dtype) or (like is None and allocator.on_heap()):
        return from_ndarray(values)
    return wrap(adopt(values, like))


def wrap_scalar(scalar: np.generic) -> "DuckArray":
    """Return NumPy's scalar as a 0-d array, which goes on acting as that scalar where it can."""
    array = wrap_values(np.array(scalar))
    array._holder.is_scalar = True
    return array


def is_scalar(value: Any) -> bool:
    """Tell whether `value` came from `wrap_scalar`. Its views are ordinary arrays."""
    return isinstance(value, Core) and value._holder.is_scalar and value._base is None


def like_scalar(source: Any, result: "DuckArray") -> "DuckArray":
    """Return a copy or a cast of `source`, which stands for a scalar if that does."""
    if is_scalar(source) and not result.shape:
        result._holder.is_scalar = True
    return result


def wrap_picked(values: Array) -> "DuckArray":
    """Like `wrap_values`, for a few elements of a stored array."""
    return from_ndarray(values, True) if allocator.on_heap() else wrap_values(values)


def as_duck(value: Any) -> Any:
    """Return any array-like, or a View, as a DuckArray that shares its memory."""
    if isinstance(value, Core):
        return value
    if type(value) is not View:
        return from_ndarray(np.asarray(value).view())
    array = _new(Core._public)
    array._holder = holder = Holder()  # it is no new result, so it is neither counted nor stamped
    holder.layout = value.layout
    holder.place(value.buffer, None)
    return array


def as_view(value: Any, dtype: Any = None) -> View:
    """Return a DuckArray, or anything that ``np.asarray`` takes, for reading.

    `dtype` applies to sequences and scalars. An array keeps its own.
    """
    if isinstance(value, Core):
        return value._view()
    return View.of(np.asarray(value, None if isinstance(value, np.ndarray) else dtype))


def stacked_as(items: Any, dtype: Any) -> Any:
    """Stack items, each cast by itself. Cast after joining, one might lose digits first."""
    arrays = [x if getattr(x, "shape", ()) else np.asanyarray(x, dtype) for x in items]
    return np.stack(arrays, dtype=dtype, casting="unsafe")


def as_operand(value: Any) -> Any:
    """Like `as_view`, but scalars stay as they are, so that Python's remain weakly typed."""
    if type(value) in (int, float, complex, bool):
        return value
    if isinstance(value, np.generic):
        return value.copy() if isinstance(value, np.void) else value  # a record may be a view
    if not hasattr(value, "shape"):
        value = np.asarray(value)
        if value.ndim == 0 and value.dtype == object:  # such as None, which kernels can compare
            return value
    return as_view(value)


def probe(x: View | Core, shape: Sequence[int] | None = None) -> Array:
    """Return an ndarray of the same dtype, on which NumPy can check a call, at no cost in memory.

    It has `shape`, or else one element on as many axes.
    """
    make = np.ones if x.dtype.kind in "biufc" else np.zeros
    if shape is None or math.prod(shape) <= 4:
        return make((1,) * x.ndim if shape is None else shape, x.dtype)
    return np.broadcast_to(make((), x.dtype), shape)


def dummy(operand: Any) -> Any:
    """Return an empty probe for a View, and a scalar as it is."""
    return np.empty(0, operand.dtype) if type(operand) is View else operand


def stand_ins(value: Any) -> Any:
    """Return an argument with a probe of the full shape for each of its DuckArrays."""
    return substitute(value, lambda array: probe(array, array.shape), Core)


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
        is_opened = target._ndarray() is None and target._view().reads_file
        advice = (
            ": its file is closed, or was not opened with mode='r+' or 'c'" if is_opened else ""
        )
        raise ValueError(f"{name} is read-only{advice}")
    else:
        with target._holder.exclusive():
            target._holder.settled()
            yield target._view()


def substitute(value: Any, change: Callable[[Any], Any], kind: type) -> Any:
    """Return `value` with each instance of `kind` changed, also within lists and tuples."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        items = [x if type(x) in ATOMS else substitute(x, change, kind) for x in value]
        return type(value)(items)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make([substitute(item, change, kind) for item in value])
    return value


def deliver(result: View, out: Any = None, *, casting: Any = "unsafe", scalar: bool = True) -> Any:
    """Return a new result as NumPy would: copied into `out` if given, or a scalar if 0-d."""
    if isinstance(out, tuple):
        (out,) = out
    if out is None:
        return result.read().copy()[()] if scalar and result.ndim == 0 else wrap(result)
    with writing(out, "output array") as target:
        if target.shape != result.shape:
            raise ValueError(
                f"the output has shape {target.shape}, but the result has shape {result.shape}"
            )
        if casting != "unsafe":
            np.copyto(np.empty(0, target.dtype), np.empty(0, result.dtype), casting)
        assign(target, result)
    return out
