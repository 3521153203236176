"""ndarray's methods that give the elements to Python, or write them to a file."""

import io
import os
import pickle
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from duckdarray._array.core import Core
from duckdarray._engine.convert import check_dense_size, decode
from duckdarray._engine.grain import Grain
from duckdarray._engine.map import prepared
from duckdarray._engine.reduce import stream
from duckdarray._layout import copy_order, named_order
from duckdarray._storage import View
from duckdarray._typing import Array, Axes


def blocks_in_order(view: View, whole: Axes = ()) -> Iterator[Array]:
    """Yield the elements in C order, a tile at a time, on the caller's thread."""
    if view.size:
        blocks = Grain.of(view).tiles(view.shape, view.dtype, None, whole)
        yield from map(prepared(view, blocks).read, blocks)


def _opened(file: Any) -> AbstractContextManager[Any]:
    return open(file, "wb") if isinstance(file, (str, bytes, os.PathLike)) else nullcontext(file)


class Export(Core):
    def item(self, *args: Any) -> Any:
        """Return one element as a Python scalar. See :meth:`numpy.ndarray.item`."""
        if (values := self._ndarray()) is not None:
            return values.item(*args)
        self._stand_in().item(*args)
        index = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
        if len(index) <= 1:
            index = np.unravel_index(int(index[0]) % self.size if index else 0, self.shape)
        return self._view()[tuple(map(int, index))].read().item()

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python scalars."""
        values = self._ndarray()
        return (decode(self._view(), action="tolist") if values is None else values).tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        """Return the decoded bytes. See :meth:`numpy.ndarray.tobytes`."""
        if (values := self._ndarray()) is not None:
            return values.tobytes(order)
        view, order = self._view(), named_order(order, "C")
        check_dense_size(view.nbytes, "tobytes")
        view = view.transpose(copy_order(view.layout, "C" if order == "K" else order))
        sink = io.BytesIO()
        if view.size:
            stream([view], lambda _, block: block.tobytes(), sink.write)
        return sink.getvalue()

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements in C order, a tile at a time. See :meth:`numpy.ndarray.tofile`."""
        if (values := self._ndarray()) is not None:
            values.tofile(fid, sep, format)
            return
        view = self._view()
        view.admit()
        with _opened(fid) as file:
            for number, block in enumerate(blocks_in_order(view)):
                if number and sep:
                    np.frombuffer(sep.encode(), np.uint8).tofile(file)
                np.ascontiguousarray(block).tofile(file, sep, format)

    def dump(self, file: Any) -> None:
        """Write a pickle of the array, which keeps its storage, to a path or an open file."""
        with _opened(file) as opened:
            pickle.dump(self, opened)

    def dumps(self) -> bytes:
        """Return a pickle of the array, which keeps its storage."""
        return pickle.dumps(self)
