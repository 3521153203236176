"""The array type."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, final

import numpy as np

from duckdarray import _native
from duckdarray._array.attachment import Attachment
from duckdarray._array.conversion import Conversion
from duckdarray._array.core import Core, from_ndarray, wrap_values
from duckdarray._array.dispatch import array_function
from duckdarray._array.indexing import Indexing
from duckdarray._array.interop import Interop
from duckdarray._array.methods import Methods
from duckdarray._array.operators import Operators
from duckdarray._array.pickling import VERSION, _restore, state_of
from duckdarray._array.residence import Residence
from duckdarray._array.sparse_methods import SparseMethods
from duckdarray._layout import Layout
from duckdarray._memory import events
from duckdarray._options import get_options


@final
class DuckArray(
    Operators, Indexing, Conversion, Methods, Residence, Attachment, SparseMethods, Interop
):
    """An array that behaves as an ndarray does, over dense, compressed, sparse or file storage.

    Make one with :func:`asarray`, :func:`compressed`, :func:`zeros` and their relatives.
    """

    __module__ = "duckdarray"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a DuckArray with duckdarray.asarray, compressed, zeros or the like")

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Iterable[type],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        return array_function(self, function, types, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _restore, (VERSION, state_of(self, protocol))

    def _repr_html_(self) -> str:
        from duckdarray._array.html import render_html

        return render_html(self)

    def __copy__(self) -> "DuckArray":
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, Any]) -> "DuckArray":
        if self.dtype.hasobject:
            return from_ndarray(copy.deepcopy(np.asarray(self), memo))
        return self.copy("K")


Core._public = DuckArray

if _native.core is not None:
    # Each takes integers, slices and integer arrays, and hands the rest to the method it replaces.
    _GENERAL = Indexing.__getitem__, Indexing.__setitem__, Conversion.__array__
    _NEEDED = Layout, events.listeners, get_options, wrap_values
    for _method in _native.core.fast_methods(DuckArray, *_GENERAL, *_NEEDED):
        setattr(DuckArray, _method.__name__, _method)
