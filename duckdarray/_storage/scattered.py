"""Picks as runs of bytes, and reading those from a file that holds them as they are."""

import math
from contextlib import suppress
from typing import Any

from duckdarray import _native
from duckdarray._base import BYTE, Array, system
from duckdarray._memory import Charge, ledger
from duckdarray._storage.where import Picks

#: A system call takes as long as copying this many bytes.
_CALL_BYTES = 1 << 13
#: A larger read is part of a pass, which must not leave the file's pages in the process.
_LARGEST_BATCH = 4 << 20


def runs_of(where: Picks, out: Array) -> tuple[Array, int] | None:
    """Return each cell's offset and their size, if they are runs that `out` takes in turn."""
    (offset, shape, strides, dtype), axis, steps = where
    if out.dtype != dtype or not out.flags.c_contiguous or math.prod(shape[:axis]) > 1:
        return None
    if not where.cell.is_packed():
        return None
    return steps * strides[axis] + offset, out.nbytes // steps.size


class RawFile:
    """Reads batches of runs, through a map of the file if the ledger has room for all of it."""

    _map: tuple[Any, Charge] | None = None

    def __init__(self, start: int, size: int) -> None:
        """The array lies from `start` on. Only the file's first `size` bytes may be mapped."""
        self._start, self._size = start, size

    def read(self, descriptor: int, where: Picks, out: Array) -> bool:
        """Fill `out`. False means that another way is better, or that the file is too short."""
        if (runs := runs_of(where, out)) is None:
            return False
        offsets, size = runs
        offsets += self._start
        core, is_batch = _native.core, out.nbytes <= _LARGEST_BATCH
        if core is not None and is_batch and (mapped := self._map or self._mapped(descriptor)):
            return bool(mapped[0].read(offsets, out))
        start, stop = where.layout.span()
        if offsets.size * _CALL_BYTES > stop - start:
            return False
        if core is not None:
            return bool(core.read_runs(descriptor, offsets, out))
        rows = zip(out.reshape(-1).view(BYTE).reshape(-1, size), offsets.tolist(), strict=True)
        return all(system.read_into(descriptor, row.data, start) == size for row, start in rows)

    def _mapped(self, descriptor: int) -> tuple[Any, Charge] | None:
        if self._size and (charge := ledger.charge_map(self._size)) is not None:
            with suppress(OSError):  # such as under a limit on the address space
                self._map = _native.core.FileMap(descriptor, self._size), charge
            self._size = 0
        return self._map
