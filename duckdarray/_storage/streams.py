"""Binary files for other libraries, over bytes that can be fetched from any place."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array, new_lock
from duckdarray._pool import check_cancelled
from duckdarray._storage.pieces import Piece

#: ``fill(offset, out)`` puts bytes into contiguous uint8, and returns how many there were.
Fill = Callable[[int, Array], int]
_PIECE_BYTES = 1 << 18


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
