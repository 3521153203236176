"""Settings for the process, and for a block of code."""

import dataclasses
import numbers
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from duckdarray._base.hints import Fallback, StorageChoice
from duckdarray._base.machine import usable_cores, usable_memory
from duckdarray._base.sizes import format_size, parse_size
from duckdarray.errors import DensifyError

STORAGES = ("dense", "compressed", "sparse")
STORAGE_CHOICES = (*STORAGES, "auto")
_SWITCHES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclasses.dataclass(frozen=True, slots=True)
class Options:
    """The settings in force. See :func:`options` for their meanings."""

    storage: StorageChoice
    codec: str
    tile_bytes: int
    large_tile_bytes: int
    threads: int
    fuse: bool
    work_bytes: int
    max_dense_bytes: int
    fallback: Fallback
    progress: bool
    memory_bytes: int
    small_results: str
    writeable_copies: bool

    def __setstate__(self, state: list[Any]) -> None:
        """An older pickle lacks the later options, so add new ones at the end."""
        values = [*state, *dataclasses.astuple(_process)[len(state) :]]
        for field, value in zip(dataclasses.fields(self), values, strict=False):
            object.__setattr__(self, field.name, value)

    @property
    def band_bytes(self) -> int:
        """The size of the larger blocks that relayouts, sorts and products hold in memory."""
        return max(self.tile_bytes, min(16 * self.tile_bytes, self.work_bytes // 16))


def one_of(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """Return `value`, or raise an error that lists the choices."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def positive(value: Any, name: str) -> int:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{name} must be a positive whole number, not {value!r}")
    return int(value)


def _tile_bytes(value: Any, name: str) -> int:
    size = parse_size(value, name)
    if size > 1 << 30:  # blosc2 silently truncates chunks of 2 GiB and more
        raise ValueError(f"{name} must be at most 1 GiB, not {value!r}")
    return size


#: Each option's validator. Only a higher layer knows the codecs.
CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "storage": lambda value, name: one_of(value, name, STORAGE_CHOICES),
    "codec": lambda value, name: value,
    "tile_bytes": _tile_bytes,
    "large_tile_bytes": _tile_bytes,
    "threads": positive,
    "fuse": flag,
    "work_bytes": parse_size,
    "memory_bytes": parse_size,
    "max_dense_bytes": lambda value, name: parse_size(value, name, minimum=0),
    "fallback": lambda value, name: one_of(value, name, ("warn", "raise", "allow")),
    "progress": flag,
    "small_results": lambda value, name: one_of(value, name, ("duckarray", "ndarray")),
    "writeable_copies": flag,
}


def checked_options(changes: dict[str, Any]) -> dict[str, Any]:
    for name in changes.keys() - CHECKS.keys():
        raise TypeError(f"unknown option {name!r}; the options are {', '.join(CHECKS)}")
    checked = {name: CHECKS[name](value, name) for name, value in changes.items()}
    if "tile_bytes" in checked:
        checked.setdefault("large_tile_bytes", checked["tile_bytes"])
    return checked


def _from_environment(name: str, default: Any) -> Any:
    variable = f"DUCKDARRAY_{name.upper()}"
    text = os.environ.get(variable)
    if text and CHECKS[name] is flag:
        return _SWITCHES[one_of(text.strip().lower(), variable, tuple(_SWITCHES))]
    return CHECKS[name](text, variable) if text else default


_half = usable_memory() // 2
_process = Options(
    storage=_from_environment("storage", "dense"),
    codec="fast",
    tile_bytes=_from_environment("tile_bytes", 1 << 20),
    large_tile_bytes=_from_environment("tile_bytes", 2 << 20),
    threads=_from_environment("threads", usable_cores()),
    fuse=True,
    work_bytes=min(256 << 20, _half // 4),
    max_dense_bytes=_half,
    fallback="warn",
    progress=False,
    memory_bytes=_from_environment("memory_bytes", _half),
    small_results=_from_environment("small_results", "duckarray"),
    writeable_copies=_from_environment("writeable_copies", False),
)


class _Scope:
    """A block's changes, merged with the process's options whenever those change."""

    def __init__(self, changes: dict[str, Any]) -> None:
        self.changes = changes
        self.base = self.merged = _process
        self.merge()

    def merge(self) -> None:
        self.merged = dataclasses.replace(_process, **self.changes)
        self.base = _process


_scope: ContextVar[_Scope | None] = ContextVar("duckdarray_options", default=None)


def get_options() -> Options:
    """Return the options in force, as a read-only object with an attribute for each.

    Examples
    --------
    >>> with dk.options(tile_bytes="4 KiB"):
    ...     dk.get_options().tile_bytes
    4096
    """
    scope = _scope.get()
    if scope is None:
        return _process
    if scope.base is not _process:
        scope.merge()
    return scope.merged


def change_options(changes: dict[str, Any]) -> None:
    """Use other options, which have been checked, in the whole process."""
    global _process
    _process = dataclasses.replace(_process, **changes)


@contextmanager
def scoped(**changes: Any) -> Iterator[None]:
    """Within this block, use other options, which have been checked."""
    outer = _scope.get()
    token = _scope.set(_Scope({**(outer.changes if outer else {}), **changes}))
    try:
        yield
    finally:
        _scope.reset(token)


def check_dense_size(nbytes: int, action: str) -> None:
    """Refuse a decode past ``max_dense_bytes``, before anything is allocated."""
    limit = get_options().max_dense_bytes
    if nbytes > limit:
        raise DensifyError(
            f"{action} would decode {nbytes:,} bytes ({format_size(nbytes)}), which is more than "
            f"max_dense_bytes ({format_size(limit)}); work on slices, or raise that option"
        )
