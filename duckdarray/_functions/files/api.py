"""``dk.save``, ``dk.load`` and ``dk.open``."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from duckdarray._array import DuckArray, unmasked, wrap
from duckdarray._base import scoped
from duckdarray._codecs import requested_codec
from duckdarray._functions.conversion import imported, refuse_container, store, unlabelled
from duckdarray._io import dtypes
from duckdarray._io.atomic import replacing
from duckdarray._io.disk import Path, is_path
from duckdarray._memory import events
from duckdarray._storage import View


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
        if masked is not None:
            array = unmasked(array, masked)
        if (source := imported(array)) is not None:
            return source
        array = store(array, "dense")
    dtypes.check_storable(array.dtype)
    view: View = array._view()
    return view if view.memory is not None else view.snapshot()


def _checked_path(path: Any, function: str) -> str:
    if not is_path(path):
        raise TypeError(f"the first argument of {function} is a path, not {type(path).__name__}")
    return os.fsdecode(path)


def save(
    path: Path,
    a: Any,
    codec: str | None = None,
    *,
    masked: Any = None,
    attrs: Mapping[str, Any] | None = None,
    **parameters: Any,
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
    """
    from duckdarray._functions.files.writing import notes_for
    from duckdarray._io import npy, other_formats
    from duckdarray._io.b2nd import writer

    name = _checked_path(path, "save")
    notes, view = notes_for(name, a, attrs), view_to_write(a, masked)
    chosen = requested_codec(codec, parameters, view.codec)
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
    path: Path, codec: str | None = None, *, verify: bool = True, **parameters: Any
) -> DuckArray:
    """Read a ``.b2nd`` or ``.npy`` file into compressed memory. A sparse array stays sparse.

    Parameters
    ----------
    path : str or path-like
        The contents tell the format, and the suffix does not matter.
    codec : str, optional
        By default the one that was saved, or else the ``codec`` option.
    verify : bool
        False reads a file of ours as a plain ``.b2nd``, with no checksums and none of our
        metadata. That is for a file which another program has changed on purpose.
    **parameters
        The codec's parameters.

    Raises
    ------
    CorruptDataError
        If the file is damaged, truncated or in another format.
    FormatVersionError
        If it comes from a newer duckdarray.
    """
    from duckdarray._functions.files.writing import with_attrs
    from duckdarray._io import opening

    for keyword in {"mode", "mmap_mode", "allow_pickle"} & parameters.keys():
        raise TypeError(
            f"load takes no {keyword}: duckdarray.open leaves an array on disk, and only "
            "numpy.load unpickles"
        )
    contents = opening.contents_of(_checked_path(path, "load"), verify=verify)
    chosen = requested_codec(codec, parameters, contents.codec)
    with running("load"):
        return with_attrs(wrap(opening.load(contents, chosen)), contents, may_change=True)


def open(
    path: Path,
    mode: str = "r",
    *,
    verify: bool = True,
    shape: int | Sequence[int] | None = None,
    dtype: Any = None,
    codec: str | None = None,
    attrs: Mapping[str, Any] | None = None,
    **parameters: Any,
) -> DuckArray:
    """Return an array that reads a ``.b2nd`` or ``.npy`` file on demand, in bounded memory.

    The array keeps its contents if the path is replaced or removed, and raises CorruptDataError
    if the file's size or modification time changes. The file closes when no array needs it.

    Parameters
    ----------
    path : str or path-like
    mode : {"r", "c", "r+", "w", "x"}
        "r" is read-only. With "c" the array can be written, and the file stays as it is. With the
        others, writes go to the file: "r+" opens one, "w" replaces any with zeros, and "x" makes
        one that must be new. See :meth:`DuckArray.flush` and :meth:`DuckArray.append`.
    verify : bool
        As for :func:`load`.
    shape, dtype
        For "w" and "x". There may be 0 rows. The default dtype is float64.
    codec, attrs, **parameters
        For the modes that write to a ``.b2nd``. A lossy codec rounds all that the array is given.
    """
    from duckdarray._functions.files import writing
    from duckdarray._io import opening
    from duckdarray._io.b2nd.entries import sparse_array

    settings = {"shape": shape, "dtype": dtype, "codec": codec, "attrs": attrs, **parameters}
    if writing.writes(mode, settings, verify=verify):
        return writing.open_for_writing(_checked_path(path, "open"), mode, **settings)
    writeable = mode == "c"
    contents = opening.contents_of(_checked_path(path, "open"), verify=verify)
    if (sparse := sparse_array(contents)) is None:
        array = wrap(opening.stored_view(contents, writeable=writeable))
    else:
        array = wrap(sparse)
        array._layout, array._writeable = sparse.layout, writeable
    return writing.with_attrs(array, contents, may_change=writeable)
