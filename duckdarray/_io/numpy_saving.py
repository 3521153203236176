"""``np.save`` and ``np.savez``, block by block, and atomic when they are given a path."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from duckdarray._array import DuckArray, implements
from duckdarray._io.api import view_to_write
from duckdarray._io.atomic import replacing


@contextmanager
def _target(file: Any, suffix: str) -> Iterator[Any]:
    if hasattr(file, "write"):
        yield file
        return
    name = os.fspath(file)
    with replacing(name if name.endswith(suffix) else name + suffix) as opened:
        yield opened


def _write(file: Any, array: Any, allow_pickle: bool) -> None:
    from duckdarray._io import npy

    if not isinstance(array, DuckArray):
        np.save(file, array, allow_pickle)
    elif (values := array._ndarray()) is not None:
        np.save(file, values, allow_pickle)
    else:
        npy.write(file, view_to_write(array))


@implements(np.save, dense="always")
def save(file: Any, arr: Any, allow_pickle: bool = True, *obsolete: Any, **more: Any) -> None:
    if obsolete or more:  # fix_imports, which older NumPy takes, and which has no effect
        np.save(io.BytesIO(), 0, allow_pickle, *obsolete, **more)
    with _target(file, ".npy") as target:
        _write(target, arr, allow_pickle)


def _zip(file: Any, args: Any, named: dict[str, Any], allow_pickle: bool, deflate: bool) -> None:
    import zipfile

    for number, array in enumerate(args):
        if f"arr_{number}" in named:
            raise ValueError(f"Cannot use un-named variables and keyword arr_{number}")
        named[f"arr_{number}"] = array
    method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    with _target(file, ".npz") as target, zipfile.ZipFile(target, "w", method) as archive:
        for name, array in named.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write(member, array, allow_pickle)


@implements(np.savez, dense="always")
def savez(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    _zip(file, args, kwds, allow_pickle, deflate=False)


@implements(np.savez_compressed, dense="always")
def savez_compressed(file: Any, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    _zip(file, args, kwds, allow_pickle, deflate=True)
