"""What ND4J's two formats share: its dtypes, and the shapeInfo that describes an array."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from duckdarray._base import BYTE, Array, DType, Shape
from duckdarray._io import dtypes
from duckdarray._layout import Layout

MAX_RANK = 32
_EMPTY, _UNSIGNED = 8, 1 << 23
_ORDERS = (ord("c"), ord("f"))


class Malformed(Exception):
    """The data is not what ND4J writes. The caller adds the name of the file."""


class Kind(NamedTuple):
    """One dtype, under each of its names."""

    numpy: str
    stream: str
    flat: int
    #: Its bits in shapeInfo.
    flag: int

    @property
    def dtype(self) -> DType:
        return dtypes.extension(self.numpy) if self.numpy == "bfloat16" else np.dtype(self.numpy)


KINDS = (
    Kind("float64", "DOUBLE", 6, 1 << 14),
    Kind("float32", "FLOAT", 5, 1 << 13),
    Kind("float16", "HALF", 3, 1 << 12),
    Kind("int64", "LONG", 10, 1 << 18),
    Kind("int32", "INT", 9, 1 << 17),
    Kind("int16", "SHORT", 8, 1 << 16),
    Kind("uint8", "UBYTE", 11, 1 << 15 | _UNSIGNED),
    Kind("int8", "BYTE", 7, 1 << 15),
    Kind("bool", "BOOL", 1, 1 << 19),
    Kind("bfloat16", "BFLOAT16", 17, 1 << 11),
    Kind("uint16", "UINT16", 12, 1 << 16 | _UNSIGNED),
    Kind("uint32", "UINT32", 13, 1 << 17 | _UNSIGNED),
    Kind("uint64", "UINT64", 14, 1 << 18 | _UNSIGNED),
)
#: These kinds are in the order of ND4J's own enumeration, whose later members have moved.
NUMBERED = KINDS[:9]
#: All that ND4J had before MIXED_DATA_TYPES.
EARLY = KINDS[:5]
_TYPE_BITS = sum({kind.flag & ~_UNSIGNED for kind in KINDS}) | _UNSIGNED


def kind_of(dtype: DType) -> Kind:
    for kind in KINDS:
        if kind.numpy == dtype.name:
            return kind
    names = ", ".join(kind.numpy for kind in KINDS)
    raise TypeError(f"ND4J has no dtype like {dtype}; it has {names}")


def from_bytes(data: bytes | Array, dtype: DType, byteorder: str) -> Array:
    """Return native elements, in new memory."""
    bits = np.frombuffer(data, f"{byteorder}u{dtype.itemsize}")
    values: Array = bits != 0 if dtype.kind == "b" else bits.astype(f"=u{dtype.itemsize}")
    return values.view(dtype)


def to_bytes(flat: Array, byteorder: str) -> Array:
    """Return the elements' bits in a byte order, as unsigned integers."""
    bits = flat.view(f"{flat.dtype.byteorder}u{flat.itemsize}")
    return bits.astype(f"{byteorder}u{flat.itemsize}", copy=False)


class ShapeInfo(NamedTuple):
    shape: Shape
    #: In elements.
    strides: Shape
    flags: int

    @staticmethod
    def parse(words: Sequence[int]) -> "ShapeInfo":
        rank = words[0] if words else -1
        lengths = (4, 6) if rank == 0 else (2 * rank + 4,)
        if not 0 <= rank <= MAX_RANK or len(words) not in lengths or words[-1] not in _ORDERS:
            raise Malformed("its shapeInfo is not valid")
        shape, strides = tuple(words[1 : 1 + rank]), tuple(words[1 + rank : 1 + 2 * rank])
        if any(n < 0 for n in shape) or math.prod([n or 1 for n in shape]) >= 1 << 59:
            raise Malformed(f"no array has the shape {shape}")
        if words[-3] & _EMPTY and rank == 0:
            shape, strides = (0,), (1,)
        return ShapeInfo(shape, strides, words[-3])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def kind(self) -> Kind | None:
        return next((kind for kind in KINDS if kind.flag == self.flags & _TYPE_BITS), None)

    def layout(self, dtype: DType, count: int) -> Layout:
        """Return the array's place in a buffer of `count` elements."""
        if self.size == 0:
            return Layout.packed(self.shape, dtype)
        pairs = zip(self.shape, self.strides, strict=True)
        strides = tuple([dtype.itemsize * (stride if n > 1 else 1) for n, stride in pairs])
        layout = Layout(0, self.shape, strides, dtype)
        start, stop = layout.span()
        if start < 0 or stop > count * dtype.itemsize or self.size > count:
            raise Malformed(
                f"shape {self.shape} with strides {self.strides} does not fit {count:,} elements"
            )
        return layout


def is_fortran(layout: Layout, order: str) -> bool:
    """Resolve the `order` of a writer: "A" keeps an array in F order if it is in that only."""
    if order not in ("A", "C", "F"):
        raise ValueError(f"order must be 'A', 'C' or 'F', not {order!r}")
    backwards = tuple(reversed(range(len(layout.shape))))
    return order == "F" or (order == "A" and not layout.is_packed() and layout.is_packed(backwards))


def shape_info(shape: Shape, fortran: bool, kind: Kind | None) -> list[int]:
    """Return the words for a packed array. The early eras, with no `kind`, have no flags."""
    if len(shape) > MAX_RANK:
        raise ValueError(f"ND4J has at most {MAX_RANK} dimensions, and this has {len(shape)}")
    axes = tuple(range(len(shape)))
    strides = Layout.packed(shape, BYTE, axes[::-1] if fortran else axes).strides
    if len(shape) == 2 and 1 in shape:  # ND4J's convention for vectors
        strides = (1, 1)
    flags = 0 if kind is None else kind.flag | (_EMPTY if 0 in shape else 0)
    return [len(shape), *shape, *strides, flags, 1, ord("f" if fortran else "c")]
