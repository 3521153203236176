"""NumPy's ufuncs as the namespace shows them: they return DuckArrays for any operands."""

from typing import Any, Unpack

import numpy as np

from duckdarray._api.entry import run_ufunc
from duckdarray._array import DuckArray
from duckdarray._base.hints import ArrayLike, CallKeywords


class Ufunc:
    """A ufunc with its methods. Attributes such as ``nin`` and ``identity`` are NumPy's."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc
        self.__name__: str = ufunc.__name__
        self.__doc__ = f"See :data:`numpy.{ufunc.__name__}`."

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return run_ufunc(self._ufunc, args, keywords)

    def reduce(self, array: ArrayLike, *args: Any, **keywords: Any) -> Any:
        """See :meth:`numpy.ufunc.reduce`."""
        return run_ufunc(self._ufunc.reduce, (array, *args), keywords)

    def accumulate(self, array: ArrayLike, *args: Any, **keywords: Any) -> Any:
        """See :meth:`numpy.ufunc.accumulate`."""
        return run_ufunc(self._ufunc.accumulate, (array, *args), keywords)

    def reduceat(self, array: ArrayLike, indices: ArrayLike, *args: Any, **keywords: Any) -> Any:
        """See :meth:`numpy.ufunc.reduceat`."""
        return run_ufunc(self._ufunc.reduceat, (array, indices, *args), keywords)

    def outer(self, A: ArrayLike, B: ArrayLike, /, **keywords: Any) -> Any:
        """See :meth:`numpy.ufunc.outer`."""
        return run_ufunc(self._ufunc.outer, (A, B), keywords)

    def at(self, a: ArrayLike, indices: Any, /, *b: ArrayLike) -> None:
        """See :meth:`numpy.ufunc.at`."""
        run_ufunc(self._ufunc.at, (a, indices, *b), {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._ufunc, name)

    def __eq__(self, other: object) -> bool:
        return self._ufunc is (other._ufunc if isinstance(other, Ufunc) else other)

    def __hash__(self) -> int:
        return hash(self._ufunc)

    def __repr__(self) -> str:
        return f"<duckdarray ufunc {self.__name__!r}>"


class Unary(Ufunc):
    def __call__(self, x: ArrayLike, /, *outs: Any, **keywords: Unpack[CallKeywords]) -> DuckArray:
        result: DuckArray = run_ufunc(self._ufunc, (x, *outs), {**keywords})
        return result


class Binary(Ufunc):
    def __call__(
        self, x1: ArrayLike, x2: ArrayLike, /, *outs: Any, **keywords: Unpack[CallKeywords]
    ) -> DuckArray:
        result: DuckArray = run_ufunc(self._ufunc, (x1, x2, *outs), {**keywords})
        return result
