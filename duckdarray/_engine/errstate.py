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
    context = handed_over()
    if ignored:
        context.run(np.seterr, **ignored)
    return context, urgent
