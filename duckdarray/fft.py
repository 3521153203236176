"""Fourier transforms: the standard's ``fft`` extension, and the rest of :mod:`numpy.fft`."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

import numpy as np

from duckdarray._api.entry import array_from, if_set
from duckdarray._api.mirror import mirror
from duckdarray._array import DuckArray
from duckdarray._base import Array, Box
from duckdarray._base.hints import (
    ArrayLike,
    Axis,
    CodecParameters,
    Device,
    DTypeLike,
    StorageChoice,
)
from duckdarray._functions.conversion import check_device
from duckdarray._functions.creation import generate
from duckdarray._functions.placing import Place, place_for

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]
if TYPE_CHECKING:
    from duckdarray._stubs.fft import *  # noqa: F403
else:
    __getattr__, __dir__ = mirror(__name__, "numpy.fft")

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None


def fft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the discrete Fourier transform along `axis`."""
    return array_from(np.fft.fft, a, n, axis, norm, **if_set(out=out))


def ifft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the inverse of `fft`."""
    return array_from(np.fft.ifft, a, n, axis, norm, **if_set(out=out))


def rfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the transform of real values along `axis`, without its negative frequencies."""
    return array_from(np.fft.rfft, a, n, axis, norm, **if_set(out=out))


def irfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the inverse of `rfft`."""
    return array_from(np.fft.irfft, a, n, axis, norm, **if_set(out=out))


def hfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the real transform of values with Hermitian symmetry along `axis`."""
    return array_from(np.fft.hfft, a, n, axis, norm, **if_set(out=out))


def ihfft(
    a: ArrayLike,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the inverse of `hfft`."""
    return array_from(np.fft.ihfft, a, n, axis, norm, **if_set(out=out))


def fftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the discrete Fourier transform over `axes`."""
    return array_from(np.fft.fftn, a, s, axes, norm, **if_set(out=out))


def ifftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the inverse of `fftn`."""
    return array_from(np.fft.ifftn, a, s, axes, norm, **if_set(out=out))


def rfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the transform of real values over `axes`, halved along the last."""
    return array_from(np.fft.rfftn, a, s, axes, norm, **if_set(out=out))


def irfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
    out: ArrayLike | None = None,
) -> DuckArray:
    """Return the inverse of `rfftn`."""
    return array_from(np.fft.irfftn, a, s, axes, norm, **if_set(out=out))


def _frequencies(n: int, d: float, real: bool, dtype: Any, place: Place) -> DuckArray:
    if not hasattr(n, "__index__") or (n := operator.index(n)) < 0:
        raise ValueError("n should be an integer, and not negative")
    step = np.asarray(1.0 / (n * d))

    def compute(box: Box) -> Array:
        places = np.arange(box[0].start, box[0].stop)
        values: Array = step * (places if real else np.where(2 * places < n, places, places - n))
        return values

    return generate((n // 2 + 1 if real else n,), np.dtype(dtype), compute, place)


def fftfreq(
    n: int,
    d: float = 1.0,
    device: Device = None,
    *,
    dtype: DTypeLike = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return the frequencies that `fft` gives for `n` samples a distance `d` apart."""
    check_device(device)
    return _frequencies(n, d, False, dtype, place_for(storage, codec, parameters))


def rfftfreq(
    n: int,
    d: float = 1.0,
    device: Device = None,
    *,
    dtype: DTypeLike = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return the frequencies that `rfft` gives for `n` samples a distance `d` apart."""
    check_device(device)
    return _frequencies(n, d, True, dtype, place_for(storage, codec, parameters))


def fftshift(x: ArrayLike, axes: Axis | Sequence[int] = None) -> DuckArray:
    """Move the zero frequency to the middle of `axes`."""
    return array_from(np.fft.fftshift, x, axes)


def ifftshift(x: ArrayLike, axes: Axis | Sequence[int] = None) -> DuckArray:
    """Undo `fftshift`."""
    return array_from(np.fft.ifftshift, x, axes)
