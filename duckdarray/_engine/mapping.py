"""The map primitive: a kernel on corresponding elements, deferred where that is safe.

An operand is a View or a scalar. A kernel gets contiguous blocks that broadcast against each other.
"""

from collections.abc import Sequence
from contextvars import Context
from typing import Any

import numpy as np

from duckdarray._base import Array, Axes, DType, Kernel, get_options
from duckdarray._engine.deferring import Plan
from duckdarray._engine.errstate import capture
from duckdarray._engine.grain import Grain, tiles_for
from duckdarray._engine.relayout import copy_values, in_order, is_costly
from duckdarray._engine.results import dense_result, encode
from duckdarray._engine.sparse.elementwise import map_entries, update_entries
from duckdarray._layout import Blocks, inverse, iteration_order, part_of, tight
from duckdarray._memory import allocator
from duckdarray._pool import run_each
from duckdarray._storage import (
    Constant,
    Deferred,
    Expression,
    Program,
    TileTable,
    View,
    broadcast_shape,
    inner_expression,
    views_in,
)
from duckdarray._storage.sparse import Entries, fill_of


def _in_step(operands: Sequence[Any], blocks: Blocks, axes: Axes) -> list[Any]:
    """Return the operands transposed by `axes`, and cheap to read in the C-ordered `blocks`."""
    shape = blocks.shape
    result = []
    for operand in operands:
        if type(operand) is View:
            layout = operand.layout.with_ndim(len(shape)).transpose(axes).unbroadcast()
            operand = operand.with_layout(layout)
            if inner_expression(operand, shape) is None:
                operand.admit()
                if layout.shape != shape and operand.facts.nbytes <= layout.nbytes:
                    if (deferred := operand.form(Deferred)) is not None:
                        operand = View(deferred.store(), layout)  # or each repeat would compute it
                if is_costly(spread := operand.broadcast_to(shape), blocks):
                    operand = in_order(spread, blocks).unbroadcast()
        result.append(operand)
    return result


def elementwise(
    kernel: Kernel,
    operands: Sequence[Any],
    dtype: DType,
    *,
    takes_out: bool = False,
    order: str | Axes | None = "K",
    eager: bool = False,
    name: str = "",
    out: View | None = None,
    where: View | None = None,
    context: Context | None = None,
) -> View:
    """Return ``kernel(*operands)`` as a new array of `dtype`, or else in `out`.

    The kernel must be pure. With `takes_out` it accepts ``out=``, which may be one of its operands.
    Pass `eager` if it can fail on its values. `name` is what NumPy's warnings call it.

    `out` changes only `where` that is true, and as if the operands had been copied first. If the
    kernel can fail, the result is computed aside, so that an error leaves `out` as it was.
    """
    urgent = False
    if context is None:  # or else it is that of an earlier call, which could wait
        context, urgent = capture(name or getattr(kernel, "__name__", ""))
    if out is not None:
        if out.size and (eager or urgent) and views_in(operands):
            with allocator.intermediate():
                aside = elementwise(kernel, operands, dtype, takes_out=takes_out, eager=True)
            assign(out, aside, where=where)
        elif out.size:
            _store(out, kernel, operands, takes_out, where, context)
        return out
    views = views_in(operands)
    shape = broadcast_shape(views)
    is_plain_call = order == "K" and isinstance(kernel, np.ufunc) and name == kernel.__name__
    if not isinstance(order, tuple):
        order = iteration_order([view.layout.with_ndim(len(shape)) for view in views], order)
    if (special := map_entries(kernel, operands, dtype, takes_out, order)) is not None:
        return special
    grain = Grain.of(views)
    shape = tuple([shape[axis] for axis in order])
    blocks = tiles_for(shape, dtype, grain)
    given, operands = operands, _in_step(operands, blocks, order)
    if grain.compressed and len(blocks) > 1 and get_options().fuse and not (eager or urgent):
        plan = Plan(kernel, operands, dtype, takes_out, blocks, grain, order)
        if (deferred := plan.defer(operands, context)) is not None:
            if is_plain_call:
                plan.remember(given, operands)
            return deferred
    result = dense_result(shape, dtype, grain, None)
    if len(blocks):
        program = Program(Expression(kernel, tuple(operands), shape, dtype, takes_out, context))
        if result is None:
            result = encode(shape, dtype, grain, program.fetch)
        else:
            _write(result, program, grain.blocks(shape, dtype), None)
    assert result is not None
    return result.transpose(inverse(order))


