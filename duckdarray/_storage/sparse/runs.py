"""Sorted runs of (flat index, value) pairs, and the arithmetic that sparse storage does on them."""

import math
import weakref
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from duckdarray._base import Array, DType, get_options
from duckdarray._memory import Allocator, Size, ledger

INDEX = np.dtype(np.int64)
#: Up to this many elements, visiting them all is so cheap that no shortcut may change an answer.
SMALL = 1 << 20
#: About what one entry costs while it is sorted and merged.
_WORKING_BYTES = 48


class Run(NamedTuple):
    """Strictly rising indices, and a value for each. Neither array is ever changed."""

    indices: Array
    values: Array

    @property
    def size(self) -> int:
        return self.indices.size

    def __bool__(self) -> bool:
        return self.indices.size > 0

    def take(self, slots: Any) -> "Run":
        return Run(self.indices[slots], self.values[slots])

    def between(self, start: int, stop: int) -> "Run":
        low, high = self.indices.searchsorted((start, stop))
        return self if high - low == self.size else self.take(slice(low, high))

    def where(self, mask: Array) -> "Run":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def held(self, home: Allocator, *, overdraw: bool = False) -> "Run":
        """Return the run, counted against the ceiling and `home` for as long as it lives."""
        return Run(*[_held(values, home, overdraw) for values in self])


#: The charges for each array that a storage holds. Storages share arrays, which count once.
_charges: dict[int, object] = {}


def _held(values: Array, home: Allocator, overdraw: bool) -> Array:
    owner = values.base if isinstance(values.base, np.ndarray) else values
    if not values.size or id(owner) in _charges:
        return values
    kept, charge = home.hold(values, overdraw=overdraw)
    owner, key = (owner, id(owner)) if kept is values else (kept, id(kept))
    in_ram = ledger.charge_entries(owner.nbytes) if kept is values else None
    _charges[key] = weakref.ref(owner, partial(_charges.pop, key)), charge, in_ram
    return kept


def affordable(count: int) -> bool:
    """Tell whether an operation may make this many entries."""
    return count * _WORKING_BYTES <= max(get_options().max_dense_bytes, 2 * Size.SPARE.nbytes)


def may_list(count: int, size: int) -> bool:
    """Tell whether to decode so many elements of another storage into entries.

    Past the ceiling, that is done only to spare a pass over far more, which `size` counts.
    """
    room = max(get_options().memory_bytes, 2 * Size.SPARE.nbytes)
    return count * _WORKING_BYTES <= room or 8 * count < size


def raw(values: Array) -> Array:
    """Return the same memory as plain words, which NumPy copies whole and never interprets."""
    size = values.itemsize
    return values.view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def differs(values: Array, fill: Array) -> Array:
    """Return where the bits of `values` are not those of the 0-d `fill`. Padding never counts."""
    dtype = values.dtype
    if dtype.names:
        result = np.zeros(values.shape, bool)
        for name in dtype.names:
            for place in np.ndindex(dtype[name].shape):
                result |= differs(values[name][(..., *place)], fill[name][(..., *place)])
        return result
    if dtype.kind == "c" and dtype.itemsize > 8:
        result = differs(values.real, fill.real) | differs(values.imag, fill.imag)
    elif dtype.kind == "f" and dtype.itemsize > 8:  # x87 leaves six bytes of each to chance
        same = (values == fill) | (np.isnan(values) & np.isnan(fill))
        result = ~same | (np.signbit(values) != np.signbit(fill))
    else:
        result = raw(values) != raw(fill)
    return np.asarray(result)


def differs_beyond_sign(values: Array, fill: Array) -> Array:
    """Like `differs`, but 0.0 and -0.0 count as one value."""
    different = differs(values, fill)
    return different & (values != fill) if values.dtype.kind in "fc" else different


