"""How each library holds a matrix and finishes a result.

A backend imports its library when it is made, so that a process holds only the one it measures.
"""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.measure import MIB
from benchmarks.workloads import Workload, arithmetic, count, distance, matvec

#: The peers' chunks are whole rows of these sizes: the quickest of those tried on two cores.
BLOSC2_CHUNK_BYTES = 8 * MIB
DASK_CHUNK_BYTES = 16 * MIB


class Source:
    """A matrix that repeats `values`, made a band of rows at a time and never held whole."""

    def __init__(self, values: np.ndarray, shape: tuple[int, int]) -> None:
        self.shape, self.dtype, self._period = shape, values.dtype, values.size
        self.nbytes = shape[0] * shape[1] * values.itemsize
        self._rows = sliding_window_view(np.pad(values, (0, shape[1]), "wrap"), shape[1])

    def height(self, nbytes: int) -> int:
        """How many rows make a band of about `nbytes`."""
        return min(self.shape[0], max(1, nbytes * self.shape[0] // self.nbytes))

    def fill(self, target: Any, roll: int = 0, height: int | None = None) -> Any:
        """Write the matrix, rolled down by `roll` rows, into `target` and return that."""
        total, columns = self.shape
        height = height or self.height(8 * MIB)
        for start in range(0, total, height):
            stop = min(start + height, total)
            rows = (np.arange(start, stop) - roll) % total
            target[start:stop] = self._rows[rows * columns % self._period]
        return target


class Backend:
    """Dense NumPy, and the interface of the others."""

    def spelled(self, workload: Workload) -> Workload | None:
        """Return a workload as this library needs it written, or None to leave it out."""
        return workload

    def build(self, source: Source, roll: int = 0) -> Any:
        """Return `source` in this library's form."""
        return source.fill(np.empty(source.shape, source.dtype), roll)

    def renew(self, a: Any) -> Any:
        """Return an equal array that shares nothing cached with `a`."""
        return a.copy()

    def finish(self, result: Any) -> Any:
        """Evaluate a lazy result. One as large as an operand is stored as the operands are."""
        return result

    def stored_nbytes(self, a: Any) -> int:
        """The bytes that hold `a`."""
        return int(a.nbytes)


class Duck(Backend):
    """duckdarray with its default options."""

    def __init__(self, storage: str) -> None:
        import duckdarray

        self.dk, self.storage = duckdarray, storage
        if storage == "compressed":
            duckdarray.compressed(np.arange(1000)).evaluate()  # imports the codec

    def build(self, source: Source, roll: int = 0) -> Any:
        empty = self.dk.empty(source.shape, dtype=source.dtype, storage=self.storage)
        return source.fill(empty, roll).evaluate()

    def renew(self, a: Any) -> Any:
        # A copy of a compressed array shares its tiles, and so those that are cached.
        return a.copy() if self.storage == "dense" else pickle.loads(pickle.dumps(a))

    def finish(self, result: Any) -> Any:
        return result.evaluate() if isinstance(result, self.dk.DuckArray) else result

    def stored_nbytes(self, a: Any) -> int:
        return int(a.stored_nbytes if isinstance(a, self.dk.DuckArray) else a.nbytes)


class Blosc2(Backend):
    """blosc2's NDArray, which chooses its own blocks and uses every core."""

    def __init__(self, codec: str | None) -> None:
        import blosc2

        self.blosc2 = blosc2
        self.cparams = {"codec": blosc2.Codec[codec], "clevel": 5} if codec else {}

    def spelled(self, workload: Workload) -> Workload | None:
        return None if workload is matvec else workload  # 15 s or more for 256 MiB

    def build(self, source: Source, roll: int = 0) -> Any:
        chunks = (source.height(BLOSC2_CHUNK_BYTES), source.shape[1])
        empty = self.blosc2.empty(
            source.shape, source.dtype, chunks=chunks, cparams=dict(self.cparams)
        )
        return source.fill(empty, roll, chunks[0])

    def finish(self, result: Any) -> Any:
        lazy = isinstance(result, self.blosc2.LazyArray)
        return result.compute(cparams=dict(self.cparams)) if lazy else result

    def stored_nbytes(self, a: Any) -> int:
        return int(a.cbytes)


class Numexpr(Backend):
    """Dense arrays, with elementwise work given to numexpr as text. NumPy's sums beat its own."""

    def spelled(self, workload: Workload) -> Workload | None:
        from numexpr import evaluate

        forms: dict[Workload, Workload] = {
            arithmetic: lambda a, b: evaluate("a * b + 2 * a - 1", {"a": a, "b": b}),
            distance: lambda a, b: np.sqrt(evaluate("(a - b) ** 2", {"a": a, "b": b}).sum()),
            count: lambda a, b, t: np.int64(
                np.count_nonzero(
                    evaluate("(a > t) & (b < t)", {"a": a, "b": b, "t": a.dtype.type(t)})
                )
            ),
        }
        return forms.get(workload)


class DaskZarr(Backend):
    """dask's threads over zarr in memory, with LZ4 and shuffle, and one chunk for each task."""

    def __init__(self) -> None:
        import dask.array
        import zarr.codecs

        self.da, self.zarr = dask.array, zarr
        self.codec = zarr.codecs.BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")
        self.operands: dict[str, Any] = {}  # the zarr array behind each dask array

    def _empty(self, like: Any, chunks: tuple[int, ...]) -> Any:
        return self.zarr.create_array(
            {}, shape=like.shape, dtype=like.dtype, chunks=chunks, compressors=self.codec
        )

    def _open(self, stored: Any) -> Any:
        a = self.da.from_array(stored, chunks=stored.chunks, name=False)
        self.operands[a.name] = stored
        return a

    def build(self, source: Source, roll: int = 0) -> Any:
        height = source.height(DASK_CHUNK_BYTES)
        return self._open(source.fill(self._empty(source, (height, source.shape[1])), roll, height))

    def renew(self, a: Any) -> Any:
        return self._open(self.operands.pop(a.name))

    def finish(self, result: Any) -> Any:
        if not isinstance(result, self.da.Array):
            return result
        if result.ndim < 2:
            return result.compute()
        stored = self._empty(result, result.chunksize)
        result.store(stored, lock=False)
        return stored

    def stored_nbytes(self, a: Any) -> int:
        return int(self.operands[a.name].nbytes_stored())


BACKENDS: dict[str, Callable[[], Backend]] = {
    "numpy": Backend,
    "duckdarray": partial(Duck, "compressed"),
    "duckdarray-dense": partial(Duck, "dense"),
    "blosc2-lz4": partial(Blosc2, "LZ4"),
    "blosc2-default": partial(Blosc2, None),
    "numexpr": Numexpr,
    "dask-zarr": DaskZarr,
}
