"""DuckArrays as arguments of numba's functions, which see an ordinary array.

A dense array gives its memory. Any other is lent for the call, and gets back what was written.
"""

import threading
from contextlib import ExitStack
from typing import Any

import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.np import numpy_support

from duckdarray._array import DuckArray, warn_decoded
from duckdarray._base import Array, check_dense_size


class DuckType(types.Array):  # type: ignore[misc]
    """An array that needs another way in, and so has another name."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.name = f"duck{self.name}"  # type: ignore[has-type]


extending.register_model(DuckType)(extending.models.ArrayModel)


@extending.lower_cast(DuckType, types.Array)  # type: ignore[untyped-decorator]
def _as_array(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


@extending.typeof_impl.register(DuckArray)  # type: ignore[untyped-decorator]
def _type_of(array: DuckArray, context: Any) -> DuckType:
    flags = array.flags
    if flags.c_contiguous or flags.f_contiguous:
        layout = "C" if flags.c_contiguous else "F"
    else:
        layout = "A"
    dtype = numpy_support.from_dtype(array.dtype)
    return DuckType(dtype, array.ndim, layout, readonly=not flags.writeable)


class _Lent(threading.local):
    def __init__(self) -> None:
        #: The copies that this thread's running calls have, by the id of their loan.
        self.copies: dict[int, tuple[DuckArray, Array]] = {}


_lent = _Lent()


def _lent_already(array: DuckArray) -> Array | None:
    """Return another argument's copy of these elements. Two would miss each other's writes."""
    for other, values in _lent.copies.values():
        writers = array.flags.writeable + other.flags.writeable
        if writers == 2 and array._view().is_same(other._view()):
            return values
        if writers and np.shares_memory(array, other):
            raise ValueError(
                f"two arguments of a numba function overlap in a {array.storage} array: pass a "
                "copy of one, or take both from x in `with a.as_ndarray() as x`"
            )
    return None


class Loan(ExitStack):
    """An argument's ndarray, from before the call until `close`."""

    def __init__(self, array: DuckArray) -> None:
        super().__init__()
        if (values := array._shown()) is None and (values := _lent_already(array)) is None:
            if array.flags.writeable:
                check_dense_size(array.nbytes, "a call of a numba function")
                warn_decoded(array, array.nbytes)
                values = self.enter_context(array.as_ndarray())
            else:
                values = np.asarray(array)
            _lent.copies[id(self)] = array, values
            self.callback(_lent.copies.pop, id(self))
        self.values = values.view()


@extending.unbox(DuckType)  # type: ignore[untyped-decorator]
def _unbox(kind: DuckType, array: Any, c: Any) -> Any:
    api, builder = c.pyapi, c.builder
    plain = types.Array(kind.dtype, kind.ndim, kind.layout, readonly=not kind.mutable)
    native = cgutils.alloca_once_value(builder, c.context.get_constant_null(plain))
    failed = cgutils.alloca_once_value(builder, cgutils.true_bit)
    lender = api.unserialize(api.serialize_object(Loan))
    loan = api.call_function_objargs(lender, [array])
    api.decref(lender)
    with builder.if_then(cgutils.is_not_null(builder, loan)):
        values = api.object_getattr_string(loan, "values")
        unboxed = c.unbox(plain, values)
        api.decref(values)
        builder.store(unboxed.value, native)
        builder.store(unboxed.is_error, failed)

    def give_back() -> None:
        with api.err_push(keep_new=True):
            api.decref(api.call_method(loan, "close"))
        api.decref(loan)

    return extending.NativeValue(builder.load(native), builder.load(failed), give_back)
