"""Writing to a file that arrays may still be reading."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from duckdarray._array import DuckArray
from duckdarray._io.atomic import replacing
from duckdarray._io.disk import is_being_read, is_path
from duckdarray._memory import allocator
from duckdarray._storage import is_streamable


def _status(file: Any) -> os.stat_result | None:
    try:
        return os.stat(file if is_path(file) else file.fileno())
    except (AttributeError, OSError, TypeError, ValueError):  # a new file, or only a stream
        return None


def _maps(array: Any, status: os.stat_result) -> bool:
    """Tell whether the memory of `array` is a ``np.memmap`` of the file."""
    owner = array._ndarray() if isinstance(array, DuckArray) else array
    while owner is not None and not isinstance(owner, np.memmap):
        owner = owner.base if isinstance(owner, np.ndarray) else getattr(owner, "owner", None)
    mapped = None if owner is None else _status(owner.filename)
    return mapped is not None and os.path.samestat(mapped, status)


def overwriting(file: Any, array: Any) -> AbstractContextManager[Any]:
    """Open a path to write `array` in place, as NumPy does; but replace a file that is being read.

    An open file is given as it is.
    """
    if not is_path(file):
        return nullcontext(file)
    status = _status(file)
    needed = status is not None and (is_being_read(status) or _maps(array, status))
    return replacing(file) if needed else open(file, "wb")


def clear_of(file: Any, array: Any) -> Any:
    """Return `array`, or a temporary copy if it reads `file`, which the caller has opened."""
    if is_path(file) or (status := _status(file)) is None:
        return array
    stored = isinstance(array, DuckArray) and is_streamable(array.dtype)
    if (stored and is_being_read(status) and array._view().reads_file) or _maps(array, status):
        with allocator.intermediate():
            return array.copy("A")
    return array
