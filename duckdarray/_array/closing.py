"""Flushing and closing the file under an array."""

from typing import Any, NoReturn

from duckdarray._array.core import Core
from duckdarray._array.holder import Holder
from duckdarray._storage import Durable, Storage, View


class ReadOnlyAttrs(dict[str, Any]):
    """The attrs of a file that would not keep a change."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("these attrs are read-only: only a .b2nd open for writing keeps a change")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _Closed(Storage):
    """Stands for the storage of an array that has been closed, and is its scope too."""

    def __init__(self, view: View) -> None:
        self.facts = view.facts._replace(writeable=True)  # so that a write gets as far as `check`

    def check(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError("this array has been closed: open its file again")

    check_age = snapshot = stored_nbytes = _read = _write = check


def is_closed(array: Core) -> bool:
    return array._holder.scope is not None and type(array._holder.buffer) is _Closed


def durable(array: Core) -> Durable | None:
    """Return the storage, if writes to it go to a file."""
    buffer = array._view().buffer if array._ndarray() is None else None
    return buffer if isinstance(buffer, Durable) and buffer.facts.writeable else None


def check_stays(array: Core, action: str) -> None:
    """Refuse what would part an array from the file that it writes to."""
    if durable(array) is not None:
        raise ValueError(
            f"{action} would part this array from the file that it writes to: use a copy"
        )


def flush(array: Core) -> None:
    with array._holder.lock:
        if (buffer := durable(array)) is not None:
            buffer.flush()


def close(array: Core) -> None:
    """Views and deferred results go on reading, and the descriptor closes with the last."""
    with (old := array._holder).lock:
        if array.storage != "file" or is_closed(array):
            return
        holder, view = Holder(), array._view()
        closed: Any = _Closed(view)
        holder.buffer = holder.scope = closed
        holder.layout, holder.attrs = view.layout, ReadOnlyAttrs(old.attrs)
        try:
            if (buffer := durable(array)) is not None:
                old.attrs = holder.attrs
                buffer.close()
        finally:
            array._holder, array._layout, array._base = holder, None, None
