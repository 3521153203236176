"""What a dtype allows a storage to do with its bytes."""

from typing import TYPE_CHECKING

from duckdarray._base import Array, DType
from duckdarray._layout import Layout

if TYPE_CHECKING:
    from duckdarray._storage.base import Storage


class Unstreamable(Exception):
    """A call has no streamed form for these arguments, so the dispatcher takes the fallback.

    Raise it before anything is written.
    """


def is_streamable(dtype: DType) -> bool:
    """Tell whether elements are plain bytes. Object and StringDType arrays hold pointers."""
    return not dtype.hasobject and dtype.itemsize > 0


def streamable(dtype: DType) -> DType:
    """Return a result's dtype, unless its elements are not plain bytes."""
    if not is_streamable(dtype):
        raise Unstreamable
    return dtype


def has_gaps(dtype: DType) -> bool:
    """Tell whether a structured dtype skips bytes, which another view may own."""
    if not dtype.names:
        return False
    fields = [dtype[name] for name in dtype.names]
    covered = sum(field.itemsize for field in fields)
    return covered != dtype.itemsize or any(has_gaps(field.base) for field in fields)


def write_fields(storage: "Storage", layout: Layout, values: Array) -> None:
    """Write a layout, leaving any gaps in its records as they are."""
    if not has_gaps(layout.dtype):
        storage.write(layout, values)
        return
    for name, (dtype, offset, *_) in (layout.dtype.fields or {}).items():
        if (field := layout.field(dtype, offset)).nbytes:
            write_fields(storage, field, values[name])
