"""Run unchanged NumPy code on compressed arrays several times larger than RAM.

The package is also a namespace of the Array API standard, and has NumPy's other names.
"""

import typing as _typing

from duckdarray import _api
from duckdarray import _interop as _interop
from duckdarray import _moved as _moved
from duckdarray._api import *  # noqa: F403
from duckdarray._api import __array_namespace_info__ as __array_namespace_info__
from duckdarray._api import names as _names
from duckdarray._array import DuckArray
from duckdarray._array.pickling import _reopen as _reopen
from duckdarray._array.pickling import _restore as _restore
from duckdarray._base import get_options
from duckdarray._codecs import Bound, Descriptor, UserCodec, list_codecs, register_codec
from duckdarray._functions.blockwise import map_blocks, map_overlap
from duckdarray._functions.compare_codecs import compare_codecs
from duckdarray._functions.conversion import array, asarray, compressed, dense, frombuffer, sparse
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
from duckdarray._functions.files.api import load, save
from duckdarray._functions.files.api import open as open  # in __all__ it would hide the built-in
from duckdarray._functions.images import col2im, im2col
from duckdarray._functions.ranges import arange, eye, identity, linspace, tri
from duckdarray._functions.settings import build_info, memory, options, set_options
from duckdarray._functions.sparse import from_coo, from_csr
from duckdarray._memory.profile import Profile, profile
from duckdarray._memory.workspace import (
    Workspace,
    WorkspaceStats,
    current_workspace,
    no_workspace,
    workspace,
    workspaces,
)
from duckdarray.errors import (
    CorruptDataError,
    DensifyError,
    DensifyWarning,
    FormatVersionError,
    ScopeError,
    WorkspaceMemoryError,
)

if _typing.TYPE_CHECKING:
    from duckdarray import fft as fft
    from duckdarray import gradients, nd4j
    from duckdarray import lib as lib
    from duckdarray import linalg as linalg
    from duckdarray import random as random
    from duckdarray import special as special
    from duckdarray._stubs import *  # noqa: F403
else:
    __getattr__, __dir__ = _names.look_up, _names.list_names

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

__all__ = [
    "Bound",
    "CorruptDataError",
    "DensifyError",
    "DensifyWarning",
    "Descriptor",
    "DuckArray",
    "FormatVersionError",
    "Profile",
    "ScopeError",
    "UserCodec",
    "Workspace",
    "WorkspaceMemoryError",
    "WorkspaceStats",
    "arange",
    "array",
    "asarray",
    "build_info",
    "col2im",
    "compare_codecs",
    "compressed",
    "current_workspace",
    "dense",
    "empty",
    "empty_like",
    "eye",
    "from_coo",
    "from_csr",
    "frombuffer",
    "full",
    "full_like",
    "get_options",
    "gradients",
    "identity",
    "im2col",
    "linspace",
    "list_codecs",
    "load",
    "map_blocks",
    "map_overlap",
    "memory",
    "nd4j",
    "no_workspace",
    "ones",
    "ones_like",
    "options",
    "profile",
    "register_codec",
    "save",
    "set_options",
    "sparse",
    "tri",
    "workspace",
    "workspaces",
    "zeros",
    "zeros_like",
]
__all__ += _api.__all__
