"""The protocols through which other libraries use an array."""

import os
import sys
from types import ModuleType
from typing import Any, Self

import numpy as np

from duckdarray._array.core import Core
from duckdarray._array.pickling import PACKERS
from duckdarray._storage import TileTable, View
from duckdarray._storage.tiled import Tiled
from duckdarray._typing import Array

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_DLPACK_CPU = (1, 0)
_DLPACK_IS_COPIED = 2
#: Tells this process's cache keys from those of any other.
_PROCESS = os.urandom(16)


def _contents(view: View) -> Any:
    """Return something that stands for the bytes under a view, without decoding them."""
    buffer = view.buffer
    if not isinstance(buffer, Tiled):
        return PACKERS[view.storage][0](buffer, 4), view.layout.offset
    if type(buffer) is not TileTable or view.storage == "file":
        return _PROCESS, os.getpid(), buffer.key, getattr(buffer, "version", 0), view.layout.offset
    import hashlib

    tiles = buffer._tiles_between(*view.layout.span())
    offset = view.layout.offset - buffer.bounds[tiles.start]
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


class Interop(Core):
    #: pandas knows arrays by this tag. With it, it takes one for a mask, and calls `to_numpy`.
    _typ = "npy_extension"

    @property
    def device(self) -> str:
        """Where the array is: always ``"cpu"``."""
        return "cpu"

    def to_device(self, device: Any, /, *, stream: Any = None) -> Self:
        """Return the array itself, since ``"cpu"`` is the only device."""
        if device != "cpu":
            raise ValueError(f"the only device is 'cpu', not {device!r}")
        if stream is not None:
            raise ValueError("the 'cpu' device has no streams, so stream must be None")
        return self

    def to_numpy(self) -> Array:
        """Return ``np.asarray(a)``: a view of dense storage, and a read-only copy of any other."""
        return np.asarray(self)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"api_version must be one of {', '.join(API_VERSIONS)}, not {api_version!r}"
            )
        return sys.modules["duckdarray"]

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        request: dict[str, Any] = {"stream": stream, "max_version": max_version}
        if dl_device is not None and tuple(dl_device) != _DLPACK_CPU:
            raise BufferError(f"the array can only be exported to the CPU, not to {dl_device}")
        if (values := self._ndarray()) is not None:
            return values.__dlpack__(**request, copy=copy)
        if copy is False:
            raise BufferError(
                f"exporting a {self.storage} array needs a copy, so copy=False cannot be met"
            )
        np.empty(0, self.dtype).__dlpack__(**request)  # any refusal comes before the decoding
        # Only DLPack 1.0 and later can say that this is a copy, and that a write would be lost.
        has_flags = max_version is not None and max_version[0] >= 1
        values = np.asarray(self) if has_flags and not copy else np.array(self)
        capsule = values.__dlpack__(**request)
        if has_flags:
            _mark_copied(capsule)
        return capsule

    def __sizeof__(self) -> int:
        """Count a view's share of the storage, as dask does for an ndarray. A file takes none."""
        own = object.__sizeof__(self)
        if self.dtype.hasobject or not self.nbytes:
            return own + self.nbytes
        if self.storage == "file":
            return own
        self._cell.settled().settle()
        view = self._view()
        share = min(view.layout.unbroadcast().nbytes, view.facts.nbytes)
        return own + view.buffer.stored_nbytes() * share // view.facts.nbytes

    def __dask_tokenize__(self) -> Any:
        from dask.base import normalize_token

        facts = "duckdarray", self.storage, self.shape, self.strides, self.dtype
        if self.storage == "dense" or not self.size:
            return normalize_token((*facts, self._ndarray()))
        self._cell.settled().settle()
        return normalize_token((*facts, _contents(self._view())))

    def _repr_inline_(self, max_width: int) -> str:
        """One line for xarray's summary of a Dataset. It reads no element."""
        texts = f"DuckArray({self.storage})", self.storage
        return next((text for text in texts if len(text) <= max_width), "...")
