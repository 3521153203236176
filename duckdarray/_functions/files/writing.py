"""``dk.open`` in the modes that write to the file, and the ``attrs`` that files keep."""

import os
from contextlib import suppress
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, ReadOnlyAttrs, wrap
from duckdarray._base import one_of
from duckdarray._codecs import Codec, get_codec, requested_codec
from duckdarray._io import attributes, dtypes, limits, npy_updating, opening, other_formats
from duckdarray._io.b2nd import frame, updating, writer
from duckdarray._io.writable import WritableFile
from duckdarray._memory import allocator


def writes(mode: str, settings: dict[str, Any], *, verify: bool) -> bool:
    """Tell whether `mode` writes to the file, and refuse what does not go with it."""
    if one_of(mode, "mode", ("r", "c", "r+", "w", "x")) in ("r", "c"):
        for key in [key for key, value in settings.items() if value is not None]:
            raise TypeError(f"open takes no {key!r} with mode={mode!r}")
        return False
    if not verify:
        raise ValueError("verify=False is for reading: writing needs the file's checksums")
    return True


def _check_codec(name: str, is_npy: bool, codec: Codec | None, attrs: Any) -> None:
    if is_npy and (codec is not None or attrs):
        raise ValueError(f"{name!r} is a .npy file, which takes no codec and no attrs; use .b2nd")
    if codec is not None and codec.bound is not None and codec.bound.of_range:
        raise ValueError(f"the codec {codec!r} cannot know the range of later writes: give scale=")


def _create(name: str, mode: str, shape: Any, dtype: Any, codec: Codec | None, attrs: Any) -> None:
    if shape is None:
        raise TypeError(f"mode={mode!r} makes a new file, and needs shape=; it may have 0 rows")
    shape, dtype = np.empty(shape, "V0").shape, np.dtype(dtype)
    shape, dtype = (*shape, *dtype.shape), dtype.base
    dtypes.check_storable(dtype)
    limits.check_size(shape, dtype)
    _check_codec(name, is_npy := name.endswith(".npy"), codec, attrs)
    if not is_npy:
        (codec := codec or get_codec()).check(dtype)
        writer.check(shape, dtype, name)
        other_formats.warn_if_misnamed(name)
    if mode == "x":
        open(name, "xb").close()
    try:
        if codec is None:
            npy_updating.create(name, shape, dtype)
        else:
            updating.create(name, shape, dtype, codec, attrs)
    except BaseException:
        if mode == "x":
            with suppress(OSError):
                os.unlink(name)
        raise


def open_for_writing(
    name: str,
    mode: str,
    *,
    shape: Any = None,
    dtype: Any = None,
    codec: str | None = None,
    attrs: Any = None,
    **parameters: Any,
) -> DuckArray:
    chosen = requested_codec(codec, parameters, None)
    attrs = attributes.checked({} if attrs is None else attrs)
    if mode != "r+":
        _create(name, mode, shape, dtype, chosen, attrs)
    elif shape is not None or dtype is not None:
        raise TypeError("mode='r+' takes the shape and dtype from the file; 'w' makes a new one")
    file = WritableFile(name)
    try:
        if (kind := opening.format_of(file.opened)) not in ("b2nd", "npy"):
            raise ValueError(f"{name!r} is not a .b2nd or .npy file, so it cannot be written")
        _check_codec(name, kind == "npy", chosen, attrs)
        storage = (
            npy_updating.NpyInPlace(file) if kind == "npy" else updating.FileTable(file, chosen)
        )
    except BaseException:
        file.close()
        raise
    with allocator.using(allocator.HEAP):  # no workspace may end the array's life before its flush
        array = wrap(storage.view())
    storage.attrs.update(attrs)
    array._holder.attrs = ReadOnlyAttrs() if kind == "npy" else storage.attrs
    return array


def with_attrs(array: DuckArray, attrs: dict[str, Any], *, may_change: bool) -> DuckArray:
    """Give an array that was read the attrs of its file."""
    array._holder.attrs = attrs if may_change else ReadOnlyAttrs(attrs)
    return array


def notes_for(name: str, a: Any, attrs: Any) -> frame.Notes:
    """Return the metadata for ``dk.save``: `attrs`, or else the array's own."""
    if name.endswith(".npy"):
        _check_codec(name, True, None, attrs)
    elif attrs is None and isinstance(a, DuckArray):
        attrs = a.attrs
    return frame.Notes({}, {}, attributes.checked({} if attrs is None else attrs))
