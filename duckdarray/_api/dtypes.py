"""The standard's functions about data types, devices and what the namespace can do."""

from typing import Any, Unpack

import numpy as np

from duckdarray._api.entry import as_array, run
from duckdarray._array import DuckArray, from_ndarray, refuse_masked
from duckdarray._base import DType
from duckdarray._base.hints import (
    ArrayLike,
    Casting,
    CodecParameters,
    Device,
    DTypeLike,
    Order,
    StorageChoice,
)
from duckdarray._functions.conversion import check_device, store
from duckdarray._functions.placing import place_for

_STANDARD = (
    "bool",
    *[f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)],
    *("float32", "float64", "complex64", "complex128"),
)


def astype(
    x: ArrayLike,
    dtype: DTypeLike,
    /,
    *,
    copy: bool = True,
    device: Device = None,
    order: Order = "K",
    casting: Casting = "unsafe",
    subok: bool = True,
) -> DuckArray:
    """Return `x` cast to `dtype`. See :meth:`numpy.ndarray.astype`."""
    check_device(device)
    result: DuckArray = as_array(x).astype(dtype, order, casting, subok, copy)
    return result


def from_dlpack(
    x: Any,
    /,
    *,
    device: Device = None,
    copy: bool | None = None,
    storage: StorageChoice | None = None,
    codec: str | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return an array over the memory of another library's array, or a copy in `storage`."""
    check_device(device)
    if not isinstance(x, DuckArray):
        refuse_masked([x])
        x = from_ndarray(np.from_dlpack(x, device=device, copy=copy))
        copy = None if copy else copy
    place = place_for(storage, codec, parameters)
    if copy is False and place.storage not in (None, "auto", x.storage):
        raise BufferError(f"{place.storage} storage needs a copy, so copy=False cannot be met")
    return store(x[...], place, copy=copy)


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, (DuckArray, np.ndarray)) else value


def can_cast(from_: DTypeLike | ArrayLike, to: DTypeLike, casting: Casting = "safe") -> bool:
    """Tell whether one data type can be cast to another under the rule `casting`."""
    return np.can_cast(_dtype_of(from_), np.dtype(to), casting)


def isdtype(dtype: DType | type, kind: Any) -> bool:
    """Tell whether `dtype` is of a kind, such as ``"real floating"``, or of any in a tuple."""
    return np.isdtype(np.dtype(dtype) if isinstance(dtype, (str, type)) else dtype, kind)


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
    """Return the data type to which these promote."""
    result: DType = run(np.result_type, *map(_dtype_of, arrays_and_dtypes))
    return result


class FloatInfo:
    """The limits of a floating-point type. Attributes beyond these are ``numpy.finfo``'s."""

    def __init__(self, info: "np.finfo[Any]") -> None:
        self._info = info
        # The standard asks for Python floats, which cannot hold the limits of a long double.
        number: Any = float if info.bits <= 64 else info.dtype.type
        self.bits: int = info.bits
        self.dtype: DType = info.dtype
        self.eps: float = number(info.eps)
        self.max: float = number(info.max)
        self.min: float = number(info.min)
        self.smallest_normal: float = number(info.smallest_normal)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._info, name)

    def __repr__(self) -> str:
        return repr(self._info)


def finfo(dtype: DTypeLike | ArrayLike) -> FloatInfo:
    """Return the limits of a floating-point type, or of an array's."""
    return FloatInfo(np.finfo(_dtype_of(dtype)))


def iinfo(int_type: DTypeLike | ArrayLike) -> "np.iinfo[Any]":
    """Return the limits of an integer type, or of an array's."""
    return np.iinfo(_dtype_of(int_type))


class Info:
    """What the namespace can do, and its devices and data types."""

    def capabilities(self) -> dict[str, Any]:
        """Return the optional features of the standard, and whether each is present."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        """Return ``"cpu"``."""
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        """Return every device."""
        return ("cpu",)

    def default_dtypes(self, *, device: Device = None) -> dict[str, DType]:
        """Return the data type that each kind of value gets when none is named."""
        check_device(device)
        return {
            "real floating": np.dtype(np.float64),
            "complex floating": np.dtype(np.complex128),
            "integral": np.dtype(np.intp),
            "indexing": np.dtype(np.intp),
        }

    def dtypes(
        self, *, device: Device = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Return the standard's data types by name: all, or those of `kind`."""
        check_device(device)
        every = {name: np.dtype(name) for name in _STANDARD}
        return {name: x for name, x in every.items() if kind is None or isdtype(x, kind)}


def __array_namespace_info__() -> Info:
    """Return an object that describes the namespace."""
    return Info()
