"""Codecs that round, each within a stated bound.

NaN and infinities are kept as patches, and so is any value that floating-point rounding in the
decoder would carry past the bound. So a bound needs no allowance for the dtype.
"""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from duckdarray._base import Array, DType, one_of
from duckdarray._codecs import coded, lossless, plain
from duckdarray._codecs.base import Bound, Codec, Encoded, real_number, whole_number
from duckdarray._memory import scratch

#: For each small float: its type's name, bits after the point, least exponent and largest value.
_FLOATS = {
    "float16": ("float16", 10, -14, 65504.0),
    "bfloat16": ("bfloat16", 7, -126, (2 - 2.0**-7) * 2.0**127),
    "e3m4": ("float8_e3m4", 4, -2, 15.5),
    "e4m3": ("float8_e4m3fn", 3, -6, 448.0),
    "e5m2": ("float8_e5m2", 2, -14, 57344.0),
}
_FLOAT64 = np.dtype(np.float64)


def _finite_range(values: Array) -> tuple[float, float]:
    """Return the least and the greatest finite value, or zeros if there is none."""
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


class Lossy(Codec):
    """Rounds floats, and the two parts of complex numbers."""

    bound: Bound
    _exact: Codec = lossless.FAST

    @property
    def exact(self) -> Codec:
        return self._exact

    def check(self, dtype: DType) -> None:
        if dtype.char not in "efdFD":
            raise TypeError(
                f"the lossy codec {self!r} cannot serve dtype {dtype}: it takes float16, float32, "
                "float64, complex64 and complex128. The lossless codecs take every dtype"
            )

    def encode(self, values: Array) -> Encoded:
        self.check(values.dtype)
        with np.errstate(all="ignore"):
            encoding, payload = self._round(values.view(values.real.dtype))
        if encoding == plain.CONSTANT and values.dtype.kind == "c":
            return encoding, payload * 2  # a constant is a whole element
        return encoding, payload

    @abstractmethod
    def _round(self, values: Array) -> Encoded:
        """Encode real floats."""

    def _pack(
        self, values: Array, codes: Array, offset: float = 0, scale: float | None = None
    ) -> Encoded:
        """Encode `codes`, with patches wherever they miss the bound."""
        rounded = coded.expand(codes, scratch.empty(values.shape, values.dtype), offset, scale)
        patched = self._misses(values, rounded)
        patches = coded.Patches.of(values, patched) if patched.any() else None
        np.copyto(rounded, values, where=patched)
        if values.nbytes < lossless.TINY or plain.is_constant(rounded):
            return self.exact.encode(rounded)
        return self._store(rounded, codes, patches, offset, scale)

    def _store(
        self,
        values: Array,
        codes: Array,
        patches: coded.Patches | None,
        offset: float,
        scale: float | None,
    ) -> Encoded:
        """Encode rounded values, given their codes."""
        if codes.dtype.kind in "iu" and isinstance(self.exact, lossless.Fast):
            if values.itemsize > 2 and self.exact.packs(values.dtype):
                encoding, payload = self.exact.pack(values, (offset, scale or 1.0))
                # Codes that are finer than the floats cannot be found again, but blosc2 has them.
                if len(payload) <= 1.1 * codes.nbytes + 64:
                    return encoding, payload
        store = self.exact.store if isinstance(self.exact, lossless.Fixed) else lossless.FAST.store
        return coded.pack(values, codes, patches, store, offset, scale)

    def _misses(self, values: Array, rounded: Array) -> Array:
        """Return a mask of the values that are not finite, or that moved by more than the bound."""
        bound, wanted = self.bound, plain.cast(values, _FLOAT64)
        limit: float | Array = bound.absolute
        if bound.of_range:
            low, high = _finite_range(wanted)
            limit += (high / 2 - low / 2) * (2 * bound.of_range)
        if bound.clip is not None:
            np.clip(wanted, *bound.clip, out=wanted)
        error = plain.cast(rounded, _FLOAT64)
        error -= wanted
        if bound.relative:
            np.abs(wanted, out=wanted)
            wanted *= bound.relative
            limit = np.add(wanted, limit, out=wanted)
        missed: Array = ~((np.abs(error, out=error) <= limit) & np.isfinite(values))
        return missed

    def _refuse(self, values: Array, outside: Array, low: float, high: float, advice: str) -> None:
        if outside.any():
            raise ValueError(
                f"the codec {self!r} cannot hold the value {values[outside.argmax()]} within its "
                f"bound: it holds {low:g} to {high:g}. {advice}"
            )


