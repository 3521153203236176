"""The product of two blocks, by whichever of NumPy's loops is quickest for their shape."""

import numpy as np

from duckdarray._base import Array
from duckdarray._memory import scratch

#: Below this many terms, a call to BLAS for each sum costs more than the sum.
_SHORT_SUM = 32
#: From this many rows and columns on, converting integers to floats costs less than it saves.
_WIDE = 8
_DOUBLE = np.dtype(np.float64)


def _magnitude(values: Array) -> int:
    return max(int(values.max()), -int(values.min()))


def _multiply_integers(x: Array, y: Array, out: Array) -> None:
    terms = x.shape[2]
    if min(out.shape[1:]) < _WIDE or _magnitude(x) * _magnitude(y) * terms > 2**53:
        np.einsum("ijk,ilk->ijl", x, y, out=out)
    else:  # every partial sum is exact as a double, and BLAS is many times faster
        out[...] = multiply(scratch.as_dtype(x, _DOUBLE), scratch.as_dtype(y, _DOUBLE)).astype(
            np.int64
        )


def multiply(x: Array, y: Array) -> Array:
    """Return ``x @ y.mT`` for two stacks of matrices with one dtype."""
    (count, rows, terms), columns = x.shape, y.shape[1]
    out = scratch.empty((count, rows, columns), x.dtype)
    if count == 1 and terms > 1 and x.dtype.char in "fdFD":
        # Unlike matmul, dot lets go of the GIL when its result is small. It finds syrk as well.
        # With one term it would scale instead, and take zero times NaN for zero.
        np.dot(x[0], y[0].T, out[0])
    elif terms == 1:
        np.einsum("ij,il->ijl", x[..., 0], y[..., 0], out=out)
    elif x.dtype.kind in "biu" and (terms >= _SHORT_SUM or count == 1):
        _multiply_integers(x, y, out)
    elif rows == columns == 1 and (terms < _SHORT_SUM or abs(x.strides[2]) > x.itemsize):
        np.einsum("ijk,ijk->ij", x, y, out=out[:, 0])
    else:
        np.matmul(x, y.mT, out)
    return out


def multiply_constant(x: Array, y: Array, shape: tuple[int, int, int], terms: int) -> Array:
    """Like `multiply`, where a 0-d operand stands for a constant block. One row of it will do."""
    count, rows, columns = shape
    x = x.reshape(count, rows, terms) if x.ndim else np.full((count, 1, terms), x)
    y = y.reshape(count, columns, terms) if y.ndim else np.full((count, 1, terms), y)
    out = scratch.empty(shape, x.dtype)
    out[...] = multiply(x, y)
    return out
