"""The bytes of an open file, or of a packed part of one, for libraries and as arrays."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array, DType, Shape, new_lock
from duckdarray._io import limits
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Layout, footprint
from duckdarray._memory import scratch
from duckdarray._pool import check_cancelled
from duckdarray._storage import OpenArray, Piece

#: ``fill(offset, out)`` puts bytes into contiguous uint8, and returns how many there were.
Fill = Callable[[int, Array], int]
_PIECE_BYTES = 1 << 18
#: One more read takes as long as copying this many bytes.
_CALL_BYTES = 1 << 16


def bytes_of(file: OpenFile, start: int = 0) -> Fill:
    def fill(offset: int, out: Array) -> int:
        out = out[: max(0, file.size - start - offset)]
        file.read_into(start + offset, out, "the array")
        return out.size

    return fill


def unpacked(stream: Any) -> Fill:
    """Give any bytes of a stream that cannot go back. What it gave is kept, and may spill."""
    pieces: list[Piece] = []
    lock = new_lock()

    def piece(number: int) -> Array:
        while len(pieces) <= number:
            check_cancelled()
            with lock:
                stream.seek(len(pieces) * _PIECE_BYTES)  # in case the last read was interrupted
                if not (data := stream.read(_PIECE_BYTES)):
                    break
                stream.peek(1)  # at the end, this tests the checksum
                pieces.append(Piece(np.frombuffer(data, "u4" if len(data) % 4 == 0 else BYTE)))
        return pieces[number].read().view(BYTE) if number < len(pieces) else np.empty(0, BYTE)

    def fill(offset: int, out: Array) -> int:
        done = 0
        while done < out.size:
            number, skipped = divmod(offset + done, _PIECE_BYTES)
            if not (data := piece(number)[skipped:][: out.size - done]).size:
                break
            out[done : done + data.size] = data
            done += data.size
        return done

    return fill


class Stream(io.RawIOBase):
    """A binary file with a position of its own, and no descriptor."""

    def __init__(self, fill: Fill, size: int = 0) -> None:
        self._fill, self._size, self._place = fill, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        if (place := offset + (0, self._place, self._size)[whence]) < 0:
            raise OSError("it ends too soon")
        self._place = place
        return place

    def readinto(self, buffer: Any) -> int:
        count = self._fill(self._place, np.frombuffer(buffer, BYTE))
        self._place += count
        return count


class Flat(OpenArray):
    """Elements that lie one after another. With `swap` they are stored in the other byte order."""

    def __init__(
        self, file: OpenFile, fill: Fill, shape: Shape, dtype: DType, swap: bool = False
    ) -> None:
        limits.check_array(file, shape, dtype)
        self._file, self._fill, self._swap, self.dtype = file, fill, swap, dtype
        self.tiles = limits.flat_tiles(shape, dtype)

    def check(self) -> None:
        self._file.check()

    def _load(self, start: int, out: Array) -> None:
        if self._fill(start, out) != out.size:
            raise self._file.corrupt("it ends before its array does")
        if self._swap:
            out.view(self.dtype).byteswap(inplace=True)

    def fill(self, tile: int, out: Array) -> None:
        self._load(self.bounds[tile], out)

    def part_cost(self, layout: Layout) -> float:
        size = self.dtype.itemsize
        splits = self._swap and any(edge % size for edge in (*layout.span(), *layout.strides))
        return np.inf if splits or layout.dtype != self.dtype else footprint(layout, _CALL_BYTES)

    def read_close(self, layout: Layout) -> Array | int:
        start, stop = layout.span()
        if stop - start > footprint(layout, _CALL_BYTES):
            return layout.slowest_axis()
        self._load(start, memory := scratch.empty((stop - start,), BYTE))
        return layout.over(memory, start)
