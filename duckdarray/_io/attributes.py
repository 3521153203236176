"""An array's ``attrs``: plain data, which a file keeps under its checksum."""

from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np

MAX_BYTES = 16 << 20
_MAX_DEPTH = 32


def _plain(value: Any, name: str, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError(f"attrs nest at most {_MAX_DEPTH} deep, and must not hold themselves")
    if (
        hasattr(value, "__array__")
        and getattr(getattr(value, "dtype", None), "kind", "V") in "biufSU"
    ):
        if value.size > MAX_BYTES:
            raise ValueError(f"attrs take at most {MAX_BYTES:,} bytes, and {name} alone has more")
        value = np.asarray(value).tolist()
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise TypeError(f"the keys of {name} must be strings, not {key!r}")
        return {str(key): _plain(x, f"{name}[{key!r}]", depth + 1) for key, x in value.items()}
    if type(value) in (list, tuple):
        return [_plain(item, name, depth + 1) for item in value]
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise ValueError(f"{name} is an integer of more than 64 bits")
    if value is None or isinstance(value, bool | int | float | str | bytes):
        return value
    raise TypeError(
        f"{name} is of type {type(value).__name__}, and attrs hold only None, bools, real "
        "numbers, strings, bytes, and lists and dicts of those"
    )


def checked(attrs: Any) -> dict[str, Any]:
    """Return a deep copy as a file would give it back: tuples and arrays become lists."""
    if not isinstance(attrs, Mapping):
        raise TypeError(f"attrs must be a dict, not {type(attrs).__name__}")
    if len(packed := msgpack.packb(_plain(attrs, "attrs", 0))) > MAX_BYTES:
        raise ValueError(f"attrs take at most {MAX_BYTES:,} bytes, and these take {len(packed):,}")
    return dict(msgpack.unpackb(packed))
