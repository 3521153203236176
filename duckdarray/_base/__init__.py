"""Options, types and locks, which every other layer uses."""

from duckdarray._base.caching import lazy
from duckdarray._base.extras import require
from duckdarray._base.living import Living
from duckdarray._base.locks import after_fork, new_lock
from duckdarray._base.options import (
    STORAGE_CHOICES,
    STORAGES,
    Options,
    change_options,
    check_dense_size,
    checked_options,
    flag,
    get_options,
    one_of,
    positive,
    scoped,
)
from duckdarray._base.sizes import format_size, parse_size
from duckdarray._base.types import (
    BOOL,
    BYTE,
    INTP,
    NO_VALUE,
    Array,
    Axes,
    Box,
    DType,
    Kernel,
    Labels,
    Lengths,
    Read,
    Shape,
    working,
)
