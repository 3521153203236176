"""A shortcut through the map primitive, for a ufunc on C-ordered ndarrays of one shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckdarray._options import get_options
from duckdarray._pool import run
from duckdarray._typing import Array

#: Long runs keep threads off each other's fresh pages. This bounds the wait after Ctrl-C.
_LONGEST = 32 << 20


def in_runs(ufunc: np.ufunc, operands: Sequence[Any], out: Array) -> None:
    """Fill `out`, which no operand overlaps, giving each thread long runs of elements."""
    flat = [x.reshape(-1) if type(x) is np.ndarray else x for x in (*operands, out)]
    threads = max(1, min(get_options().threads, out.nbytes // get_options().tile_bytes))
    count = threads * -(-out.nbytes // (threads * _LONGEST))

    def task(index: int) -> None:
        part = slice(out.size * index // count, out.size * (index + 1) // count)
        ufunc(*[x[part] if type(x) is np.ndarray else x for x in flat])

    run(task, count)
