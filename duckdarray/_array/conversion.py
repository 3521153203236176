"""From a DuckArray to an ndarray, a Python scalar or text."""

import operator
from typing import Any

import numpy as np

from duckdarray._array.core import Core
from duckdarray._array.direct import read_all
from duckdarray._array.printing import array2string, array_repr
from duckdarray._engine.convert import decode
from duckdarray._engine.map import cast
from duckdarray._layout import copy_order
from duckdarray._memory import allocator, events
from duckdarray._typing import Array


class Conversion(Core):
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = self._ndarray()
        if values is not None:
            return np.array(values.view(), dtype, copy=copy)
        if copy is False:
            raise ValueError(
                f"an ndarray of a {self.storage} array needs a copy, so copy=False cannot be met"
            )
        view = self._view()
        if events.running.get() is not None:  # a streamed function let NumPy convert an argument
            values = read_all(view)
        else:
            if dtype is not None and view.dtype.kind in "biuf" and np.dtype(dtype).kind in "biufc":
                if np.dtype(dtype) != view.dtype:  # on the way, so that only the result is whole
                    with allocator.intermediate():
                        view = cast(view, np.dtype(dtype))
            values = decode(view, copy_order(view.layout), "numpy.asarray")
            if view.nbytes > view.tile_bytes:  # asked for, so no warning, but worth a record
                events.fell_back("numpy.asarray", view.nbytes)
        values = np.asarray(values, dtype)
        if not copy:
            values.setflags(write=False)  # a write could not reach this array, so let it fail
        return values

    def _lone(self) -> Array:
        """Return the array if it has one element at most, and else something that fails alike."""
        if (values := self._ndarray()) is not None:
            return values
        return self._view().read() if self.size <= 1 else self._stand_in()

    def __bool__(self) -> bool:
        return bool(self._lone())

    def __int__(self) -> int:
        return int(self._lone())

    def __float__(self) -> float:
        return float(self._lone())

    def __complex__(self) -> complex:
        return complex(self._lone())

    def __index__(self) -> int:
        return operator.index(self._lone())

    def __round__(self, ndigits: int | None = None) -> Any:
        # Where NumPy gives a scalar, operators here give a 0-d array, which must round alike.
        if self.ndim:
            raise TypeError("only a 0-d DuckArray can be given to round(); use numpy.round")
        scalar: Any = self._lone()[()]
        return round(scalar, ndigits)

    def __format__(self, specification: str) -> str:
        if self.ndim == 0:
            return format(self._lone(), specification)
        return super().__format__(specification)

    def __str__(self) -> str:
        return array2string(self) if self.ndim else str(self._lone())

    def __repr__(self) -> str:
        return array_repr(self)
