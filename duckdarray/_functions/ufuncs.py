"""Calls of elementwise ufuncs, NumPy's and anyone else's."""

import operator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import (
    as_operand,
    as_view,
    call_numpy,
    deliver,
    dummy,
    implements,
    wrap,
    writing,
)
from duckdarray._base import BOOL, NO_VALUE, Array, DType, Kernel
from duckdarray._engine import assign, elementwise
from duckdarray._functions.ufunc_shortcuts import are_small, fails_on_values, updated_later
from duckdarray._layout import iteration_order
from duckdarray._memory import allocator
from duckdarray._storage import View, broadcast_shape, streamable, views_in


def as_mask(where: Any) -> View | None:
    """Return a ``where=`` argument as booleans, or None if it selects everything."""
    if where is True or where is NO_VALUE:
        return None
    mask = as_view(where, bool)
    if mask.dtype != bool:
        raise TypeError(
            f"Cannot cast array data from {mask.dtype!r} to dtype('bool') according to the rule "
            "'safe'"
        )
    return mask


def _kernel(
    ufunc: np.ufunc, keywords: dict[str, Any], dtypes: list[DType], which: int, masked: bool
) -> Kernel:
    """Return the kernel for one output. It takes ``out=`` unless the first operand is a mask."""
    if ufunc.__name__ == "_slice":  # behind np.strings.slice, and the one that refuses out=
        return lambda *blocks, out: np.copyto(out, ufunc(*blocks, **keywords))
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
    if where is True and are_small((*inputs, *outs)):
        arguments = {"order": order, **keywords, **({"out": out} if out else {})}
        return call_numpy(ufunc, ufunc.__name__, inputs, arguments)
    if ufunc.nout == 1 and outs[0] is inputs[0] and where is True and not keywords:
        if updated_later(ufunc, inputs):
            return outs[0]
    with ExitStack() as stack:
        targets: list[View | None] = [None] * len(outs)
        # Every thread takes the locks in one order.
        for place in sorted(range(len(outs)), key=lambda k: id(getattr(outs[k], "_holder", None))):
            if outs[place] is not None:
                targets[place] = stack.enter_context(writing(outs[place], "output array"))
        operands, mask = [as_operand(x) for x in inputs], as_mask(where)
        probe = ufunc(
            *map(dummy, operands), out=tuple(map(dummy, targets)), order=order, **keywords
        )
        dtypes = [streamable(np.asarray(x).dtype) for x in (probe if ufunc.nout > 1 else [probe])]
        shape = broadcast_shape([*operands, mask, *targets])
        for given_shape in [view.shape for view in views_in(targets)]:
            if given_shape != shape:
                raise ValueError(
                    f"non-broadcastable output operand with shape {given_shape} doesn't match "
                    f"the broadcast shape {shape}"
                )
        can_fail, name = fails_on_values(ufunc, operands, dtypes[0]), ufunc.__name__
        if mask is not None:
            operands.insert(0, mask)
        elif not views_in(operands):
            operands[0] = _strong(ufunc, operands, keywords, dtypes)
        kernels = [_kernel(ufunc, keywords, dtypes, i, mask is not None) for i in range(ufunc.nout)]
        how: dict[str, Any] = {"takes_out": True, "eager": can_fail, "name": name}
        if ufunc.nout == 1 and targets[0] is not None:
            elementwise(kernels[0], operands, dtypes[0], out=targets[0], where=mask, **how)
            return outs[0]
        if views_in(targets):  # the outputs' shape and order count too
            axes = iteration_order(
                [x.layout.with_ndim(len(shape)) for x in views_in(targets)], order
            )
            operands = [x.broadcast_to(shape) if type(x) is View else x for x in operands]
            order = axes  # type: ignore[assignment]
        results = []
        for kernel, dtype, target in zip(kernels, dtypes, targets, strict=True):
            with allocator.intermediate(target is not None):
                results.append(elementwise(kernel, operands, dtype, order=order, **how))
        for target, result in zip(targets, results, strict=True):
            if target is not None:
                stack.enter_context(target.undoing())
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
        return wrap(elementwise(compare, operands, BOOL))


_register_equality(operator.eq)
_register_equality(operator.ne)
