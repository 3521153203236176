"""Types shared by every layer."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
#: A rectangle of an array: one slice for each axis, with explicit bounds and no step.
Box: TypeAlias = tuple[slice, ...]
#: A name for each axis of an array, and the length that goes with each name.
Labels: TypeAlias = tuple[Hashable, ...]
Lengths: TypeAlias = dict[Hashable, int]
#: A function of blocks.
Kernel: TypeAlias = Callable[..., Any]
#: Gives the values in a box.
Read: TypeAlias = Callable[[Box], Array]

BYTE = np.dtype(np.uint8)
BOOL = np.dtype(bool)
INTP = np.dtype(np.intp)
#: What NumPy passes for a keyword that the caller left out.
NO_VALUE: Any = np._NoValue


def working(dtype: DType) -> DType:
    """Return the dtype in which one block is summed. Half precision would lose too much."""
    return np.promote_types(dtype, np.float32) if dtype.kind == "f" else dtype.newbyteorder("=")
