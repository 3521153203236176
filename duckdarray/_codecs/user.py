"""Codecs that users bring."""

from typing import Any, Protocol

import numpy as np

from duckdarray._base import BYTE, Array, DType
from duckdarray._codecs import lossless
from duckdarray._codecs.base import Bound, Codec, Encoded
from duckdarray.errors import CorruptDataError

#: A user's codec writes the encoding of this prefix and its name.
PREFIX = "user:"


class UserCodec(Protocol):
    """What :func:`register_codec` takes. Several threads call these methods at once.

    Examples
    --------
    >>> class Plain(dk.UserCodec):
    ...     def encode(self, values):
    ...         return values.tobytes()
    ...
    ...     def decode(self, payload):
    ...         return payload
    """

    def encode(self, values: Array, /) -> Any:
        """Return bytes for one tile.

        Parameters
        ----------
        values : ndarray
            The tile: read-only, contiguous and 1-D.
        """

    def decode(self, payload: bytes, /) -> Any:
        """Return the tile, as an array of its dtype or as its bytes.

        Parameters
        ----------
        payload : bytes
            What `encode` returned, which is all there is to go by.
        """


def _as_bytes(data: Any) -> Array:
    if isinstance(data, np.ndarray):
        return np.ascontiguousarray(data).reshape(-1).view(BYTE)
    return np.frombuffer(data, BYTE)


class Registered(Codec):
    """A user's codec. Each tile is decoded once as it is made, so a faulty codec loses nothing."""

    def __init__(self, name: str, codec: UserCodec, bound: Bound | None) -> None:
        super().__init__(name)
        self._codec, self.bound = codec, bound

    @property
    def exact(self) -> Codec:
        return lossless.FAST if self.lossy else self

    def check(self, dtype: DType) -> None:
        super().check(dtype)
        if self.lossy and dtype.kind not in "iuf":
            raise TypeError(f"the lossy codec {self!r} cannot serve dtype {dtype}: it takes reals")

    def encode(self, values: Array) -> Encoded:
        view = values.view()
        view.setflags(write=False)
        payload = _as_bytes(self._codec.encode(view)).tobytes()
        again = _as_bytes(self._codec.decode(payload))
        if again.size != values.nbytes:
            raise ValueError(
                f"the codec {self!r} decoded a tile of {values.nbytes} bytes to {again.size}"
            )
        if self.bound is not None:
            self._check_bound(values, again.view(values.dtype), self.bound)
        elif not np.array_equal(again, values.view(BYTE)):
            raise ValueError(
                f"the codec {self!r} changed the data: register a lossy codec with its bound="
            )
        return PREFIX + self.name, payload

    def _check_bound(self, values: Array, rounded: Array, bound: Bound) -> None:
        with np.errstate(all="ignore"):
            error = np.abs(np.subtract(rounded, values, dtype=np.float64))
            same = (rounded == values) | (np.isnan(rounded) & np.isnan(values))
            held = same | (error <= bound.limit(values))
        if not held.all():
            worst = held.argmin()
            raise ValueError(
                f"the codec {self!r} cannot hold the value {values[worst]} within its bound "
                f"({bound}): it gave {rounded[worst]}"
            )

    def decode(self, payload: bytes, out: Array) -> None:
        """Fill `out`, which is contiguous uint8."""
        decoded = _as_bytes(self._codec.decode(payload))
        if decoded.size != out.size:
            raise CorruptDataError(
                f"the codec {self!r} gave {decoded.size} bytes, where {out.size} were expected"
            )
        out[:] = decoded
