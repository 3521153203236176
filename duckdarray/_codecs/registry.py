"""Codecs by name, and decoding by the name of a tile's encoding."""

import re
import reprlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, SupportsBytes

from duckdarray._base import BYTE, Array, DType, get_options
from duckdarray._codecs import bitpacked, coded, lossless, lossy, pco, plain, user
from duckdarray._codecs.base import Bound, Codec, real_number
from duckdarray._codecs.plain import Decoder
from duckdarray._codecs.user import UserCodec
from duckdarray._memory import scratch
from duckdarray.errors import CorruptDataError

_TUNING = ("level", "filters")
_SCALING = ("scale", "offset", "saturate")
#: Each built-in codec's class, and the parameters that it takes.
_BUILT_IN: dict[str, tuple[Callable[..., Codec], tuple[str, ...]]] = {
    "fast": (lossless.Fast, _TUNING),
    "small": (lossless.Small, _TUNING),
    "lz4": (lossless.Fixed, _TUNING),
    "lz4hc": (lossless.Fixed, _TUNING),
    "zstd": (lossless.Fixed, _TUNING),
    "gzip": (lossless.Fixed, _TUNING),
    "noop": (lossless.Noop, ()),
    "pcodec": (pco.Pcodec, ("level",)),
    "float16": (lossy.SmallFloat, ()),
    "bfloat16": (lossy.SmallFloat, ()),
    "float8": (lossy.SmallFloat, ("format",)),
    "int8": (lossy.Integers, _SCALING),
    "uint8": (lossy.Integers, _SCALING),
    "int16": (lossy.Integers, _SCALING),
    "quantize": (lossy.Quantize, ("tolerance",)),
    "threshold": (lossy.Threshold, ("threshold",)),
}
#: Users' codecs had these names first, and keep them. The built-in one then needs its parameters.
_YIELDING = frozenset({"quantize"})
#: Parameters that put a rounding step in front of any lossless codec.
_ROUNDINGS: dict[str, Callable[[Codec, Any], Codec]] = {
    "keepbits": lossy.KeepBits,
    "abs_error": lossy.AbsoluteError,
}


_DECODERS: dict[str, Decoder] = {
    **plain.DECODERS,
    **{
        name: Decoder(partial(coded.decode, name), partial(coded.block_bytes, name))
        for name in (coded.NARROW, coded.SCALED)
    },
    bitpacked.BITPACKED: Decoder(bitpacked.decode, bitpacked.block_bytes),
    pco.PCODEC: Decoder(lambda payload, nbytes, start, out: pco.decode(payload, out)),
}

_registered: dict[str, user.Registered] = {}
#: The usual codecs, ready made.
_READY: dict[str, Codec] = {"fast": lossless.FAST, "small": lossless.SMALL}


def list_codecs() -> list[str]:
    """Return the name of every codec: the built-in ones, then those from `register_codec`.

    Examples
    --------
    >>> dk.list_codecs()[:2]
    ['fast', 'small']
    """
    return list(_BUILT_IN | _registered)


def register_codec(
    name: str, codec: UserCodec, *, bound: Bound | float | None = None, replace: bool = False
) -> None:
    """Add a codec of your own, for this process.

    Parameters
    ----------
    name : str
        Letters, digits, ``_``, ``.`` and ``-``, in any case. Tiles and pickles store the name, so
        register the codec again wherever they are read.
    codec : object
        Has ``encode(values) -> bytes``, and ``decode(bytes)`` that returns the same values or
        their bytes. Each call handles one tile, and several threads call at once.
    bound : Bound or float, optional
        Marks the codec as lossy, and states its largest error. A number is an absolute error.
    replace : bool
        Whether to replace an earlier codec of yours. The new one must decode the old one's tiles.

    Raises
    ------
    TypeError
        If `codec` lacks either method.
    ValueError
        If the name is malformed or taken.

    Examples
    --------
    >>> import bz2
    >>> class Bz2:
    ...     encode, decode = staticmethod(bz2.compress), staticmethod(bz2.decompress)
    >>> dk.register_codec("bz2", Bz2(), replace=True)
    >>> dk.compressed(np.arange(1000), "bz2").descriptor.codec
    'bz2'
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name):
        raise ValueError(f"a codec's name has 1 to 64 letters, digits, '_', '.' or '-': {name!r}")
    name = name.lower()
    if name in _BUILT_IN and name not in _YIELDING:
        raise ValueError(f"{name!r} is a built-in codec: choose another name")
    if name in _registered and not replace:
        raise ValueError(f"a codec is already registered as {name!r}: pass replace=True")
    if isinstance(codec, type) or not all(
        callable(getattr(codec, method, None)) for method in ("encode", "decode")
    ):
        raise TypeError(f"a codec is an instance with encode and decode methods, not {codec!r}")
    if bound is not None and not isinstance(bound, Bound):
        bound = Bound(absolute=real_number(bound, "bound"))
    _registered[name] = user.Registered(name, codec, bound)


def get_codec(name: str | None = None, **parameters: Any) -> Codec:
    """Return the codec called `name`, in any letter case, or else the default one."""
    if name is None:
        name = get_options().codec
        if not parameters and name in _registered and _registered[name].lossy:
            raise ValueError(f"the default codec {name!r} has been replaced by a lossy one")
    if not isinstance(name, str):
        raise TypeError(f"codec must be a name, such as 'fast' or 'zstd', not {reprlib.repr(name)}")
    name = name.lower()
    if not parameters and name in _READY:
        return _READY[name]
    if name not in _BUILT_IN and name not in _registered:
        known = ", ".join(map(repr, list_codecs()))
        raise ValueError(
            f"unknown codec {name!r}; the codecs are {known}; add others with register_codec"
        )
    roundings = {key: parameters.pop(key, None) for key in _ROUNDINGS}
    codec = _make(name, parameters)
    for key, value in roundings.items():
        if value is not None:
            if codec.lossy:
                raise ValueError(f"{key} cannot be combined with {codec!r}, which already rounds")
            codec = _ROUNDINGS[key](codec, value)
    return codec


def requested_codec(
    name: str | None, parameters: dict[str, Any], own: Codec | None
) -> Codec | None:
    """Return the codec that a call asks for, if any. Parameters alone adjust the array's `own`."""
    if name is None and not parameters:
        return None
    if name is None and own is not None:
        if isinstance(own, lossy.Quantize) and "tolerance" in parameters:
            return get_codec(own.name, **parameters)
        with suppress(TypeError):  # it has no such parameter, and the default codec may
            return get_codec(own.exact.name, **own.exact.parameters | parameters)
    return get_codec(name, **parameters)


