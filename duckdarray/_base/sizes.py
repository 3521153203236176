"""Byte counts as people write and read them."""

import math
import numbers
import re
from typing import Any

_SIZE = re.compile(r"\s*(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def parse_size(value: object, name: str, minimum: int = 1) -> int:
    """Return the bytes in a number, or in text such as ``"2GB"`` or ``"512 MiB"``."""
    problem = f"{name} must be a number of bytes or text such as '2GB' or '512 MiB', not {value!r}"
    if isinstance(value, str):
        match = _SIZE.fullmatch(value)
        if match is None:
            raise ValueError(problem)
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        amount: Any = float(number) * (1024 if binary else 1000) ** power
    elif isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(problem)
    else:
        amount = value
    if not abs(amount) < math.inf or (amount is value and amount % 1):
        raise ValueError(problem)
    if (size := int(amount)) < minimum:
        raise ValueError(f"{name} must be at least {minimum} (bytes), not {value!r}")
    return size


def format_size(nbytes: float) -> str:
    """Return a short text such as ``"1.5 MiB"``."""
    if nbytes < 1024:
        return f"{nbytes:.0f} B"
    power = min((int(nbytes).bit_length() - 1) // 10, 5)
    return f"{nbytes / 1024**power:.1f} {'KMGTP'[power - 1]}iB"
