"""``np.fft`` by lanes. A transform over several axes is NumPy's sequence of 1-D transforms."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from duckdarray._array import as_view, deliver, implements, probe
from duckdarray._base import Array, Shape
from duckdarray._engine import Like, build, copy, lanes
from duckdarray._layout import copy_order, replaced
from duckdarray._memory import Size, allocator
from duckdarray._storage import Unstreamable, View

Transform = Callable[..., Array]

#: The transforms that read half of a spectrum, and those that give half.
_FROM_HALF = (np.fft.irfft, np.fft.hfft)
_TO_HALF = (np.fft.rfft, np.fft.ihfft)


class _Step(NamedTuple):
    """A 1-D transform of `n` points."""

    transform: Transform
    n: int
    axis: int

    @property
    def reads(self) -> int:
        return self.n // 2 + 1 if self.transform in _FROM_HALF else self.n

    def after(self, shape: Shape) -> Shape:
        length = self.n // 2 + 1 if self.transform in _TO_HALF else self.n
        return replaced(shape, self.axis, length)


def _steps(requests: Sequence[tuple[Transform, Any, int]], shape: Shape) -> list[_Step]:
    """Return the transforms with their defaults filled in."""
    steps = []
    for transform, n, axis in requests:
        axis = normalize_axis_index(axis, len(shape))
        if n is None:
            n = 2 * (shape[axis] - 1) if transform in _FROM_HALF else shape[axis]
        if operator.index(n) < 1:
            raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
        steps.append(_Step(transform, operator.index(n), axis))
        shape = steps[-1].after(shape)
    return steps


def _lane_bytes(steps: Sequence[_Step], shape: Shape, itemsize: int) -> int:
    """Return the most bytes in the axes of `steps`, at any point on the way."""
    axes, sizes = {step.axis for step in steps}, []
    for step in steps:
        sizes.append(math.prod(shape[axis] for axis in axes))
        shape = step.after(shape)
    return max(*sizes, math.prod(shape[axis] for axis in axes)) * itemsize


def _cropped(view: View, steps: Sequence[_Step]) -> View:
    """Drop the points that the first transform along each axis ignores."""
    reads = {step.axis: step.reads for step in reversed(steps)}
    return view[tuple([slice(reads.get(axis)) for axis in range(view.ndim)])]


def _apply(steps: Sequence[_Step], values: Array, norm: Any) -> Array:
    for transform, n, axis in steps:
        values = transform(values, n, axis, norm)
    return values


def _probe(view: View, steps: Sequence[_Step], norm: Any) -> Array:
    """Return the transform of one element, for NumPy's dtype or its error."""
    return _apply([step._replace(n=1) for step in steps], probe(view), norm)


def _one_pass(view: View, steps: Sequence[_Step], norm: Any, like: Like, order: Any) -> View:
    dtype, shape = _probe(view, steps, norm).dtype, view.shape
    for step in steps:
        shape = step.after(shape)
    if view.size == 0:  # padded with zeros
        return build(shape, dtype, like, lambda box: np.zeros((), dtype), order)
    axes = tuple(sorted({step.axis for step in steps}))
    lengths = tuple([shape[axis] for axis in axes])
    return lanes(lambda x: _apply(steps, x, norm), [view], axes, dtype, lengths, order=order)


def _passes(steps: list[_Step], shape: Shape, itemsize: int, *, bounded: bool) -> list[list[_Step]]:
    """Group the steps. Axes that fit in a band together, as those of an image do, share a pass."""
    passes = []
    while steps:
        if bounded and _lane_bytes(steps[:1], shape, itemsize) > Size.LANE.nbytes:
            raise Unstreamable
        counts = range(len(steps), 1, -1)
        limit = Size.BAND.nbytes
        count = next((n for n in counts if _lane_bytes(steps[:n], shape, itemsize) <= limit), 1)
        passes.append(steps[:count])
        for step in steps[:count]:
            shape = step.after(shape)
        steps = steps[count:]
    return passes


def _transform(
    view: View, requests: Sequence[tuple[Transform, Any, int]], norm: Any, out: Any
) -> Any:
    steps = _steps(requests, view.shape)
    small = _probe(view, steps, norm)
    if out is not None:
        np.positive(small, out=np.empty(small.shape, as_view(out).dtype))  # NumPy's casting error
    like, order = view, copy_order(view.layout)
    view = _cropped(view, steps)
    itemsize = np.result_type(small.dtype, 1j).itemsize
    passes = _passes(steps, view.shape, itemsize, bounded=view.memory is None)
    for group in passes:
        with allocator.intermediate(group is not passes[-1] or out is not None):
            view = _one_pass(view, group, norm, like, order)
    return deliver(view if passes else copy(view, order), out)


def _register_one_axis(transform: Transform) -> None:
    @implements(transform)
    def one_axis(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: Any = None) -> Any:
        view = as_view(a)
        return _transform(view, [(transform, n, axis)], norm, out)


for _function in np.fft.fft, np.fft.ifft, *_FROM_HALF, *_TO_HALF:
    _register_one_axis(_function)


def _requests(last: Transform, shape: Shape, s: Any, axes: Any) -> list[tuple[Transform, Any, int]]:
    """Return the 1-D transforms in NumPy's order, on which the last bits depend."""
    if axes is None:
        axes = range(-len(shape if s is None else s), 0)
    axes = [operator.index(axis) for axis in axes]
    if s is None:
        s = [shape[axis] for axis in axes]
        if last is np.fft.irfft:
            s[-1] = 2 * (s[-1] - 1)
    else:
        s = [shape[axis] if n == -1 else n for n, axis in zip(s, axes, strict=True)]
    others = np.fft.fft if last in (np.fft.fft, np.fft.rfft) else np.fft.ifft
    transforms: list[Transform] = [*[others] * (len(axes) - 1), last][: len(axes)]
    return list(zip(transforms, s, axes, strict=True))[:: 1 if last is np.fft.irfft else -1]


def _register_several_axes(function: Transform, last: Transform, default: Any) -> None:
    @implements(function)
    def several_axes(
        a: Any, s: Any = None, axes: Any = default, norm: Any = None, out: Any = None
    ) -> Any:
        view = as_view(a)
        small = np.ones([min(length, 2) or 2 for length in view.shape], view.dtype)
        # For NumPy's errors, and its warnings of deprecated arguments.
        function(small, s if s is None else [n and 2 for n in s], axes, norm)
        return _transform(view, _requests(last, view.shape, s, axes), norm, out)


for _last, _two, _many in (
    (np.fft.fft, np.fft.fft2, np.fft.fftn),
    (np.fft.ifft, np.fft.ifft2, np.fft.ifftn),
    (np.fft.rfft, np.fft.rfft2, np.fft.rfftn),
    (np.fft.irfft, np.fft.irfft2, np.fft.irfftn),
):
    _register_several_axes(_two, _last, (-2, -1))
    _register_several_axes(_many, _last, None)
