"""Calling NumPy itself: on dense memory as it is, or on decoded copies (the fallback)."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from duckdarray._array.core import (
    ATOMS,
    Core,
    from_ndarray,
    substitute,
    wrap_picked,
    wrap_values,
    writing,
)
from duckdarray._base import BYTE, Array, Box, check_dense_size, format_size, get_options
from duckdarray._engine import decode, prepare
from duckdarray._layout import Layout, address, copy_order, part_of, whole_box
from duckdarray._memory import events, scratch
from duckdarray._storage import View, is_streamable
from duckdarray.errors import DensifyError, DensifyWarning

WARN_BYTES = 64 << 20
_PLAIN = ATOMS | {np.ndarray}


def find(values: Any, found: list[Core]) -> list[Core]:
    """Add the DuckArrays in `values`, and in the lists and tuples there, to `found`."""
    for value in values:
        if type(value) in _PLAIN:
            continue
        if isinstance(value, Core):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            find(value, found)
    return found


def stored_among(values: Any) -> list[Core]:
    """Return those of the arrays that `find` finds whose elements are not in memory as they are."""
    return [x for x in find(values, []) if x._holder.root is None and x._ndarray() is None]


def report_fallback(name: str, nbytes: int) -> None:
    """Warn of a whole decode, or refuse it, as the options say."""
    mode = get_options().fallback
    message = f"{name} has no streamed form for this call, and decodes {nbytes:,} bytes"
    if nbytes >= 1024:
        message += f" ({format_size(nbytes)})"
    if mode == "raise":
        raise DensifyError(f"{message}, which fallback='raise' forbids")
    check_dense_size(nbytes, name)
    events.fell_back(name, nbytes)
    if mode == "warn" and nbytes > WARN_BYTES:
        events.warn(message, DensifyWarning)


class _Copy:
    """A decoded operand, and what it was when the call began."""

    def __init__(self, array: Core, name: str) -> None:
        view = array._view()
        self.array = array
        self.view = view
        if view.fits_tile:  # a snapshot would list every tile, and encode those being written
            self.values = (
                view.read().copy()
                if view.layout.is_packed()
                else decode(view, copy_order(view.layout))
            )
            self._before: View | bytes = self.values.tobytes()
        else:
            self._before = view.snapshot()
            self.values = decode(self._before, copy_order(view.layout), name)
        if not array._is_writeable():
            self.values.setflags(write=False)

    def write_back(self) -> None:
        """Store the elements that NumPy changed."""
        if not self.values.flags.writeable or self.values.size == 0:
            return
        before = self._before
        if isinstance(before, bytes):
            if self.values.tobytes() != before:
                old = np.ndarray(self.values.shape, self.values.dtype, before)
                with writing(self.array) as target, target.undoing():
                    target.write_where(
                        whole_box(old.shape), self.values, _differing(old, self.values)
                    )
            return
        order = copy_order(before.layout)
        values, changed = self.values.transpose(order), []

        def compare(box: Box, old: Array) -> None:
            if _differing(old, part_of(values, box)).any():
                changed.append(box)

        before = before.transpose(order)
        prepare([before]).stream(compare)
        if changed:
            with writing(self.array) as target, target.undoing():
                for box in changed:
                    new = part_of(values, box)
                    target.transpose(order).write_where(box, new, _differing(before.read(box), new))

    def view_for(self, values: Array) -> Any:
        """Return the view that NumPy meant when it returned `values`, a part of the copy."""
        layout = self.view.layout
        if layout.is_packed(copy_order(layout)) and is_streamable(values.dtype):
            offset = layout.offset + address(values) - address(self.values)
            part = Layout(offset, values.shape, values.strides, values.dtype)
            return self.array._derive(part, values.flags.writeable)
        values.setflags(write=False)  # a write could not reach the array, so let it fail
        return from_ndarray(values)


def _differing(old: Array, new: Array) -> Array:
    """Return where the bits differ."""
    size = old.itemsize
    word = np.dtype(f"u{size}") if size in (1, 2, 4, 8) else BYTE
    one, other = (scratch.contiguous(np.asarray(x)).reshape(-1).view(word) for x in (old, new))
    differs: Any = one != other
    if word.itemsize != size:
        differs = differs.reshape(-1, size).any(axis=1)
    return np.reshape(differs, old.shape)


class _Call:
    """Turns the arguments into ndarrays, and NumPy's results back."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.given: dict[int, tuple[Core, Array]] = {}
        self.copies: list[_Copy] = []

    def unwrap(self, array: Core) -> Array:
        if id(array) not in self.given:
            values = array._ndarray()
            if values is None:
                self.copies.append(_Copy(array, self._name))
                values = self.copies[-1].values
            self.given[id(array)] = array, values
        return self.given[id(array)][1]

    def rewrap(self, values: Array, theirs: list[Any]) -> Any:
        for array, given in self.given.values():
            if values is given:
                return array
        if type(values) is not np.ndarray or any(values is other for other in theirs):
            if any(np.may_share_memory(values, copy.values) for copy in self.copies):
                values.setflags(write=False)  # a write could not reach the array, so let it fail
            return values
        if values.base is not None:
            for copy in self.copies:
                if np.may_share_memory(values, copy.values):
                    return copy.view_for(values)
            for array, given in self.given.values():
                if np.may_share_memory(values, given):
                    view = array._adopt(values)
                    return from_ndarray(values) if view is None else view
            if any(np.may_share_memory(values, other) for other in theirs):
                return from_ndarray(values)
        if self.copies:
            return wrap_values(values, [copy.view for copy in self.copies])
        derived = any(array._holder.derived for array, _ in self.given.values())
        return wrap_picked(values) if derived else wrap_values(values)