def _write(target: View, program: Program, blocks: Blocks, mask: View | None) -> None:
    memory = target.memory if mask is None and target.layout.is_packed() else None

    def task(index: int) -> None:
        box = blocks[index]
        if memory is not None:
            program.run(box, part_of(memory, box))
        elif mask is None:
            target.write(box, program.fetch(box))
        elif (chosen := mask.read(box)).any():
            target.write_where(box, program.fetch(box), chosen)

    # In short runs, threads would fault on the same huge pages of fresh memory.
    length = 0 if memory is None else len(blocks) // (2 * get_options().threads)
    run_each(task, len(blocks), weight=blocks.elements * target.dtype.itemsize, length=length)


def _store(
    target: View,
    kernel: Kernel,
    operands: Sequence[Any],
    takes_out: bool,
    where: View | None,
    context: Context,
) -> None:
    if update_entries(target, kernel, operands, takes_out, where):
        return
    target.admit()
    # Each block is read before it is written, so the target itself needs no snapshot.
    is_apart = not target.layout.may_overlap()
    safe = [
        x.detached(target) if type(x) is View and not (is_apart and x.is_same(target)) else x
        for x in (*operands, where)
    ]
    order = target.layout.order()
    grain = Grain.written(target, views_in(safe))
    target = target.transpose(order)
    blocks = grain.blocks(target.shape, target.dtype)
    *inputs, mask = _in_step(safe, blocks, order)
    expression = Expression(kernel, tuple(inputs), target.shape, target.dtype, takes_out, context)
    with target.undoing(*views_in(safe)):
        _write(target, Program(expression), blocks, mask and mask.broadcast_to(target.shape))


def _cast_can_fail(source: DType, target: DType) -> bool:
    return source != target and (source.kind in "SUV" or target.kind in "SU")


def caster(source: DType, target: DType) -> Kernel:
    """Return a kernel that casts, and takes ``out=``. The caller gives any ComplexWarning."""
    drops_imaginary = source.kind == "c" and target.kind in "iuf"

    def cast(values: Array, out: Array) -> None:
        out[...] = values.real if drops_imaginary else values

    cast.is_cast = True  # type: ignore[attr-defined]
    return cast


def cast(
    view: View, dtype: DType, order: str | Axes | None = "K", *, is_copy: bool = False
) -> View:
    """Return a new array with the elements cast to `dtype`, however unsafely.

    Pass `is_copy` if the result is a copy for the user, which must not need a file.
    """
    kernel = caster(view.dtype, dtype)
    eager = _cast_can_fail(view.dtype, dtype) or (is_copy and view.reads_file)
    return elementwise(kernel, [view], dtype, takes_out=True, order=order, eager=eager)


def _handed_over(target: View, source: View) -> bool:
    """Copy elements of the same shape and dtype without visiting them, if that can be done."""
    order = target.layout.order()
    target, source = target.transpose(order), source.transpose(order)
    form: Any = None
    if fill_of(target) is None:
        is_alike = source.layout[1:] == target.layout[1:] and target.form(TileTable) is not None
        form = source.own_tiles() if is_alike else None
    elif any(source.layout.strides):
        form = source.form(Entries)
    elif (value := source.constant()) is not None:
        form = Constant(value)
    return form is not None and target.buffer.write(target.layout, form)


def assign(target: View, source: View, *, where: View | None = None) -> None:
    """Do ``target[...] = source``, with NumPy's broadcasting, casting, overlap rule and errors."""
    while source.ndim > target.ndim and source.shape[0] == 1:
        source = source.transpose(range(1, source.ndim))
    try:
        spread = source.broadcast_to(target.shape)
    except ValueError:
        raise ValueError(
            f"could not broadcast input array from shape {tight(source.shape)} into shape "
            f"{tight(target.shape)}"
        ) from None
    if where is None and source.dtype == target.dtype and (values := source.memory) is not None:
        if target.fits_tile and target.layout.is_packed():
            with target.undoing():
                target.write(None, values)  # such as one row, which needs no plan
            return
    if where is not None:
        where = where.broadcast_to(target.shape)
    if target.size == 0 or spread.is_same(target):
        return
    kernel, dtype = caster(source.dtype, target.dtype), target.dtype
    if source.dtype != dtype:
        np.empty(0, dtype)[...] = np.empty(0, source.dtype)  # NumPy's errors and warnings
        eager = _cast_can_fail(source.dtype, dtype)
        elementwise(kernel, [source], dtype, takes_out=True, eager=eager, out=target, where=where)
    elif where is not None:
        _store(target, kernel, [source], True, where, capture("cast")[0])
    elif not _handed_over(target, spread):
        target.admit()
        with target.undoing(spread):
            copy_values(target, spread.detached(target))
