"""``a.flags``."""

from typing import Any

import numpy as np

from duckdarray._array.core import Core
from duckdarray._layout import c_or_f
from duckdarray._storage import is_streamable

_PRINTED = "C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ALIGNED", "WRITEBACKIFCOPY"
_LONG = (*_PRINTED, "CONTIGUOUS", "FORTRAN", "BEHAVED", "CARRAY", "FARRAY", "FNC", "FORC")
_KEYS = {name: name.lower() for name in _LONG}
_KEYS |= dict(zip(["C", "F", "O", "W", "A", "X"], map(str.lower, _PRINTED), strict=True))
_KEYS |= {"B": "behaved", "CA": "carray", "FA": "farray"}


def set_writeable(array: Core, writeable: bool) -> None:
    """Allow or forbid writes through this array. Views that exist already keep their own flag."""
    holder, base = array._holder, array._base
    if holder.root is not None and not is_streamable(holder.root.dtype):
        holder.root.setflags(write=writeable)
    elif not writeable:
        array._layout, array._writeable = array._view().layout, False
    elif not array._is_writeable():
        if not holder.buffer.facts.writeable or (base is not None and not base._is_writeable()):
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        array._writeable = True


def set_flags(array: Core, write: Any, align: Any, uic: Any) -> None:
    if uic:
        raise ValueError("cannot set WRITEBACKIFCOPY flag to True")
    if align is not None and bool(align) != Flags(array).aligned:
        raise ValueError("the ALIGNED flag of a DuckArray follows from its layout")
    if write is not None:
        set_writeable(array, bool(write))


class Flags:
    """How an array lies in its buffer, decoded, and whether it may be written."""

    __slots__ = ("_array",)

    def __init__(self, array: Core) -> None:
        self._array = array

    def _is_packed(self, step: int) -> bool:
        if (values := self._array._ndarray()) is not None:
            return values.flags.c_contiguous if step > 0 else values.flags.f_contiguous
        return self._array._view().layout.is_packed(c_or_f(self._array.ndim, step < 0))

    @property
    def c_contiguous(self) -> bool:
        return self._is_packed(1)

    @property
    def f_contiguous(self) -> bool:
        return self._is_packed(-1)

    contiguous, fortran = c_contiguous, f_contiguous

    @property
    def owndata(self) -> bool:
        return self._array._base is None

    @property
    def writeable(self) -> bool:
        return self._array._is_writeable()

    @writeable.setter
    def writeable(self, value: Any) -> None:
        set_writeable(self._array, bool(value))

    @property
    def aligned(self) -> bool:
        if (values := self._array._ndarray()) is not None:
            return values.flags.aligned
        offset, shape, strides, dtype = self._array._view().layout
        steps = [stride for stride, length in zip(strides, shape, strict=True) if length > 1]
        return 0 in shape or not any(step % dtype.alignment for step in (offset, *steps))

    @property
    def writebackifcopy(self) -> bool:
        return False

    @property
    def behaved(self) -> bool:
        return self.aligned and self.writeable

    @property
    def carray(self) -> bool:
        return self.behaved and self.c_contiguous

    @property
    def farray(self) -> bool:
        return self.behaved and self.fnc

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def forc(self) -> bool:
        return self.f_contiguous or self.c_contiguous

    @property
    def num(self) -> int:
        bits = 0x1, 0x2, 0x4, 0x400, 0x100, 0x2000
        return sum(bit for bit, name in zip(bits, _PRINTED, strict=True) if self[name])

    def __getitem__(self, key: str) -> bool:
        if key not in _KEYS:
            raise KeyError("Unknown flag")
        return bool(getattr(self, _KEYS[key]))

    def __setitem__(self, key: str, value: Any) -> None:
        if _KEYS.get(key) != "writeable":
            raise KeyError(f"only the flag WRITEABLE can be set, not {key!r}")
        self.writeable = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (Flags, type(np.empty(0).flags))):
            return NotImplemented
        return all(self[name] == other[name] for name in _PRINTED)  # type: ignore[index]

    def __repr__(self) -> str:
        return "".join(f"  {name} : {self[name]}\n" for name in _PRINTED)
