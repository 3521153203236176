"""What every codec has, and how a lossy one states its error."""

import dataclasses
import math
import numbers
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from duckdarray._base import Array, DType
from duckdarray._codecs import chunks

#: The name of a tile's encoding, and its payload.
Encoded: TypeAlias = tuple[str, bytes]


@dataclasses.dataclass(frozen=True, slots=True)
class Bound:
    """The most that a lossy codec moves a finite value ``x``: the sum of these terms.

    Attributes
    ----------
    absolute : float
        A fixed amount.
    relative : float
        A fraction of ``abs(x)``.
    of_range : float
        A fraction of the distance between the array's least and greatest finite values.
    clip : tuple of float, optional
        Limits. A value outside them also moves by its distance from the nearer one.

    Examples
    --------
    >>> dk.Bound(absolute=0.5, relative=0.25).limit([0, 2]).tolist()
    [0.5, 1.0]
    """

    absolute: float = 0.0
    relative: float = 0.0
    of_range: float = 0.0
    clip: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not all(0 <= term < math.inf for term in (self.absolute, self.relative, self.of_range)):
            raise ValueError(f"the terms of a bound must be finite and not negative: {self!r}")

    def limit(self, x: Any) -> Array:
        """Return the largest error allowed for each element of `x`.

        Parameters
        ----------
        x : array_like
            Real values, as they were before rounding.

        Raises
        ------
        TypeError
            If they are complex.
        """
        values = np.asarray(x)
        if values.dtype.kind == "c":
            raise TypeError("a bound applies to the parts of complex numbers: view them as floats")
        with np.errstate(all="ignore"):
            values = values.astype(np.float64, copy=False)
            finite = np.isfinite(values)
            limit = np.abs(values) * self.relative + self.absolute
            if self.of_range and finite.any():
                low, high = values[finite].min(), values[finite].max()
                limit += (high / 2 - low / 2) * (2 * self.of_range)  # the range may overflow
            if self.clip is not None:
                limit += np.abs(values - np.clip(values, *self.clip))
        return np.where(finite, limit, 0.0)

    def __str__(self) -> str:
        terms = ((self.relative, " * |x|"), (self.of_range, " * range"), (self.absolute, ""))
        text = " + ".join(f"{size:.3g}{unit}" for size, unit in terms if size) or "0"
        if self.clip is not None:
            text += f", after clipping to [{self.clip[0]:g}, {self.clip[1]:g}]"
        return text


class Codec(ABC):
    """A way to encode tiles. Instances are immutable and shared between threads."""

    name: str
    #: How far `encode` may move a value. None means that every bit is kept.
    bound: Bound | None = None
    #: Whether `encode` takes a tile in its own shape, and not only flat.
    takes_shape = False

    def __init__(self, name: str, **parameters: Any) -> None:
        self.name = name
        self._parameters = {key: value for key, value in parameters.items() if value is not None}

    @property
    def lossy(self) -> bool:
        return self.bound is not None

    @property
    def parameters(self) -> dict[str, Any]:
        """Plain data such that ``get_codec(name, **parameters)`` gives this codec again."""
        return self._parameters.copy()

    @property
    def exact(self) -> "Codec":
        """The lossless codec for later writes and results."""
        return self

    @property
    def in_files(self) -> "Codec":
        """The lossless codec whose settings the chunks of a file get."""
        return self.exact

    def check(self, dtype: DType) -> None:
        """Raise if this codec cannot serve `dtype`."""
        if dtype.hasobject:
            raise TypeError(f"dtype {dtype} holds references to Python objects: keep it dense")

    @abstractmethod
    def encode(self, values: Array) -> Encoded:
        """Encode a contiguous, non-empty 1-D array, which is left as it is."""

    def blosc2_parameters(self, dtype: DType) -> dict[str, Any]:
        """Return the ``cparams`` nearest to this lossless codec, for a standard ``.b2nd`` file."""
        return chunks.standard_parameters("zstd", 3, "shuffle", dtype.itemsize)

    def packs(self, dtype: DType) -> bool:
        """Tell whether tiles of `dtype` are usually bit-packed."""
        return False

    def block_length(self, itemsize: int) -> int:
        """Return about how many elements a blosc2 block should have."""
        return chunks.block_length("zstd", itemsize)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Codec):
            return NotImplemented
        return (self.name, self._parameters) == (other.name, other._parameters)

    def __hash__(self) -> int:
        return hash((self.name, *sorted(self._parameters.items())))

    def __repr__(self) -> str:
        return label(self.name, self._parameters)


def label(name: str, parameters: dict[str, Any]) -> str:
    """Return a text such as ``zstd(level=9)``."""
    settings = ", ".join(f"{key}={value!r}" for key, value in parameters.items())
    return f"{name}({settings})" if settings else name


def whole_number(value: Any, name: str, low: int, high: int) -> int:
    """Return a parameter as an int, or raise an error that states its limits."""
    problem = f"{name} must be a whole number from {low} to {high}, not {value!r}"
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(problem)
    if not low <= int(value) <= high:
        raise ValueError(problem)
    return int(value)


def real_number(value: Any, name: str, *, positive: bool = True) -> float:
    """Return a parameter as a finite float."""
    problem = f"{name} must be a finite number{' above 0' if positive else ''}, not {value!r}"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(problem)
    if not math.isfinite(value) or (positive and float(value) <= 0):
        raise ValueError(problem)
    return float(value)
