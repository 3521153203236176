"""The optional pcodec codec."""

import numpy as np

from duckdarray._base import BYTE, Array, require
from duckdarray._codecs import lossless, plain
from duckdarray._codecs.base import Codec, Encoded, whole_number
from duckdarray._codecs.chunks import Bytes
from duckdarray._codecs.narrowing import lane_type
from duckdarray.errors import CorruptDataError

PCODEC, _PURPOSE = "pcodec", "the 'pcodec' codec"

_NUMBERS = {
    kind.encode(): np.dtype(kind)
    for kind in ("<f2", "<f4", "<f8", "<i2", "<i4", "<i8", "<u2", "<u4", "<u8", "|i1", "|u1")
}


class Pcodec(Codec):
    """pcodec for the numbers that it knows, and ``"small"`` for every other tile."""

    def __init__(self, name: str, level: object = None) -> None:
        level = None if level is None else whole_number(level, "level", 0, 12)
        super().__init__(name, level=level)
        self._level = 8 if level is None else level
        require("pcodec", _PURPOSE)

    def encode(self, values: Array) -> Encoded:
        lanes = values.view(lane_type(values.dtype) or values.dtype)
        tag = lanes.dtype.str.encode()
        if tag not in _NUMBERS or values.nbytes < lossless.TINY or plain.is_constant(values):
            return lossless.SMALL.encode(values)
        pcodec, standalone = require("pcodec", _PURPOSE), require("pcodec.standalone", _PURPOSE)
        config = pcodec.ChunkConfig(compression_level=self._level, enable_8_bit=True)
        payload = tag + standalone.simple_compress(np.require(lanes, None, "A"), config)
        if len(payload) >= values.nbytes:
            return plain.RAW, values.view(BYTE).tobytes()
        return PCODEC, payload


def decode(payload: Bytes, out: Array) -> None:
    """Fill `out`, which is contiguous uint8."""
    dtype = _NUMBERS.get(bytes(payload[:3]))
    if dtype is None or out.size % dtype.itemsize:
        raise CorruptDataError("a pcodec tile states an impossible dtype")
    standalone = require("pcodec.standalone", _PURPOSE)
    values = np.require(out.view(dtype), None, "A")
    try:
        progress = standalone.simple_decompress_into(bytes(payload[3:]), values)
    except (RuntimeError, TypeError) as error:
        raise CorruptDataError(f"a pcodec tile is damaged: {error}") from error
    if progress.n_processed != values.size or not progress.finished:
        raise CorruptDataError(f"a pcodec tile does not hold the {values.size} values expected")
    if values.flags.owndata:
        out[:] = values.view(BYTE)
