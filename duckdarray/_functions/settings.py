"""The public way to change options, and to see where memory goes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypedDict, Unpack

from duckdarray import _native
from duckdarray._base import Options, change_options, checked_options, get_options, scoped
from duckdarray._base.hints import OptionChanges
from duckdarray._codecs import default_codec
from duckdarray._memory import bytes_on_disk, ledger
from duckdarray._storage import edit_bytes


def _checked(changes: OptionChanges) -> dict[str, Any]:
    checked = checked_options(dict(changes))
    if "codec" in checked:
        checked["codec"] = default_codec(checked["codec"]).name
    return checked


def set_options(**changes: Unpack[OptionChanges]) -> None:
    """Change options for the whole process.

    Parameters
    ----------
    **changes
        As for :func:`options`, with the same errors.

    Examples
    --------
    >>> dk.set_options(progress=False)
    """
    change_options(_checked(changes))
    if "memory_bytes" in changes:
        ledger.make_room(edit_bytes())


@contextmanager
def options(**changes: Unpack[OptionChanges]) -> Iterator[Options]:
    """Change options within a ``with`` block, for this thread or asyncio task.

    Parameters
    ----------
    **changes
        Any of those below. A size is bytes, or text such as ``"2GB"``.

    Other Parameters
    ----------------
    storage : {"dense", "compressed", "sparse", "auto"}
        What creation functions and ``asarray`` make. "auto" compresses only large arrays.
    codec : str
        The default codec. It must be lossless.
    tile_bytes : int or str
        The decoded size of a new array's tiles.
    large_tile_bytes : int or str
        The same, for an array of 64 MiB or more. Setting `tile_bytes` alone sets this too.
    threads : int
        How many threads work on one operation.
    fuse : bool
        Whether elementwise operations wait, so that they can run fused.
    work_bytes : int or str
        The budget for running work, cached tiles and intermediates, which spill past it.
    memory_bytes : int or str
        The ceiling on all tiles and sparse entries in RAM. Past it, cold tiles go to disk.
    max_dense_bytes : int or str
        The largest array that may be decoded whole.
    fallback : {"warn", "raise", "allow"}
        What happens when a function has no streamed form.
    progress : bool
        Whether long work shows a progress bar.
    small_results : {"duckarray", "ndarray"}
        The type of a new result no larger than a tile, from an operator, a method, an index or a
        NumPy function. Views, and the results of this namespace's functions, are always DuckArrays.
    writeable_copies : bool
        Whether the copy that ``np.asarray`` decodes is writeable. A write never reaches the array.

    Raises
    ------
    TypeError, ValueError
        If there is no such option, or a value does not suit it. No option is then changed.

    Examples
    --------
    >>> with dk.options(storage="compressed", work_bytes="64 MiB"):
    ...     dk.ones(3).storage
    'compressed'
    """
    with scoped(**_checked(changes)):
        if "memory_bytes" in changes:
            ledger.make_room(edit_bytes())
        yield get_options()


class MemoryUse(NamedTuple):
    """Where the arrays of this process are, in bytes. See :func:`memory`."""

    ram: int
    cache: int
    disk: int


def memory() -> MemoryUse:
    """Return the bytes that arrays hold in RAM, in the cache and on disk.

    Returns
    -------
    MemoryUse
        A named tuple. ``ram`` is the tiles and sparse entries that ``memory_bytes`` limits,
        and ``disk`` the tiles in temporary files. ``cache`` is part of ``work_bytes``: the decoded
        tiles, and pending writes for which the ceiling has no room. Dense arrays and open files
        are not counted.

    Examples
    --------
    >>> import duckdarray as dk
    >>> with dk.options(memory_bytes="2 MiB"):
    ...     a = dk.random.default_rng(0).random(1_000_000, storage="compressed")
    >>> dk.memory().disk > a.nbytes / 2
    True
    """
    stored = ledger.stored_bytes(edits := edit_bytes())
    waiting = min(edits, max(0, stored - get_options().memory_bytes))
    cached = ledger.decoded.nbytes + ledger.hot.nbytes + waiting
    return MemoryUse(stored - waiting, cached, bytes_on_disk())


class BuildInfo(TypedDict):
    kernels: str
    available: list[str]
    compiler: str | None
    lost: str | None


def build_info() -> BuildInfo:
    """Say which kernels run in this process.

    The quickest that the processor has are chosen at import, unless the environment variable
    ``DUCKDARRAY_KERNELS`` names others. Every choice gives the same answers.

    Returns
    -------
    dict
        ``"kernels"`` is ``"avx512"``, ``"avx2"``, ``"neon"``, ``"baseline"``, or ``"python"`` when
        the compiled core is not in use. ``"available"`` lists the choices, slowest first.
        ``"compiler"`` is the one that built the core, or None. ``"lost"`` says what goes without
        the core and why, and is None when it is in use.

    Examples
    --------
    >>> dk.build_info()["available"][0]
    'python'
    """
    return {
        "kernels": "python" if _native.core is None else _native.core.kernels(),
        "available": _native.available.copy(),
        "compiler": _native.built and _native.built.COMPILER,
        "lost": _native.LOSS if _native.core is None else None,
    }
