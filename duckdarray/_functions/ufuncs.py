"""Calls of elementwise ufuncs, NumPy's and anyone else's."""

import operator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import (
    DuckArray,
    as_operand,
    as_view,
    call_numpy,
    deliver,
    dummy,
    implements,
    wrap,
    writing,
)
from duckdarray._buffers import Unstreamable, View, is_streamable
from duckdarray._engine.convert import covers
from duckdarray._engine.grain import fits_tile
from duckdarray._engine.map import (
    Kernel,
    assign,
    broadcast_shape,
    elementwise,
    elementwise_into,
    views_in,
)
from duckdarray._functions.comparisons import narrow_comparison
from duckdarray._layout import copy_order, iteration_order
from duckdarray._memory import allocator
from duckdarray._options import get_options
from duckdarray._typing import Array, DType

_SMALL = 1 << 14


def as_mask(where: Any) -> View | None:
    """Return a ``where=`` argument as booleans, or None if it selects everything."""
    if where is True or where is np._NoValue:
        return None
    mask = as_view(where, bool)
    if mask.dtype != bool:
        raise TypeError(
            f"Cannot cast array data from {mask.dtype!r} to dtype('bool') according to the rule "
            "'safe'"
        )
    return mask


def _can_fail(ufunc: np.ufunc, operands: list[Any], dtype: DType) -> bool:
    """Tell whether some values make the ufunc raise."""
    if any(type(operand) is np.ndarray for operand in operands):  # a Python object
        return True
    if ufunc is np.power:
        exponent = operands[1]
        signed = (
            exponent.dtype.kind == "i" if type(exponent) is View else np.any(np.real(exponent) < 0)
        )
        return bool(dtype.kind in "iu" and signed)
    if (
        getattr(ufunc, "__module__", None) != "numpy"
        and getattr(np, ufunc.__name__, None) is not ufunc
    ):
        return any(view.dtype.kind in "SU" for view in views_in(operands))
    return False


def _kernel(
    ufunc: np.ufunc, keywords: dict[str, Any], dtypes: list[DType], which: int, masked: bool
) -> Kernel:
    """Return the kernel for one output. It takes ``out=`` unless the first operand is a mask."""
    if ufunc.nout == 1 and not masked:
        return partial(ufunc, **keywords) if keywords else ufunc

    def kernel(*blocks: Any, out: Array | None = None) -> Array:
        shape = np.broadcast(*blocks, 0).shape
        outputs = tuple([np.zeros(shape, dtype) for dtype in dtypes])
        mask = blocks[0] if masked else True
        ufunc(*blocks[masked:], out=outputs, where=mask, **keywords)
        if out is not None:
            out[...] = outputs[which]
        return outputs[which]

    return kernel


def _are_small(values: tuple[Any, ...]) -> bool:
    """Tell whether the operands, and so the result, are too small to be worth a plan."""
    shape = None
    for value in values:
        if isinstance(value, (DuckArray, np.ndarray)):
            view = as_view(value)
            if view.buffer.storage == "sparse" or not fits_tile(view) or view.size > _SMALL:
                return False
            if view.shape and view.shape != (shape := shape or view.shape):
                return False
        elif not (value is None or isinstance(value, (int, float, complex, np.number))):
            return False
    return True


