"""ndarray's methods and attributes."""

from collections.abc import Callable
from types import GenericAlias
from typing import TYPE_CHECKING, Any

import numpy as np

from duckdarray._array.attributes import Attributes
from duckdarray._array.core import Core
from duckdarray._array.dispatch import call
from duckdarray._array.export import Export
from duckdarray._array.mutation import Mutation

if TYPE_CHECKING:
    from duckdarray._array.duckarray import DuckArray


def _like_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the method whose arguments are those of a NumPy function, after the first."""

    def method(self: Core, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__
    method.__doc__ = f"See :func:`numpy.{function.__name__}`."
    return method


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def _logical(ufunc: np.ufunc, name: str) -> Callable[..., Any]:
    """Return ``all`` or ``any``, which unlike the functions take a dtype."""

    def method(
        self: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        if dtype is None:
            return getattr(np, name)(self, axis, out, keepdims, where=where)
        return ufunc.reduce(self, axis, dtype, out, keepdims=keepdims, where=where)

    method.__name__, method.__doc__ = name, f"See :func:`numpy.{name}`."
    return method


class Methods(Attributes, Export, Mutation):
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    all = _logical(np.logical_and, "all")
    any = _logical(np.logical_or, "any")
    argmax = _like_function(np.argmax)
    argmin = _like_function(np.argmin)
    argpartition = _like_function(np.argpartition)
    argsort = _like_function(np.argsort)
    cumprod = _like_function(np.cumprod)
    cumsum = _like_function(np.cumsum)
    diagonal = _like_function(np.diagonal)
    dot = _like_function(np.dot)
    max = _like_function(np.max)
    mean = _like_function(np.mean)
    min = _like_function(np.min)
    nonzero = _like_function(np.nonzero)
    prod = _like_function(np.prod)
    ravel = _like_function(np.ravel)
    repeat = _like_function(np.repeat)
    round = _like_function(np.round)
    searchsorted = _like_function(np.searchsorted)
    squeeze = _like_function(np.squeeze)
    std = _like_function(np.std)
    sum = _like_function(np.sum)
    swapaxes = _like_function(np.swapaxes)
    take = _like_function(np.take)
    trace = _like_function(np.trace)
    var = _like_function(np.var)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> "DuckArray":
        """See :meth:`numpy.ndarray.astype`."""
        return call(np.ndarray.astype, self, dtype, *args, **kwargs)  # type: ignore[no-any-return]

    def choose(self, *choices: Any, out: Any = None, mode: Any = "raise") -> Any:
        """See :func:`numpy.choose`."""
        return call(np.choose, self, _one_or_many(choices), out, mode)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Any:
        """See :func:`numpy.clip`."""
        return call(np.clip, self, min, max, out, **kwargs)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        """See :func:`numpy.compress`. To compress the storage, see :meth:`store_as`."""
        return call(np.compress, condition, self, axis, out)

    def conjugate(self, out: Any = None, /) -> Any:
        """Return the complex conjugate. As in NumPy, that of a real array is the array itself."""
        if self.dtype.kind in "cO":
            return np.conjugate(self, out=out)  # type: ignore[call-overload]
        np.empty(0, self.dtype).conjugate()
        if out is None:
            return self
        np.copyto(out, self)  # type: ignore[arg-type]
        return out

    conj = conjugate

    def copy(self, order: Any = "C") -> "DuckArray":
        """Return a copy. That of a whole compressed array shares its tiles, and decodes nothing."""
        return call(np.copy, self, order)  # type: ignore[no-any-return]

    def flatten(self, order: Any = "C") -> "DuckArray":
        """See :meth:`numpy.ndarray.flatten`."""
        return call(np.ndarray.flatten, self, order)  # type: ignore[no-any-return]

    def getfield(self, dtype: Any, offset: int = 0) -> "DuckArray":
        """See :meth:`numpy.ndarray.getfield`."""
        return call(np.ndarray.getfield, self, dtype, offset)  # type: ignore[no-any-return]

    def setfield(self, val: Any, /, dtype: Any, offset: int = 0) -> None:
        """See :meth:`numpy.ndarray.setfield`."""
        self.getfield(dtype, offset)[...] = val

    def reshape(self, *shape: Any, order: Any = "C", copy: bool | None = None) -> "DuckArray":
        """See :meth:`numpy.ndarray.reshape`."""
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        return call(np.reshape, self, _one_or_many(shape), order=order, copy=copy)  # type: ignore[no-any-return]

    def transpose(self, *axes: Any) -> "DuckArray":
        """See :meth:`numpy.ndarray.transpose`."""
        return call(np.transpose, self, _one_or_many(axes) if axes else None)  # type: ignore[no-any-return]

    def view(self, *args: Any, **kwargs: Any) -> "DuckArray":
        """See :meth:`numpy.ndarray.view`."""
        return call(np.ndarray.view, self, *args, **kwargs)  # type: ignore[no-any-return]

    @property
    def T(self) -> "DuckArray":
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> "DuckArray":
        """A view with the last two axes swapped."""
        return call(np.matrix_transpose, self)  # type: ignore[no-any-return]

    @property
    def real(self) -> Any:
        """A view of the real part."""
        return call(np.real, self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Any:
        """A view of the imaginary part."""
        return call(np.imag, self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value
