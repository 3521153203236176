"""ndarray's methods that give the elements to Python, or write them to a file."""

import io
import pickle
from typing import Any

import numpy as np

from duckdarray._array.core import Core
from duckdarray._array.dispatch import call
from duckdarray._engine.convert import check_dense_size, decode
from duckdarray._engine.reduce import stream
from duckdarray._layout import copy_order, named_order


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
        call(np.ndarray.tofile, self, fid, sep, format)

    def dump(self, file: Any) -> None:
        """Write a pickle of the array, which keeps its storage, to a path or an open file."""
        call(np.ndarray.dump, self, file)

    def dumps(self) -> bytes:
        """Return a pickle of the array, which keeps its storage."""
        return pickle.dumps(self)
