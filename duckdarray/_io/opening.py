"""From a path to a view, whatever the format."""

import os
from typing import Any

from duckdarray._base import get_options
from duckdarray._codecs import Codec, get_codec
from duckdarray._engine import copy
from duckdarray._io import npy, other_formats
from duckdarray._io.b2nd import frame, seal
from duckdarray._io.b2nd.entries import sparse_array
from duckdarray._io.b2nd.plain import Plain
from duckdarray._io.b2nd.reader import B2nd, Sealed
from duckdarray._io.disk import OpenFile, Path
from duckdarray._io.libraries import Container, container_of
from duckdarray._io.nd4j import stream as nd4j_stream
from duckdarray._layout import Layout, c_or_f
from duckdarray._memory import allocator
from duckdarray._pool import run
from duckdarray._storage import Source, Tile, TileTable, View
from duckdarray.errors import CorruptDataError

#: The most chunks that a thread reads in a row. Short runs defeat the system's read-ahead.
_STRETCH = 64
_RECIPES = {
    "LazyArray": "a lazy expression",
    "b2o": "a lazy expression or a reference to another array",
    "proxy-source": "a proxy for another array",
}


def format_of(file: OpenFile) -> str | Container:
    """Return "b2nd", "npy", "nd4j" or the reader of another format, judging by the contents."""
    if file.is_directory:
        if os.path.isfile(os.path.join(file.name, frame.DIRECTORY_INDEX)):
            return "b2nd"
    else:
        start = file.read(0, min(file.size, 32), "the header")
        if start.startswith(frame.MAGIC):
            return "b2nd"
        if start.startswith(npy.MAGIC):
            return "npy"
        if nd4j_stream.recognises(start):
            return "nd4j"
    if (container := container_of(file)) is not None:
        return container
    if file.is_directory:
        raise IsADirectoryError(
            f"{file.name!r} is a directory, and not one that blosc2 or zarr wrote; to open its "
            "files as one array, pass their paths and join="
        )
    guess = other_formats.guess(file)
    raise CorruptDataError(f"{file.name!r} is not a file that duckdarray reads: it is {guess}")


def read_b2nd(file: OpenFile, *, verify: bool = True) -> B2nd:
    """Open a frame, which may be a directory. Without `verify`, ours is read as a plain one."""
    directory = file if file.is_directory else None
    source = frame.Frame.of(file)
    index = source.index()
    if verify and (record := seal.unpack(source, index)) is not None:
        return Sealed(source, index, record)
    for name in _RECIPES.keys() & (source.layers.keys() | source.values.keys()):
        raise ValueError(
            f"{file.name!r} holds {_RECIPES[name]} ({name}), and duckdarray reads only plain "
            "arrays: compute it with blosc2, if you trust it, and save the result"
        )
    return Plain(source, index, directory)


def contents_of(path: Path, *, verify: bool = True) -> B2nd | npy.Npy | Container:
    file = OpenFile(path)
    if isinstance(kind := format_of(file), Container):
        return kind
    if kind == "nd4j":
        raise ValueError(f"{file.name!r} is an ND4J stream: read it with dk.nd4j.read")
    return npy.Npy(file) if kind == "npy" else read_b2nd(file, verify=verify)


def stored_view(contents: B2nd | npy.Npy) -> View:
    """Return the array that the file literally holds. For a sparse one, that is its entries."""
    buffer = (
        TileTable.in_file(contents, writeable=False) if contents.has_tiles else Source(contents)
    )
    view = View(buffer, Layout.packed(contents.tiles.shape, contents.dtype))
    if isinstance(contents, npy.Npy) and contents.fortran:
        return view.transpose(range(view.ndim)[::-1])
    return view


def described(
    contents: B2nd | npy.Npy | Container, name: Any = None, masked: Any = None
) -> tuple[View, dict[str, Any]]:
    """Return the array, or the one called `name`, and its attrs. Only a sparse one is read."""
    if isinstance(contents, Container):
        name = contents.picked(None if name is None else str(name))
        return contents.view(name, masked), contents.attrs(name)
    if name is not None:
        raise ValueError(f"{contents.file.name!r} holds one array, which has no name")
    return sparse_array(contents) or stored_view(contents), getattr(contents, "attrs", {})


def writeable(view: View) -> View:
    """Return an array from `described` as one that takes writes, while its file stays as it is."""
    if view.facts.writeable:  # it was loaded
        return view
    source: Any = getattr(view.buffer, "_file", view.buffer)
    return View(TileTable.in_file(source.array, writeable=True), view.layout)


def load(contents: B2nd | npy.Npy, codec: Codec | None) -> View:
    """Return the stored array in compressed memory. Our own chunks become tiles as they are."""
    if (sparse := sparse_array(contents)) is not None:
        return sparse if codec is None else copy(sparse, None, "compressed", codec=codec)
    view = stored_view(contents)
    if codec is not None or not isinstance(contents, Sealed):
        fortran = isinstance(contents, npy.Npy) and contents.fortran
        return copy(view, c_or_f(view.ndim, fortran), "compressed", codec=codec or get_codec())
    kept, home = contents.codec or get_codec(), allocator.current()
    count = len(contents.tiles)
    length = max(1, min(_STRETCH, -(-count // get_options().threads)))
    stretches: dict[int, list[Tile]] = {}

    def task(index: int) -> None:
        stretches[index] = contents.as_tiles(index * length, (index + 1) * length, home)

    run(task, -(-count // length))
    contents.check()
    tiles = [tile for index in range(len(stretches)) for tile in stretches[index]]
    buffer = TileTable(tiles, view.dtype, kept, view.tile_bytes, contents.bounds)
    return View(buffer, view.layout)
