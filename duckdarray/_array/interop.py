"""The protocols through which other libraries use an array."""

import os
import sys
from types import ModuleType
from typing import Any

import numpy as np

from duckdarray._array.conversion import decoded
from duckdarray._array.core import Core, as_duck
from duckdarray._array.pickling import sparse_state
from duckdarray._array.residence import evaluated
from duckdarray._base import one_of
from duckdarray._storage import TileTable, View
from duckdarray._storage.sparse import SparseStorage

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
DLPACK_CPU = (1, 0)
_DLPACK_IS_COPIED = 2
#: Tells this process's cache keys from those of any other.
_PROCESS = os.urandom(16)


def _contents(view: View) -> Any:
    """Return something that stands for the bytes under a view, without decoding them."""
    buffer, offset = view.form(TileTable), view.layout.offset
    if (sparse := view.form(SparseStorage)) is not None:
        return sparse_state(sparse), offset
    if buffer is None:  # a file, which has a key of its own
        return _PROCESS, os.getpid(), getattr(view.buffer, "key", 0), view.buffer.version, offset
    import hashlib

    tiles = buffer._tiles_between(*view.layout.span())
    offset -= buffer.bounds[tiles.start]
    digest = hashlib.sha256()
    for tile in buffer.tiles(tiles.start, tiles.stop):
        digest.update(f"{tile.encoding} {tile.nbytes} {len(tile.payload)} ".encode())
        digest.update(bytes(tile.payload))
    return digest.hexdigest(), offset


def _mark_copied(capsule: Any) -> None:
    """Set a versioned tensor's flag for a copy, which NumPy sets only for copies that it makes."""
    import ctypes

    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    # The flags follow two 32-bit version numbers and two pointers.
    flags = ctypes.c_uint64.from_address(tensor + 8 + 2 * ctypes.sizeof(ctypes.c_void_p))
    flags.value |= _DLPACK_IS_COPIED


def to_dlpack(array: Core, device: Any, copy: bool | None, **request: Any) -> Any:
    if device is not None and tuple(device) != DLPACK_CPU:
        raise BufferError(f"the array can only be exported to the CPU, not to {device}")
    if (values := array._shown()) is not None:
        return values.__dlpack__(**request, copy=copy)
    if copy is False:
        raise BufferError(
            f"exporting a {array.storage} array needs a copy, so copy=False cannot be met"
        )
    np.empty(0, array.dtype).__dlpack__(**request)  # any refusal comes before the decoding
    # Only DLPack 1.0 and later can say that this is a copy, and that a write would be lost.
    has_flags = (request["max_version"] or (0,))[0] >= 1
    capsule = decoded(array, None, None if has_flags and not copy else True).__dlpack__(**request)
    if has_flags:
        _mark_copied(capsule)
    return capsule


def share_of_storage(array: Core) -> int:
    """Count a view's share of the storage, as dask does for an ndarray. A file takes none."""
    if array.dtype.hasobject or not array.nbytes:
        return array.nbytes
    if array._view().reads_file:
        return 0
    evaluated(array)
    view = array._view()
    share = min(view.layout.unbroadcast().nbytes, view.facts.nbytes)
    return view.buffer.stored_nbytes() * share // view.facts.nbytes


def view_for_dask(array: Core) -> Any:
    """If ``dask.array.from_array`` is calling ``copy``, return a snapshot that stays in its file.

    dask copies every array so that later writes cannot reach it, and offers no way to decline.
    """
    caller = sys._getframe().f_back
    while caller is not None and caller.f_globals.get("__package__") == __package__:
        caller = caller.f_back  # the method, and whatever wraps it
    if caller is None or caller.f_code.co_name != "from_array" or array._ndarray() is not None:
        return None
    view = array._view()
    if not caller.f_globals.get("__name__", "").startswith("dask.") or not view.reads_file:
        return None
    frozen = view.buffer.snapshot() if view.facts.writeable else view.buffer
    return as_duck(View(frozen or view.buffer, view.layout))._derive(view.layout, False)


def dask_token(array: Core) -> Any:
    from dask.base import normalize_token

    facts = "duckdarray", array.storage, array.shape, array.strides, array.dtype
    is_stored = array.size and array._ndarray() is None
    is_stored = is_stored and bool(array._view().reads_file or evaluated(array))
    return normalize_token((*facts, _contents(array._view()) if is_stored else array._shown()))


def namespace(api_version: str | None) -> ModuleType:
    if api_version is not None:
        one_of(api_version, "api_version", API_VERSIONS)
    return sys.modules["duckdarray"]


def check_move(device: Any, stream: Any) -> None:
    if device != "cpu":
        raise ValueError(f"the only device is 'cpu', not {device!r}")
    if stream is not None:
        raise ValueError("the 'cpu' device has no streams, so stream must be None")
