"""Any function of ndarrays, run on the pool a block at a time."""

import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
from numpy.lib.array_utils import normalize_axis_tuple

from duckdarray._array import DuckArray, as_view, has_large_source, refuse_masked, unlabelled, wrap
from duckdarray._base import Array, Axes, Box, Shape, check_dense_size, one_of
from duckdarray._engine import HaloPass, Margin, Pass, empty, prepare
from duckdarray._functions.conversion import imported, store
from duckdarray._layout import box_shape, part_of, within
from duckdarray._storage import Unstreamable, View, broadcast_shape, is_streamable, views_in

T = TypeVar("T")
PerAxis: TypeAlias = T | Sequence[T] | Mapping[int, T]

_MODES = ("reflect", "mirror", "nearest", "wrap", "constant", "none")
_ALIASES = {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}


def _operand(value: Any) -> Any:
    if np.isscalar(value) or value is None:
        return value
    if hasattr(value := unlabelled(value), "shape") and has_large_source([value]):
        value = store(value, "compressed")
    refuse_masked([value])
    if not isinstance(value, (DuckArray, np.ndarray, list, tuple)):
        value = value if imported(value) is None else store(value, "compressed")
    try:
        return as_view(value)
    except Unstreamable:
        raise TypeError("an array of objects or of variable strings has no blocks") from None


def _operands(func: Any, arrays: tuple[Any, ...]) -> tuple[list[Any], Shape]:
    if not callable(func):
        raise TypeError(f"the first argument must be a function, not a {type(func).__name__}")
    operands = list(map(_operand, arrays))
    if not views_in(operands):
        raise TypeError("give at least one array after the function")
    return operands, broadcast_shape(operands)


def _per_axis(value: Any, ndim: int, name: str, default: Any) -> list[Any]:
    if isinstance(value, Mapping):
        given = dict(
            zip(normalize_axis_tuple(tuple(value), ndim, name), value.values(), strict=True)
        )
        return [given.get(axis, default) for axis in range(ndim)]
    if not isinstance(value, (list, tuple)) and not np.ndim(value):
        return [value] * ndim
    if len(value) != ndim:
        raise ValueError(f"{name} has {len(value)} entries, but the arrays have {ndim} axes")
    return list(value)


def _margin(depth: Any, mode: Any) -> Margin:
    try:
        depth = operator.index(depth)
    except TypeError:
        raise TypeError(f"a depth must be a whole number, not {depth!r}") from None
    if depth < 0:
        raise ValueError(f"a depth must not be negative, and one is {depth}")
    mode = one_of(mode, "boundary", (*_MODES, *_ALIASES))
    return Margin(depth, _ALIASES.get(mode, mode))


class _Result:
    """The array that is being made. The first block's result sets its dtype and its shape."""

    def __init__(self, first: Array, work: Pass, like: list[View], loose: Axes, dtype: Any) -> None:
        shape = work.blocks.shape
        self._loose, self._is_inferred = loose, dtype is None
        self._dropped = loose if first.ndim == len(shape) - len(loose) else ()
        lengths = np.expand_dims(first, self._dropped).shape
        self._changed = {i: lengths[i] for i in loose} if len(lengths) == len(shape) else {}
        dtype = first.dtype if dtype is None else dtype
        if not is_streamable(dtype):
            raise TypeError(f"blocks of dtype {dtype} cannot be joined; give a fixed-width dtype=")
        self.view = empty(self._shape_for(shape), dtype, like, work.blocks.order)

    def _shape_for(self, shape: Shape) -> Shape:
        return tuple([self._changed.get(axis, length) for axis, length in enumerate(shape)])

    def trimmed(self, values: Array, box: Box, wide: Box) -> Array:
        """Check what the function made of the box `wide`, and return the part for `box`."""
        given, dtype = box_shape(wide), self.view.dtype
        wanted = [n for axis, n in enumerate(self._shape_for(given)) if axis not in self._dropped]
        if values.shape != tuple(wanted):
            raise ValueError(
                f"the function made shape {values.shape} of a block of shape {given}; it may "
                "change only axes that are named in whole= and have no depth, and each block alike"
            )
        if self._is_inferred and not np.can_cast(values.dtype, dtype):
            raise TypeError(f"one block gave dtype {dtype} and another {values.dtype}; give dtype=")
        inner = [slice(None) if i in self._loose else x for i, x in enumerate(within(box, wide))]
        return part_of(np.expand_dims(values, self._dropped), tuple(inner))

    def finished(self) -> DuckArray:
        return wrap(self.view.restrided(lambda x: x.squeeze(self._dropped)))


