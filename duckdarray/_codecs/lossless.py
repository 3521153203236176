"""The lossless codecs, which choose between blosc2's encodings and the bit-packed one."""

import math
import operator
from abc import abstractmethod
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from duckdarray._base import BYTE, Array, DType, one_of
from duckdarray._codecs import bitpacked, chunks, coded, narrowing, plain
from duckdarray._codecs.base import Codec, Encoded, whole_number
from duckdarray._codecs.chunk_header import HEADER_BYTES
from duckdarray._codecs.plain import STEPS

#: Below this size, headers and calls cost more than compression saves.
TINY = 256

#: A trial compresses a few evenly spaced runs, each of this many elements.
_RUN = 256
#: The bit-packed encoding costs too little to wait for `TINY`.
_LEAST_PACKED = 128
#: blosc2 takes a tile from the bit-packed encoding if it needs at most this share of the bytes,
_MUCH_SMALLER = 0.7
#: and saves at least this share of the decoded size. Small reads then take 50 times as long.
_WORTH_SAVING = 1 / 64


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
    takes_shape = True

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

    def block_length(self, itemsize: int) -> int:
        return chunks.block_length(self._compressor, itemsize)

    def _block_for(self, values: Array) -> int:
        length = self.block_length(values.itemsize)
        box = chunks.block_shape(values.shape, length)
        return length if box is None else math.prod(box)

    def encode(self, values: Array) -> Encoded:
        return self.store(values.reshape(-1), block=self._block_for(values))

    def store(self, values: Array, filter: str | None = None, block: int = 0) -> Encoded:
        """Give `values` one of the plain encodings, in blocks of `block` elements."""
        return _shortcut(values) or self._compress(values, filter, block)

    def _choose(self, values: Array) -> str:
        return self._filter or "shuffle"

    def _compress(self, values: Array, filter: str | None, block: int) -> Encoded:
        block = min(block or self.block_length(values.itemsize), values.size)
        if values.itemsize > 255:  # the most that a chunk's header can state
            block *= values.itemsize
            values = values.view(BYTE)
        filter = filter or self._choose(values)
        chunk = self._chunk(values, filter, self._level, block)
        if chunk is None or len(chunk) > values.nbytes - values.nbytes // 64:
            return plain.RAW, values.view(BYTE).tobytes()
        if filter == STEPS:
            return STEPS, plain.STEPS_HEADER.pack(values.itemsize, block) + chunk
        return plain.BLOSC2, chunk

    def _chunk(self, values: Array, filter: str, level: int, block: int) -> bytes | None:
        if filter == STEPS:
            values, filter = plain.steps(values, block), "shuffle"
        size = values.itemsize
        return chunks.compress(
            values.view(BYTE), size, self._compressor, level, filter, block * size
        )


class Adaptive(Fixed):
    """Narrows each tile if it can, and then tries filters on a sample of it."""

    _runs: int
    _thorough: bool

    def encode(self, values: Array) -> Encoded:
        flat = values.reshape(-1)
        return _shortcut(flat) or self._with_blosc2(flat)(self._block_for(values))

    def _with_blosc2(self, values: Array) -> Callable[[int], Encoded]:
        """Return a function that encodes the values in blocks of a given number of elements."""
        if (lane := narrowing.lane_type(values.dtype)) is not None:
            lanes = values.view(lane)
            if (found := narrowing.narrow(lanes, thorough=self._thorough)) is not None:

                @cache
                def narrowed(length: int) -> Encoded:
                    store = partial(self.store, block=length)
                    return coded.pack(lanes, found.codes, found.patches, store, found.offset)

                least = self.block_length(1)
                return lambda block: narrowed(max(block * lanes.size // values.size, least))
        return partial(self._compress, values, None)

    def _choose(self, values: Array) -> str:
        if self._filter is not None or values.size < 4 * _RUN:
            return super()._choose(values)
        costs = self._trial(values)
        return min(costs, key=costs.__getitem__)

    def _trial(self, values: Array) -> dict[str, float]:
        size, runs = values.itemsize, min(self._runs, values.size // _RUN)
        spacing = values.size // runs
        start = (spacing - _RUN) // 2 * size
        rows = np.ndarray((runs, _RUN * size), BYTE, values.view(BYTE), start, (spacing * size, 1))
        few = np.frombuffer(rows.tobytes(), f"V{size}")

        def share(filter: str) -> float:
            chunk = self._chunk(few, filter, 1, few.size)
            return 1.0 if chunk is None else (len(chunk) - HEADER_BYTES) / few.nbytes

        return self._costs(values, share)

    @abstractmethod
    def _costs(self, values: Array, share: Callable[[str], float]) -> dict[str, float]:
        """Score the filters worth trying, given the `share` of the sample that each leaves."""


class Fast(Adaptive):
    """Bit-packed, or else LZ4. A filter that is slower to undo must save more to be chosen."""

    _compressor, _level, _runs, _thorough = "lz4", 5, 7, False

    def packs(self, dtype: DType) -> bool:
        return not self._parameters and bitpacked.can_encode(dtype)  # those are blosc2's settings

    def encode(self, values: Array) -> Encoded:
        if values.nbytes < _LEAST_PACKED or not self.packs(values.dtype):
            return super().encode(values)
        return self.pack(values)

    def pack(self, values: Array, scaling: tuple[float, float] | None = None) -> Encoded:
        """Encode values that it `packs`. `scaling` is an offset and a scale that may suit them."""
        flat, nbytes = values.reshape(-1), values.nbytes
        if plain.is_constant(flat):
            return plain.CONSTANT, flat[:1].tobytes()
        payload, repeats = bitpacked.encode(flat, scaling, int(nbytes * _WORTH_SAVING))
        size = len(payload) if payload else nbytes
        wanted = min(size * _MUCH_SMALLER, size - nbytes * _WORTH_SAVING) if payload else size
        if repeats or (2 * size > nbytes and self._promises(flat, _MUCH_SMALLER * size)):
            if other := self._of_repeats(flat, self._block_for(values), wanted):
                return other
        return (bitpacked.BITPACKED, payload) if payload else (plain.RAW, flat.tobytes())

    def _promises(self, values: Array, size: float) -> bool:
        """Tell whether a sample suggests that LZ4 leaves less than `size` bytes."""
        return values.size >= 4 * _RUN and min(self._trial(values).values()) * values.nbytes < size

    def _of_repeats(self, values: Array, block: int, most: float) -> Encoded | None:
        """Use the smallest blocks that lose little: a repeat counts only within its block."""
        encode = self._with_blosc2(values)
        least = len((whole := encode(values.size))[1])
        while block < values.size and least <= most:
            size = len((blocked := encode(block))[1])
            if size <= 1.2 * least:
                return blocked if size <= most else None
            block *= 4
            # The loss falls with the number of blocks, so skip the sizes that have no chance.
            while size - least > 2 * least:
                block, size = 4 * block, least + (size - least) // 4
        return whole if least <= most else None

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
            costs[STEPS] = 1.02 * share(STEPS)  # which NumPy computes and undoes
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
