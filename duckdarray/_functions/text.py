"""Functions that turn an array into text."""

import inspect
import os
from contextlib import nullcontext
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_view, implements, printing
from duckdarray._array.export import blocks_in_order
from duckdarray._storage import Unstreamable


@implements(np.array2string)
def array2string(*args: Any, **kwargs: Any) -> str:
    settings = inspect.signature(np.array2string).bind(*args, **kwargs).arguments
    return printing.array2string(settings.pop("a"), **settings)


@implements(np.array_repr, dense="always")
def array_repr(
    arr: DuckArray, max_line_width: Any = None, precision: Any = None, suppress_small: Any = None
) -> str:
    return printing.array_repr(
        arr, max_line_width, precision=precision, suppress_small=suppress_small
    )


@implements(np.array_str)
def array_str(
    a: DuckArray, max_line_width: Any = None, precision: Any = None, suppress_small: Any = None
) -> str:
    return array2string(a, max_line_width, precision, suppress_small) if a.ndim else str(a)


@implements(np.savetxt)
def savetxt(
    fname: Any,
    X: Any,
    fmt: Any = "%.18e",
    delimiter: str = " ",
    newline: str = "\n",
    header: str = "",
    footer: str = "",
    comments: str = "# ",
    encoding: str | None = None,
) -> None:
    view = as_view(X)
    if view.ndim == 2 and view.shape[0] and not view.size:
        raise Unstreamable  # rows of nothing, which cost nothing to decode
    view.admit()
    nothing = np.empty((0, *view.shape[1:]) if view.ndim else (), view.dtype)
    style = {"fmt": fmt, "delimiter": delimiter, "newline": newline}
    settings: dict[str, Any] = style | {"comments": comments, "encoding": encoding}
    np.savetxt(fname, nothing, **settings)  # checks the arguments, and makes the file
    opened: Any = nullcontext(fname)
    if isinstance(fname, (str, os.PathLike)):  # compressed if its name says so
        opened = np.lib.npyio.DataSource().open(os.path.abspath(fname), "wt", encoding)
    with opened as file:
        np.savetxt(file, nothing, header=header, **settings)
        for block in blocks_in_order(view, (1,) if view.ndim == 2 else ()):
            np.savetxt(file, block, **settings)
        np.savetxt(file, nothing, footer=footer, **settings)
