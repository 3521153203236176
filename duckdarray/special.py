"""The ufuncs of :mod:`scipy.special`, returning DuckArrays. It needs SciPy.

With ``SCIPY_ARRAY_API=1``, SciPy looks for its functions here, and decodes for those it misses.
"""

import inspect as _inspect

import numpy as _np

from duckdarray._api.ufuncs import Ufunc as _Ufunc

__all__: list[str] = []


def __getattr__(name: str) -> _Ufunc:
    if not name.startswith("_"):
        import scipy.special

        ufunc = _inspect.unwrap(getattr(scipy.special, name, None))  # type: ignore[arg-type]
        if isinstance(ufunc, _np.ufunc):
            return _Ufunc(ufunc)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