class SmallFloat(Lossy):
    """Rounds to the nearest float of 16 or 8 bits."""

    def __init__(self, name: str, format: Any = None) -> None:
        super().__init__(name, format=format)
        if name == "float8":
            name = one_of("e3m4" if format is None else format, "format", ("e3m4", "e4m3", "e5m2"))
        kind, bits, exponent, self._largest = _FLOATS[name]
        self._type = coded.code_type(kind)
        self.bound = Bound(absolute=2.0 ** (exponent - bits - 1), relative=2.0 ** -(bits + 1))

    def _round(self, values: Array) -> Encoded:
        native = values.astype(f"f{max(values.itemsize, 4)}", copy=False)
        codes = native.astype(self._type)
        wider = "a format with more exponent bits" if self.name == "float8" else "keepbits="
        overflowed = np.isfinite(native) & ~np.isfinite(codes)
        self._refuse(
            values, overflowed, -self._largest, self._largest, f"Scale the data, or use {wider}"
        )
        return self._pack(values, codes)


class Integers(Lossy):
    """Stores ``(x - offset) / scale`` as a small integer."""

    def __init__(
        self, name: str, scale: Any = None, offset: Any = None, saturate: Any = None
    ) -> None:
        if saturate not in (None, True, False):
            raise TypeError(f"saturate must be True or False, not {saturate!r}")
        scale = None if scale is None else real_number(scale, "scale")
        offset = None if offset is None else real_number(offset, "offset", positive=False)
        if saturate and (scale, offset) != (None, None):
            raise ValueError("saturate=True is a plain cast: it takes no scale or offset")
        if scale is None and offset is not None:
            raise ValueError("offset needs a scale: give both, or neither to have them chosen")
        super().__init__(name, scale=scale, offset=offset, saturate=True if saturate else None)
        self._type = coded.code_type(name)
        self._low, self._high = np.iinfo(name).min, np.iinfo(name).max
        self._scale, self._offset = scale, offset or 0.0
        if saturate:
            self.bound = Bound(absolute=1.0, clip=(self._low, self._high))
        elif scale is None:
            self.bound = Bound(of_range=0.5 / (self._high - self._low))
        else:
            self.bound = Bound(absolute=scale / 2)

    def _round(self, values: Array) -> Encoded:
        work = plain.cast(values, _FLOAT64)
        finite = np.isfinite(work)
        if self.bound.clip is not None:
            return self._pack(values, self._cast(np.trunc(work, out=work), finite))
        scale, offset = (self._scale, self._offset) if self._scale else self._fit(work)
        work -= offset
        work /= scale
        if self._scale:
            self._refuse(
                values,
                finite & ((work < self._low - 0.5) | (work > self._high + 0.5)),
                offset + self._low * scale,
                offset + self._high * scale,
                "Change scale and offset, or leave them out to have them chosen",
            )
        return self._pack(values, self._cast(np.rint(work, out=work), finite), offset, scale)

    def _cast(self, work: Array, finite: Array) -> Array:
        np.copyto(work, 0, where=~finite)
        return plain.cast(np.clip(work, self._low, self._high, out=work), self._type)

    def _fit(self, values: Array) -> tuple[float, float]:
        """Return the scale and offset that spread the codes over a tile's values."""
        (low, high), steps = _finite_range(values), self._high - self._low
        if high - low <= steps and low.is_integer() and not (np.floor(values) < values).any():
            return 1.0, low - self._low  # whole numbers that fit need not move at all
        scale = (high / steps - low / steps) or 1.0
        return scale, low - self._low * scale


