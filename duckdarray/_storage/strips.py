"""Expressions for the compiled core, which runs NumPy's inner loops a few KiB at a time.

Python chooses every dtype and loop here. An expression with a step that the core cannot take is
left to `Program`, which gives the same bits and the same warnings.
"""

import functools
import math
from collections.abc import Callable
from contextvars import Context
from typing import Any

import numpy as np

from duckdarray import _native
from duckdarray._base import BOOL, Array, Box, DType, Shape
from duckdarray._layout import Blocks, box_shape, clip_box
from duckdarray._memory import events, scratch
from duckdarray._storage.tiles import TileTable
from duckdarray._storage.view import View

_SOURCE, _SCALAR, _LOOP, _CAST, _SELECT = range(5)
_WEAK = int, float, complex
#: With one of these, it pays to compute the result once for each value that a tile can hold.
_COSTLY = frozenset(
    """arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh exp exp2 expm1
    float_power floor_divide fmod hypot log log10 log1p log2 logaddexp power remainder sin sinh tan
    tanh""".split()  # noqa: SIM905
)
#: Lines that are shorter cost more to find than to read.
_SHORT_LINE = 32

#: ``sink(run)`` calls one of the run's methods.
Sink = Callable[[Any], tuple[int, dict[int, int]]]


class Unsuited(Exception):
    """The core has no form of some step."""


def is_native(dtype: DType, kinds: str = "?bBhHiIlLqQefdFD") -> bool:
    return _native.core is not None and dtype.char in kinds and dtype.isnative


def is_real(dtype: DType) -> bool:
    """Tell whether the core itself can convert and add such numbers."""
    return is_native(dtype, "?bBhHiIlLqQfd")


@functools.lru_cache(1024)
def loop_types(ufunc: np.ufunc, given: tuple[Any, ...]) -> tuple[DType, ...] | None:
    """Return the dtypes of the loop that NumPy picks, if the core can call it."""
    name = ufunc.__name__
    # Other libraries' loops, and NumPy's for text, may need the GIL.
    if ufunc is not getattr(np._core.umath, name, None) or ufunc.nout != 1:  # type: ignore[attr-defined]
        return None
    types = ufunc.resolve_dtypes((*given, None))
    return types if all(map(is_native, types)) and _native.core.has_loop(ufunc, types) else None


def _has_long_lines(view: View, shape: Shape) -> bool:
    """Tell whether going through a view in C order reads it about as it lies."""
    axes = [
        (length, stride if own > 1 else 0)
        for length, own, stride in zip(shape, view.shape, view.layout.strides, strict=True)
        if length > 1
    ]
    line, step = axes.pop() if axes else (1, 0)
    while axes and axes[-1][1] == line * step:
        line *= axes.pop()[0]
    strides = [abs(stride) for _, stride in (*axes, (line, step)) if stride]
    return (not axes or line >= _SHORT_LINE) and strides == sorted(strides, reverse=True)


