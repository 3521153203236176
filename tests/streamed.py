"""One fixed call of every streamed function. Each takes a matrix of 16 columns, of any height."""

import operator
import os
from functools import partial

import numpy as np
from numpy import emath, fft, linalg, strings

WIDTH = 16
ROW = np.linspace(0.1, 0.9, WIDTH)
SQUARE = np.eye(WIDTH) + np.outer(ROW, ROW[::-1])
RECORD = np.dtype([("x", "f8")])
#: For each key of the dispatch table, the kind of operand and the call.
CASES = {}


def operand(kind, rows):
    """Return noise that no codec shrinks by much, and that takes 128 bytes for each of `rows`."""
    rng = np.random.default_rng(0)
    if kind == "real":
        return rng.random((rows, WIDTH)) + 0.01
    if kind == "definite":
        halves = rng.random((rows, 4, 4))
        return (halves @ halves.mT + np.eye(4)).reshape(rows, WIDTH)
    if kind == "whole":
        return rng.integers(1 << 50, size=(rows, WIDTH))
    if kind == "bytes":
        return rng.integers(256, size=(8 * rows, WIDTH), dtype="u1")
    if kind == "dates":
        return rng.integers(1 << 21, size=(rows, WIDTH)).astype("M8[D]")
    assert kind == "text"
    return rng.integers(48, 123, (max(2, rows // 8), WIDTH * 64), "u1").view("S64")


def case(functions, call=lambda f, a: f(a), kind="real"):
    for function in functions if isinstance(functions, list) else [functions]:
        assert function not in CASES
        CASES[function] = kind, partial(call, function)


def named(module, names):
    return [getattr(module, name) for name in names.split()]


def method(*args, **keywords):
    return lambda f, a: getattr(a, f.__name__)(*args, **keywords)


def with_(*args, **keywords):
    return lambda f, a: f(a, *args, **keywords)


def twice(f, a):
    return f(a, a[::-1])


def flat(*args):
    return lambda f, a: f(a.ravel(), *args)


def stacked(f, a):
    return f(a.reshape(-1, 4, 4))


def places(a, length):
    return (a * 1e9).astype(int) % length


case(named(np, "copy zeros_like ones_like sum prod max amax min amin any all argmax argmin mean"))
case(named(np, "count_nonzero var std nanmean nansum nanprod nanmin nanmax nanargmin nanargmax"))
case(named(np, "nanvar nanstd median nanmedian ptp average tril triu trace trapezoid unwrap"))
case(named(np, "unique unique_counts unique_inverse unique_all sort_complex gradient ediff1d"))
case(named(np, "fix sinc isposinf isneginf isreal iscomplex angle i0 nan_to_num real_if_close"))
case(named(np, "nonzero flatnonzero argwhere tril_indices_from triu_indices_from trim_zeros"))
case(named(np, "cumsum cumprod nancumsum nancumprod histogram histogram_bin_edges"))
case(named(fft, "fftshift ifftshift fft ifft rfft irfft hfft ihfft"))
case(named(emath, "sqrt log log2 log10 arccos arcsin arctanh"))
case(named(linalg, "svdvals pinv matrix_rank cond norm vector_norm matrix_norm trace"))
case(named(np, "sort argsort diff cumulative_sum cumulative_prod"), with_(axis=0))
case(named(np, "array2string array_str"), lambda f, a: f(a[:2]))
case(np.array_repr, lambda f, a: f(a).count("\n") > 0)
case(np.unique_values, lambda f, a: np.sort(f(a)))
case(np.empty_like, lambda f, a: f(a).shape)
case(named(np, "full_like round around tile repeat roll"), with_(2))
case(np.astype, with_("f4"))
case(np.ndarray.astype, method("c16"))
case(np.ndarray.flatten, method("F"))
case(np.where, lambda f, a: f(a > 0.5, a, -a))
case(np.clip, with_(0.1, 0.9))
case(np.linspace, lambda f, a: f(a[0], a[1], 5))
case(np.ufunc.__call__, lambda f, a: np.add(a, a[::-1], out=a))
case(np.ufunc.reduce, lambda f, a: np.subtract.reduce(a, where=a > 0.5, initial=0))
case(np.ufunc.accumulate, lambda f, a: np.subtract.accumulate(a))
case(np.ufunc.reduceat, lambda f, a: np.add.reduceat(a, [0, 3, 5]))
case(np.ufunc.outer, lambda f, a: np.add.outer(a[:, 0], ROW))
case(np.ufunc.at, lambda f, a: np.add.at(a.ravel(), places(a, a.size), 1))
case([operator.eq, operator.ne], lambda f, a: twice(f, a.view(RECORD)))
case(operator.getitem, lambda f, a: a[places(a[:, 0], len(a))])
case(operator.setitem, lambda f, a: f(a, places(a[:, 0], len(a)), a[::-1]))

case(np.save, lambda f, a: f("saved", a.T))
case([np.savez, np.savez_compressed], lambda f, a: f("saved", a))
case(np.savetxt, lambda f, a: f(os.devnull, a[:, :2], "%d"))
case([np.ndarray.tofile, np.ndarray.dump], method(os.devnull))

case(np.apply_along_axis, lambda f, a: f(np.negative, 1, a.reshape(-1, 4 * WIDTH)))
case(np.apply_over_axes, lambda f, a: f(np.cumsum, a, [0, 1]))
case(np.resize, lambda f, a: f(a, (len(a) + 3, WIDTH + 1)))
case(np.meshgrid, lambda f, a: f(ROW, a[:, 0]))
case(np.kron, with_([[1, 2]]))
case(np.delete, with_(slice(None, None, 3)))
case(np.insert, with_(slice(None, None, 3), 7))
case(
    named(np, "concatenate stack vstack hstack dstack column_stack block"), lambda f, a: f([a, -a])
)
case(named(np, "append union1d intersect1d setxor1d setdiff1d isin vdot"), twice)
case(named(np, "isclose allclose array_equal array_equiv"), twice)
case([np.diag, np.diagflat], lambda f, a: f(a.ravel()[: int(a.size**0.5)]))
case(np.vander, lambda f, a: f(a[:, 0], WIDTH))
case(np.pad, with_(3, "reflect"))
case(np.searchsorted, lambda f, a: f(np.sort(a, None), a))
case(np.partition, lambda f, a: f(a, 3, 0)[3])
case(np.argpartition, lambda f, a: f(a, 3, 0)[3])
case(np.lexsort, lambda f, a: f((a.ravel(), a.ravel().round(1))))
case(np.bincount, lambda f, a: f(places(a, a.size).ravel(), a.ravel()))
case(np.histogramdd, lambda f, a: f(a.reshape(-1, 2)))
case(np.histogram2d, lambda f, a: twice(f, a.ravel()))
case(np.digitize, with_(ROW))
case([np.cov, np.corrcoef], with_(rowvar=False))
case(named(np, "quantile percentile nanquantile nanpercentile"), with_([0.2, 0.9], 0))
case(np.take, lambda f, a: f(a, places(a, a.size)))
case(np.compress, lambda f, a: f(a[:, 0] > 0.1, a, 0))
case(np.extract, lambda f, a: f(a > 0.1, a))
case(np.take_along_axis, lambda f, a: f(a, places(a, len(a)), 0))
case([np.packbits, np.unpackbits], kind="bytes")
case(np.select, lambda f, a: f([a < 0.3, a > 0.5], [a, -a]))
case(np.choose, lambda f, a: f(places(a, 2), [a, -a]))
case(np.piecewise, lambda f, a: f(a, [a < 0.5], [np.negative, np.sqrt]))
case(np.interp, with_(ROW, ROW**2))
case(np.copyto, twice)
case(np.put, lambda f, a: f(a, places(a, a.size), a[::-1]))
case([np.putmask, np.place], lambda f, a: f(a, a > 0.5, ROW))
case(np.put_along_axis, lambda f, a: f(a, places(a, len(a)), -a, 0))
case(np.fill_diagonal, with_(7, wrap=True))
case(np.polyval, lambda f, a: f(ROW, a))
case([emath.logn, emath.power], twice)
case([np.is_busday, np.datetime_as_string], lambda f, a: f(a[: len(a) // 4]), "dates")
case(np.busday_count, twice, "dates")
case(np.busday_offset, with_(1, "forward"), "dates")
case(np.ix_, lambda f, a: f(a.ravel() > 0.1, [0, 1]))
case(np.ravel_multi_index, lambda f, a: f((a, a % 3), (1 << 50, 3)), "whole")
case(np.unravel_index, with_((1 << 25, 1 << 25)), "whole")
case([np.convolve, np.correlate], flat(ROW))
case(named(fft, "fft2 ifft2 rfft2 irfft2"), stacked)
case(named(fft, "fftn ifftn rfftn irfftn"), lambda f, a: f(a.reshape(-1, 4, 4), axes=(1, 2)))

case(named(strings, "capitalize lower swapcase title upper decode expandtabs"), kind="text")
case(strings.encode, lambda f, a: f(a.astype("U16")), "text")
case(named(strings, "center ljust rjust zfill"), with_(70), "text")
case(strings.multiply, with_(2), "text")
case(strings.mod, lambda f, a: f(b"<%s>", a), "text")
case(strings.replace, with_(b"a", b"xy"), "text")
case([strings.partition, strings.rpartition], with_(b"a"), "text")

case([np.matmul, linalg.matmul, np.dot, np.inner], with_(SQUARE))
case([np.matvec, np.vecdot, linalg.vecdot], with_(ROW))
case(np.vecmat, lambda f, a: f(a[:, 0], a))
case([np.tensordot, linalg.tensordot], with_(SQUARE, axes=1))
case([np.outer, linalg.outer], lambda f, a: f(a[:, 0], ROW))
case([np.cross, linalg.cross], lambda f, a: twice(f, a[:, :15].reshape(-1, 5, 3)))
case(np.einsum, lambda f, a: f("ij,ij,jk->ik", a, a, SQUARE))
case(linalg.multi_dot, lambda f, a: f([a, SQUARE, SQUARE]))
case(np.polyfit, lambda f, a: f(a.ravel(), a.ravel()[::-1], 2))
case(linalg.lstsq, lambda f, a: f(a[:, 1:], a[:, 0]))
case(linalg.svd, with_(full_matrices=False))
case(linalg.qr)
case(named(linalg, "inv det slogdet cholesky eigh eigvalsh eig eigvals"), stacked, "definite")
case(linalg.matrix_power, lambda f, a: f(a.reshape(-1, 4, 4), 3))
case(linalg.solve, lambda f, a: twice(f, a.reshape(-1, 4, 4)), "definite")
case(linalg.tensorinv, lambda f, a: f(a[:4].reshape(8, 2, 4), 1))
case(linalg.tensorsolve, lambda f, a: f(a[:4].reshape(8, 2, 4), a[5, :8]))
