"""The compiled core, if it was built: ``core`` is that module, or else None."""

import os
import sys
from importlib import import_module
from typing import Any

_VARIABLE = "DUCKDARRAY_KERNELS"
_WITHOUT = (
    "The compiled core is not in use, so new tiles are blosc2's and are read through Python. "
    "Answers are the same. Rows, columns, patches and elements of a compressed array take tens to "
    "hundreds of times NumPy's time, compressing takes longer, and bit-packed tiles from a pickle "
    "decode slowly."
)

built: Any
try:
    built = import_module("duckdarray._native._core")
except ImportError as error:
    built = None
    _reason = f"It was not built, or does not load ({error}): install again with a C++17 compiler."
else:
    _reason = f"{_VARIABLE} has turned it off."
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=built.before_fork,
            after_in_parent=built.after_fork,
            after_in_child=built.after_fork,
        )
        os.register_at_fork(after_in_child=built.forget_readers)

available = ["python", *(built.available_kernels() if built else ())]
_chosen = os.environ.get(_VARIABLE, "").strip().lower() or available[-1]
if _chosen not in available:
    raise ValueError(
        f"{_VARIABLE} is {_chosen!r}, but this installation and processor have only "
        f"{', '.join(map(repr, available))}"
    )
core: Any = None if _chosen == "python" else built
if core is not None:
    core.use_kernels(_chosen)


LOSS = f"{_WITHOUT} {_reason}"
