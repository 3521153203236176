"""A workspace's settings, and their checks."""

import dataclasses
import math
import numbers
import os
from typing import Any

from duckdarray._base import flag, one_of, parse_size, positive


@dataclasses.dataclass(frozen=True)
class Settings:
    """See :func:`duckdarray.workspace` for their meanings."""

    size: int = 0
    limit: int | None = None
    spill: str = "heap"
    learning: str | int = "peak"
    overallocation: float = 0.3
    cycles: int = 1
    strict: bool = False
    file: bool | str = False
    overwrite: bool = False
    directory: str | None = None

    def __post_init__(self) -> None:
        if self.limit is not None and self.size > self.limit:
            raise ValueError(f"size ({self.size:,} bytes) is past the limit ({self.limit:,})")
        if self.directory is not None and not os.path.isdir(self.directory):
            raise NotADirectoryError(f"directory {self.directory!r} is not a directory")

    def learns_from(self, cycle: int) -> bool:
        """Tell whether the arena may grow at the end of this cycle, counting from 1."""
        if isinstance(self.learning, int):
            return cycle <= self.learning
        return self.learning == "peak" or (self.learning == "first" and cycle == 1)


def _learning(value: Any, name: str) -> str | int:
    if isinstance(value, str):
        return one_of(value, name, ("peak", "first", "none"))
    return positive(value, name)


def _fraction(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a number from 0 up, not {value!r}")
    return float(value)


_CHECKS = {
    "size": lambda value, name: parse_size(value, name, minimum=0),
    "limit": parse_size,
    "spill": lambda value, name: one_of(value, name, ("heap", "compress", "disk", "fail")),
    "learning": _learning,
    "overallocation": _fraction,
    "cycles": positive,
    "strict": flag,
    "file": lambda value, name: value if isinstance(value, bool) else os.path.abspath(value),
    "overwrite": flag,
    "directory": lambda value, name: os.path.abspath(value),
}


def checked(given: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that were given, in their normal forms."""
    checks: dict[str, Any] = _CHECKS
    return {name: checks[name](value, name) for name, value in given.items() if value is not None}
