"""ND4J's binary stream and its FlatArray, for exchanging arrays with the JVM."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal, TypeAlias

from duckdarray._array import DuckArray, wrap
from duckdarray._base import STORAGE_CHOICES, get_options, one_of
from duckdarray._base.hints import ArrayLike, StorageChoice
from duckdarray._functions.conversion import store
from duckdarray._functions.files.api import running, view_to_write
from duckdarray._functions.files.targets import clear_of
from duckdarray._io.atomic import replacing
from duckdarray._io.disk import Path, is_path

__all__ = ["from_flat", "read", "to_flat", "write"]

_File: TypeAlias = "Path | IO[bytes] | io.RawIOBase | io.BufferedIOBase"


@contextmanager
def _opened(file: Any, method: str) -> Iterator[Any]:
    if isinstance(file, io.TextIOBase):
        raise TypeError("the file must be open in binary mode")
    if hasattr(file, method):
        yield file
    elif not is_path(file):
        raise TypeError(f"expected a path or a binary file, not {type(file).__name__}")
    elif isinstance(file, bytes) and b"\0" in file:
        raise TypeError("expected a path or a binary file; wrap bytes in io.BytesIO")
    else:
        with open(os.fsdecode(file), "rb") if method == "read" else replacing(file) as opened:
            yield opened


def read(file: _File, *, storage: StorageChoice | None = None) -> DuckArray:
    """Read one array that ``Nd4j.write`` or ``Nd4j.saveBinary`` wrote, in any version.

    The array keeps its dtype, in native byte order, and its order of axes in memory.

    Parameters
    ----------
    file : path or binary file
        A file is left just after the array, so that the next call reads the next one. It need not
        be seekable.
    storage : {"dense", "compressed", "sparse", "auto"}, optional
        By default, the ``storage`` option. The stream is compressed as it is read.

    Raises
    ------
    CorruptDataError
        If the stream is damaged, or ends before the array does.

    Examples
    --------
    >>> dk.nd4j.write("a.bin", np.eye(2, dtype="float32"))
    >>> dk.nd4j.read("a.bin", storage="sparse").nnz
    2
    """
    from duckdarray._io.nd4j import stream

    chosen = one_of(storage or get_options().storage, "storage", STORAGE_CHOICES)
    with _opened(file, "read") as source, stream.naming(source):
        array = wrap(stream.Reader(source).view("compressed" if chosen == "auto" else chosen))
    return store(array, chosen) if chosen == "auto" else array


def write(
    file: _File,
    a: ArrayLike,
    *,
    compression: Literal["GZIP", "NOOP", "FLOAT16", "FLOAT8", "INT8", "UINT8", "INT16"]
    | None = None,
    mode: Literal[
        "MIXED_DATA_TYPES", "LONG_SHAPE", "JAVACPP", "DIRECT", "HEAP"
    ] = "MIXED_DATA_TYPES",
    order: Literal["A", "C", "F"] = "A",
) -> None:
    """Write an array, block by block, as ``Nd4j.read`` expects it.

    Parameters
    ----------
    file : path or binary file
        A path is replaced atomically.
    a : array_like
        The array, in any storage.
    compression : {"GZIP", "NOOP", "FLOAT16", "FLOAT8", "INT8", "UINT8", "INT16"}, optional
        ND4J's codec for a compressed record. All but the first two round, as ND4J's did.
        Current ND4J no longer has those five, so with the default `mode` they warn.
    mode : {"MIXED_DATA_TYPES", "LONG_SHAPE", "JAVACPP", "DIRECT", "HEAP"}
        The era of ND4J to write for. The default is for 1.0.0-beta4 and later.
    order : {"A", "C", "F"}
        The order of the elements. "A" is "F" for an array that is in F order only, and else "C".

    Raises
    ------
    TypeError
        If ND4J has no such dtype.

    Examples
    --------
    >>> dk.nd4j.write("a.bin", dk.ones((2, 3)), compression="GZIP")
    """
    from duckdarray._io.nd4j import stream

    view = view_to_write(clear_of(file, a))
    writer = stream.Writer(view, mode, compression, order)
    with running("nd4j.write", view), _opened(file, "write") as target:
        writer.write(target)


def to_flat(a: ArrayLike, *, order: Literal["A", "C", "F"] = "A") -> bytes:
    """Return a FlatBuffer whose root is a FlatArray.

    Parameters
    ----------
    a : array_like
        The array, in any storage.
    order : {"A", "C", "F"}
        As for :func:`write`.

    Raises
    ------
    ImportError
        Without the ``nd4j`` extra.

    Examples
    --------
    >>> type(dk.nd4j.to_flat(np.eye(2)))
    <class 'bytes'>
    """
    from duckdarray._io.nd4j import flat

    view = view_to_write(a)
    with running("nd4j.to_flat", view):
        return flat.pack(view, order)


def from_flat(
    data: Any, position: int | None = None, *, storage: StorageChoice | None = None
) -> DuckArray:
    """Return a copy of the array in a FlatArray.

    Parameters
    ----------
    data : bytes-like or flatbuffers.table.Table
        A FlatBuffer, or a table in one, such as an array of a FlatGraph.
    position : int, optional
        Where the FlatArray's table is in the bytes. By default it is the root.
    storage : {"dense", "compressed", "sparse", "auto"}, optional
        By default, the ``storage`` option.

    Raises
    ------
    CorruptDataError
        If the data is not a valid FlatArray.

    Examples
    --------
    >>> dk.nd4j.from_flat(dk.nd4j.to_flat([1, 2])).tolist()
    [1, 2]
    """
    from duckdarray._io.nd4j import flat

    if isinstance(data, str | os.PathLike):
        raise TypeError("from_flat takes a file's bytes, not its path")
    table = getattr(data, "_tab", data)  # generated classes keep their Table there
    if hasattr(table, "Bytes") and hasattr(table, "Pos"):
        if position is not None:
            raise TypeError("a table has a position of its own")
        data, position = table.Bytes, table.Pos
    return store(flat.unpack(memoryview(data).cast("B"), position), storage)