def _make(name: str, parameters: dict[str, Any]) -> Codec:
    accepted = _BUILT_IN[name][1] if name in _BUILT_IN else ()
    for key in parameters:
        if key not in accepted:
            takes = f"it takes {', '.join(accepted)}" if accepted else "it has none of its own"
            takes += "; a lossless codec also rounds with keepbits or abs_error"
            raise TypeError(f"the codec {name!r} has no parameter {key!r}: {takes}")
    if name in _registered and not parameters:
        return _registered[name]
    return _BUILT_IN[name][0](name, **parameters)


def default_codec(name: Any) -> Codec:
    """Return the codec that the option ``codec=name`` would choose."""
    if name is None:
        raise TypeError("codec must be a name, such as 'fast' or 'zstd', not None")
    codec = get_codec(name)
    if codec.lossy:
        raise ValueError(
            f"the default codec must be lossless: pass codec={codec.name!r} to each array "
            "that may be rounded"
        )
    return codec


def block_bytes(encoding: str, payload: bytes, nbytes: int) -> int:
    """Return the least that can be decoded of a tile of `nbytes`."""
    decoder = _DECODERS.get(encoding)
    return min(nbytes, decoder.block_bytes(payload)) if decoder and decoder.block_bytes else nbytes


def decode(encoding: str, payload: bytes, out: Array, nbytes: int = 0, start: int = 0) -> None:
    """Fill `out`, a contiguous 1-D uint8 array, with a tile.

    Given the tile's `nbytes`, `out` may take only some whole blocks, from `start` on.
    """
    if (decoder := _DECODERS.get(encoding)) is not None:
        decoder.fill(payload, nbytes or out.size, start, out)
    elif not encoding.startswith(user.PREFIX):
        raise CorruptDataError(
            f"unknown tile encoding {encoding!r}: the data is damaged, or from a newer duckdarray"
        )
    elif (name := encoding.removeprefix(user.PREFIX)) in _registered:
        _registered[name].decode(payload, out)
    else:
        raise ValueError(f"this data needs the codec {name!r}: add it with register_codec")


def rounded(codec: Codec, values: Array) -> Array:
    """Return `values` as a lossy codec would store them."""
    flat, out = scratch.contiguous(values).reshape(-1), scratch.empty((values.nbytes,), BYTE)
    if isinstance(codec, lossy.Quantize):  # it rounds alike, and this encodes only once
        codec = lossy.AbsoluteError(lossless.FAST, codec.bound.absolute)
    decode(*codec.encode(flat), out)
    return out.view(values.dtype).reshape(values.shape)


def decode_narrow(
    encoding: str, payload: SupportsBytes | bytes, dtype: DType, count: int, checked: Any = None
) -> Array | None:
    """Return a tile's `count` values in the smaller dtype that it stores, if it has one.

    That is an integer of up to 32 bits, or float32. ``result.astype(dtype)`` is bit for bit what
    `decode` gives when read as `dtype`. The result may be read-only. `checked` is the core's
    handle to the payload, if the caller has one.
    """
    if encoding == bitpacked.BITPACKED:
        return bitpacked.decode_whole(bytes(payload), dtype, count, checked)
    return coded.decode_codes(bytes(payload), dtype, count) if encoding == coded.NARROW else None
