"""Write functions.md from the dispatch table: ``python docs/function_table.py``."""

import importlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.testing.overrides import get_overridable_numpy_array_functions

from duckdarray._array.table import CREATORS, complete_table

TABLE = complete_table()
PAGE = Path(__file__).with_name("functions.md")
#: The first three are the ones counted.
MODULES = (
    *("numpy", "numpy.linalg", "numpy.fft"),
    *("numpy.lib.stride_tricks", "numpy.emath", "numpy.strings", "numpy.char"),
    *("numpy.lib.recfunctions", "numpy.polynomial.polynomial"),
)
KINDS = ("view", "streamed", "fallback")

INTRODUCTION = """\
# Function coverage

Every NumPy function gives NumPy's answer. This page, generated from the dispatch table, says what
it costs on an array that is not dense.

| Kind | Meaning |
|---|---|
| view | Reads no element. It returns a view that writes through, or facts about shapes and dtypes. `reshape` and `ravel` stream a copy where NumPy copies. |
| streamed | Works a few tiles at a time, within `work_bytes`. |
| fallback | Decodes its operands whole and calls NumPy. See [the fallback](guide.md#the-fallback). |

Every elementwise ufunc is streamed, other libraries' too, with `reduce`, `accumulate`, `reduceat`,
`outer` and `at`. So are `matmul`, `matvec`, `vecmat`, `vecdot` and all indexing. A streamed
function takes the fallback for the [few calls](differences.md#calls-that-take-the-fallback) that
have no bounded algorithm. A function that a newer NumPy adds takes the fallback.

Of the {total} distinct dispatched functions in `numpy`, `numpy.linalg` and `numpy.fft` of NumPy
{version}, {covered} need no fallback.
"""  # noqa: E501


def kind_of(function: Callable[..., Any]) -> str:
    if function in CREATORS:
        return "streamed"
    return TABLE[function].kind if function in TABLE else "fallback"


def _public(module: Any) -> list[str]:
    """NumPy's own list has submodules that load on use, so read only what is there already."""
    names = vars(module) if module is np else getattr(module, "__all__", vars(module))
    return sorted(name for name in names if name[0] != "_")


def classified() -> dict[str, dict[str, str]]:
    """Return, for each module, the kind of each function that it is the first to offer."""
    modules = {
        name: np.emath if name == "numpy.emath" else importlib.import_module(name)
        for name in MODULES
    }
    dispatched = get_overridable_numpy_array_functions()
    # Functions that dispatch on like= are listed in a private form, so match those by name.
    by_like = {f.__name__ for f in dispatched if f.__module__ == "numpy"}
    seen: set[int] = set()
    result: dict[str, dict[str, str]] = {}
    for title, module in modules.items():
        with warnings.catch_warnings(action="ignore"):  # some names are deprecated
            members = [(name, getattr(module, name)) for name in _public(module)]
        members = [member for member in members if hasattr(member[1], "__name__")]
        # An alias, such as concat, comes after the function's own name and so is left out.
        for name, function in sorted(members, key=lambda x: x[0] != x[1].__name__):
            if id(function) not in seen:
                if function in dispatched or (title == "numpy" and name in by_like):
                    seen.add(id(function))
                    result.setdefault(title, {})[name] = kind_of(function)
    return result


def counts(modules: dict[str, dict[str, str]]) -> tuple[int, int]:
    """Return how many of the counted functions need no fallback, and how many there are."""
    kinds = [kind for module in MODULES[:3] for kind in modules[module].values()]
    return len(kinds) - kinds.count("fallback"), len(kinds)


def page() -> str:
    modules = classified()
    covered, total = counts(modules)
    version = ".".join(np.__version__.split(".")[:2])
    parts = [INTRODUCTION.format(total=total, covered=covered, version=version)]
    for module, functions in modules.items():
        rows = [
            f"| {kind} | {', '.join(f'`{name}`' for name in names)} |"
            for kind in KINDS
            if (names := sorted(name for name in functions if functions[name] == kind))
        ]
        parts.append(
            "\n".join([f"## {module}", "", "| Kind | Functions |", "|---|---|", *rows, ""])
        )
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
