"""The lossless codecs that are built on blosc2."""

import operator
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._codecs import chunks, coded, narrowing, plain
from duckdarray._codecs.base import Codec, Encoded, whole_number
from duckdarray._codecs.plain import BYTE
from duckdarray._options import one_of
from duckdarray._typing import Array, DType

#: Below this size, headers and calls cost more than compression saves.
TINY = 256

#: A trial compresses a few evenly spaced runs, each of this many elements.
_RUN = 256
#: Differences between whole elements. Unlike blosc2's filters, NumPy computes and undoes these.
_STEPS = "steps"


def _filter(filters: Any) -> str:
    """Return the name of a filter that was given alone or in a list."""
    if isinstance(filters, list | tuple):
        if list(filters) == ["shuffle", "delta"]:
            return "delta"
        if len(filters) < 2:
            filters = filters[0] if filters else "none"
    filters = filters.lower() if isinstance(filters, str) else filters
    return one_of(filters, "filters", tuple(chunks.FILTERS))


class Noop(Codec):
    """Stores the bytes as they are."""

    def encode(self, values: Array) -> Encoded:
        return plain.RAW, values.view(BYTE).tobytes()

    def blosc2_parameters(self, dtype: DType) -> dict[str, Any]:
        return chunks.standard_parameters("lz4", 0, "none", dtype.itemsize)


class Fixed(Codec):
    """One compressor, level and filter for every tile."""

    _compressor = ""
    _level = 5

    def __init__(self, name: str, level: Any = None, filters: Any = None) -> None:
        level = None if level is None else whole_number(level, "level", 0, 9)
        filters = None if filters is None else _filter(filters)
        super().__init__(name, level=level, filters=filters)
        self._compressor = self._compressor or name
        self._level = self._level if level is None else level
        self._filter = filters

    def blosc2_parameters(self, dtype: DType) -> dict[str, Any]:
        filter = self._filter or "shuffle"
        return chunks.standard_parameters(self._compressor, self._level, filter, dtype.itemsize)

    def encode(self, values: Array) -> Encoded:
        return self.store(values)

    def store(self, values: Array, filter: str | None = None) -> Encoded:
        """Give `values` one of the plain encodings."""
        return _shortcut(values) or self._compress(values, filter)

    def _choose(self, values: Array) -> str:
        return self._filter or "shuffle"

    def _compress(self, values: Array, filter: str | None = None) -> Encoded:
        if values.itemsize > 255:  # the most that a chunk's header can state
            values = values.view(BYTE)
        filter = filter or self._choose(values)
        chunk = self._chunk(values, filter, self._level)
        if chunk is None or len(chunk) > values.nbytes - values.nbytes // 64:
            return plain.RAW, values.view(BYTE).tobytes()
        if filter == _STEPS:
            return plain.DELTA, bytes([values.itemsize]) + chunk
        return plain.BLOSC2, chunk

    def _chunk(self, values: Array, filter: str, level: int) -> bytes | None:
        if filter == _STEPS:
            values, filter = plain.steps(values), "shuffle"
        return chunks.compress(values.view(BYTE), values.itemsize, self._compressor, level, filter)


class Adaptive(Fixed):
    """Narrows each tile if it can, and then tries filters on a sample of it."""

    _runs: int
    _thorough: bool

    def encode(self, values: Array) -> Encoded:
        if (shortcut := _shortcut(values)) is not None:
            return shortcut
        if (lane := narrowing.lane_type(values.dtype)) is not None:
            lanes = values.view(lane)
            if (found := narrowing.narrow(lanes, thorough=self._thorough)) is not None:
                return coded.pack(lanes, found.codes, found.patches, self.store, found.offset)
        return self._compress(values)

    def _choose(self, values: Array) -> str:
        if self._filter is not None or values.size < 4 * _RUN:
            return super()._choose(values)
        size, runs = values.itemsize, min(self._runs, values.size // _RUN)
        spacing = values.size // runs
        start = (spacing - _RUN) // 2 * size
        rows = np.ndarray((runs, _RUN * size), BYTE, values.view(BYTE), start, (spacing * size, 1))
        few = np.frombuffer(rows.tobytes(), f"V{size}")

        def share(filter: str) -> float:
            chunk = self._chunk(few, filter, 1)
            return 1.0 if chunk is None else (len(chunk) - chunks.HEADER_SIZE) / few.nbytes

        costs = self._costs(values, share)
        return min(costs, key=costs.__getitem__)

    @abstractmethod
    def _costs(self, values: Array, share: Callable[[str], float]) -> dict[str, float]:
        """Score the filters worth trying, given the `share` of the sample that each leaves."""


class Fast(Adaptive):
    """LZ4. A filter that is slower to undo must save more to be chosen."""

    _compressor, _level, _runs, _thorough = "lz4", 5, 7, False

    def _costs(self, values: Array, share: Callable[[str], float]) -> dict[str, float]:
        size = values.itemsize
        if size == 1:
            return {"none": share("none"), "bitshuffle": 1.14 * share("bitshuffle")}
        if size not in plain.SIGNED:
            return {"none": share("none"), "shuffle": 1.06 * share("shuffle")}
        # Each trial hands the GIL over, so the hopeless ones are left out.
        few = plain.sample(values.view(plain.SIGNED[size])).tolist()
        varied = len(set(few)) > 0.95 * len(few)
        # Wide elements that LZ4 matches one by one are no quicker than shuffled ones.
        unfiltered = 1.0 if varied else min(1.0, share("none") * (1.0 if size == 2 else 1.3))
        costs = {"none": unfiltered, "shuffle": 1.06 * share("shuffle")}
        if size == 2 and min(costs.values()) > 0.45:  # noisy, with bits to spare
            costs["bitshuffle"] = 1.14 * share("bitshuffle")
        if all(map(operator.lt, few, few[1:])):  # a counter or a clock
            costs["delta"] = 1.1 * share("delta")
        return costs


class Small(Adaptive):
    """Zstandard, with whichever filter leaves least."""

    _compressor, _level, _runs, _thorough = "zstd", 3, 23, True

    def _costs(self, values: Array, share: Callable[[str], float]) -> dict[str, float]:
        costs = {filter: share(filter) for filter in ("none", "bitshuffle", "delta")}
        if values.itemsize > 1:
            costs["shuffle"] = share("shuffle")
        if values.itemsize in (2, 4, 8):
            costs[_STEPS] = 1.02 * share(_STEPS)
        return costs


def _shortcut(values: Array) -> Encoded | None:
    """Encode a tile that is constant or tiny."""
    if values.nbytes < TINY:
        raw = values.view(BYTE).tobytes()
        first = raw[: values.itemsize]
        return (plain.CONSTANT, first) if raw == first * values.size else (plain.RAW, raw)
    if plain.is_constant(values):
        return plain.CONSTANT, values[:1].view(BYTE).tobytes()
    return None


FAST = Fast("fast")
SMALL = Small("small")
