"""The names of ``duckdarray`` that are looked up on first use."""

import importlib
from typing import Any

from duckdarray._api.mirror import mirror, mirror_module

_SUBMODULES = frozenset({"fft", "gradients", "lib", "linalg", "nd4j", "random", "special"})
#: NumPy's modules of array functions. Its others, such as ``testing`` and ``ma``, need no change.
_MIRRORED = {"char": "numpy.char", "emath": "numpy.lib.scimath", "strings": "numpy.strings"}


def _special(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"duckdarray.{name}")
    if name in _MIRRORED:
        return mirror_module(f"duckdarray.{name}", _MIRRORED[name])
    from duckdarray._api import extras

    return getattr(extras, name) if name in extras.__all__ else None


look_up, list_names = mirror("duckdarray", "numpy", _special, frozenset({"core", "f2py", "test"}))
