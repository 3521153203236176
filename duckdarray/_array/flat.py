"""``a.flat``: the elements in C order, whatever the array's strides."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from duckdarray._array.core import Core, from_ndarray, wrap, writing
from duckdarray._array.direct import call_numpy, stored_among
from duckdarray._array.masked import assignable
from duckdarray._base import INTP, Array, Box, Shape
from duckdarray._engine import computed
from duckdarray._memory import Size, allocator

if TYPE_CHECKING:
    from duckdarray._array.duckarray import DuckArray


def _coordinates(index: int, shape: Shape) -> tuple[int, ...]:
    places = []
    for length in reversed(shape[1:]):
        index, place = divmod(index, length or 1)
        places.append(place)
    return (index, *reversed(places)) if shape else ()


def _run(index: int, count: int, shape: Shape) -> Box:
    """Return the largest box that holds at most `count` elements, in order, from `index` on."""
    places = _coordinates(index, shape)
    box = [slice(place, place + 1) for place in places]
    for axis in reversed(range(len(shape))):
        box[axis] = slice(places[axis], min(shape[axis], places[axis] + count))
        if box[axis] != slice(0, shape[axis]):
            break
        count //= shape[axis]
    return tuple(box)


def _can_read_ahead(array: Core) -> bool:
    """Tell whether that pays, and a write would be noticed."""
    return not (array._holder.buffer.facts.random_access or array.dtype.names)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["Flat", Any], Any]:
    return lambda self, other: compare(self.base.ravel(), other)


def _get(values: Array, key: Any) -> Any:
    return values.flat[key]


def _set(values: Array, key: Any, new: Any) -> None:
    values.flat[key] = new


class Flat:
    """An iterator over an array's elements that can also be indexed, as ``numpy.flatiter`` can."""

    def __init__(self, array: "DuckArray") -> None:
        self.base = array
        #: The number of elements that iteration has passed.
        self.index = 0
        self._ahead: Any = ()
        self._start = self._stop = 0
        self._source: object = None
        self._version: object = None

    @property
    def coords(self) -> tuple[int, ...]:
        """Where `index` lies in the array."""
        return _coordinates(self.index, self.base.shape)

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        holder, index = self.base._holder, self.index
        source = holder.buffer if holder.root is None else holder.root
        version = getattr(source, "version", None)
        unchanged = source is self._source and version == self._version
        if not (unchanged and self._start <= index < self._stop):
            if index >= self.base.size:
                raise StopIteration
            self._source, self._version = source, version
            self._read_ahead(2 * (self._stop - self._start) if unchanged else 1)
        self.index = index + 1
        return self._ahead[index - self._start]

    def _read_ahead(self, count: int) -> None:
        """Read more each time, but start again from one element after a write, which must show."""
        array, self._start = self.base, self.index
        if (values := array._ndarray()) is not None:
            self._ahead, self._start = values.flat, 0
        elif not _can_read_ahead(array):
            self._ahead = [array[self.coords]]
        else:
            count = min(count, max(1, Size.BAND.nbytes // array.itemsize))
            self._ahead = array._view().read(_run(self.index, count, array.shape)).reshape(-1)
        self._stop = self._start + len(self._ahead)

    def copy(self) -> "DuckArray":
        """Return the elements as a new 1-D array."""
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.base.ravel(), dtype, copy=copy)

    def _is_dense(self, *others: Any) -> bool:
        return not stored_among((self.base, *others))

    def _resolved(self, key: Any) -> Any:
        """Return a position's coordinates, a range, or an array of positions or booleans."""
        size = self.base.size
        if isinstance(key, tuple):
            if len(key) > 1:
                raise IndexError("too many indices for flat iterator: it is 1-dimensional")
            key = key[0] if key else ...
        if key is ... or isinstance(key, slice):
            return range(size)[slice(None) if key is ... else key]
        if not isinstance(key, Core):
            key = np.asarray(key, np.intp if isinstance(key, list) and not key else None)
        if key.dtype == bool and key.shape == (size,):
            return key
        if key.dtype.kind not in "iu":
            raise IndexError("a flat index must be a slice, integers, or a mask of the same size")
        if key.ndim:
            return key
        if not -size <= int(key) < size:
            raise IndexError(f"index {int(key)} is out of bounds for size {size}")
        return _coordinates(int(key) % size, self.base.shape)

    def _positions(self, key: Any) -> Any:
        """Return a range or a mask as integers, in temporary storage."""
        with allocator.intermediate():
            if isinstance(key, range):

                def places(box: Box) -> Array:
                    return np.arange(box[0].start, box[0].stop) * key.step + key.start

                return wrap(computed((len(key),), INTP, self.base._view(), places))
            return np.flatnonzero(key) if key.dtype == bool else key.astype(INTP, copy=False)

    def __getitem__(self, key: Any) -> Any:
        array: Any = self.base
        if self._is_dense(key):
            return call_numpy(_get, "flat", (array, key), {})
        key = self._resolved(key)
        if isinstance(key, tuple):
            return array[key]
        if isinstance(key, range) and len(key) == array.size and key.step == 1:
            return self.copy()
        if isinstance(key, range) and (array.flags.c_contiguous or array.ndim == 1):
            return _sliced(array.reshape(-1), key).copy()
        return np.take(array, self._positions(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        array: Any = self.base
        value = value.base if isinstance(value, Flat) else assignable(value, array.dtype)
        if self._is_dense(key, value) or array.dtype.hasobject:
            call_numpy(_set, "flat", (array, key, value), {})
            return
        with writing(array, "underlying array"):
            key = self._resolved(key)
            if isinstance(key, tuple):
                array[key] = value
                return
            if not isinstance(value, Core):
                value = from_ndarray(np.array(value, array.dtype))
            if value.size == 0:
                return
            if isinstance(key, range) and len(key) == array.size and key.step == 1:
                _fill_with(array, value)
            elif isinstance(key, range) and (array.flags.c_contiguous or array.ndim == 1):
                _fill_with(_sliced(array.reshape(-1), key), value)
            else:
                np.put(array, self._positions(key), value)

    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = None  # type: ignore[assignment]


def _sliced(vector: Any, places: range) -> Any:
    stop = places.stop if places.stop >= 0 else None
    return vector[places.start : stop : places.step] if places else vector[:0]


def _fill_with(target: Any, values: Any) -> None:
    """Assign `values` in C order, repeated or cut short to fit."""
    if values.size in (1, target.size):
        values = values.reshape(target.shape if values.size > 1 else ())
    else:
        with allocator.intermediate():
            values = np.resize(values, target.shape)
    target[...] = values
