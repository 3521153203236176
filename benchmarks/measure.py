"""Timing, peak memory, fresh processes and tables, for every benchmark.

Memory is read from ``/proc``, so it needs Linux and glibc: ``ru_maxrss`` cannot be reset, and a
child inherits its parent's.
"""

import argparse
import ctypes
import multiprocessing
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

MIB = 1 << 20

P = ParamSpec("P")
T = TypeVar("T")


class Cost(NamedTuple):
    """What one call took: wall time, and the process's highest resident bytes meanwhile."""

    seconds: float
    peak: int


def _status(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def rss() -> int:
    """The bytes resident now. Subtract an early reading from `Cost.peak` to leave out imports."""
    if sys.platform != "linux":
        raise SystemExit("the benchmarks read memory use from /proc, so they need Linux")
    ctypes.CDLL(None).malloc_trim(0)  # or later allocations would hide in memory freed earlier
    return _status("VmRSS")


def measure(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> tuple[T, Cost]:
    """Call `function` once, and return its result and its cost."""
    Path("/proc/self/clear_refs").write_text("5")  # lowers VmHWM to the present VmRSS
    start = time.perf_counter()
    result = function(*args, **kwargs)
    seconds = time.perf_counter() - start
    return result, Cost(seconds, _status("VmHWM"))


def best_time(function: Callable[[], object], repeats: int = 3, number: int = 1) -> float:
    """The seconds for a call, in the quickest of `repeats` runs of `number` calls."""
    return min(timeit.repeat(function, repeat=repeats, number=number)) / number


def in_fresh_process(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a module-level function in a new interpreter, and return its result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args, **kwargs).result()


def positive(text: str) -> int:
    """Read a size or a count from the command line."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_selection(parser: argparse.ArgumentParser, flag: str, names: Iterable[str]) -> None:
    """Add a flag that picks some of `names`, and all of them by default."""
    choices = list(names)
    parser.add_argument(
        flag, nargs="+", choices=choices, default=choices, metavar="NAME", help=", ".join(choices)
    )


def progress(text: str) -> None:
    """Say what is happening, apart from the tables."""
    print(text, file=sys.stderr, flush=True)


def format_time(seconds: float) -> str:
    """A duration to three figures, such as ``"12.3 ms"``."""
    for unit, scale in (("ns", 1e9), ("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def format_ratio(ratio: float) -> str:
    """A ratio, such as ``"0.79x"`` or ``"1,200x"``."""
    return f"{ratio:,.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x"


def format_mib(nbytes: float) -> str:
    """A size in whole MiB."""
    return f"{round(nbytes / MIB):,} MiB"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """A Markdown table whose first `labels` columns are aligned left, and the others right."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (w - 1) + ("-" if i < labels else ":") for i, w in enumerate(widths)])

    def pad(index: int, cell: str) -> str:
        return cell.ljust(widths[index]) if index < labels else cell.rjust(widths[index])

    return "".join(f"| {' | '.join(pad(*cell) for cell in enumerate(line))} |\n" for line in lines)
