"""A record of where memory and time go."""

import dataclasses
import weakref
from collections import defaultdict, deque
from time import perf_counter
from typing import Any, Self

from duckdarray._base import format_size, new_lock
from duckdarray._memory import events

_SHOWN = 15


@dataclasses.dataclass
class _Traffic:
    count: int = 0
    nbytes: int = 0
    seconds: float = 0.0


@dataclasses.dataclass
class _Record:
    facts: dict[str, Any]
    holder: "weakref.ref[Any]"
    views: "weakref.WeakValueDictionary[int, Any]"


class Profile:
    """What DuckArrays did, in any thread, while the ``with`` block ran. See :func:`profile`.

    Examples
    --------
    >>> with dk.profile() as p:
    ...     a = dk.ones(1000)
    >>> p.allocations[0]["shape"], p.to_dict()["peak_bytes"]
    ((1000,), 8000)
    """

    def __init__(self) -> None:
        self._lock = new_lock()
        self._records: list[_Record] = []
        self._by_holder: weakref.WeakKeyDictionary[Any, _Record] = weakref.WeakKeyDictionary()
        self._traffic: defaultdict[str, _Traffic] = defaultdict(_Traffic)
        self._freed: deque[int] = deque()
        self._held = 0
        self._start = perf_counter()
        self._listener = _Listener(self)
        #: The most bytes that the dense arrays and tiles made in the block held at once.
        self.peak_bytes = 0
        #: A dict for each fallback: its ``function``, the ``nbytes`` decoded, and the ``line``.
        self.fallbacks: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        self._start = perf_counter()
        events.listeners.append(self._listener)
        return self

    def __exit__(self, *error: object) -> None:
        events.listeners.remove(self._listener)

    @property
    def allocations(self) -> list[dict[str, Any]]:
        """A dict for each new array, in order. ``views`` and ``alive`` are as of now."""
        return [
            record.facts | {"views": len(record.views), "alive": record.holder() is not None}
            for record in self._records
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return everything as plain data, which JSON can hold.

        Returns
        -------
        dict
            - ``allocations``: for each new array, its ``shape``, ``strides``, ``dtype``,
              ``storage`` (or "deferred"), dense ``nbytes``, ``time``, calling ``line``, live
              ``views``, and whether it is ``alive``.
            - ``peak_bytes``: the most that dense arrays and tiles made in the block held at once.
            - ``reuse``, ``spill``: ``count`` and ``nbytes``.
            - ``decode``, ``encode``, ``copy``: those, ``seconds`` summed over threads, and
              ``gb_per_s``. A copy's time includes its codec work.
            - ``fallbacks``: each one's ``function``, ``nbytes`` and ``line``. Any conversion of
              more than a tile to an ndarray is listed as ``numpy.asarray``.
        """
        data: dict[str, Any] = {"peak_bytes": self.peak_bytes}
        for kind in "reuse", "spill", "decode", "encode", "copy":
            traffic = self._traffic.get(kind, _Traffic())
            data[kind] = {"count": traffic.count, "nbytes": traffic.nbytes}
            if kind not in ("reuse", "spill"):
                rate = traffic.nbytes / traffic.seconds / 1e9 if traffic.seconds else 0.0
                data[kind] |= {"seconds": traffic.seconds, "gb_per_s": rate}
        return data | {"fallbacks": list(self.fallbacks), "allocations": self.allocations}

    def __repr__(self) -> str:
        data = self.to_dict()
        work = [
            [kind, f"{row['count']:,}", format_size(row["nbytes"]), _rate(row)]
            for kind, row in data.items()
            if isinstance(row, dict)
        ]
        parts = [f"Peak storage: {format_size(self.peak_bytes)}"]
        parts.append(_table(["work", "count", "bytes", "GB/s per thread"], work))
        groups = defaultdict(list)
        for entry in data["allocations"]:
            groups[entry["shape"], entry["dtype"], entry["storage"], entry["line"]].append(entry)
        totals = {key: sum(entry["nbytes"] for entry in group) for key, group in groups.items()}
        arrays = [
            [
                f"{len(groups[key]):,}",
                f"{sum(entry['alive'] for entry in groups[key]):,}",
                f"{sum(entry['views'] for entry in groups[key]):,}",
                format_size(totals[key]),
                *map(str, key),
            ]
            for key in sorted(totals, key=totals.__getitem__, reverse=True)
        ]
        heads = ["arrays", "alive", "views", "dense size", "shape", "dtype", "storage", "line"]
        parts.append(_table(heads, arrays))
        rows = [[x["function"], format_size(x["nbytes"]), x["line"]] for x in self.fallbacks]
        parts.append(_table(["fallback", "decoded", "line"], rows))
        return "\n\n".join(filter(None, parts))


def _rate(row: dict[str, Any]) -> str:
    return f"{row['gb_per_s']:.2f}" if row.get("gb_per_s") else ""


def _table(heads: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    shown = [heads, *rows[:_SHOWN]]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
    return "\n".join(lines + [f"... and {len(rows) - _SHOWN:,} more"] * (len(rows) > _SHOWN))


class _Listener:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def counted(self, kind: str, nbytes: int, seconds: float) -> None:
        with self._profile._lock:
            traffic = self._profile._traffic[kind]
            traffic.count += 1
            traffic.nbytes += nbytes
            traffic.seconds += seconds

    def held(self, holder: object, nbytes: int) -> None:
        profile = self._profile
        weakref.finalize(holder, profile._freed.append, nbytes).atexit = False
        with profile._lock:
            while profile._freed:
                profile._held -= profile._freed.popleft()
            profile._held += nbytes
            profile.peak_bytes = max(profile.peak_bytes, profile._held)

    def created(self, array: Any, view: bool) -> None:
        profile, holder = self._profile, array._holder
        if view:
            if (known := profile._by_holder.get(holder)) is not None:
                known.views[id(array)] = array
            return
        facts = {
            "shape": array.shape,
            "strides": array.strides,
            "dtype": str(array.dtype),
            "storage": "deferred" if holder.is_deferred else array.storage,
            "nbytes": array.nbytes,
            "time": perf_counter() - profile._start,
            "line": events.calling_line(),
        }
        record = _Record(facts, weakref.ref(holder), weakref.WeakValueDictionary())
        with profile._lock:
            profile._records.append(record)
            profile._by_holder[holder] = record

    def fell_back(self, function: str, nbytes: int) -> None:
        line = events.calling_line()
        self._profile.fallbacks.append({"function": function, "nbytes": nbytes, "line": line})


def profile() -> Profile:
    """Return a context manager that records allocations, codec work, spills and fallbacks.

    Print it for a table, or call ``to_dict()``.

    Examples
    --------
    >>> with dk.profile() as p:
    ...     c = np.poly(dk.compressed(np.eye(3)))
    >>> p.fallbacks[0]["function"]
    'numpy.poly'
    """
    return Profile()
