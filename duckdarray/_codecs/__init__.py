"""The only place that compresses: values in, a named encoding and its bytes out."""

from duckdarray._codecs.registry import CONSTANT, Codec, decode, decode_narrow, get_codec

__all__ = ["CONSTANT", "Codec", "decode", "decode_narrow", "get_codec"]
