"""Other libraries' chunked arrays, read along their own chunks."""

import numbers
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import unmasked
from duckdarray._base import Array, Box, Shape
from duckdarray._engine import computed
from duckdarray._layout import box_shape
from duckdarray._storage import ChunkGroups, View, is_streamable


def _lengths(value: Any) -> Shape | None:
    if isinstance(value, tuple) and all(isinstance(n, numbers.Integral) for n in value):
        return tuple(map(int, value))
    return None


def _unit(source: Any, packages: set[str], ndim: int) -> Shape | None:
    """Return the shape of the smallest part that `source` can decode, if it is chunked."""
    chunks = _lengths(getattr(source, "chunks", None))
    if "blosc2" in packages:
        return _lengths(getattr(source, "blocks", None)) or chunks
    return (1,) * ndim if chunks is None and "h5py" in packages else chunks


def chunked_view(source: Any) -> View | None:
    """Return a lazy view of a blosc2, zarr or h5py array, to be copied at once; or else None."""
    if not hasattr(source, "chunks") or not hasattr(source, "__getitem__"):
        return None
    shape, dtype = _lengths(getattr(source, "shape", None)), getattr(source, "dtype", None)
    if not shape or 0 in shape or not isinstance(dtype, np.dtype):
        return None
    packages = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    unit = _unit(source, packages, len(shape))
    if unit is None or len(unit) != len(shape) or not is_streamable(dtype):
        return None
    # The axes of a dtype such as "(3,)f8" follow the source's own, which alone can be sliced.
    ndim, items = len(shape), np.empty(0, dtype)
    shape, unit, dtype = shape + items.shape[1:], unit + items.shape[1:], items.dtype

    if "blosc2" in packages and len(getattr(source, "_where_args", ())) == 1:
        raise ValueError(
            "a filtered or sorted blosc2 expression does not know its own shape: pass its compute()"
        )

    def read(box: Box) -> Array:
        found: Any = np.asarray(unmasked(source[box[:ndim]]), dtype)
        values: Array = np.asarray(found[(..., *box[ndim:])], order="C")
        if values.shape != box_shape(box):
            raise ValueError(
                f"a slice of this {type(source).__name__} has shape {values.shape}, where its own "
                f"shape, {shape}, promises {box_shape(box)}"
            )
        return values

    groups = ChunkGroups(shape, dtype, unit, slack=1)
    view = computed(shape, dtype, (), partial(groups.read, read))
    # h5py holds its lock while it iterates over a group, so another thread would wait for ever.
    view.buffer.facts = view.facts._replace(one_thread=not packages & {"blosc2", "zarr"})
    return view
