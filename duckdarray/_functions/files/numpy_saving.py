"""NumPy's writers, block by block. ``np.save`` and ``np.savez`` replace a path atomically."""

import importlib
import io
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, as_view, implements
from duckdarray._base import Array, Axes
from duckdarray._engine import prepare, tiles_for
from duckdarray._functions.files.api import view_to_write
from duckdarray._functions.files.targets import clear_of, overwriting
from duckdarray._io.atomic import replacing
from duckdarray._layout import Blocks
from duckdarray._storage import Unstreamable, View

#: NumPy makes Python objects of a whole row at once, so a wider one is cut.
_COLUMNS = 1 << 14
#: The module that compresses a text file, for each suffix that NumPy knows.
_PACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".lzma": "lzma"}


@contextmanager
def _target(file: Any, suffix: str) -> Iterator[Any]:
    if hasattr(file, "write"):
        yield file
        return
    name = os.fspath(file)
    with replacing(name if name.endswith(suffix) else name + suffix) as opened:
        yield opened


def _write(file: Any, array: Any, allow_pickle: bool) -> None:
    from duckdarray._io import npy

    if not isinstance(array, DuckArray):
        np.save(file, array, allow_pickle)
    elif (values := array._ndarray()) is not None:
        np.save(file, values, allow_pickle)
    else:
        npy.write(file, view_to_write(array))


@implements(np.save, dense="always")
def save(file: Any, arr: Any, allow_pickle: bool = True, *obsolete: Any, **more: Any) -> None:
    if obsolete or more:  # fix_imports, which older NumPy takes, and which has no effect
        np.save(io.BytesIO(), 0, allow_pickle, *obsolete, **more)
    with _target(file, ".npy") as target:
        _write(target, clear_of(file, arr), allow_pickle)


def _zip(file: Any, args: Any, named: dict[str, Any], allow_pickle: bool, deflate: bool) -> None:
    import zipfile

    for number, array in enumerate(args):
        if f"arr_{number}" in named:
            raise ValueError(f"Cannot use un-named variables and keyword arr_{number}")
        named[f"arr_{number}"] = array
    named = {name: clear_of(file, array) for name, array in named.items()}
    method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    with _target(file, ".npz") as target, zipfile.ZipFile(target, "w", method) as archive:
        for name, array in named.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write(member, array, allow_pickle)


@implements(np.savez, dense="always")
def savez(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    _zip(file, args, kwds, allow_pickle, deflate=False)


@implements(np.savez_compressed, dense="always")
def savez_compressed(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    _zip(file, args, kwds, allow_pickle, deflate=True)


def _blocks_in_order(view: View, whole: Axes = ()) -> Iterator[Array]:
    """Yield the elements in C order, a tile at a time, on the caller's thread."""
    blocks = tiles_for(view.shape, view.dtype, view, None, whole)
    yield from map(prepare([view], blocks=blocks).views[0].read, blocks)


@implements(np.ndarray.tofile, dense="always")
def tofile(a: DuckArray, fid: Any, /, sep: str = "", format: str = "%s") -> None:
    a = clear_of(fid, a)
    if (values := a._ndarray()) is not None:
        with overwriting(fid, a) as file:
            values.tofile(file, sep, format)
        return
    view = a._view()
    view.admit()
    with overwriting(fid, a) as file:
        for number, block in enumerate(_blocks_in_order(view)):
            if number and sep:
                np.frombuffer(sep.encode(), np.uint8).tofile(file)
            np.ascontiguousarray(block).tofile(file, sep, format)


@implements(np.ndarray.dump, dense="always")
def dump(a: DuckArray, file: Any) -> None:
    with overwriting(file, a) as opened:
        pickler = pickle.Pickler(opened)
        pickler.fast = not a.dtype.hasobject  # or its memo would keep every tile in memory
        pickler.dump(clear_of(file, a))


@contextmanager
def _text_file(fname: Any, array: Any, encoding: str | None) -> Iterator[Any]:
    if not isinstance(fname, (str, os.PathLike)):
        yield fname
        return
    with overwriting(fname, array) as file:
        if packer := _PACKERS.get(os.path.splitext(fname)[1]):
            text = importlib.import_module(packer).open(file, "wt", encoding=encoding)
        else:
            text = open(file.fileno(), "w", encoding=encoding, closefd=False)  # noqa: SIM115
        with text:
            yield text


def _is_one_format(fmt: Any) -> bool:
    return isinstance(fmt, str) and fmt.count("%") == 1


def _wide_rows(file: Any, view: View, settings: dict[str, Any]) -> None:
    """Write each row in pieces, of which all but the last end in the delimiter."""
    work = prepare([view], blocks=Blocks(view.shape, (1, _COLUMNS)))
    for box in work.blocks:
        ending = settings["newline" if box[1].stop == view.shape[1] else "delimiter"]
        np.savetxt(file, work.read(box)[0], **settings | {"newline": ending})


@implements(np.savetxt, dense="always")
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
    view = as_view(clear_of(fname, X))
    if view.ndim == 2 and view.shape[0] and not view.size:
        raise Unstreamable  # rows of nothing, which cost nothing to decode
    view.admit()
    row = [min(n, _COLUMNS) if _is_one_format(fmt) else n for n in view.shape[1:]]
    nothing = np.empty((0, *row) if view.ndim else (), view.dtype)
    style = {"fmt": fmt, "delimiter": delimiter, "newline": newline}
    settings: dict[str, Any] = style | {"comments": comments, "encoding": encoding}
    np.savetxt(io.StringIO(), nothing, **settings)  # checks the arguments before a file is lost
    with _text_file(fname, X, encoding) as file:
        np.savetxt(file, nothing, header=header, **settings)
        if view.ndim == 2 and view.shape[1] > _COLUMNS and _is_one_format(fmt):
            _wide_rows(file, view, settings)
        else:
            for block in _blocks_in_order(view, (1,) if view.ndim == 2 else ()):
                np.savetxt(file, block, **settings)
        np.savetxt(file, nothing, footer=footer, **settings)
