"""The only place that compresses: values in, a named encoding and its bytes out."""

from duckdarray._codecs.base import Bound, Codec
from duckdarray._codecs.chunks import compress_chunk, load_blosc2
from duckdarray._codecs.descriptor import Descriptor, describe
from duckdarray._codecs.plain import CONSTANT
from duckdarray._codecs.registry import (
    block_bytes,
    decode,
    decode_narrow,
    get_codec,
    list_codecs,
    register_codec,
    requested_codec,
)
from duckdarray._codecs.user import UserCodec

__all__ = [
    "CONSTANT",
    "Bound",
    "Codec",
    "Descriptor",
    "UserCodec",
    "block_bytes",
    "compress_chunk",
    "decode",
    "decode_narrow",
    "describe",
    "get_codec",
    "list_codecs",
    "load_blosc2",
    "register_codec",
    "requested_codec",
]
