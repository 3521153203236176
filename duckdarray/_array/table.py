"""The dispatch table: which NumPy functions have a form that needs no whole decode.

Keys are function objects. Ufunc methods are keyed as ``np.ufunc.reduce`` and get the ufunc first;
a generalized ufunc such as ``np.matmul`` is its own key; indexing is ``operator.getitem`` and
``operator.setitem``.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from duckdarray._memory.locks import new_lock

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True, slots=True)
class Entry:
    function: Function
    kind: Literal["view", "streamed"]
    dense: Literal["numpy", "large", "always"]
    direct_if_small: bool


TABLE: dict[Any, Entry] = {}
#: For each storage, forms that are tried first when an operand has that storage.
SPECIAL: dict[str, dict[Any, Function]] = {}
#: Creation functions, which ``like=`` reaches. Each takes that keyword.
CREATORS: dict[Any, Function] = {}
#: Modules that register more functions. They load at the first miss, to keep the import quick.
LATER: list[str] = []
_loading = new_lock()


def complete_table() -> dict[Any, Entry]:
    with _loading:
        while LATER:
            importlib.import_module(LATER[-1])
            LATER.pop()
    return TABLE


def entry_for(key: Any) -> Entry | None:
    return TABLE.get(key) or (complete_table() if LATER else TABLE).get(key)


def implements(
    *functions: Any,
    kind: Literal["view", "streamed"] = "streamed",
    dense: Literal["numpy", "large", "always"] = "numpy",
    direct_if_small: bool = False,
) -> Callable[[F], F]:
    """Register the decorated function, which has NumPy's signature, for each of `functions`.

    It gets the caller's arguments as they are. For arguments that it cannot stream it raises
    Unstreamable, before writing anything, and the fallback runs.

    Parameters
    ----------
    kind
        "view" if it reads no element: it returns a view, or facts about shapes and dtypes.
    dense
        When it is also used for operands that are all dense: only in a workspace ("numpy"), also
        when they are large, because it gains from threads ("large"), or "always".
    direct_if_small
        Whether NumPy itself runs when every operand fits in a tile or is empty. That spares the
        function its edge cases. Leave it off if the result can dwarf the operands.
    """

    def register(function: F) -> F:
        entry = Entry(function, kind, dense, direct_if_small)
        for key in functions:
            if key in TABLE:
                raise RuntimeError(f"{key!r} is registered twice")
            TABLE[key] = entry
        return function

    return register


def specialises(storage: str, *functions: Any) -> Callable[[F], F]:
    """Register a faster form for `storage`. It returns NotImplemented to take the general one."""

    def register(function: F) -> F:
        SPECIAL.setdefault(storage, {}).update(dict.fromkeys(functions, function))
        return function

    return register
