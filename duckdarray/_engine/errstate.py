"""Whether floating-point errors let an operation wait."""

import warnings
from contextvars import Context
from typing import Any

import numpy as np

from duckdarray._memory import calling_frame, handed_over

_MESSAGES = {
    "divide": "divide by zero",
    "over": "overflow",
    "under": "underflow",
    "invalid": "invalid value",
}


#: Holds what ``np.errstate`` sets. Asking ``np.geterr`` takes longer than deferring.
_errstate = np._core.umath._extobj_contextvar  # type: ignore[attr-defined]
_known: dict[str, tuple[Any, list[Any], Any, bool]] = {}


def _matches(pattern: Any, text: str) -> bool:
    return pattern == text if isinstance(pattern, str) else bool(pattern.match(text))


def _action(message: str) -> str:
    """Return what the warning filters would do with this RuntimeWarning from the caller."""
    for action, text, category, module, _ in warnings.filters:
        if not issubclass(RuntimeWarning, category) or (text and not _matches(text, message)):
            continue
        if not module or _matches(module, calling_frame()[0].f_globals.get("__name__", "")):
            return action
    return "default"


def capture(name: str) -> tuple[Context, bool]:
    """Return the context for the kernel `name`, and whether its errors must come at the call.

    In that context, a warning that is ignored now stays ignored.
    """
    filters, state = warnings.filters, _errstate.get()
    known = _known.get(name)
    if known is None or known[0] is not state or known[1] != filters:
        known = state, list(filters), *_decided(name)
        if not any(entry[3] for entry in filters if issubclass(RuntimeWarning, entry[2])):
            _known[name] = known  # or else it depends on the caller's module
    context, quiet = handed_over(), known[2]
    if quiet is not state:
        context.run(_errstate.set, quiet)
    return context, known[3]


def _decided(name: str) -> tuple[Any, bool]:
    """Return NumPy's error state with the ignored warnings off, and whether errors are urgent."""
    ignored: dict[str, Any] = {}
    urgent = False
    for kind, mode in np.geterr().items():
        if mode == "warn":
            action = _action(f"{_MESSAGES[kind]} encountered in {name}")
            urgent |= action == "error"
            if action == "ignore":
                ignored[kind] = "ignore"
        elif mode != "ignore":
            urgent = True
    with np.errstate(**ignored):
        return _errstate.get(), urgent
