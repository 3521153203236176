"""Functions that work element by element, and are not ufuncs."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from duckdarray._array import (
    DuckArray,
    as_operand,
    as_view,
    deliver,
    dummy,
    implements,
    read_all,
    wrap,
    writing,
)
from duckdarray._base import Array
from duckdarray._engine import elementwise, fold
from duckdarray._memory import allocator
from duckdarray._storage import Unstreamable, View, broadcast_shape, streamable


def _settled(value: Any) -> Any:
    """Return a small argument that work done later can rely on."""
    if isinstance(value, DuckArray):
        return read_all(as_view(value)).copy()
    return value.copy() if isinstance(value, (np.ndarray, list, dict)) else value


def _apply(
    kernel: Callable[..., Any], operands: list[Any], out: Any = None, *, eager: bool = False
) -> Any:
    """Return ``kernel(*operands)`` in `out`, whose dtype the kernel gets to see as ``out=``."""
    if out is None:
        dtype = streamable(kernel(*map(dummy, operands)).dtype)
        return deliver(elementwise(kernel, operands, dtype, eager=eager))
    with writing(out, "output array") as target:
        kernel(*map(dummy, operands), out=dummy(target))
        if broadcast_shape([*operands, target]) != target.shape:
            raise ValueError(f"the output has shape {target.shape}, which is not the result's")

        def into(*blocks: Any) -> Any:
            return kernel(*blocks, out=np.empty(np.broadcast(*blocks, 0).shape, target.dtype))

        elementwise(into, operands, target.dtype, eager=eager, out=target)
    return out


def _register(function: Any, array: str) -> None:
    """Stream `function`, whose one operand is the parameter called `array`."""

    @implements(function, dense="large")
    def streamed(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        out, operands = given.pop("out", None), [as_view(given.pop(array))]
        rest = {name: _settled(value) for name, value in given.items()}
        return _apply(partial(function, **rest), operands, out)


for _function in np.fix, np.sinc, np.isposinf, np.isneginf, np.isreal, np.iscomplex:
    _register(_function, "x")
_register(np.angle, "z")


@implements(np.i0, dense="large")
def i0(x: Any) -> DuckArray:
    view = as_view(x)
    return wrap(elementwise(np.i0, [view], np.i0(dummy(view)).dtype))


@implements(np.round, np.around, dense="large")
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    return _apply(partial(np.round, decimals=_settled(decimals)), [as_view(a)], out)


@implements(np.nan_to_num, dense="large")
def nan_to_num(
    x: DuckArray, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if x.dtype.kind not in "fc":
        result = x.copy("K") if copy else x
        return result if x.ndim else result[()]
    given = {"nan": nan, "posinf": posinf, "neginf": neginf}
    fills = {name: as_operand(fill) for name, fill in given.items() if fill is not None}

    def kernel(block: Array, *blocks: Any) -> Any:
        if block.size and np.isfinite(block).all():
            return block
        return np.nan_to_num(block, **dict(zip(fills, blocks, strict=True)))

    kernel(np.empty(0, x.dtype), *map(dummy, fills.values()))
    if broadcast_shape([as_view(x), *fills.values()]) != x.shape:
        raise ValueError(f"could not broadcast the replacement values into shape {x.shape}")
    if copy:  # a copy never needs a file
        view = as_view(x)
        return deliver(elementwise(kernel, [view, *fills.values()], x.dtype, eager=view.reads_file))
    with writing(x) as target:
        elementwise(kernel, [target, *fills.values()], x.dtype, out=target)
    return x if x.ndim else x[()]


@implements(np.real_if_close)
def real_if_close(a: DuckArray, tol: Any = 100) -> Any:
    def is_close(block: Array) -> bool:
        return bool(np.real_if_close(block, tol).dtype.kind != "c")

    if a.dtype.kind == "c" and (not a.size or fold([as_view(a)], is_close, min)):
        return a.real
    return a


@implements(np.polyval, dense="large")
def polyval(p: Any, x: Any) -> Any:
    coefficients = read_all(as_view(p)).copy()
    if coefficients.ndim != 1 or isinstance(x, np.poly1d):
        raise Unstreamable
    return _apply(partial(np.polyval, coefficients), [as_view(x)])


@implements(np.min_scalar_type, kind="view")
def min_scalar_type(a: DuckArray, /) -> Any:
    return a.dtype if a.ndim else np.min_scalar_type(a[()])


def _calendar(args: tuple[Any, ...], names: tuple[str, ...], kwargs: Any) -> dict[str, Any]:
    """Return the optional arguments by name. NumPy tells a missing one from its default."""
    if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
        raise TypeError(f"expected each of {', '.join(names)} at most once")
    given = dict(zip(names, args, strict=False)) | kwargs
    return {name: value if name == "out" else _settled(value) for name, value in given.items()}


def _dates(value: Any) -> View:
    return as_view(value, "M8")


def _business(function: Any, operands: list[View], given: dict[str, Any], *, eager: bool) -> Any:
    out = given.pop("out", None)
    return _apply(partial(function, **given), operands, out, eager=eager)


_CALENDAR = "weekmask", "holidays", "busdaycal", "out"


@implements(np.is_busday, dense="large")
def is_busday(dates: Any, *args: Any, **kwargs: Any) -> Any:
    return _business(np.is_busday, [_dates(dates)], _calendar(args, _CALENDAR, kwargs), eager=False)


@implements(np.busday_count, dense="large")
def busday_count(begindates: Any, enddates: Any, *args: Any, **kwargs: Any) -> Any:
    operands = [_dates(begindates), _dates(enddates)]
    return _business(np.busday_count, operands, _calendar(args, _CALENDAR, kwargs), eager=True)


@implements(np.busday_offset, dense="large")
def busday_offset(dates: Any, offsets: Any, *args: Any, **kwargs: Any) -> Any:
    operands, names = [_dates(dates), as_view(offsets, np.int64)], ("roll", *_CALENDAR)
    return _business(np.busday_offset, operands, _calendar(args, names, kwargs), eager=True)


@implements(np.datetime_as_string)
def datetime_as_string(
    arr: Any, unit: Any = None, timezone: Any = "naive", casting: Any = "same_kind"
) -> Any:
    kernel = partial(np.datetime_as_string, unit=unit, timezone=timezone, casting=casting)
    return _apply(kernel, [as_view(arr)], eager=True)


def _in_domain(x: Any, outside: Callable[[Array], Any]) -> Any:
    """Return `x`, as complex numbers if any real element is `outside` a function's domain."""
    view = as_view(x)
    if view.size and fold([view], lambda b: bool(np.any(np.isreal(b) & outside(b))), max):
        with allocator.intermediate():
            return wrap(view).astype("c8" if view.dtype.char in "fbhBHF" else "c16")
    return wrap(view)


def _negative(block: Array) -> Any:
    return block < 0


def _beyond_one(block: Array) -> Any:
    return abs(block) > 1


def _register_emath(ufunc: np.ufunc, outside: Callable[[Array], Any]) -> None:
    @implements(getattr(np.emath, ufunc.__name__), direct_if_small=True)
    def streamed(x: Any) -> Any:
        return ufunc(_in_domain(x, outside))


_ufunc: np.ufunc
for _ufunc in np.sqrt, np.log, np.log2, np.log10:
    _register_emath(_ufunc, _negative)
for _ufunc in np.arccos, np.arcsin, np.arctanh:
    _register_emath(_ufunc, _beyond_one)


@implements(np.emath.logn)
def logn(n: Any, x: Any) -> Any:
    return np.log(_in_domain(x, _negative)) / np.log(_in_domain(n, _negative))


@implements(np.emath.power)
def power(x: Any, p: Any) -> Any:
    exponent = wrap(as_view(p))
    if np.any(np.isreal(exponent) & (exponent < 0)):
        exponent = exponent * 1.0
    return np.power(_in_domain(x, _negative), exponent)