def call_numpy(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call `function` on ndarrays. Decoded operands get back what it changes in them.

    A result that is an ndarray subclass, such as a masked array, is returned as it is.
    """
    call = _Call(name)
    outputs = kwargs.get("out")
    theirs = [x for x in (*args, *kwargs.values()) if type(x) is np.ndarray]
    theirs += [x for x in outputs if type(x) is np.ndarray] if type(outputs) is tuple else []
    targets = find((outputs,), [])
    # Or else another thread's `store_as` could part the target from the memory that NumPy fills.
    with targets[0]._holder.lock if targets else nullcontext():
        args = substitute(args, call.unwrap, Core)
        kwargs = {key: substitute(value, call.unwrap, Core) for key, value in kwargs.items()}
        result = function(*args, **kwargs)
        for copy in call.copies:
            copy.write_back()
    return substitute(result, lambda values: call.rewrap(values, theirs), np.ndarray)


def call_on_root(
    function: Callable[..., Any], array: Core, rest: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A shortcut for `call_numpy` on one dense array and no other, or else NotImplemented."""
    values = array._holder.root
    if values is None or array._layout is not None:
        return NotImplemented
    for value in (*rest, *kwargs.values()):
        if type(value) not in ATOMS:
            if type(value) is not tuple or not ATOMS.issuperset(map(type, value)):
                return NotImplemented
    result = function(values, *rest, **kwargs)
    if isinstance(result, np.generic):
        return result
    if type(result) is np.ndarray and result.base is None and result is not values:
        return from_ndarray(result, array._holder.derived)
    call = _Call("")
    call.given[id(array)] = array, values
    return substitute(result, lambda part: call.rewrap(part, []), np.ndarray)


def fall_back(
    function: Callable[..., Any],
    name: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    arrays: list[Core],
) -> Any:
    """Like `call_numpy`, after the warning or refusal that a whole decode earns."""
    stored = {id(array): array.nbytes for array in arrays if array._shown() is None}
    if stored:
        report_fallback(name, sum(stored.values()))
    return call_numpy(function, name, args, kwargs)


def read_all(view: View) -> Array:
    """Return a secondary operand whole, such as bin edges. A large one counts as a fallback."""
    if not (view.fits_tile or view.fits_lane(view.nbytes)):
        report_fallback(events.running.get() or "this call", view.nbytes)
    return decode(view, share=view.memory is not None)


def plain(argument: Any) -> Any:
    """Return a small argument, such as a shape or bins, with NumPy's types for its DuckArrays."""

    def values(array: Core) -> Any:
        dense = array._ndarray()
        return (read_all(array._view()) if dense is None else dense.copy())[()]

    return substitute(argument, values, Core)
