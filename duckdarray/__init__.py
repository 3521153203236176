"""Run unchanged NumPy code on compressed arrays several times larger than RAM."""

from duckdarray._array import DuckArray
from duckdarray._array.pickling import _restore as _restore
from duckdarray._functions.conversion import array, asarray, compressed, dense, frombuffer
from duckdarray._functions.creation import (
    empty,
    empty_like,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from duckdarray._functions.ranges import arange, eye, identity, linspace, tri
from duckdarray._options import get_options, options, set_options
from duckdarray.errors import (
    CorruptDataError,
    DensifyError,
    DensifyWarning,
    FormatVersionError,
    ScopeError,
    WorkspaceMemoryError,
)

__version__ = "0.1.0"

__all__ = [
    "CorruptDataError",
    "DensifyError",
    "DensifyWarning",
    "DuckArray",
    "FormatVersionError",
    "ScopeError",
    "WorkspaceMemoryError",
    "arange",
    "array",
    "asarray",
    "compressed",
    "dense",
    "empty",
    "empty_like",
    "eye",
    "frombuffer",
    "full",
    "full_like",
    "get_options",
    "identity",
    "linspace",
    "ones",
    "ones_like",
    "options",
    "set_options",
    "tri",
    "zeros",
    "zeros_like",
]