class Strips:
    """A program for the core. Each step makes one value; a step's number stands for that value."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._steps: list[tuple[int, DType, list[int], Any]] = []
        #: For each step, what warnings call it, and the context in which they are given.
        self._origins: dict[int, tuple[str, Context]] = {}
        self._leaves: list[View] = []
        self._is_costly = False

    @classmethod
    def reading(cls, view: View) -> "Strips":
        strips = cls(view.shape)
        strips.source(view)
        return strips.finished()

    def _add(self, kind: int, dtype: DType, inputs: list[int], detail: Any = None) -> int:
        if not is_native(dtype):
            raise Unsuited
        self._steps.append((kind, dtype, inputs, detail))
        return len(self._steps) - 1

    def source(self, view: View) -> int:
        self._leaves.append(view)
        return self._add(_SOURCE, view.dtype, [len(self._leaves) - 1])

    def _as(self, operand: Any, dtype: DType) -> int:
        """Return a step that has `dtype`, for a step's number in a tuple or for a scalar."""
        if type(operand) is not tuple:
            if type(operand) is int and abs(operand) > 1 << 53 and dtype.kind in "fc":
                raise Unsuited  # some functions round it once, and others by way of a double
            try:
                with np.errstate(all="raise"):
                    return self._add(_SCALAR, dtype, [], np.array(operand, dtype))
            except (ArithmeticError, TypeError, ValueError):
                raise Unsuited from None
        own = self._steps[operand[0]][1]
        if own.num == dtype.num and dtype.isnative:
            return int(operand[0])
        if not (is_real(own) and is_real(dtype)) or (own.kind == "f" and dtype.kind in "iu"):
            raise Unsuited
        return self._add(_CAST, dtype, [operand[0]])

    def _type(self, operand: Any) -> Any:
        if type(operand) is tuple:
            return self._steps[operand[0]][1]
        if type(operand) in _WEAK:
            return type(operand)
        if not is_native(dtype := np.asarray(operand).dtype):
            raise Unsuited
        return dtype

    def apply(self, kernel: Any, operands: list[Any], dtype: DType, context: Context) -> int:
        """Add the steps for a kernel. An operand is a scalar, or a step's number in a tuple."""
        first, types = len(self._steps), tuple(map(self._type, operands))
        if not any(type(operand) is tuple for operand in operands):
            raise Unsuited
        if isinstance(kernel, np.ufunc) and (loop := loop_types(kernel, types)) is not None:
            # A negative integer exponent raises, and one that repeats may get a loop of its own.
            if kernel is np.power and (
                type(operands[1]) is tuple or (loop[1].kind == "i" and operands[1] < 0)
            ):
                raise Unsuited
            result = self._add(_LOOP, loop[-1], list(map(self._as, operands, loop)), kernel)
            self._is_costly |= kernel.__name__ in _COSTLY
            result = self._as((result,), dtype)
        elif kernel is np.where and type(operands[0]) is tuple and dtype.itemsize <= 8:
            result = self._add(_SELECT, dtype, list(map(self._as, operands, (BOOL, dtype, dtype))))
        elif getattr(kernel, "is_cast", False):
            result = self._as(operands[0], dtype)
        else:
            raise Unsuited
        name = kernel.__name__ if isinstance(kernel, np.ufunc) else "cast"
        self._origins |= dict.fromkeys(range(first, len(self._steps)), (name, context))
        return result

    def finished(self) -> "Strips":
        is_costly = self._is_costly and len(self._leaves) == 1 and self._steps[-1][1].itemsize <= 8
        self._program = _native.core.Program(self._steps, is_costly)
        self._in_place = [_has_long_lines(leaf, self.shape) for leaf in self._leaves]
        self._memory = [leaf.memory for leaf in self._leaves]
        self._tables = [leaf.form(TileTable) for leaf in self._leaves]
        return self

    def _where_they_lie(self) -> list[Any]:
        """Return each operand as the core reads it, or None for one that Python must read."""
        found: list[Any] = []
        for leaf, suits, memory, table in zip(
            self._leaves, self._in_place, self._memory, self._tables, strict=True
        ):
            is_direct = suits and table and table.fast_path is not None and not events.listeners
            found.append((table._slots, leaf.layout) if is_direct else memory if suits else None)  # type: ignore[union-attr]
        return found

    def _run(self, sink: Sink, name: str, *how: Any) -> int:
        done, raised = sink(_native.built.Run(self._program, *how))
        for step, flags in raised.items():
            if step not in self._origins:
                _native.built.report_flags(name, flags)
            else:
                self._origins[step][1].copy().run(
                    _native.built.report_flags, self._origins[step][0], flags
                )
        return done

    def _feed_box(self, box: Box, sink: Sink, position: int, name: str, *, directly: bool) -> None:
        """Give a sink a box's values, the first at `position`."""
        shape, operands = box_shape(box), list[Any]()
        for leaf, found in zip(self._leaves, self._where_they_lie(), strict=True):
            own = box if leaf.shape == self.shape else clip_box(box, leaf.shape)
            if type(found) is tuple and directly:
                operands.append((found[0], found[1].box(own)))
            elif type(found) is np.ndarray:
                operands.append(found[own])
            else:
                values = scratch.contiguous(leaf.fetch(own))
                operands.append(values if values.ndim else values.reshape([1] * len(box)))
        if not self._run(sink, name, operands, shape, [0, math.prod(shape)], position):
            self._feed_box(box, sink, position, name, directly=False)

    def store(self, box: Box, out: Array) -> None:
        """Put the values in a box into `out`, which is contiguous and aligned."""
        self._feed_box(box, lambda run: run.store(out), 0, "", directly=True)

    def feed(self, blocks: Blocks, edges: list[int], first: int, sink: Sink, name: str) -> None:
        """Give a sink the flat blocks from `first` on, which start at the elements `edges`."""
        operands, done = self._where_they_lie(), 0
        is_direct = not any(operand is None for operand in operands)
        while done + 1 < len(edges):
            if is_direct:
                done += self._run(sink, name, operands, self.shape, edges[done:], 0)
            if done + 1 < len(edges):
                self._feed_box(
                    blocks[first + done], sink, edges[done], name, directly=not is_direct
                )
                done += 1


def has_running_sums(ufunc: np.ufunc, dtype: DType) -> bool:
    return ufunc is np.add and is_native(dtype, "bBhHiIlLqQfd")


def running_sums(block: Array, axis: int, out: Array, carry: Array | None = None) -> bool:
    """Do ``np.add.accumulate``, on from the slice `carry`, if the arrays are contiguous."""
    arrays = [x for x in (block, out, carry) if x is not None]
    if not all(x.flags.c_contiguous and x.flags.aligned for x in arrays):
        return False
    cube = block.reshape(math.prod(block.shape[:axis]), block.shape[axis], -1)
    if flags := _native.core.running_sums(cube, out, carry):
        _native.core.report_flags("accumulate", flags)
    return True