def stands_for(fill: Array, other: Array, size: int) -> bool:
    """Tell whether `fill` may replace the fill value `other` in a result of `size` elements."""
    return not (differs if size <= SMALL else differs_beyond_sign)(other, fill)


def sorting(keys: Array, limit: int) -> tuple[Array, Array | slice]:
    """Return the keys, which lie in ``range(limit)``, in order, and the stable permutation."""
    if (keys[1:] >= keys[:-1]).all():
        return keys, slice(None)
    bits = (keys.size - 1).bit_length()
    if (limit - 1).bit_length() + bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # NumPy sorts several times faster than it argsorts, so each key carries its place.
    packed = keys << bits
    packed |= np.arange(keys.size)
    packed.sort()
    order = packed & ((1 << bits) - 1)
    packed >>= bits
    return packed, order


def firsts(keys: Array) -> Array:
    """Return where each stretch of equal keys starts."""
    new = np.ones(keys.size, bool)
    np.not_equal(keys[1:], keys[:-1], out=new[1:])
    return np.flatnonzero(new)


def ranges(starts: Array, counts: Array) -> Array:
    """Return ``range(start, start + count)`` for each pair, one after another."""
    ends = np.cumsum(counts)
    joined = np.repeat(starts - ends + counts, counts)
    joined += np.arange(joined.size)
    return joined


def search(indices: Array, wanted: Array) -> tuple[Array, Array]:
    """Return where each of `wanted` belongs in the rising `indices`, and whether it is there."""
    slots = indices.searchsorted(wanted)
    if indices.size == 0:
        return slots, np.zeros(wanted.shape, bool)
    return slots, indices.take(slots, mode="clip") == wanted


def union(one: Array, other: Array) -> tuple[Array, Any, Any]:
    """Merge strictly rising indices. Return them, and an index that finds each operand there."""
    if one.size < other.size:
        merged, theirs, mine = union(other, one)
        return merged, mine, theirs
    if one is other or (one.size == other.size and np.array_equal(one, other)):
        return one, slice(None), slice(None)
    slots, found = search(one, other)
    if found.all():
        return one, slice(None), slots
    new = ~found
    slots[1:] += np.cumsum(new[:-1])
    old = np.ones(one.size + int(np.count_nonzero(new)), bool)
    old[slots] = found
    places = np.flatnonzero(old)
    merged = np.empty(old.size, INDEX)
    merged[places], merged[slots] = one, other
    return merged, places, slots


def joined(runs: list[Run]) -> Run:
    """Return runs that follow each other as one."""
    indices, values = zip(*runs, strict=True)
    return Run(np.concatenate(indices), np.concatenate(values, dtype=values[0].dtype))


def overlay(old: Run, new: Run) -> Run:
    """Merge two runs. Where both have an index, the newer value holds."""
    if not old or not new:
        return old or new
    if old.indices[-1] < new.indices[0]:
        return joined([old, new])
    indices, older, newer = union(old.indices, new.indices)
    values = np.empty(indices.size, old.values.dtype)
    values[older] = old.values
    values[newer] = new.values
    return Run(indices, values)


def recut(run: Run, fill: Array, dtype: DType) -> tuple[Run, Array] | None:
    """Return the same bytes as elements of another size, if they too have one fill value."""
    unit = math.gcd(fill.itemsize, dtype.itemsize)
    parts, group = fill.itemsize // unit, dtype.itemsize // unit
    word = fill.tobytes()[:unit]
    if word * parts != fill.tobytes():
        return None
    owners, places = np.divmod((run.indices[:, None] * parts + np.arange(parts)).ravel(), group)
    indices = owners[firsts(owners)]
    cells = np.full((indices.size, group), np.void(word))
    cells[indices.searchsorted(owners), places] = np.ascontiguousarray(run.values).view(cells.dtype)
    values = raw(cells.reshape(-1).view(f"V{dtype.itemsize}"))
    return Run(indices, values), np.ndarray((), values.dtype, word * group)
