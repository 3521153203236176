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

_built: Any
try:
    _built = import_module("duckdarray._native._core")
except ImportError as error:
    _built = None
    _reason = f"It was not built, or does not load ({error}): install again with a C++17 compiler."
else:
    _reason = f"{_VARIABLE} has turned it off."
    if sys.platform != "win32":
        os.register_at_fork(
            before=_built.before_fork,
            after_in_parent=_built.after_fork,
            after_in_child=_built.after_fork,
        )

_available = ["python", *(_built.available_kernels() if _built else ())]
_chosen = os.environ.get(_VARIABLE, "").strip().lower() or _available[-1]
if _chosen not in _available:
    raise ValueError(
        f"{_VARIABLE} is {_chosen!r}, but this installation and processor have only "
        f"{', '.join(map(repr, _available))}"
    )
core: Any = None if _chosen == "python" else _built
if core is not None:
    core.use_kernels(_chosen)


def build_info() -> dict[str, Any]:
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
    """
    return {
        "kernels": "python" if core is None else core.kernels(),
        "available": _available.copy(),
        "compiler": _built and _built.COMPILER,
        "lost": f"{_WITHOUT} {_reason}" if core is None else None,
    }
