"""``dk.save``, ``dk.load`` and ``dk.open``."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Literal, Unpack

from duckdarray._array import DuckArray, refer_to_files, unlabelled, wrap
from duckdarray._base import one_of, scoped
from duckdarray._base.hints import ArrayLike, CodecParameters, DTypeLike, Shaped
from duckdarray._codecs import get_codec, requested_codec
from duckdarray._engine import copy
from duckdarray._functions.conversion import imported, refuse_container, store
from duckdarray._io import dtypes
from duckdarray._io.atomic import replacing
from duckdarray._io.disk import Path, is_path
from duckdarray._layout import copy_order
from duckdarray._memory import events
from duckdarray._storage import OpenArray, View


@contextmanager
def running(name: str, source: View | None = None) -> Iterator[None]:
    """Give the progress bar a name, and keep to this thread if `source` must."""
    alone = scoped(threads=1) if source and source.facts.one_thread else nullcontext()
    with events.naming(name), alone:
        yield


def view_to_write(array: Any, masked: Any = None) -> View:
    """Return any array-like for one pass. Other threads' writes reach only a dense one."""
    if not isinstance(array := unlabelled(array), DuckArray):
        refuse_container(array, "a file")
        if (source := imported(array, masked)) is not None:
            return source
        array = store(array, "dense", masked=masked)
    dtypes.check_storable(array.dtype)
    view: View = array._view()
    is_shared = view.memory is not None or (view.size and view.buffer.snapshot(view.layout) is None)
    return view if is_shared else view.snapshot()


def checked_path(path: Any, function: str) -> str:
    if not is_path(path):
        raise TypeError(f"the first argument of {function} is a path, not {type(path).__name__}")
    return os.fsdecode(path)


def save(
    path: Path,
    a: ArrayLike | Shaped,
    codec: str | None = None,
    *,
    masked: Any = None,
    attrs: Mapping[str, Any] | None = None,
    **parameters: Unpack[CodecParameters],
) -> None:
    """Write an array, tile by tile, to a ``.b2nd`` file with checksums that blosc2 also reads.

    The path holds the whole old file until it holds the whole new one, synced to disk.

    Parameters
    ----------
    path : str or path-like
        Used as it is. One that ends in ``.npy`` gets NumPy's format, which takes no codec.
        The suffix of any other format, such as ``.tif``, earns a warning.
    a : array_like
        Of a view, only its own elements are written.
    codec : str, optional
        By default the array's own, or else the ``codec`` option. A lossy one rounds what is saved.
    masked : scalar, optional
        What to put in place of masked elements, such as a netCDF variable's. Without it they
        raise TypeError.
    attrs : dict, optional
        Plain data to keep with the array, such as units. By default a DuckArray's own ``attrs``.
    **parameters
        The codec's parameters.

    Raises
    ------
    TypeError
        If `a` holds Python objects.
    OSError
        If the file cannot be written. The path then holds the old one.

    Examples
    --------
    >>> dk.save("a.b2nd", np.arange(1000), "zstd", attrs={"units": "m"})
    """
    from duckdarray._functions.files.writing import notes_for
    from duckdarray._io import npy, other_formats
    from duckdarray._io.b2nd import writer

    name = checked_path(path, "save")
    notes, view = notes_for(name, a, attrs), view_to_write(a, masked)
    chosen = requested_codec(codec, dict(parameters), view.codec)
    with running("save", view):
        if not name.endswith(".npy"):
            other_formats.warn_if_misnamed(name)
            writer.save(name, view, chosen, notes, keep_sparse=isinstance(a, DuckArray))
        elif chosen is not None:
            raise ValueError(f"{name!r} would be a .npy file, which takes no codec; use .b2nd")
        else:
            with replacing(name) as file:
                npy.write(file, view)


