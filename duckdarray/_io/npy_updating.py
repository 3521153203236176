"""A ``.npy`` that is written in place. The system's page cache is its only buffer."""

import copy
import math
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from duckdarray._base import BYTE, Array, DType, Shape, get_options, system
from duckdarray._codecs import get_codec
from duckdarray._io import limits, npy
from duckdarray._io.atomic import replacing
from duckdarray._io.writable import Owner, WritableFile
from duckdarray._layout import Layout, c_or_f
from duckdarray._memory import allocator, scratch
from duckdarray._storage import (
    Durable,
    Picks,
    RawFile,
    Tile,
    Tiled,
    View,
    growing_chunk,
    new_key,
    roomy_bounds,
)
from duckdarray._storage.base import Facts
from duckdarray.errors import CorruptDataError


def create(name: str, shape: Shape, dtype: DType) -> None:
    """Replace a file with zeros, which take no room on most file systems."""
    with replacing(name) as file:
        file.truncate(
            file.write(npy.header(shape, dtype, False)) + math.prod(shape) * dtype.itemsize
        )


class NpyInPlace(Owner, Tiled, Durable):
    """Before a tile is overwritten, each snapshot that shows it gets a copy."""

    #: The tiles that a snapshot shows. None for the storage that is written.
    _shown: range | None = None
    _version = 0

    def __init__(self, file: WritableFile) -> None:
        self.file, self.attrs, self.key = file, {}, new_key()
        self._first = first = npy.Npy(file.opened)
        self.shape = self._stated = first.tiles.shape
        dtype, start = first.dtype, first.start
        self.chunk = growing_chunk(
            self.shape, dtype, max(get_options().tile_bytes, first.tiles.elements * dtype.itemsize)
        )
        self.bounds = roomy_bounds(self.shape, self.chunk, dtype)
        size, nbytes = (
            math.prod(self.chunk) * dtype.itemsize,
            math.prod(self.shape) * dtype.itemsize,
        )
        self.facts = Facts("file", nbytes, dtype, size, size)
        self._raw, self._synced = RawFile(start, start + nbytes), 0
        self._kept: dict[int, Tile] = {}
        self._frozen: tuple[int, range, weakref.ref[NpyInPlace]] | None = None
        self._more_follow = file.read(start + nbytes, len(npy.MAGIC)) == npy.MAGIC
        self.take_over()

    def view(self) -> View:
        view = View(self, Layout.packed(self.shape, self.facts.dtype))
        return view.transpose(c_or_f(view.ndim, self._first.fortran))

    @property
    def version(self) -> int:
        return self._version

    def stored_nbytes(self) -> int:
        return self._first.start + self.facts.nbytes

    def keeps(self, layout: Layout) -> int:
        return 0

    def cost(self, layout: Layout) -> float:
        return self._first.part_cost(layout)

    def snapshot(self, layout: Layout | None = None) -> "NpyInPlace":
        if self._shown is not None:
            return self
        start, stop = (0, self.facts.nbytes) if layout is None else layout.span()
        tiles = self._tiles_between(start, stop) if stop > start else range(0)
        with self.file.lock:
            # One serves until the next write, so that expressions see ``a`` and ``a`` as one.
            frozen = self._frozen
            if frozen and frozen[:2] == (self._version, tiles) and (known := frozen[2]()):
                return known
            twin = copy.copy(self)
            twin._freeze(tiles)
            self._frozen = self._version, tiles, weakref.ref(twin)
        return twin

    def _freeze(self, tiles: range) -> None:
        self._shown, self._kept = tiles, {}
        self.file.readers.add(self)

    # Reading

    def _load(self, start: int, out: Array) -> Array:
        """Fill contiguous uint8 with bytes from one tile, or from any if this is no snapshot."""
        stop = min(start + out.size, self.facts.nbytes if self._shown else self.bounds[-1])
        count = system.read_into(self.file.number, out.data, self._first.start + start)
        # A tile is kept before it is overwritten, so this order needs no lock.
        if self._kept and (tile := self._kept.get(number := self._tiles_between(start, stop)[0])):
            skipped = start - self.bounds[number]
            blocks, offset = tile.decode_blocks(skipped, skipped + stop - start)
            out[: stop - start] = blocks[skipped - offset :][: stop - start]
            return out
        self.file.check()
        if count < min(stop, self.facts.nbytes) - start:
            raise CorruptDataError(f"{self.file.name!r} was truncated while it was open")
        out[count:] = 0
        return out

    def _whole(self, tile: int, out: Array | None) -> Array:
        out = scratch.empty((self._size_of(tile),), BYTE) if out is None else out
        return self._load(self.bounds[tile], out)

    def _part(self, tile: int, layout: Layout) -> Array:
        start, stop = layout.span()
        values = layout.over(self._load(start, scratch.empty((stop - start,), BYTE)), start)
        values.setflags(write=False)
        return values

    def _read_picks(self, where: Picks, out: Array) -> None:
        if self._shown is not None or not self._raw.read(self.file.number, where, out):
            super()._read_picks(where, out)

    # Writing

    def _store(self, start: int, memory: Array) -> None:
        with self.file.lock:
            self.file.check_ours()
            copies: dict[tuple[int, int], Tile] = {}
            for reader in list(self.file.readers):
                reader._keep(start, min(start + memory.size, reader.facts.nbytes), copies)
            self._version += 1
            self.file.write(self._first.start + start, memory)

    def _keep(self, start: int, stop: int, copies: dict[tuple[int, int], Tile]) -> None:
        for number in self._tiles_between(start, stop) if stop > start else ():
            if number in (self._shown or ()) and number not in self._kept:
                span = self.bounds[number], min(self.bounds[number + 1], self.facts.nbytes)
                if span not in copies:
                    values = self.read(Layout.of_bytes(*span)).view(self.facts.dtype)
                    copies[span] = Tile.encode(values, get_codec("fast"), allocator.INTERMEDIATES)
                self._kept[number] = copies[span]

    def _write(self, layout: Layout, values: Array) -> None:
        ascending, reorder = layout.ascending()
        if ascending.is_packed() and layout.nbytes <= 4 * self._tile_bytes:
            self._store(
                ascending.offset, scratch.contiguous(reorder(values)).reshape(-1).view(BYTE)
            )
        else:
            self._scatter(layout, values)

    def _edit(self, start: int, stop: int, change: Callable[[Array], object]) -> None:
        with self.file.lock:
            change(memory := self._load(start, scratch.empty((stop - start,), BYTE)))
            self._store(start, memory)

    def _header(self, shape: Shape) -> bytes:
        """Return the text of a header for `shape`, at the length of the file's own."""
        first = self._first
        text = npy.header_text(shape, first.dtype, False).encode(
            "utf8" if first.version > 2 else "latin1"
        )
        if len(text) >= len(first.header):
            raise ValueError(
                f"the header of {self.file.name!r} has no room for the shape {shape}: "
                "save the array again, which leaves room"
            )
        return text.ljust(len(first.header) - 1) + b"\n"

    def with_room(self, shape: Shape) -> Self:
        if self._first.fortran or self._more_follow:
            reason = "is in F order" if self._first.fortran else "has another array after this one"
            raise ValueError(f"{self.file.name!r} {reason}, so it cannot take more rows")
        limits.check_size(shape, self.facts.dtype)
        self._header(shape)
        if math.prod(shape) * self.facts.dtype.itemsize > self.bounds[-1]:
            self.bounds = roomy_bounds(shape, self.chunk, self.facts.dtype)
        return self

    def flush(self) -> None:
        file = self.file
        with file.lock:
            if (self._synced, self._stated) == (self._version, self.shape):
                return
            file.check_ours()
            file.check_in_place()
            file.sync()
            if self._stated != self.shape:  # only now that the rows are safe
                offset, stated = self._first.start - len(self._first.header), self._stated
                try:
                    file.write(offset, self._header(self.shape))
                    file.sync()
                except OSError:
                    with suppress(OSError):
                        file.write(offset, self._header(stated))
                    raise
                file.trim(self.stored_nbytes())
            self._synced, self._stated = self._version, self.shape

    def close(self) -> None:
        try:
            if self.file.is_ours:
                self.flush()
        finally:
            self.facts = self.facts._replace(writeable=False)
            with self.file.lock:
                if (
                    self._shown is None
                ):  # its views outlive it, and a later writer must not reach them
                    self._freeze(range(len(self.bounds) - 1))
                self.file.close()
