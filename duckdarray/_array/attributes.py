"""ndarray's attributes that describe memory, and those that can be set."""

from typing import TYPE_CHECKING, Any

import numpy as np

from duckdarray._array.core import Core
from duckdarray._array.flags import Flags, set_writeable
from duckdarray._array.flat import Flat
from duckdarray._storage import is_streamable
from duckdarray._typing import Array, DType, Shape

if TYPE_CHECKING:
    from duckdarray._array.duckarray import DuckArray


class Attributes(Core):
    def _become(self, view: Core) -> None:
        """Take the layout of a view of this array."""
        if is_streamable(self.dtype) and view._cell is self._cell:
            self._layout = view._view().layout
        else:
            self._cell, self._layout = view._cell, view._layout

    @property
    def shape(self) -> Shape:
        """The length of each axis. It can be set wherever a reshape would give a view."""
        return self._described().shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        array: Any = self
        shape = np.empty(self.shape, "V0").reshape(shape).shape
        try:
            self._become(array.reshape(shape, copy=False))
        except ValueError:
            raise AttributeError(
                "Incompatible shape for in-place modification. Use `.reshape()` to make a copy "
                "with the desired shape."
            ) from None

    @property
    def dtype(self) -> DType:
        """The type of the elements. Setting it reads the same bytes anew, as ``view`` does."""
        return self._described().dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        array: Any = self
        self._become(array.view(np.dtype(dtype)))

    @property
    def base(self) -> "DuckArray | None":
        """The array that this one is a view of, or None."""
        return self._base

    @property
    def flags(self) -> Flags:
        """See :attr:`numpy.ndarray.flags`. Only ``writeable`` can be set."""
        return Flags(self)

    def setflags(self, write: Any = None, align: Any = None, uic: Any = None) -> None:
        """See :meth:`numpy.ndarray.setflags`. Only `write` can change anything."""
        if uic:
            raise ValueError("cannot set WRITEBACKIFCOPY flag to True")
        if align is not None and bool(align) != self.flags.aligned:
            raise ValueError("the ALIGNED flag of a DuckArray follows from its layout")
        if write is not None:
            set_writeable(self, bool(write))

    @property
    def flat(self) -> Flat:
        """An iterator over the elements in C order, which can be indexed and assigned to."""
        array: Any = self
        return Flat(array)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    def _memory(self, name: str) -> Array:
        values = self._ndarray()
        if values is None:
            raise AttributeError(
                f"a {self.storage} array has no {name!r}, since its elements are not in memory as "
                "they are; use numpy.asarray(a) for a copy, or a.store_as('dense')"
            )
        return values.view()

    @property
    def data(self) -> Array:
        """The memory of a dense array, as an ndarray, which serves wherever a buffer is wanted.

        It is no memoryview, since netCDF4 takes anything that has one for an ndarray.
        """
        return self._memory("data")

    @property
    def ctypes(self) -> Any:
        """For a dense array, see :attr:`numpy.ndarray.ctypes`."""
        return self._memory("ctypes").ctypes
