"""Describing, verifying and opening a file of any format, for the command."""

import math
from typing import Any

from duckdarray._base import DType, Shape
from duckdarray._codecs import label
from duckdarray._io import npy, opening
from duckdarray._io.b2nd import frame, seal
from duckdarray._io.b2nd.entries import sparse_array, sparse_fill
from duckdarray._io.b2nd.reader import B2nd, Sealed
from duckdarray._io.disk import OpenFile
from duckdarray._io.libraries import Container
from duckdarray._io.nd4j import flat as nd4j_flat
from duckdarray._io.nd4j import stream as nd4j_stream
from duckdarray._layout import Layout
from duckdarray._memory import allocator
from duckdarray._pool import run
from duckdarray._storage import Source, View
from duckdarray.errors import CorruptDataError

#: A FlatArray has nothing at its start to know it by.
FLAT_SUFFIXES = (".fb", ".flat")


def _format(file: OpenFile, name: str | None = None) -> str | Container:
    try:
        kind = opening.format_of(file)
    except CorruptDataError:
        if not file.name.lower().endswith(FLAT_SUFFIXES):
            raise
        kind = "flat"
    if name is not None and isinstance(kind, str):
        raise ValueError(f"{file.name!r} holds one array, which has no name")
    return kind


def _flat(file: OpenFile) -> View:
    if file.size >= 1 << 31:
        raise file.corrupt("it is larger than any FlatBuffer")
    data = memoryview(file.read(0, file.size, "the FlatArray"))
    return View.of(nd4j_flat.unpack(data, None, repr(file.name)))


def _facts(kind: str, shape: Shape, dtype: DType, stored_nbytes: int) -> dict[str, Any]:
    nbytes = math.prod(shape) * dtype.itemsize
    sizes = {"nbytes": nbytes, "stored_nbytes": stored_nbytes}
    return {"format": kind, "shape": list(shape), "dtype": str(dtype), **sizes}


def _b2nd_facts(contents: B2nd) -> dict[str, Any]:
    shape, chunk, block, _ = contents.geometry
    facts = _facts("b2nd", shape, contents.dtype, contents.stored_nbytes)
    facts |= {"chunks": list(chunk), "blocks": list(block), "codec": contents.settings.codec_name}
    if not isinstance(contents, Sealed):
        return facts | {"checksums": False}
    record = contents.record
    if record.sparse is not None:
        fill = sparse_fill(contents)
        facts |= _facts("b2nd", record.sparse.shape, fill.dtype, contents.stored_nbytes)
        facts |= {"entries": shape[0], "fill_value": str(fill)}
    descriptor = record.descriptor
    return facts | {
        "codec": label(str(descriptor.get("codec")), descriptor.get("parameters", {})),
        "lossy": bool(descriptor.get("lossy")),
        "checksums": True,
        "version": record.version,
    }


def _container_facts(container: Container, name: str | None) -> dict[str, Any]:
    kind = type(container).__name__.lower()
    if name is None and (name := container.only()) is None:
        return {"format": kind, "arrays": {key: x.shape for key, x in container.entries().items()}}
    view = container.view(container.picked(name), None)
    facts = _facts(kind, view.shape, view.dtype, view.buffer.stored_nbytes())
    return {"format": kind, "name": name or None, **facts, "checksums": False}


def describe(path: str, name: str | None = None, *, verify: bool = True) -> dict[str, Any]:
    """Return plain data about a file. Only of a FlatArray are the elements read."""
    file = OpenFile(path)
    if isinstance(kind := _format(file, name), Container):
        return _container_facts(kind, name)
    if kind == "b2nd":
        return _b2nd_facts(opening.read_b2nd(file, verify=verify))
    if kind == "nd4j":
        with open(path, "rb") as stream, nd4j_stream.naming(stream):
            reader = nd4j_stream.Reader(stream)
        layout, more = reader.layout, {"mode": reader.mode, "codec": reader.compression}
    else:
        view = opening.stored_view(npy.Npy(file)) if kind == "npy" else _flat(file)
        layout, more = view.layout, {}
    order = "C" if layout.is_packed() else "F" if layout.is_fortran() else "strided"
    facts = _facts(kind, layout.shape, layout.dtype, file.size)
    return facts | {"order": order, **more, "checksums": False}


def view_of(path: str, name: str | None = None, masked: Any = None, *, verify: bool = True) -> View:
    """Return the array in a file, within the work budget."""
    file = OpenFile(path)
    if isinstance(kind := _format(file, name), Container):
        return kind.view(kind.picked(name), masked)
    if kind == "flat":
        return _flat(file)
    if kind == "nd4j":
        with open(path, "rb") as stream, nd4j_stream.naming(stream), allocator.intermediate():
            view = nd4j_stream.Reader(stream).view("compressed")
            if stream.read(1):
                raise ValueError(
                    f"{path!r} has more after its first array: read each with dk.nd4j.read"
                )
            return view
    contents = npy.Npy(file) if kind == "npy" else opening.read_b2nd(file, verify=verify)
    return opening.described(contents)[0]


def notes_of(path: str, name: str | None = None) -> frame.Notes:
    """Return the metadata that users have added to a file."""
    file = OpenFile(path)
    if isinstance(kind := _format(file), Container):
        return frame.Notes({}, {}, kind.attrs(kind.picked(name)))
    return seal.notes_of(frame.Frame.of(file)) if kind == "b2nd" else frame.Notes({}, {})


def verify(path: str, name: str | None = None) -> bool:
    """Read and decode all of a file, or one array. Return whether it had checksums to test."""
    file = OpenFile(path)
    if isinstance(kind := _format(file, name), Container):
        return kind.verify(name)
    if kind == "flat":
        _flat(file)
    elif kind == "nd4j":
        with open(path, "rb") as stream, nd4j_stream.naming(stream):
            while stream.peek(1):
                nd4j_stream.Reader(stream).skip()
    else:
        contents = npy.Npy(file) if kind == "npy" else opening.read_b2nd(file)
        if sparse_array(contents) is None:
            tiles = contents.tiles
            view = View(Source(contents), Layout.packed(tiles.shape, contents.dtype))
            run(lambda number: view.fetch(tiles[number]), len(tiles))
        return isinstance(contents, Sealed)
    return False
