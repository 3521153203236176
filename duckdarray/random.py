"""NumPy's random numbers, drawn tile by tile into any storage.

A seed gives the values that it gives in NumPy. Every function that makes an array takes
``storage=`` and ``codec=``. This module's functions share their state with :mod:`numpy.random`'s.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from duckdarray._api import sampling
from duckdarray._api.mirror import mirror

if TYPE_CHECKING:
    from duckdarray._stubs.random import *  # noqa: F403
    from duckdarray._stubs.random import _Generator, _RandomState
else:
    _Generator, _RandomState = np.random.Generator, np.random.RandomState

__all__ = ["Generator", "RandomState", "default_rng"]

#: NumPy's methods call each other, and must then get ndarrays.
_inside: ContextVar[bool] = ContextVar("duckdarray_drawing", default=False)


def _drawer(base: Any, name: str, source: Any = None) -> Callable[..., Any]:
    """Return the method `name` for a subclass of `base`, or a function that draws from `source`."""

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _inside.get():
            return getattr(base, name)(self, *args, **kwargs)
        token = _inside.set(True)
        try:
            return sampling.draw(self, name, args, kwargs)
        finally:
            _inside.reset(token)

    def function(*args: Any, **kwargs: Any) -> Any:
        return sampling.draw(source, name, args, kwargs)

    made: Any = method if source is None else function
    made.__name__ = made.__qualname__ = name
    made.__doc__ = getattr(base, name).__doc__
    return made  # type: ignore[no-any-return]


class Generator(_Generator):
    """A :class:`numpy.random.Generator` that returns DuckArrays, and shuffles them correctly."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator,)


class RandomState(_RandomState):
    """A :class:`numpy.random.RandomState` that returns DuckArrays, and shuffles them correctly."""

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (self._bit_generator,), self.get_state(legacy=False)


for _kind in Generator, RandomState:
    for _name in sampling.METHODS & set(dir(_kind)):
        setattr(_kind, _name, _drawer(_kind.__base__, _name))


def default_rng(seed: Any = None) -> Generator:
    """Return a generator. One made from a NumPy generator shares its stream.

    Parameters
    ----------
    seed : int, sequence of int, SeedSequence, BitGenerator or Generator, optional
        As for :func:`numpy.random.default_rng`.

    Examples
    --------
    >>> dk.random.default_rng(0).poisson(0.1, 10_000, storage="sparse").storage
    'sparse'
    """
    if isinstance(seed, Generator):
        return seed
    return Generator(np.random.default_rng(seed).bit_generator)


def _legacy(name: str) -> Any:
    name = "random_sample" if name in ("ranf", "sample") else name
    if name in sampling.METHODS and name in np.random.__all__:
        return _drawer(np.random.RandomState, name, np.random.mtrand._rand)
    return None


if not TYPE_CHECKING:
    __getattr__, __dir__ = mirror(__name__, "numpy.random", _legacy)
