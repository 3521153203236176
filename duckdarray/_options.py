"""Settings for the process, and for a block of code."""

import dataclasses
import numbers
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from duckdarray._sizes import parse_size

STORAGES = ("dense", "compressed", "sparse")


@dataclasses.dataclass(frozen=True, slots=True)
class Options:
    """The settings in force. See :func:`options` for their meanings."""

    storage: str
    codec: str
    tile_bytes: int
    large_tile_bytes: int
    threads: int
    fuse: bool
    work_bytes: int
    max_dense_bytes: int
    fallback: str
    progress: bool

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


def _threads(value: Any, name: str) -> int:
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


#: Each option's validator. The codec registry, a layer above, installs its own.
CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "storage": lambda value, name: one_of(value, name, STORAGES),
    "codec": lambda value, name: str(value),
    "tile_bytes": _tile_bytes,
    "large_tile_bytes": _tile_bytes,
    "threads": _threads,
    "fuse": flag,
    "work_bytes": parse_size,
    "max_dense_bytes": lambda value, name: parse_size(value, name, minimum=0),
    "fallback": lambda value, name: one_of(value, name, ("warn", "raise", "allow")),
    "progress": flag,
}


def _checked(changes: dict[str, Any]) -> dict[str, Any]:
    for name in changes.keys() - CHECKS.keys():
        raise TypeError(f"unknown option {name!r}; the options are {', '.join(CHECKS)}")
    checked = {name: CHECKS[name](value, name) for name, value in changes.items()}
    if "tile_bytes" in checked:
        checked.setdefault("large_tile_bytes", checked["tile_bytes"])
    return checked


def _from_environment(name: str, default: Any) -> Any:
    variable = f"DUCKDARRAY_{name.upper()}"
    text = os.environ.get(variable)
    return CHECKS[name](text, variable) if text else default


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _half_the_ram() -> int:
    if not hasattr(os, "sysconf"):  # Windows
        return 4 << 30
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


_process = Options(
    storage=_from_environment("storage", "dense"),
    codec="fast",
    tile_bytes=_from_environment("tile_bytes", 1 << 20),
    large_tile_bytes=_from_environment("tile_bytes", 2 << 20),
    threads=_from_environment("threads", _cores()),
    fuse=True,
    work_bytes=256 << 20,
    max_dense_bytes=_half_the_ram(),
    fallback="warn",
    progress=False,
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
    """Return the options in force, as a read-only object with an attribute for each."""
    scope = _scope.get()
    if scope is None:
        return _process
    if scope.base is not _process:
        scope.merge()
    return scope.merged


def set_options(**changes: Any) -> None:
    """Change options for the whole process. Takes the keywords of :func:`options`."""
    global _process
    _process = dataclasses.replace(_process, **_checked(changes))


@contextmanager
def options(**changes: Any) -> Iterator[Options]:
    """Change options within a ``with`` block, for this thread or asyncio task.

    Parameters
    ----------
    storage : {"dense", "compressed", "sparse"}
        What creation functions and ``asarray`` make.
    codec : str
        The default codec. It must be lossless.
    tile_bytes : int or str
        The decoded size of a new array's tiles.
    large_tile_bytes : int or str
        The same, for an array of 64 MiB or more. Setting `tile_bytes` alone sets this too.
    threads : int
        How many threads work on one operation.
    fuse : bool
        Whether elementwise operations wait, so that they can run fused.
    work_bytes : int or str
        The budget for cached tiles and intermediates. The excess goes to a temporary file.
    max_dense_bytes : int or str
        The largest array that may be decoded whole.
    fallback : {"warn", "raise", "allow"}
        What happens when a function has no streamed form.
    progress : bool
        Whether long work shows a progress bar.
    """
    outer = _scope.get()
    token = _scope.set(_Scope({**(outer.changes if outer else {}), **_checked(changes)}))
    try:
        yield get_options()
    finally:
        _scope.reset(token)
