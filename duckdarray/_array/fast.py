"""What the compiled fast path may do: run NumPy itself on small operands, and wrap the result.

It hands whatever it does not know to the method that it stands in front of.
"""

import enum
import sys
import warnings
from typing import Any

import numpy as np

from duckdarray import _native
from duckdarray._array.buffer import exported
from duckdarray._array.core import Core, wrap_values
from duckdarray._array.holder import Holder
from duckdarray._array.small_results import is_outside
from duckdarray._array.undispatched import AS_STRIDED
from duckdarray._base import Array, get_options
from duckdarray._engine import decode
from duckdarray._layout import DENSE_TILES, Layout, copy_order
from duckdarray._memory import Size, allocator, events
from duckdarray._storage import TileTable, hot
from duckdarray._storage.sparse import SparseStorage


class Kind(enum.IntEnum):
    """What a function does with its arrays, and so how large its result can be."""

    READ = 0
    BROADCAST = enum.auto()
    PRODUCT = enum.auto()
    OUTER = enum.auto()
    #: The first argument is a sequence of arrays.
    JOIN = enum.auto()
    VIEW = enum.auto()
    #: A copy of all of a compressed array is compressed.
    COPY = enum.auto()
    #: The result has the operand's storage.
    DENSE = enum.auto()


#: For a kind and a number of arrays, the names of NumPy's functions and of ndarray's methods.
_NAMES = {
    (Kind.READ, 1): """all amax amin any argmax argmin argsort count_nonzero cumprod cumsum diff
        max mean min nanmax nanmean nanmin nansum prod sort std sum trace var""",
    (Kind.BROADCAST, 3): "clip where",
    (Kind.PRODUCT, 2): "dot",
    (Kind.OUTER, 2): "outer",
    (Kind.JOIN, 1): "concatenate hstack stack vstack",
    (Kind.VIEW, 1): "expand_dims flip moveaxis ravel reshape squeeze swapaxes transpose",
    (Kind.COPY, 1): "copy flatten",
    (Kind.DENSE, 1): "astype empty_like ones_like zeros_like",
}
#: On real numbers these give the same bits whatever the strides.
_EXACT = """absolute add bitwise_and bitwise_or bitwise_xor divide equal greater greater_equal
    isfinite isnan less less_equal logical_and logical_not logical_or maximum minimum multiply
    negative not_equal sqrt square subtract"""


#: NumPy's functions that the fast path takes, each with its entry. Without the core there are none.
FAST_FUNCTIONS: dict[Any, tuple[Any, Kind, int]] = {}


def _limits() -> tuple[int, int, int, int, bool, bool]:
    options = get_options()
    sizes = DENSE_TILES * options.tile_bytes, Size.LANE.nbytes, options.max_dense_bytes
    tile, dense, hot, decoded = (min(size, 1 << 60) for size in (options.tile_bytes, *sizes))
    return tile, dense, hot, decoded, options.small_results == "ndarray", options.writeable_copies


def _errors_may_raise() -> bool:
    """Tell whether a floating-point error could become an exception, in any ufunc or module."""
    return not set(np.geterr().values()) <= {"ignore", "warn"} or any(
        action == "error" and issubclass(RuntimeWarning, category)
        for action, _, category, *_ in warnings.filters
    )


def _read(array: Core) -> Array | None:
    """Return an operand that the core cannot reach, or None if it is not for NumPy."""
    if (values := array._ndarray()) is not None:
        return values
    view = array._view()
    if view.form(SparseStorage) or not (view.fits_tile or view.buffer.fast_path):
        return None
    return view.read().copy("K") if view.fits_tile else decode(view, copy_order(view.layout))


def _finish(values: Array, like: Core | None) -> Core:
    return wrap_values(values, None if like is None else like._view())


def _warm(holder: Holder, start: int, stop: int) -> None:
    if (table := holder.buffer.form(holder.layout, TileTable)) and table.home is allocator.HEAP:
        hot.warm(table, start, stop, holder)


def install(array_type: type[Core]) -> None:
    """Put the fast path in front of the class's methods."""
    if (core := _native.core) is None:
        return
    own, functions = vars(array_type), FAST_FUNCTIONS
    for (kind, arrays), names in _NAMES.items():
        for name in names.split():
            if (function := getattr(np, name, None)) is not None and name != "astype":
                functions[function] = function._implementation, kind, arrays
            if name in own and name != "sort":
                entry = getattr(np.ndarray, name), kind, arrays
                setattr(array_type, name, core.shortcut(own[name], entry))
    functions[np.linalg.norm] = np.linalg.norm._implementation, Kind.READ, 1  # type: ignore[attr-defined]
    for name in "__array__", "__array_ufunc__", "__array_function__", "_described":
        setattr(array_type, name, core.shortcut(getattr(array_type, name), name))
    slots = [name for name, value in vars(core.Handle).items() if callable(value) and name in own]
    methods: dict[str, Any] = {name: own[name] for name in slots}
    for name in slots:
        delattr(array_type, name)
    options = vars(sys.modules[get_options.__module__])
    core.start_fast_path(
        methods, array_type=array_type, holder_type=Holder, layout_type=Layout,
        listeners=events.listeners, allocator=allocator.variable, heap=allocator.HEAP,
        scope=options["_scope"], options=options, limits=_limits, read=_read, finish=_finish,
        warm=_warm, is_outside=lambda: is_outside(sys._getframe().f_back), exported=exported,
        exact_ufuncs=frozenset(getattr(np, name) for name in _EXACT.split()),
        products=frozenset({np.matmul}), functions=functions, as_strided=AS_STRIDED,
        errstate=np._core.umath._extobj_contextvar, warnings=vars(warnings),  # type: ignore[attr-defined]
        errors_may_raise=_errors_may_raise,
    )  # fmt: skip
