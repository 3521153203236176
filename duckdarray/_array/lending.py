"""Lending an array as a writeable ndarray, and taking back what was changed in it."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from duckdarray._array.core import Core, writing
from duckdarray._array.direct import _differing
from duckdarray._base import BYTE, Array, Box, format_size, get_options
from duckdarray._engine import copy, decode, prepare
from duckdarray._layout import copy_order, inverse
from duckdarray._memory import allocator
from duckdarray._storage import View, is_streamable, mapped_view

_LOST = "the array is read-only, so what was written to its ndarray cannot be kept"


def _frozen(view: View, fits: bool) -> View:
    """Return today's elements, to tell the borrower's changes from any made to the array itself."""
    if view.fits_tile or (fits and view.memory is not None):
        return view.snapshot()
    if (buffer := view.buffer.snapshot(view.layout)) is not None:
        return View(buffer, view.layout)
    with allocator.intermediate():
        return copy(view, None, "compressed")


def _on_disk(view: View) -> Array:
    """Return a copy that is mapped from a nameless file, which goes when the copy does."""
    work = prepare([view])
    try:
        with tempfile.TemporaryFile(prefix="duckdarray-") as file:
            write: Callable[[Any], object] = file.write
            work.stream(lambda _, block: np.ascontiguousarray(block).view(BYTE), write)
            file.flush()
            return np.memmap(file, view.dtype, "r+", shape=view.shape)
    except OSError as error:
        problem = f"{error.strerror}: {format_size(view.nbytes)} cannot be lent through a file"
        folder = tempfile.gettempdir()
        raise OSError(error.errno, f"{problem} (TMPDIR chooses the folder)", folder) from None


@contextmanager
def _lend_objects(array: Core) -> Iterator[Array]:
    values = array._shown()
    assert values is not None
    before, lent = values.copy(), values.copy()
    yield lent.view()
    if values.flags.writeable:
        values[...] = lent
    elif lent.tolist() != before.tolist():
        raise ValueError(_LOST)


@contextmanager
def _lend(array: Core) -> Iterator[Array]:
    order = copy_order(array._view().layout)
    # A view of its own keeps its place, whatever happens to the array's shape meanwhile.
    own = array._derive(array._view().layout.transpose(order))
    fits = own.nbytes <= get_options().max_dense_bytes or own.size <= 1
    own._view().admit()
    before = _frozen(own._view(), fits)
    values = decode(before) if fits else _on_disk(before)
    yield values.view(np.ndarray).transpose(inverse(order))

    def take_back(box: Box, old: Array, new: Array) -> None:
        if (changed := _differing(old, new)).any():
            if target is None:
                raise ValueError(_LOST)
            target.write_where(box, new, changed)

    with writing(own) if own._is_writeable() else nullcontext() as target, own._view().undoing():
        if own.size:
            prepare([before, mapped_view(values) or View.of(values)]).stream(take_back)


def lend(array: Core) -> AbstractContextManager[Array]:
    """See ``DuckArray.as_ndarray``."""
    return (_lend if is_streamable(array.dtype) else _lend_objects)(array)
