"""Which stored indices lie in a strided layout, and where in it."""

import math
from typing import NamedTuple

import numpy as np

from duckdarray._base import BYTE, Array, Shape
from duckdarray._layout import Layout
from duckdarray._storage.sparse.runs import INDEX, ranges

#: One binary search costs about as much as testing this many indices.
_SEARCH_COST = 8


def steps(shape: Shape) -> tuple[int, ...]:
    """Return what one step along each axis adds to a C-order index."""
    return Layout.packed(shape, BYTE).strides


def offsets(start: int, shape: Shape, strides: tuple[int, ...]) -> Array:
    """Return the offset of every element, in C order."""
    result = np.array([start], INDEX)
    for length, stride in zip(shape, strides, strict=True):
        if length != 1:
            result = (result[:, None] + np.arange(length) * stride).reshape(-1)
    return result


def split_last(indices: Array, length: int) -> tuple[Array, Array]:
    """``divmod``, for which NumPy has a loop several times slower than this."""
    quotients = indices // length
    remainders = quotients * -length
    remainders += indices
    return quotients, remainders


def restride(indices: Array, shape: Shape, strides: tuple[int, ...]) -> Array:
    """Return the sum of coordinates times `strides`, for C-order indices into `shape`."""
    axes = _coalesced([_Axis(*axis) for axis in zip(shape, steps(shape), strides, strict=True)])
    total = None
    for axis in reversed(axes):
        if axis is axes[0]:
            coordinates = indices
        else:
            indices, coordinates = split_last(indices, axis.length)
        term = coordinates if axis.weight == 1 else coordinates * axis.weight
        total = term if total is None else total + term
    return np.zeros_like(indices) if total is None else total


def source_keys(indices: Array, shape: Shape, source: Shape) -> Array:
    """Return which element of an array of shape `source` is broadcast to each index."""
    weights = tuple([step if n > 1 else 0 for n, step in zip(source, steps(source), strict=True)])
    return restride(indices, shape, weights)


class _Axis(NamedTuple):
    length: int
    stride: int
    #: What a step adds to the key.
    weight: int


def _coalesced(axes: list[_Axis]) -> list[_Axis]:
    """Drop the axes of length 1, and join the neighbours that count as one."""
    result: list[_Axis] = []
    for length, stride, weight in axes:
        if length != 1:
            if result and result[-1][1:] == (length * stride, length * weight):
                length *= result.pop().length
            result.append(_Axis(length, stride, weight))
    return result


class Grid(NamedTuple):
    """A layout in units of elements, with its axes by falling stride, and a key for each element.

    Each stride passes the extent of the axes after it, so an index has one place at most.
    """

    start: int
    first_key: int
    axes: list[_Axis]

    @staticmethod
    def of(layout: Layout, itemsize: int, weights: tuple[int, ...]) -> "Grid | None":
        """Return the grid whose keys are coordinates times `weights`, unless elements overlap."""
        start, first_key, axes = layout.offset // itemsize, 0, []
        for length, stride, weight in zip(layout.shape, layout.strides, weights, strict=True):
            stride //= itemsize
            if stride < 0:
                start += (length - 1) * stride
                first_key += (length - 1) * weight
                stride, weight = -stride, -weight
            axes.append(_Axis(length, stride, weight))
        axes = _coalesced(sorted(axes, key=lambda axis: -axis.stride))
        extent = 1
        for length, stride, _ in reversed(axes):
            if stride < extent:
                return None
            extent += (length - 1) * stride
        return Grid(start, first_key, axes)

    def extent(self, depth: int = 0) -> int:
        """Return the indices spanned by the axes from `depth` on."""
        return 1 + sum((length - 1) * stride for length, stride, _ in self.axes[depth:])

    def _candidates(self, indices: Array) -> Array | slice:
        """Narrow the search to rows, and to rows of those, as long as they are few."""
        low, high = indices.searchsorted((self.start, self.start + self.extent()))
        slots: Array | slice = slice(low, high)
        count, starts = high - low, np.array([self.start], INDEX)
        for depth, (length, stride, _) in enumerate(self.axes):
            gapless = self.extent(depth) == math.prod(axis.length for axis in self.axes[depth:])
            if gapless or starts.size * length * _SEARCH_COST > count:
                break
            starts = (starts[:, None] + np.arange(length) * stride).reshape(-1)
            if stride > self.extent(depth + 1):
                lows = indices.searchsorted(starts)
                slots = ranges(lows, indices.searchsorted(starts + self.extent(depth + 1)) - lows)
                count = slots.size
        return slots

    def locate(self, indices: Array) -> tuple[Array | slice, Array]:
        """Return which of the rising `indices` lie in the grid, and their keys."""
        slots = self._candidates(indices)
        rest = indices[slots] - self.start if self.start else indices[slots]
        keys = None
        for depth, (_, stride, weight) in enumerate(self.axes):
            coordinates = rest
            if stride > 1:
                coordinates, rest = split_last(rest, stride)
            term = coordinates if weight == 1 else coordinates * weight
            keys = term if keys is None else keys + term
            if stride > (extent := self.extent(depth + 1)):
                inside = np.flatnonzero(rest < extent)
                slots = inside + slots.start if isinstance(slots, slice) else slots[inside]
                rest, keys = rest[inside], keys[inside]
        keys = rest if keys is None else keys
        return slots, keys + self.first_key if self.first_key else keys
