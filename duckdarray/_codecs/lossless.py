"""The lossless codecs that are built on blosc2."""

from typing import Any

import numpy as np

from duckdarray._codecs import chunks, coded, narrowing, plain
from duckdarray._codecs.base import Codec, Encoded, whole_number
from duckdarray._codecs.plain import BYTE
from duckdarray._options import one_of
from duckdarray._typing import Array, DType

#: Below this size, headers and calls cost more than compression saves.
TINY = 256

#: The trial compresses this many evenly spaced runs, each of this many elements.
_RUNS, _RUN = 8, 512
#: Differences between whole elements. Unlike blosc2's filters, NumPy computes and undoes these.
_STEPS = "steps"
#: The compressor and level of each adaptive codec, and the filters that it tries. A filter's trial
#: size is multiplied by its weight, so one that is slower to decode must save more to be chosen.
_ADAPTIVE = {
    "fast": ("lz4", 5, {"none": 1.0, "shuffle": 1.04, "bitshuffle": 1.12, "delta": 1.3}),
    "small": (
        "zstd",
        3,
        {"none": 1.0, "shuffle": 1.0, "bitshuffle": 1.0, "delta": 1.0, _STEPS: 1.02},
    ),
}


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

    def __init__(self, name: str, level: Any = None, filters: Any = None) -> None:
        level = None if level is None else whole_number(level, "level", 0, 9)
        filters = None if filters is None else _filter(filters)
        super().__init__(name, level=level, filters=filters)
        self._compressor, self._level, self._weights = _ADAPTIVE.get(name, (name, 5, {}))
        self._level = self._level if level is None else level
        self._filter = filters

    def blosc2_parameters(self, dtype: DType) -> dict[str, Any]:
        filter = self._filter or "shuffle"
        return chunks.standard_parameters(self._compressor, self._level, filter, dtype.itemsize)

    def encode(self, values: Array) -> Encoded:
        return self.store(values)

    def store(self, values: Array) -> Encoded:
        """Give `values` one of the plain encodings."""
        return _shortcut(values) or self._compress(values)

    def _choose(self, values: Array) -> str:
        return self._filter or "shuffle"

    def _compress(self, values: Array) -> Encoded:
        if values.itemsize > 255:  # the most that a chunk's header can state
            values = values.view(BYTE)
        filter = self._choose(values)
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

    def encode(self, values: Array) -> Encoded:
        if (shortcut := _shortcut(values)) is not None:
            return shortcut
        if (lane := narrowing.lane_type(values.dtype)) is not None:
            lanes = values.view(lane)
            if (found := narrowing.narrow(lanes)) is not None:
                return coded.pack(lanes, found.codes, found.patched, self.store, found.offset)
        return self._compress(values)

    def _choose(self, values: Array) -> str:
        size = values.itemsize
        if self._filter is not None or values.size < 2 * _RUN:
            return super()._choose(values)
        runs = min(_RUNS, values.size // _RUN)
        spacing = values.size // runs * size
        start = (spacing - _RUN * size) // (2 * size) * size
        few = np.ndarray((runs, _RUN * size), BYTE, values.view(BYTE), start, (spacing, 1))
        few = np.frombuffer(few.tobytes(), f"V{size}")
        costs = {}
        for filter, weight in self._weights.items():
            if (filter == "shuffle" and size == 1) or (filter == _STEPS and size not in (2, 4, 8)):
                continue
            chunk = self._chunk(few, filter, min(self._level, 1))
            costs[filter] = weight * (few.nbytes if chunk is None else len(chunk))
        return min(costs, key=costs.__getitem__)


def _shortcut(values: Array) -> Encoded | None:
    """Encode a tile that is constant or tiny."""
    if values.nbytes < TINY:
        raw = values.view(BYTE).tobytes()
        first = raw[: values.itemsize]
        return (plain.CONSTANT, first) if raw == first * values.size else (plain.RAW, raw)
    if plain.is_constant(values):
        return plain.CONSTANT, values[:1].view(BYTE).tobytes()
    return None


FAST = Adaptive("fast")
SMALL = Adaptive("small")
