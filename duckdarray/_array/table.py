"""The dispatch table: which NumPy functions have a form that needs no whole decode.

Keys are function objects. Ufunc methods are keyed as ``np.ufunc.reduce`` and get the ufunc first;
a generalized ufunc such as ``np.matmul`` is its own key; indexing is ``operator.getitem`` and
``operator.setitem``.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from duckdarray._array.core import as_view
from duckdarray._base import new_lock
from duckdarray._storage import Unstreamable, View

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True, slots=True)
class Entry:
    function: Function
    kind: Literal["view", "streamed"]
    dense: Literal["numpy", "large", "joined", "always"]
    direct_if_small: bool


TABLE: dict[Any, Entry] = {}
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
    dense: Literal["numpy", "large", "joined", "always"] = "numpy",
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
        when they are large, because it gains from threads ("large"), also when they are many small
        results of stored arrays ("joined"), or "always".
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


class Trivial(Unstreamable):
    """The operand is empty or 0-d, or all is small, so NumPy can take the call at no cost."""


def nontrivial(value: Any) -> View:
    """Like `as_view`. Only an entry that the dispatcher calls, and no other, may use it."""
    view = as_view(value)
    if view.size == 0 or view.ndim == 0:
        raise Trivial
    return view