def _mapped(
    func: Callable[..., Any],
    operands: list[Any],
    margins: list[Margin],
    cval: Any,
    whole: int | Sequence[int],
    dtype: Any,
    keywords: dict[str, Any],
) -> DuckArray:
    shape = broadcast_shape(operands)
    views = [view.broadcast_to(shape) for view in views_in(operands)]
    uncut: Axes = tuple(sorted(normalize_axis_tuple(whole, len(shape), "whole")))
    dtype = None if dtype is None else np.dtype(dtype)

    def call(blocks: list[Array]) -> Array:
        own = (x if x.flags.writeable and x.flags.forc else x.copy("K") for x in blocks)
        result = func(*[next(own) if type(x) is View else x for x in operands], **keywords)
        if result is None or isinstance(result, tuple):
            raise TypeError(f"the function must return one array, not a {type(result).__name__}")
        refuse_masked([result])
        return np.asarray(result)

    if 0 in shape:
        return store(call([view.read() for view in views]), None, dtype)
    work: Pass
    if any(margin.depth for margin in margins):
        work = HaloPass(views, margins, cval, uncut)
    else:
        if not all(view.fits_lane(view.lane_bytes(uncut)) for view in views):
            check_dense_size(sum(x.lane_bytes(uncut) for x in views), "a block with whole axes")
        lead = max(views, key=lambda view: view.unbroadcast().nbytes)
        work = prepare(views, whole=uncut, order=lead.layout.order())
    made: list[tuple[_Result, Callable[[Box, Array], object]]] = []
    start, begun = work.blocks[0], threading.Event()

    def task(box: Box) -> None:
        try:
            values = call(work.read(box))
            if box == start:
                loose = tuple([axis for axis in uncut if not margins[axis].depth])
                result = _Result(values, work, views, loose, dtype)
                made.append((result, stack.enter_context(work.writer(result.view))))
        finally:
            if box == start:
                begun.set()
        begun.wait()  # for a task that has started, since they start in order
        for result, put in made:
            values = result.trimmed(values, box, tuple(map(Margin.around, margins, box, shape)))
            if values.size:
                put(box, values)

    with ExitStack() as stack:
        work.run(task)
    return made[0][0].finished()


def map_blocks(
    func: Callable[..., npt.ArrayLike],
    /,
    *arrays: npt.ArrayLike,
    dtype: npt.DTypeLike | None = None,
    whole: int | Sequence[int] = (),
    **keywords: Any,
) -> DuckArray:
    """Call a function of ndarrays on each block, on several threads, and join the results.

    Parameters
    ----------
    func : callable
        Takes a block of each array, which is its own to change, and returns an array of the same
        shape. Blocks may be cut anywhere, and come in any order.
    *arrays : array_like
        They are broadcast together. A scalar is passed as it is.
    dtype : dtype, optional
        The results are cast to it. By default it is that of the first block's result.
    whole : int or sequence of int
        Axes that are never cut. `func` may change their lengths, or drop them all.
    **keywords
        Passed to `func`.

    Returns
    -------
    DuckArray
        Compressed if it is larger than a tile and an operand is not dense.

    Raises
    ------
    ValueError
        If the arrays do not broadcast, or `func` returns another shape.
    TypeError
        If no `dtype` is given and a block's result does not fit that of the first.

    Examples
    --------
    >>> import duckdarray as dk
    >>> rows = dk.compressed([[3.0, 4.0], [5.0, 12.0]])
    >>> dk.map_blocks(np.linalg.norm, rows, whole=1, axis=1).tolist()
    [5.0, 13.0]
    """
    operands, shape = _operands(func, arrays)
    return _mapped(func, operands, [Margin(0, "none")] * len(shape), 0, whole, dtype, keywords)


def map_overlap(
    func: Callable[..., npt.ArrayLike],
    /,
    *arrays: npt.ArrayLike,
    depth: PerAxis[int],
    boundary: PerAxis[str] = "reflect",
    cval: complex = 0,
    dtype: npt.DTypeLike | None = None,
    whole: int | Sequence[int] = (),
    **keywords: Any,
) -> DuckArray:
    """Like :func:`map_blocks`, with a margin round each block that is cut from its result.

    Parameters
    ----------
    func : callable
        Takes a block of each array, margins included, and returns an array of that shape.
    *arrays : array_like
        They are broadcast together. A scalar is passed as it is.
    depth : int, or a sequence or a dict with one for each axis
        How far `func` looks on each side of an element. A dict's other axes have no margin.
    boundary : str, or a sequence or a dict with one for each axis
        What lies past the array's ends, by the names of ``scipy.ndimage``'s filters: "reflect",
        "mirror", "nearest", "wrap" or "constant", or a "grid-" synonym. With "none", blocks stop
        at the ends, and `func` treats them in its own way.
    cval : scalar
        The value for "constant". It is cast to each array's dtype.
    dtype, whole, **keywords
        See :func:`map_blocks`.

    Raises
    ------
    ValueError
        If `depth` or `boundary` is invalid, or `func` returns another shape.
    DensifyError
        If the margins or the whole axes make a block larger than ``max_dense_bytes``.

    Examples
    --------
    >>> import duckdarray as dk
    >>> a = dk.compressed([1, 2, 4, 8])
    >>> dk.map_overlap(lambda x: x - np.roll(x, 1), a, depth=1, boundary="wrap").tolist()
    [-7, 1, 2, 4]
    """
    operands, shape = _operands(func, arrays)
    depths = _per_axis(depth, len(shape), "depth", 0)
    margins = list(map(_margin, depths, _per_axis(boundary, len(shape), "boundary", "reflect")))
    return _mapped(func, operands, margins, cval, whole, dtype, keywords)
