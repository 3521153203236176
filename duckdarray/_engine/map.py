"""The map primitive: a kernel on corresponding elements, deferred where that is safe.

An operand is a View or a scalar. A kernel gets contiguous blocks that broadcast against each other.
"""

from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any

import numpy as np

from duckdarray._engine import output
from duckdarray._engine.errstate import capture
from duckdarray._engine.evaluate import begin_pass
from duckdarray._engine.grain import Grain, fits_tile
from duckdarray._engine.relayout import copy_values, in_order
from duckdarray._layout import Blocks, Layout, inverse, iteration_order
from duckdarray._layout.blocks import part_of
from duckdarray._memory import allocator
from duckdarray._options import get_options
from duckdarray._pool import run_each
from duckdarray._storage import Constant, Deferred, View
from duckdarray._storage.expression import Expression, Program, inner_expression
from duckdarray._storage.sparse.entries import Entries
from duckdarray._typing import Array, Axes, DType, Shape

Kernel = Callable[..., Any]

#: An expression that costs more operations than this for each element is stored.
MAX_DEPTH = 32
_OPERAND_DEPTH = 2
#: For each storage, a form of `elementwise` that is tried first, and may return None.
MAPPERS: dict[str, Callable[[Kernel, Sequence[Any], DType, bool, Axes], View | None]] = {}
#: For each storage of a target, a form of `elementwise_into` that tells whether it did the work.
UPDATERS: dict[str, Callable[[View, Kernel, Sequence[Any], bool, View | None], bool]] = {}


def views_in(operands: Sequence[Any]) -> list[View]:
    return [operand for operand in operands if type(operand) is View]


def broadcast_shape(operands: Sequence[Any]) -> Shape:
    """Return the operands' common shape, or raise as a ufunc does."""
    shapes = [view.shape for view in views_in(operands)]
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError as error:
        if "mismatch" not in str(error):
            raise
        listed = " ".join(str(shape).replace(" ", "") for shape in shapes)
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def _in_step(operands: Sequence[Any], blocks: Blocks, axes: Axes) -> list[Any]:
    """Return the operands transposed by `axes`, and cheap to read in the C-ordered `blocks`."""
    shape = blocks.shape
    result = []
    for operand in operands:
        if type(operand) is View:
            layout = operand.layout.with_ndim(len(shape)).transpose(axes).unbroadcast()
            operand = operand.with_layout(layout)
            buffer = operand.buffer
            if not operand.is_dense and inner_expression(operand, shape) is None:
                operand.admit()
                if type(buffer) is Deferred and layout.shape != shape:
                    if (
                        buffer.facts.nbytes <= layout.nbytes
                    ):  # or it would be computed for every repeat
                        operand = View(buffer.store(), layout)
                spread = in_order(operand.broadcast_to(shape), blocks)
                operand = spread.with_layout(spread.layout.unbroadcast())
        result.append(operand)
    return result


def _can_wait(views: list[View], nbytes: int) -> bool:
    """Tell whether every dense operand is small enough to copy."""
    limit = min(get_options().work_bytes, nbytes) // 8
    return all(not view.is_dense or fits_tile(view) or view.nbytes <= limit for view in views)