def _updated_later(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> bool:
    """Defer ``x -= row`` where x has no tiles of its own yet, so that it gains none.

    Libraries copy their input and then centre it in place, which would store it all again.
    """
    array = inputs[0]
    if not isinstance(array, DuckArray) or not get_options().fuse or not array._is_writeable():
        return False
    with array._cell.lock:
        view, *others = operands = [as_operand(x) for x in inputs]
        home = array._cell.borrowed_from()
        order = copy_order(view.layout)
        if home is None or view.dtype != getattr(view.buffer, "dtype", None) or fits_tile(view):
            return False
        if not covers(view.transpose(order)) or not all(map(fits_tile, views_in(others))):
            return False
        ufunc(*map(dummy, operands), out=dummy(view))
        if broadcast_shape(operands) != view.shape or _can_fail(ufunc, operands, view.dtype):
            return False
        with allocator.using(home):
            result = elementwise(ufunc, operands, view.dtype, takes_out=True, order=order)
        if result.buffer.storage != "compressed":
            return False
        array._cell.buffer = result.buffer
    return True


@implements(np.ufunc.__call__, dense="large")
def call_ufunc(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple[Any, ...] | None = None,
    where: Any = True,
    order: str | None = "K",
    **keywords: Any,
) -> Any:
    outs = out or (None,) * ufunc.nout
    if where is True and _are_small((*inputs, *outs)):
        arguments = {"order": order, **keywords, **({"out": out} if out else {})}
        return call_numpy(ufunc, ufunc.__name__, inputs, arguments)
    if ufunc.nout == 1 and outs[0] is inputs[0] and where is True and not keywords:
        if _updated_later(ufunc, inputs):
            return outs[0]
    with ExitStack() as stack:
        targets = [
            None if x is None else stack.enter_context(writing(x, "output array")) for x in outs
        ]
        operands, mask = [as_operand(x) for x in inputs], as_mask(where)
        probe = ufunc(
            *map(dummy, operands), out=tuple(map(dummy, targets)), order=order, **keywords
        )
        dtypes = [np.asarray(x).dtype for x in (probe if ufunc.nout > 1 else [probe])]
        if not all(map(is_streamable, dtypes)):
            raise Unstreamable
        shape = broadcast_shape([*operands, mask, *targets])
        for given_shape in [view.shape for view in views_in(targets)]:
            if given_shape != shape:
                raise ValueError(
                    f"non-broadcastable output operand with shape {given_shape} doesn't match "
                    f"the broadcast shape {shape}"
                )
        can_fail, name = _can_fail(ufunc, operands, dtypes[0]), ufunc.__name__
        if mask is not None:
            operands.insert(0, mask)
        elif not views_in(operands):
            operands[0] = _strong(ufunc, operands, keywords, dtypes)
        kernels = [_kernel(ufunc, keywords, dtypes, i, mask is not None) for i in range(ufunc.nout)]
        if not keywords and mask is None and dtypes == [np.dtype(bool)]:
            kernels[0] = narrow_comparison(ufunc, operands) or kernels[0]
        if ufunc.nout == 1 and targets[0] is not None:
            elementwise_into(
                targets[0],
                kernels[0],
                operands,
                takes_out=True,
                where=mask,
                can_fail=can_fail,
                name=name,
            )
            return outs[0]
        if views_in(targets):  # the outputs' shape and order count too
            axes = iteration_order(
                [x.layout.with_ndim(len(shape)) for x in views_in(targets)], order
            )
            operands = [x.broadcast_to(shape) if type(x) is View else x for x in operands]
            order = axes  # type: ignore[assignment]
        results = []
        for kernel, dtype, target in zip(kernels, dtypes, targets, strict=True):
            with allocator.using(allocator.INTERMEDIATES if target else allocator.current.get()):
                results.append(
                    elementwise(
                        kernel,
                        operands,
                        dtype,
                        takes_out=True,
                        order=order,
                        eager=can_fail,
                        name=name,
                    )
                )
        for target, result in zip(targets, results, strict=True):
            if target is not None:
                assign(target, result, where=mask)
    final = [deliver(x) if given is None else given for given, x in zip(outs, results, strict=True)]
    return final[0] if ufunc.nout == 1 else tuple(final)


def _strong(
    ufunc: np.ufunc, scalars: list[Any], keywords: dict[str, Any], dtypes: list[DType]
) -> View:
    """Return the first of several scalars as an array, of the type that the ufunc gives it."""
    first = scalars[0]
    if isinstance(first, np.generic) or not any(isinstance(x, np.generic) for x in scalars):
        return View.of(np.asarray(first))
    return View.of(np.asarray(first, np.result_type(*scalars)))


def _register_equality(compare: Any) -> None:
    @implements(compare)
    def equality(array: Any, other: Any) -> Any:
        """``==`` or ``!=`` where no ufunc serves: structured and unrelated dtypes."""
        operands = [as_view(array), as_view(other)]
        if compare(*map(dummy, operands)) is NotImplemented:
            return NotImplemented
        return wrap(elementwise(compare, operands, np.dtype(bool)))


_register_equality(operator.eq)
_register_equality(operator.ne)
