"""Codecs by name, and decoding by the name of a tile's encoding."""

import functools
from typing import Any

import numpy as np

from duckdarray._options import get_options
from duckdarray._typing import Array, DType

#: The encoding of a tile that repeats one element. Its payload is that element's bytes.
CONSTANT = "constant"


@functools.cache
def _blosc2() -> Any:
    import blosc2

    blosc2.set_releasegil(True)
    return blosc2


class Codec:
    """A way to encode tiles. Instances are immutable and shared between threads."""

    name = "fast"
    lossy = False

    @property
    def parameters(self) -> dict[str, Any]:
        """Plain data such that ``get_codec(name, **parameters)`` gives this codec again."""
        return {}

    @property
    def exact(self) -> "Codec":
        """The lossless codec for later writes and results."""
        return self

    def check(self, dtype: DType) -> None:
        """Raise if this codec cannot serve `dtype`."""
        if dtype.hasobject:
            raise TypeError(f"dtype {dtype} holds references to Python objects: keep it dense")

    def encode(self, values: Array) -> tuple[str, bytes]:
        """Encode a contiguous, non-empty 1-D array. Return the encoding's name and the payload."""
        raw = values.view(np.uint8)
        size = values.itemsize
        if raw[:size].tobytes() == raw[-size:].tobytes() and (raw[size:] == raw[:-size]).all():
            return CONSTANT, raw[:size].tobytes()
        blosc2 = _blosc2()
        return "blosc2", blosc2.compress2(
            raw, codec=blosc2.Codec.LZ4, clevel=5, typesize=size, nthreads=1
        )


def get_codec(name: str | None = None, **parameters: Any) -> Codec:
    """Return the codec called `name`, or the default one."""
    if (name or get_options().codec).lower() != "fast" or parameters:
        raise ValueError(f"unknown codec {name!r}; the codecs are 'fast'")
    return Codec()


def decode(encoding: str, payload: bytes, out: Array) -> None:
    """Fill `out`, a contiguous 1-D uint8 array of the tile's decoded size."""
    if encoding == CONSTANT:
        out.view(f"V{len(payload)}")[:] = np.void(payload)
    else:
        _blosc2().decompress2(payload, out, nthreads=1)


def decode_narrow(encoding: str, payload: bytes, dtype: DType, count: int) -> Array | None:
    """Return a tile's `count` values in the smaller dtype that it stores, if it has one.

    ``result.astype(dtype)`` is bit for bit what `decode` gives when read as `dtype`.
    """
    return None
