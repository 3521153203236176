"""Type aliases shared by every layer."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
#: A rectangle of an array: one slice for each axis, with explicit bounds and no step.
Box: TypeAlias = tuple[slice, ...]
