# Written by .ci/stubs.py from NumPy 2.4.
from typing import Any, Unpack, overload

import numpy as _np

from duckdarray._api.ufuncs import Binary, Ufunc, Unary
from duckdarray._array import DuckArray
from duckdarray._base.hints import ArrayLike, Casting, DTypeLike, ManyAxes, Placing, ShapeLike
from duckdarray._base.hints import StorageChoice

def fft2(a: ArrayLike, s: Any = ..., axes: Any = ..., norm: Any = ..., out: Any = ...) -> DuckArray: ...
def ifft2(a: ArrayLike, s: Any = ..., axes: Any = ..., norm: Any = ..., out: Any = ...) -> DuckArray: ...
def irfft2(a: ArrayLike, s: Any = ..., axes: Any = ..., norm: Any = ..., out: Any = ...) -> DuckArray: ...
def rfft2(a: ArrayLike, s: Any = ..., axes: Any = ..., norm: Any = ..., out: Any = ...) -> DuckArray: ...