class Threshold(Lossy):
    """Keeps the sign of each value that reaches the threshold, and makes the others zero."""

    def __init__(self, name: str, threshold: Any = None) -> None:
        threshold = None if threshold is None else real_number(threshold, "threshold")
        super().__init__(name, threshold=threshold)
        self._threshold = threshold or 1e-3
        self.bound = Bound(absolute=self._threshold, clip=(-self._threshold, self._threshold))

    def _round(self, values: Array) -> Encoded:
        level = self._threshold
        codes = (values >= level).view(np.int8) - (values <= -level).view(np.int8)
        return self._pack(values, codes, scale=level)


class KeepBits(Lossy):
    """Rounds to the nearest float with `keepbits` bits after the point, then encodes exactly."""

    def __init__(self, exact: Codec, keepbits: Any) -> None:
        self._bits = whole_number(keepbits, "keepbits", 0, 52)
        super().__init__(exact.name, **exact.parameters, keepbits=self._bits)
        self._exact = exact
        self.bound = Bound(relative=2.0 ** -(self._bits + 1))

    def _round(self, values: Array) -> Encoded:
        native = values.astype(values.dtype.newbyteorder("="), copy=False)
        info = np.finfo(native.dtype)
        dropped = info.nmant - self._bits
        if dropped <= 0:
            return self.exact.encode(values)
        bits = native.view(f"u{native.itemsize}")
        result = (bits >> dropped) & 1  # ties go to even
        result += bits
        result += (1 << dropped - 1) - 1
        result >>= dropped
        result <<= dropped
        rounded = result.view(native.dtype)
        # Subnormals would miss a relative bound, and the largest floats would round to infinity.
        normal = np.isfinite(native) & (np.abs(native) >= info.tiny) & np.isfinite(rounded)
        np.copyto(result, bits, where=~normal)
        return self.exact.encode(rounded.astype(values.dtype, copy=False))


class AbsoluteError(Lossy):
    """Rounds to the nearest multiple of a power of two.

    Such multiples are exact and end in zero bits, so they stay small when they are encoded again
    without loss, as after a write or in a file.
    """

    def __init__(self, exact: Codec, abs_error: Any) -> None:
        abs_error = real_number(abs_error, "abs_error")
        super().__init__(exact.name, **exact.parameters, abs_error=abs_error)
        self._exact = exact
        self._step = math.ldexp(1.0, min(math.frexp(abs_error)[1], 1023))
        self.bound = Bound(absolute=abs_error)

    def _round(self, values: Array) -> Encoded:
        work = plain.cast(values, _FLOAT64)
        work /= self._step
        np.rint(work, out=work)
        if isinstance(self.exact, lossless.Adaptive):
            low, high = _finite_range(work)
            for kind in map(coded.code_type, ("uint8", "uint16", "uint32")):
                if high - low <= np.iinfo(kind).max and kind.itemsize <= values.itemsize:
                    work -= low
                    np.copyto(work, 0, where=~np.isfinite(work))
                    return self._pack(values, plain.cast(work, kind), low * self._step, self._step)
        rounded = (work * self._step).astype(values.dtype)
        np.copyto(rounded, values, where=~np.isfinite(rounded))
        return self.exact.encode(rounded)


class Quantize(AbsoluteError):
    """Rounds likewise, and stores the steps between neighbours where that saves much more."""

    #: The elements in a block of steps, which is the least that a read decodes.
    _BLOCK = 1 << 14

    def __init__(self, name: str, tolerance: Any = None) -> None:
        tolerance = None if tolerance is None else real_number(tolerance, "tolerance")
        super().__init__(lossless.FAST, tolerance or 1e-3)
        Codec.__init__(self, name, tolerance=tolerance)

    @property
    def in_files(self) -> Codec:
        return lossless.SMALL

    def _store(
        self,
        values: Array,
        codes: Array,
        patches: coded.Patches | None,
        offset: float,
        scale: float | None,
    ) -> Encoded:
        def store(stream: Array, filter: str | None) -> Encoded:
            return lossless.SMALL.store(stream, filter or plain.STEPS, self._BLOCK)

        packed = super()._store(values, codes, patches, offset, scale)
        if len(packed[1]) < values.nbytes // 64:
            return packed
        steps = coded.pack(values, codes, patches, store, offset, scale)
        return steps if len(steps[1]) < 0.85 * len(packed[1]) else packed
