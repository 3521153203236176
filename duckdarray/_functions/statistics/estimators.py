"""Which ranks a median or a quantile needs, and how their values make the answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duckdarray._base import Array, DType
from duckdarray._storage import Unstreamable


class Estimator(ABC):
    """`size` statistics for each lane of `length`, each from a pair of neighbouring ranks."""

    size = 1

    def __init__(self, length: int, skip_nan: bool) -> None:
        self.length, self.skip_nan = length, skip_nan
        self.found_empty = False

    @abstractmethod
    def _ranks(self, count: int) -> Array:
        """Return the ranks among `count` numbers, in the shape (2, size)."""

    @abstractmethod
    def _blend(self, count: int, values: Array) -> Array:
        """Turn values of shape (2, size, lanes) into answers of shape (size, lanes)."""

    def _groups(self, counts: Array) -> Iterator[tuple[int, Any]]:
        """Yield each count of numbers, and its lanes. It is 0 where the answer is NaN."""
        if not self.skip_nan:
            counts = np.where(counts == self.length, counts, 0)
        if counts.min() == counts.max():
            yield int(counts[0]), slice(None)
        else:
            order = counts.argsort()
            for lanes in np.split(order, np.flatnonzero(np.diff(counts[order])) + 1):
                yield int(counts[lanes[0]]), lanes

    def ranks(self, counts: Array) -> Array:
        """Return the ranks for lanes with these counts of numbers. NaNs rank last."""
        ranks = np.empty((2, self.size, counts.size), np.intp)
        for count, lanes in self._groups(counts):
            ranks[..., lanes] = self._ranks(count)[..., None] if count else self.length - 1
        return ranks

    def answers(self, counts: Array, values: Array, dtype: DType) -> Array:
        """Return the answers, given the values at `ranks`."""
        result = np.empty((self.size, counts.size), dtype)
        for count, lanes in self._groups(counts):
            if self.skip_nan and not count:
                self.found_empty = True
            own = values[..., lanes]
            result[:, lanes] = self._blend(count, own) if count else own[0]
        return result


class Median(Estimator):
    def _ranks(self, count: int) -> Array:
        return np.array([[(count - 1) // 2], [count // 2]])

    def _blend(self, count: int, values: Array) -> Array:
        return np.asarray(np.mean(values[count % 2 :], 0))


class _Sorted(np.ndarray[Any, Any]):
    """Stands for sorted columns, of which only the rows that are asked for need exist."""

    rows: Callable[[Array], Array]

    def partition(self, *args: Any, **keywords: Any) -> None:
        """Sorted columns are partitioned already."""

    def take(self, indices: Any, *args: Any, **keywords: Any) -> Any:
        return self[np.asarray(indices)]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):  # NumPy looks for a NaN in the last row
            return np.zeros(self.shape[1:], self.dtype)
        return self.rows(np.where(index < 0, index + len(self), np.minimum(index, len(self) - 1)))


class Quantiles(Estimator):
    """NumPy's own function picks the ranks and interpolates, on a stand-in for the sorted lanes.

    So each method rounds exactly as it does in the installed release, and releases differ.
    """

    def __init__(
        self, length: int, skip_nan: bool, function: Callable[..., Any], size: int, dtype: DType
    ) -> None:
        super().__init__(length, skip_nan)
        self._function, self.size, self._dtype = function, size, dtype
        self._known: dict[int, Array] = {}

    def _call(self, count: int, lanes: int, rows: Callable[[Array], Array]) -> Any:
        columns = np.broadcast_to(np.zeros((), self._dtype), (count, lanes)).view(_Sorted)
        columns.rows = rows
        return self._function(columns, axis=0, overwrite_input=True)

    def _ranks(self, count: int) -> Array:
        if count not in self._known:
            asked = []

            def record(ranks: Array) -> Array:
                asked.append(ranks.reshape(-1))
                return np.zeros((*ranks.shape, 1), self._dtype)

            self._call(count, 1, record)
            if len(asked) not in (1, 2):
                raise Unstreamable  # a release that reads the lanes in some other way
            self._known[count] = np.stack([asked[0], asked[-1]])
        return self._known[count]

    def _blend(self, count: int, values: Array) -> Array:
        lower, lanes = self._ranks(count)[0], values.shape[-1]

        def rows(ranks: Array) -> Array:
            found = np.where((ranks.reshape(-1) == lower)[:, None], values[0], values[1])
            return np.reshape(found, (*ranks.shape, lanes))

        return np.asarray(self._call(count, lanes, rows)).reshape(self.size, lanes)
