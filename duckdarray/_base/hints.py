"""The types of public arguments."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypedDict

import numpy.typing as npt

ArrayLike: TypeAlias = npt.ArrayLike
DTypeLike: TypeAlias = npt.DTypeLike | None
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
ManyAxes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
Order: TypeAlias = Literal["K", "A", "C", "F"] | None
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "same_value", "unsafe"]
Device: TypeAlias = Literal["cpu"] | None
SortKind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"] | None
Fields: TypeAlias = str | Sequence[str] | None
ClipMode: TypeAlias = Literal["raise", "wrap", "clip"]

StorageName: TypeAlias = Literal["dense", "compressed", "sparse"]
StorageChoice: TypeAlias = Literal["dense", "compressed", "sparse", "auto"]
Fallback: TypeAlias = Literal["warn", "raise", "allow"]
#: Bytes, or text such as ``"2GB"``.
ByteCount: TypeAlias = int | float | str


class Shaped(Protocol):
    """Another library's array that NumPy may not take, such as a sparse matrix."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...


class CodecParameters(TypedDict, total=False):
    """What the built-in codecs take."""

    level: int | None
    filters: str | None
    keepbits: int | None
    abs_error: float | None
    tolerance: float
    format: str
    scale: float | None
    offset: float | None
    saturate: bool
    threshold: float


class Placing(CodecParameters, total=False):
    """What every creation function takes beyond NumPy's arguments."""

    storage: StorageChoice | None
    codec: str | None


class Masking(TypedDict, total=False):
    where: ArrayLike


class Spread(Masking, total=False):
    mean: ArrayLike


class Joining(TypedDict, total=False):
    dtype: DTypeLike
    casting: Casting


class UfuncKeywords(Masking, Joining, total=False):
    order: Order
    subok: bool
    signature: Any
    axes: Any


class CallKeywords(UfuncKeywords, total=False):
    out: Any
    axis: int
    keepdims: bool


class OptionChanges(TypedDict, total=False):
    """The keywords of ``options``."""

    storage: StorageChoice
    codec: str
    tile_bytes: ByteCount
    large_tile_bytes: ByteCount
    threads: int
    fuse: bool
    work_bytes: ByteCount
    memory_bytes: ByteCount
    max_dense_bytes: ByteCount
    fallback: Fallback
    progress: bool
    small_results: Literal["duckarray", "ndarray"]
    writeable_copies: bool
