"""The only place that compresses: values in, a named encoding and its bytes out."""

from duckdarray._codecs.base import Bound, Codec, label, real_number, whole_number
from duckdarray._codecs.bitpacked import BITPACKED
from duckdarray._codecs.chunk_header import (
    COPIED,
    EXTENDED,
    HEADER_BYTES,
    NANS,
    REPEATED,
    UNSET,
    ZEROS,
    BadChunk,
    Fetch,
    Header,
    NeedsPlugin,
    check_built_in,
    select_blocks,
)
from duckdarray._codecs.chunks import block_shape, compress_chunk, load_blosc2
from duckdarray._codecs.descriptor import Descriptor, describe
from duckdarray._codecs.plain import BLOSC2, CONSTANT, PADDED, RAW
from duckdarray._codecs.registry import (
    block_bytes,
    decode,
    decode_narrow,
    default_codec,
    get_codec,
    list_codecs,
    register_codec,
    requested_codec,
    rounded,
)
from duckdarray._codecs.runs import compress_quickly
from duckdarray._codecs.user import UserCodec