def load(
    path: "Path | Iterable[Path]",
    codec: str | None = None,
    *,
    verify: bool = True,
    name: str | int | None = None,
    masked: Any = None,
    join: Literal["stack", "concatenate"] | None = None,
    axis: int = 0,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Read a file that :func:`open` reads into compressed memory. A sparse array stays sparse.

    Parameters
    ----------
    path : str or path-like
        The contents tell the format, and the suffix does not matter.
    codec : str, optional
        By default the one that was saved, or else the ``codec`` option.
    verify : bool
        False reads a file of ours as a plain ``.b2nd``, with no checksums and none of our
        metadata. That is for a file which another program has changed on purpose.
    name, masked, join, axis
        As for :func:`open`.
    **parameters
        The codec's parameters.

    Raises
    ------
    CorruptDataError
        If the file is damaged, truncated or in another format.
    FormatVersionError
        If it comes from a newer duckdarray.

    Examples
    --------
    >>> np.save("a.npy", np.arange(1000))
    >>> dk.load("a.npy").storage
    'compressed'
    """
    from duckdarray._functions.files import reading, writing
    from duckdarray._io import opening

    for keyword in {"mode", "mmap_mode", "allow_pickle"} & parameters.keys():
        raise TypeError(
            f"load takes no {keyword}: duckdarray.open leaves an array on disk, and only "
            "numpy.load unpickles"
        )
    sources = [checked_path(x, "load") for x in reading.listed(path, join, axis)]
    with running("load"):
        contents = None if join else opening.contents_of(sources[0], verify=verify)
        if name is None and isinstance(contents, OpenArray):
            view = opening.load(contents, requested_codec(codec, dict(parameters), contents.codec))
            return writing.with_attrs(wrap(view), getattr(contents, "attrs", {}), may_change=True)
        if contents is None:
            view, attrs = reading.opened(sources, name, masked, join, axis, verify)
        else:
            view, attrs = opening.described(contents, name, masked)
        chosen = requested_codec(codec, dict(parameters), None) or get_codec()
        view = copy(view, copy_order(view.layout), "compressed", codec=chosen)
        return writing.with_attrs(wrap(view), attrs, may_change=True)


def open(
    path: Any,
    mode: Literal["r", "c", "r+", "w", "x"] = "r",
    *,
    verify: bool = True,
    name: str | int | None = None,
    masked: Any = None,
    join: Literal["stack", "concatenate"] | None = None,
    axis: int = 0,
    pickle: Literal["data", "path"] = "data",
    shape: int | Sequence[int] | None = None,
    dtype: DTypeLike = None,
    codec: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    **parameters: Unpack[CodecParameters],
) -> DuckArray:
    """Return an array that reads a file, or another library's array, on demand in bounded memory.

    A read raises CorruptDataError if the file's size or modification time has changed. The file
    closes when no array needs it.

    Parameters
    ----------
    path : path-like, array or iterable
        A ``.b2nd``, ``.npy``, ``.npz``, HDF5, netCDF, zarr, TIFF or NIfTI file; or any object with
        ``shape``, ``dtype`` and ``__getitem__``; or, with `join`, several of these.
    mode : {"r", "c", "r+", "w", "x"}
        "r" is read-only. With "c" the array can be written, and the file stays as it is. With the
        others, writes go to a ``.b2nd`` or ``.npy``: "r+" opens one, "w" replaces any with zeros,
        and "x" makes one that must be new. See :meth:`DuckArray.flush` and
        :meth:`DuckArray.append`.
    verify : bool
        As for :func:`load`.
    name : str or int, optional
        Picks the array, where a file has several. A TIFF's series have numbers.
    masked : scalar, optional
        What to put in place of masked elements, such as a netCDF variable's. By default floats get
        NaN, and reading any other raises TypeError. NaN makes floats of integers.
    join : {"stack", "concatenate"}, optional
        Makes one array of many, as NumPy's function of that name does. They must have one dtype.
    axis : int
        The axis for `join`.
    pickle : {"data", "path"}
        What a pickle of the array, or of a view, holds. Loading one that holds the path opens the
        file again, and raises CorruptDataError if it has changed.
    shape, dtype
        For "w" and "x". There may be 0 rows. The default dtype is float64.
    codec, attrs, **parameters
        For the modes that write to a ``.b2nd``. A lossy codec rounds all that the array is given.

    Raises
    ------
    CorruptDataError
        If the file is damaged, truncated or in another format.
    ImportError
        If the format's library is missing. The message names the extra to install.
    ValueError
        If `name` picks no array, or a file does not fit the others.

    Examples
    --------
    >>> import numpy as np, duckdarray as dk
    >>> dk.open([np.zeros(3), np.ones(3)], join="stack").mean(axis=1).tolist()
    [0.0, 1.0]
    """
    from duckdarray._functions.files import reading, writing
    from duckdarray._io import opening

    by_path = one_of(pickle, "pickle", ("data", "path")) == "path"
    if by_path and mode != "r":
        raise ValueError("pickle='path' is for mode='r': the file would lack what is written")
    settings: dict[str, Any] = {
        "shape": shape,
        "dtype": dtype,
        "codec": codec,
        "attrs": attrs,
        **parameters,
    }
    if writing.writes(mode, settings, verify=verify):
        if axis != 0 or any(value is not None for value in (name, masked, join)):
            raise TypeError(
                f"name, masked, join and axis are for reading: {mode=} takes one .b2nd or .npy"
            )
        return writing.open_for_writing(checked_path(path, "open"), mode, **settings)
    writeable, sources = mode == "c", reading.listed(path, join, axis)
    stamps = reading.stamps_of(sources) if by_path else None  # first, so that a change is noticed
    view, found = reading.opened(sources, name, masked, join, axis, verify)
    array = wrap(opening.writeable(view) if writeable else view)
    if view.facts.writeable:  # it was loaded, so its storage would refuse no write
        array._layout, array._writeable = view.layout, writeable
    if stamps is not None:
        arguments = {"verify": verify, "name": name, "masked": masked, "join": join, "axis": axis}
        refer_to_files(view.buffer, stamps, arguments)
    return writing.with_attrs(array, found, may_change=writeable)