def _depth(views: list[View]) -> int:
    """Count the operations for one element, and the operands too, to bound what is kept alive."""
    unit = max(1, get_options().work_bytes // MAX_DEPTH)
    distinct = {(view.buffer, view.layout): view for view in views}.values()
    return 1 + sum(
        view.nbytes // unit if view.is_dense else getattr(view.buffer, "depth", 0) or _OPERAND_DEPTH
        for view in distinct
    )


def elementwise(
    kernel: Kernel,
    operands: Sequence[Any],
    dtype: DType,
    *,
    takes_out: bool = False,
    order: str | Axes | None = "K",
    eager: bool = False,
    name: str = "",
) -> View:
    """Return ``kernel(*operands)`` as a new array of `dtype`.

    The kernel must be pure. With `takes_out` it accepts ``out=``, which may be one of its operands.
    Pass `eager` if it can fail on its values. `name` is what NumPy's warnings call it.
    """
    views = views_in(operands)
    shape = broadcast_shape(views)
    if not isinstance(order, tuple):
        order = iteration_order([view.layout.with_ndim(len(shape)) for view in views], order)
    for storage in {view.storage for view in views} & MAPPERS.keys():
        if (special := MAPPERS[storage](kernel, operands, dtype, takes_out, order)) is not None:
            return special
    grain = Grain.of(*views)
    shape = tuple([shape[axis] for axis in order])
    blocks = output.result_tiles(shape, dtype, grain)
    operands = _in_step(operands, blocks, order)
    context, urgent = capture(name or getattr(kernel, "__name__", ""))
    layout = Layout.packed(shape, dtype)
    if grain.compressed and len(blocks) > 1 and get_options().fuse and not (eager or urgent):
        if _can_wait(views_in(operands), layout.nbytes):
            frozen = tuple([x.snapshot() if type(x) is View else x for x in operands])
            expression = Expression(kernel, frozen, shape, dtype, takes_out, context)
            depth = _depth(views_in(frozen))
            buffer = Deferred(expression, blocks, grain.length(dtype), grain.codec, depth)
            if depth > MAX_DEPTH:
                buffer.store()
            return View(buffer, layout).transpose(inverse(order))
    result = output.dense_result(shape, dtype, grain, None)
    if len(blocks):
        program = Program(Expression(kernel, tuple(operands), shape, dtype, takes_out, context))
        if result is None:
            result = output.encode(shape, dtype, grain, program.fetch)
        else:
            _write(result, program, grain.blocks(shape, dtype), None)
    assert result is not None
    return result.transpose(inverse(order))


def _write(target: View, program: Program, blocks: Blocks, mask: View | None) -> None:
    direct = mask is None and target.is_dense and target.layout.is_packed()
    memory = target.memory() if direct else None

    def task(index: int) -> None:
        box = blocks[index]
        if memory is not None:
            program.run(box, part_of(memory, box))
        elif mask is None:
            target.write(box, program.fetch(box))
        elif (chosen := mask.read(box)).any():
            target.write_where(box, program.fetch(box), chosen)

    run_each(task, len(blocks), weight=blocks.elements * target.dtype.itemsize)


def detached(source: View, target: View) -> View:
    """Return `source`, out of reach of writes to `target` if they overlap."""
    if not source.may_overlap(target):
        return source
    return source.snapshot()


def _same_elements(source: View, target: View) -> bool:
    if source.is_dense and target.is_dense:
        one, other = source.memory().__array_interface__, target.memory().__array_interface__
        same = one["data"][0] == other["data"][0]
        return bool(same and source.layout[1:] == target.layout[1:])
    return source.buffer is target.buffer and source.layout == target.layout


def elementwise_into(
    target: View,
    kernel: Kernel,
    operands: Sequence[Any],
    *,
    takes_out: bool = False,
    where: View | None = None,
    can_fail: bool = False,
    name: str = "",
) -> None:
    """Store ``kernel(*operands)`` in `target`, as if the operands had been copied first.

    The operands and `where` must broadcast to the target. With `can_fail`, or when floating-point
    errors raise, the result is computed aside first, so that an error leaves the target unchanged.
    """
    if target.size == 0:
        return
    context, urgent = capture(name or getattr(kernel, "__name__", ""))
    if (can_fail or urgent) and views_in(operands):
        with allocator.intermediate():
            aside = elementwise(kernel, operands, target.dtype, takes_out=takes_out, eager=True)
        assign(target, aside, where=where)
    else:
        _store(target, kernel, operands, takes_out, where, context)


def _store(
    target: View,
    kernel: Kernel,
    operands: Sequence[Any],
    takes_out: bool,
    where: View | None,
    context: Context,
) -> None:
    update = UPDATERS.get(target.storage)
    if update is not None and update(target, kernel, operands, takes_out, where):
        return
    target.admit()
    # Each block is read before it is written, so the target itself needs no snapshot.
    safe = [
        detached(x, target) if type(x) is View and not _same_elements(x, target) else x
        for x in (*operands, where)
    ]
    order = target.layout.order()
    grain = Grain.of(target, *views_in(safe)) if target.is_dense else Grain.of(target)
    target = target.transpose(order)
    blocks = grain.blocks(target.shape, target.dtype)
    *inputs, mask = _in_step(safe, blocks, order)
    expression = Expression(kernel, tuple(inputs), target.shape, target.dtype, takes_out, context)
    _write(target, Program(expression), blocks, mask and mask.broadcast_to(target.shape))


def _cast_can_fail(source: DType, target: DType) -> bool:
    return source != target and (source.kind in "SUV" or target.kind in "SU")


def caster(source: DType, target: DType) -> Kernel:
    """Return a kernel that casts, and takes ``out=``. The caller gives any ComplexWarning."""
    drops_imaginary = source.kind == "c" and target.kind in "iuf"

    def cast(values: Array, out: Array) -> None:
        out[...] = values.real if drops_imaginary else values

    return cast


def reads_file(view: View) -> bool:
    """Tell whether `view` is an open file, or a deferred expression that still needs one."""
    expression: Expression | None = getattr(view.buffer, "expression", None)
    return any(map(reads_file, expression.views())) if expression else view.storage == "file"


def cast(
    view: View, dtype: DType, order: str | Axes | None = "K", *, is_copy: bool = False
) -> View:
    """Return a new array with the elements cast to `dtype`, however unsafely.

    Pass `is_copy` if the result is a copy for the user, which must not need a file.
    """
    kernel = caster(view.dtype, dtype)
    eager = _cast_can_fail(view.dtype, dtype) or (is_copy and reads_file(view))
    return elementwise(kernel, [view], dtype, takes_out=True, order=order, eager=eager)


def _handed_over(target: View, source: View) -> bool:
    """Copy elements of the same shape and dtype without visiting them, if that can be done."""
    if target.is_dense or (source.is_dense and any(source.layout.strides)):
        return False
    order = target.layout.order()
    target, source = target.transpose(order), source.transpose(order)
    form: Any = None
    if target.storage != "sparse":
        form = source.own_tiles() if source.layout[1:] == target.layout[1:] else None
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
        given, wanted = (str(view.shape).replace(" ", "") for view in (source, target))
        raise ValueError(
            f"could not broadcast input array from shape {given} into shape {wanted}"
        ) from None
    if where is None and source.dtype == target.dtype and source.is_dense and not target.is_dense:
        if target.nbytes <= target.tile_bytes and target.layout.is_packed():
            target.write(None, source.read())  # such as one row, which needs no plan
            return
    if where is not None:
        where = where.broadcast_to(target.shape)
    if target.size == 0 or _same_elements(spread, target):
        return
    if source.dtype != target.dtype:
        np.empty(0, target.dtype)[...] = np.empty(0, source.dtype)  # NumPy's errors and warnings
        kernel, can_fail = (
            caster(source.dtype, target.dtype),
            _cast_can_fail(source.dtype, target.dtype),
        )
        elementwise_into(target, kernel, [source], takes_out=True, where=where, can_fail=can_fail)
    elif where is not None:
        kernel = caster(source.dtype, target.dtype)
        _store(target, kernel, [source], True, where, capture("cast")[0])
    elif not _handed_over(target, spread):
        target.admit()
        copy_values(target, detached(spread, target))


def prepared(view: View, blocks: Blocks) -> View:
    """Return `view`, ready for one full pass in the flat `blocks`."""
    ready = in_order(view, blocks)
    if ready is view:
        begin_pass(view)
    return ready
