"""Reading and changing an ndarray or a DuckArray a block at a time, in C order."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from duckdarray._array import DuckArray, as_view
from duckdarray._base import Array, get_options
from duckdarray._layout import Blocks, box_shape

AnyArray: TypeAlias = Array | DuckArray


class Block(NamedTuple):
    """The elements of `array` from flat position `start` to `stop`."""

    array: Any
    key: tuple[Any, ...]
    start: int
    stop: int

    def read(self) -> Array:
        """Return the elements as a 1-D array that must not be changed."""
        return np.asarray(self.array[self.key]).reshape(-1)

    def add(self, positions: Array, amounts: Array) -> None:
        """Add `amounts` at distinct `positions`, counted from `start`, and touch nothing else."""
        if not positions.size:
            return
        part = self.array[self.key]
        in_place = isinstance(part, np.ndarray) or part._shown() is not None
        values = np.asarray(part) if in_place else np.array(part)
        flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
        with np.errstate(all="ignore"):  # an error half way would leave half a message applied
            flat[positions] = flat[positions] + amounts
        if not in_place:
            self.array[self.key] = values


def blocks(array: AnyArray) -> Iterator[Block]:
    """Cover `array` with flat runs: tiles, or larger bands where reading goes against the grain."""
    if isinstance(array, np.ndarray):
        array = np.asarray(array)
    options = get_options()
    nbytes = options.tile_bytes if as_view(array).layout.is_packed() else options.band_bytes
    start = 0
    for box in Blocks.flat(array.shape, max(1, nbytes // array.itemsize)):
        stop = start + math.prod(box_shape(box))
        yield Block(array, (*box, ...), start, stop)
        start = stop


def check_changeable(array: Any, name: str) -> None:
    """Raise unless `array` is a writeable array of real floats."""
    if not isinstance(array, np.ndarray | DuckArray):
        raise TypeError(
            f"{name} is changed in place, so it must be an ndarray or a DuckArray, "
            f"not {type(array).__name__}"
        )
    if array.dtype.kind != "f":
        raise TypeError(f"{name} must hold real floats, not {array.dtype}")
    if not (array._is_writeable() if isinstance(array, DuckArray) else array.flags.writeable):
        raise ValueError(f"{name} is changed in place, but it is read-only")
