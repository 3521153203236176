"""The two message layouts, as int32 words. ``docs/gradients.md`` specifies them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from duckdarray._array import DuckArray
from duckdarray._base import Array
from duckdarray._codecs import real_number, whole_number
from duckdarray._gradients.blocks import AnyArray, Block, blocks, check_changeable
from duckdarray.errors import CorruptDataError

HEADER = 4
THRESHOLD, BITMAP = 0, 1
MAX_SIZE = 2**31 - 1
#: Both a threshold and its half are normal float32 numbers.
SMALLEST, LARGEST = 2.0**-125, float(np.finfo(np.float32).max)
#: What a bitmap's low bit plus twice its high bit stands for, in thresholds.
_BITMAP_AMOUNTS = np.array([0, 1, -0.5, -1], np.float32)


def bitmap_words(size: int) -> int:
    return size // 16 + 5


def checked_threshold(value: Any, name: str = "threshold") -> float:
    """Return `value` rounded to the float32 that a message carries."""
    if not SMALLEST <= real_number(value, name) <= LARGEST:
        raise ValueError(f"{name} must be from {SMALLEST:.3g} to {LARGEST:.3g}, not {value!r}")
    return float(np.float32(value))


def checked_cap(max_entries: Any) -> int | None:
    return None if max_entries is None else whole_number(max_entries, "max_entries", 0, MAX_SIZE)


def check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise ValueError(
            f"a message covers at most {MAX_SIZE:,} elements, not {size:,}: encode slices"
        )


class Message(NamedTuple):
    """A valid message. A threshold message's entries are in order of position."""

    layout: int
    size: int
    threshold: np.float32
    body: Array

    def words(self) -> Array:
        count = self.body.size if self.layout == THRESHOLD else self.size
        header = np.array([count, self.size, self.threshold.view(np.int32), self.layout], np.int32)
        return np.concatenate([header, self.body])

    def add_to(self, target: AnyArray, sign: int = 1) -> None:
        for block, positions, amounts in self._parts(blocks(target)):
            block.add(positions, amounts * (sign * self.threshold))

    def _parts(self, cover: Iterable[Block]) -> Iterator[tuple[Block, Array, Array]]:
        if self.layout == THRESHOLD:
            places = np.abs(self.body) - 1
            for block in cover:
                low, high = places.searchsorted(np.array([block.start, block.stop], np.int32))
                signs = np.sign(self.body[low:high]).astype(np.float32)
                yield block, places[low:high] - block.start, signs
            return
        for block in cover:
            words = self.body[block.start // 16 : -(-block.stop // 16)].astype("<i4")
            bits = np.unpackbits(words.view(np.uint8), bitorder="little").reshape(-1, 2, 16)
            codes = (bits[:, 0] + 2 * bits[:, 1]).reshape(-1)
            codes = codes[block.start % 16 :][: block.stop - block.start]
            positions = np.flatnonzero(codes != 0)
            yield block, positions, _BITMAP_AMOUNTS[codes[positions]]


def count_hits(source: AnyArray, threshold: float) -> int:
    """Return how many elements reach the threshold."""
    level = np.float32(threshold)
    return sum(int(np.count_nonzero(np.abs(block.read()) >= level)) for block in blocks(source))


def _largest(entries: list[Array], sizes: list[Array], count: int) -> None:
    """Reduce both lists to one array of the `count` largest, in order. Earlier ones win ties."""
    entry, size = np.concatenate(entries), np.concatenate(sizes)
    least = np.partition(size, size.size - count)[size.size - count]
    keep = size > least
    keep[np.flatnonzero(size == least)[: count - np.count_nonzero(keep)]] = True
    entries[:], sizes[:] = [entry[keep]], [size[keep]]


def threshold_message(source: AnyArray, threshold: float, cap: int | None) -> Message:
    """Return the message for `source`, which is only read."""
    level = np.float32(threshold)
    entries: list[Array] = [np.empty(0, np.int32)]
    sizes: list[Array] = []
    held = 0
    for block in blocks(source) if cap != 0 else ():
        values = block.read()
        positions = np.flatnonzero(np.abs(values) >= level)
        hits = values[positions]
        numbers = (positions + (block.start + 1)).astype(np.int32)
        entries.append(np.where(hits < 0, -numbers, numbers))
        if cap is not None:
            sizes.append(np.abs(hits))
            held += positions.size
            if held > (cap if block.stop == source.size else 2 * cap):
                _largest(entries, sizes, cap)
                held = cap
    return Message(THRESHOLD, source.size, level, np.concatenate(entries))


def bitmap_message(source: AnyArray, threshold: float) -> Message:
    """Return the message for `source`, which is only read."""
    level = np.float32(threshold)
    body = np.zeros(bitmap_words(source.size) - HEADER, np.int32)
    for block in blocks(source):
        values = block.read()
        first, last = block.start // 16, -(-block.stop // 16)
        bits = np.zeros((2, 16 * (last - first)), bool)
        own = bits[:, block.start % 16 :][:, : values.size]
        np.greater_equal(np.abs(values), level, out=own[0])
        np.less_equal(values, -level / 2, out=own[1])
        low, high = np.packbits(bits, axis=1, bitorder="little").view("<u2").astype(np.uint32)
        body[first:last] |= (low | high << 16).view(np.int32)
    return Message(BITMAP, source.size, level, body)


def take(message: Message, source: AnyArray) -> Array:
    """Subtract from `source` what `message` sends, and return the words."""
    words = message.words()
    message.add_to(source, -1)
    return words


def check_source(source: Any) -> None:
    check_changeable(source, "the source")
    check_size(source.size)


def _malformed(problem: str) -> CorruptDataError:
    return CorruptDataError(f"malformed gradient message: {problem}")


def _as_words(message: Any) -> Array:
    if isinstance(message, bytes | bytearray | memoryview):
        data = bytes(message)
        if len(data) % 4:
            raise _malformed(f"its {len(data)} bytes are not whole 32-bit words")
        return np.frombuffer(data, "<i4")
    if not isinstance(message, np.ndarray | DuckArray | list | tuple):
        raise TypeError(f"a message is an int32 array or bytes, not {type(message).__name__}")
    words = np.asarray(message)
    if words.ndim != 1 or words.dtype.kind not in "iu":
        raise _malformed(f"it is {words.ndim}-D {words.dtype}, not 1-D int32")
    narrow = words.astype(np.int32)
    if words.dtype != np.int32 and (narrow != words).any():
        raise _malformed("it has words that do not fit in int32")
    return narrow


def parse(message: Any) -> Message:
    """Check every word of a message."""
    words = _as_words(message)
    if words.size < HEADER:
        raise _malformed(f"it has {words.size} words, and the header alone has {HEADER}")
    count, size, bits, layout = words[:HEADER].tolist()
    threshold, body = np.int32(bits).view(np.float32), words[HEADER:]
    if layout not in (THRESHOLD, BITMAP):
        raise _malformed(f"its layout is {layout}, not {THRESHOLD} or {BITMAP}")
    if size < 0 or not 0 < bits < 0x7F800000:  # the bits of infinity
        raise _malformed(f"it states a size of {size} and a threshold of {threshold}")
    if layout == BITMAP:
        if count != size or words.size != bitmap_words(size):
            raise _malformed(
                f"a bitmap of {size} elements has {bitmap_words(size)} words and starts with "
                f"{size}, but this has {words.size} and starts with {count}"
            )
        if int(body[-1]) & 0x10001 * (0x10000 - (1 << size % 16)):
            raise _malformed("it has bits set beyond its last element")
        return Message(layout, size, threshold, body)
    if count != body.size:
        raise _malformed(f"it states {count} entries, and has {body.size}")
    if count and (body.min() < -size or body.max() > size or not body.all()):
        raise _malformed(f"it has an entry that is not from 1 to {size} in magnitude")
    places = np.abs(body)
    if (places[1:] <= places[:-1]).any():  # ND4J's threads write entries in any order
        order = places.argsort()
        body, places = body[order], places[order]
        if (places[1:] == places[:-1]).any():
            raise _malformed("it names an element twice")
    return Message(layout, size, threshold, body)
