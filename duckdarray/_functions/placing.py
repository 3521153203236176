"""Where a new array goes: its storage and codec, from a call's keywords and the options."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from duckdarray._array import DuckArray, own_storage, storage_settings
from duckdarray._base import STORAGE_CHOICES, DType, get_options, one_of
from duckdarray._base.hints import CodecParameters
from duckdarray._codecs import Codec, get_codec
from duckdarray._memory import Size
from duckdarray._storage import is_streamable

_PARAMETERS = CodecParameters.__optional_keys__


class Place(NamedTuple):
    """What the caller asked for. A `storage` of None leaves it to the operand or the option."""

    storage: str | None = None
    codec: str | None = None
    parameters: Mapping[str, Any] = {}

    @property
    def names_codec(self) -> bool:
        return self.codec is not None or bool(self.parameters)

    def or_option(self) -> "Place":
        return self if self.storage else Place(get_options().storage)

    def settled(self, count: float, dtype: DType) -> "Place":
        """Choose the storage for `count` elements. A default gives way if they must be dense."""
        if self.storage not in (None, "auto"):
            return self
        options = get_options()
        storage = self.storage or options.storage
        if storage == "dense" or not is_streamable(dtype):
            return DENSE
        if storage != "auto":
            return Place(storage)
        if count * dtype.itemsize > min(Size.BAND.nbytes, options.max_dense_bytes):
            return self._replace(storage="compressed")
        if self.names_codec:  # a mistake should not wait for a large array
            self.settings(dtype, storage="compressed")["codec"].check(dtype)
        return DENSE

    def settings(
        self, dtype: DType, own: Codec | None = None, storage: str | None = None
    ) -> dict[str, Any]:
        """Check a settled request, and return the settings that its storer takes."""
        storage = storage or self.storage or "dense"
        return storage_settings(storage, dtype, self.codec, dict(self.parameters), own)

    def exact(self) -> "Place":
        """Return the place for an array that is written first, and then given to `rounded`."""
        return Place("compressed") if self._is_lossy() else self

    def rounded(self, array: DuckArray) -> DuckArray:
        """Apply a lossy codec, which later writes do not go through."""
        if not self._is_lossy():
            return array
        return array.store_as("compressed", self.codec, **self.parameters)

    def _is_lossy(self) -> bool:
        is_coded = self.storage == "compressed" and self.names_codec
        return is_coded and get_codec(self.codec, **self.parameters).lossy


ANYWHERE, DENSE = Place(), Place("dense")


def place_for(
    storage: str | None, codec: str | None, parameters: Mapping[str, Any], like: Any = None
) -> Place:
    """Read a creation function's keywords. A codec asks for compressed storage, before `like`."""
    if storage is not None:
        one_of(storage, "storage", STORAGE_CHOICES)
    if codec is not None or parameters:
        for name in parameters.keys() - _PARAMETERS:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        return Place(storage or "compressed", codec, parameters)
    if storage is not None or like is None:
        return Place(storage)
    if isinstance(like, DuckArray):
        return Place(own_storage(like))
    if not isinstance(like, np.ndarray):
        raise TypeError(f"like must be a DuckArray or an ndarray, not {type(like).__name__}")
    return DENSE


def place_among(keywords: dict[str, Any], own: Collection[str] = ()) -> Place:
    """Take `place_for`'s keywords out of those for a function of NumPy's, which keeps its `own`."""
    if not keywords:
        return ANYWHERE
    names = _PARAMETERS.intersection(keywords).difference(own)
    parameters = {name: keywords.pop(name) for name in names}
    return place_for(keywords.pop("storage", None), keywords.pop("codec", None), parameters)
