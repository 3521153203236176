"""Elementwise expressions, and the programs that evaluate them a box at a time."""

import math
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any

import numpy as np

from duckdarray._base import Array, Box, DType, Shape, lazy
from duckdarray._layout import box_shape, clip_box
from duckdarray._memory import Allocator, allocator, scratch
from duckdarray._storage.strips import Strips, Unsuited
from duckdarray._storage.view import View, views_in

#: NumPy is as quick on fewer elements, which all stay in the cache.
_WORTH_STRIPS = 4096


@dataclass(slots=True, eq=False)
class Expression:
    """``kernel(*operands)``, where each operand is a View that broadcasts to `shape`, or a scalar.

    With `takes_out` the kernel also accepts ``out=``, which may be one of its operands.
    `context` holds the errstate, options and workspace of the call.
    """

    kernel: Callable[..., Any]
    operands: tuple[Any, ...]
    shape: Shape
    dtype: DType
    takes_out: bool
    context: Context

    @property
    def outline(self) -> tuple[Shape, DType]:
        return self.shape, self.dtype

    @property
    def home(self) -> Allocator:
        """Who holds the values once they are stored."""
        return self.context.get(allocator.variable, allocator.HEAP)

    def views(self) -> list[View]:
        return views_in(self.operands)


def inner_expression(view: View, shape: Shape) -> Expression | None:
    """Return the expression behind `view`, if it can be computed in step with `shape`."""
    return view.form(Expression) if view.shape == shape else None


@dataclass(slots=True)
class _Step:
    expression: Expression
    sources: list[int]
    target: int
    last_uses: list[int]


class Program:
    """An expression and those inside it as a list of steps. Each distinct leaf is read once."""

    def __init__(self, expression: Expression) -> None:
        self._shape = expression.shape
        self._registers: list[Any] = []
        self._known: dict[Any, int] = {}
        self._leaves: dict[int, View] = {}
        self._steps: list[_Step] = []
        self._add(expression)
        self._broadcast = {slot for slot, v in self._leaves.items() if v.shape != self._shape}
        last = {slot: step for step in self._steps for slot in step.sources}
        for slot, step in last.items():
            if self._registers[slot] is None:
                step.last_uses.append(slot)

    @lazy
    def strips(self) -> Strips | None:
        """The same steps for the compiled core, if it can take them all."""
        strips, made = Strips(self._shape), {}

        def operand(slot: int) -> Any:
            if slot in self._leaves and slot not in made:
                made[slot] = strips.source(self._leaves[slot])
            return (made[slot],) if slot in made else self._registers[slot]

        try:
            for step in self._steps:
                own, operands = step.expression, list(map(operand, step.sources))
                made[step.target] = strips.apply(own.kernel, operands, own.dtype, own.context)
        except Unsuited:
            return None
        return strips.finished()

    @lazy
    def _is_one_call(self) -> bool:
        """Whether it is one ufunc on packed memory, where strips have nothing to save."""
        (step, *others), leaves = self._steps, self._leaves.values()
        is_packed = all(leaf.memory is not None and leaf.layout.is_packed() for leaf in leaves)
        return is_packed and step.expression.takes_out and not others

    def _register(self, value: Any = None) -> int:
        self._registers.append(value)
        return len(self._registers) - 1

    def _add(self, expression: Expression) -> int:
        if expression not in self._known:
            sources = [self._operand(operand) for operand in expression.operands]
            self._known[expression] = self._register()
            self._steps.append(_Step(expression, sources, self._known[expression], []))
        return self._known[expression]

    def _operand(self, operand: Any) -> int:
        if type(operand) is not View:
            return self._register(operand)
        if operand.size == 1:
            return self._register(operand.read().reshape(()).copy())
        if (inner := inner_expression(operand, self._shape)) is not None:
            return self._add(inner)
        key = operand.buffer, operand.layout
        if key not in self._known:
            self._known[key] = self._register()
            self._leaves[self._known[key]] = operand
        return self._known[key]

    def _box(self, slot: int, box: Box) -> Box:
        return clip_box(box, self._leaves[slot].shape) if slot in self._broadcast else box

    def _load(self, slot: int, box: Box) -> Array:
        box = self._box(slot, box)
        values = self._leaves[slot].fetch(box)
        if values.ndim != len(box):
            values = np.broadcast_to(values, box_shape(box))
        # NumPy's strided loops can differ from its contiguous ones in the last bit.
        return scratch.contiguous(values)

    def fetch(self, box: Box) -> Array:
        """Like `run`, but 0-d if every leaf is constant in the box."""
        value = self.constant(box)
        return self.run(box) if value is None else value

    def constant(self, box: Box) -> Array | None:
        """Return the box's one value if every leaf is constant there."""
        values = {}
        for slot, leaf in self._leaves.items():
            if (value := leaf.constant(self._box(slot, box))) is None:
                return None
            values[slot] = value
        return self._point(values)

    def _point(self, values: dict[int, Array]) -> Array:
        # Two elements, because NumPy takes a lone one for a scalar and may pick another loop.
        pair = self._run((2,), lambda slot, _: values[slot].reshape(1).repeat(2), (), None)
        return pair[0, ...]

    def run(self, box: Box, out: Array | None = None) -> Array:
        """Return the values in `box`: in `out`, or else in contiguous memory of their own."""
        shape = box_shape(box)
        if (size := math.prod(shape)) > 1:
            if size >= _WORTH_STRIPS and not self._is_one_call and self.strips is not None:
                out = scratch.empty(shape, self._steps[-1].expression.dtype) if out is None else out
                if out.flags.c_contiguous and out.flags.aligned:
                    self.strips.store(box, out)
                    return out
            return self._run(shape, self._load, box, out)
        point = self._point({slot: self._load(slot, box) for slot in self._leaves}).reshape(shape)
        if out is None:
            return point
        out[...] = point
        return out

    def _run(
        self, shape: Shape, load: Callable[[int, Box], Array], box: Box, out: Array | None
    ) -> Array:
        registers = self._registers.copy()
        final = self._steps[-1]
        for step in self._steps:
            for slot in step.sources:
                if registers[slot] is None and slot in self._leaves:
                    registers[slot] = load(slot, box)
            registers[step.target] = _apply(step, registers, shape, out if step is final else None)
            for slot in step.last_uses:
                registers[slot] = None
        result: Array = registers[final.target]
        return result


def _apply(step: _Step, registers: list[Any], shape: Shape, out: Array | None) -> Array:
    expression = step.expression
    dtype = expression.dtype
    arguments = [registers[slot] for slot in step.sources]
    call = expression.context.copy().run
    if expression.takes_out:
        if out is None:
            for slot in step.last_uses:
                spent = registers[slot]
                if spent is not None and spent.shape == shape and spent.dtype == dtype:
                    out = spent if spent.flags.writeable else out
        if out is None:
            out = scratch.empty(shape, dtype)
        call(expression.kernel, *arguments, out=out)
        return out
    result = np.asarray(call(expression.kernel, *arguments))
    if out is None:
        is_own = result.flags.owndata and not any(result is argument for argument in arguments)
        if is_own and result.shape == shape and result.dtype == dtype and result.flags.c_contiguous:
            return result
        out = scratch.empty(shape, dtype)
    out[...] = result
    return out
