"""Counting short integers, such as narrowed tiles, without sorting or widening them."""

import numpy as np

from duckdarray._base import Array
from duckdarray._codecs import tallies

#: Counting bytes in pairs halves the work, but its larger table pays only from this size on.
_PAIRS_FROM = 1 << 16
_SAMPLE_STEP = 61


def is_countable(block: Array) -> bool:
    """Tell whether a table with a place for every possible value is cheap for this block."""
    if block.dtype.kind not in "iu" or not block.dtype.isnative:
        return False
    return block.itemsize == 1 or (block.itemsize == 2 and block.size >= 1 << 12)


def count_codes(block: Array, length: int = 0) -> Array:
    """Return how often each bit pattern occurs in a countable block.

    The table has `length` places, which must be enough. By default it ends at the greatest value.
    """
    flat = block.ravel("K").view(f"u{block.itemsize}")
    if flat.size >= 1 << 10 and length <= 256 and tallies.can_tally(flat):
        counts = tallies.count_values(flat)
        return counts[: length or (counts.nonzero()[0][-1] + 1 if block.dtype.kind == "u" else 256)]
    length = length or (int(flat.max()) + 1 if block.dtype.kind == "u" else 1 << 8 * block.itemsize)
    per_word = 8 // block.itemsize
    if flat.size < _PAIRS_FROM:
        return np.bincount(flat, minlength=length)
    body = flat.size - flat.size % per_word
    words = flat[:body].view(np.uint64)
    sample = words[::_SAMPLE_STEP]
    if 4 * np.count_nonzero(sample) < 3 * sample.size:  # a background of zeros is skipped
        words = words.compress(words != 0)
    if block.itemsize == 1 and words.nbytes >= 2 * _PAIRS_FROM:
        pairs = np.bincount(words.view(np.uint16), minlength=length << 8).reshape(length, -1)
        counts = pairs[:, :length].sum(0) + pairs[:, :length].sum(1)
    else:
        counts = np.bincount(words.view(flat.dtype), minlength=length)
    counts[0] += body - per_word * words.size
    if body < flat.size:
        np.add.at(counts, flat[body:], 1)
    return counts


def add_counts(first: Array, second: Array) -> Array:
    """Return the sum of two tables, of which one may be longer."""
    shorter, longer = sorted((first, second), key=len)
    total = longer.copy()
    total[: shorter.size] += shorter
    return total


def counted_values(counts: Array, kind: str) -> tuple[Array, Array]:
    """Return the integers of that `kind` that `count_codes` found, rising, and their counts."""
    shift = counts.size // 2 if kind == "i" else 0
    counts = np.roll(counts, shift) if shift else counts
    (places,) = (counts != 0).nonzero()
    return places - shift, counts[places]
