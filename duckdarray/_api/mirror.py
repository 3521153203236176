"""NumPy's names beyond the standard, made on first use so that importing costs nothing."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from duckdarray._api.entry import run
from duckdarray._api.ufuncs import Ufunc

_DISPATCHER = type(np.sum)


def mirrored(value: Any, module: str, name: str) -> Any:
    """Return NumPy's `value` as `module` shows it. Classes, constants and settings are as is."""
    if isinstance(value, np.ufunc):
        return Ufunc(value)
    # Before NumPy 2.3, its string functions do not dispatch.
    textual = type(value) is FunctionType and module.endswith((".char", ".strings"))
    if type(value) is not _DISPATCHER and not textual:
        return value

    @functools.wraps(value, updated=())
    def function(*args: Any, **kwargs: Any) -> Any:
        return run(value, *args, **kwargs)

    function.__module__, function.__name__, function.__qualname__ = module, name, name
    return function


def mirror(
    module: str,
    original: str,
    special: Callable[[str], Any] = lambda name: None,
    hidden: frozenset[str] = frozenset(),
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the ``__getattr__`` and ``__dir__`` that give `module` the names of `original`.

    `special` gives the names that need more than `mirrored`, and None for the others.
    """

    def public() -> set[str]:
        names = importlib.import_module(original).__all__
        return {name for name in names if name[0] != "_"} - hidden

    def __getattr__(name: str) -> Any:
        value = None if name.startswith("_") else special(name)
        if value is None:
            if name.startswith("_") or name not in public():
                raise AttributeError(f"module {module!r} has no attribute {name!r}")
            value = mirrored(getattr(importlib.import_module(original), name), module, name)
        return vars(sys.modules[module]).setdefault(name, value)

    def __dir__() -> list[str]:
        return sorted(public() | set(sys.modules[module].__all__))

    return __getattr__, __dir__


def mirror_module(module: str, original: str) -> ModuleType:
    """Return a module that has nothing but the mirrored names of `original`."""
    made = sys.modules.setdefault(module, ModuleType(module, f"See :mod:`{original}`."))
    getter, lister = mirror(module, original)
    vars(made).update(__all__=[], __getattr__=getter, __dir__=lister)
    return made
