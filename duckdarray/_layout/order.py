"""The memory order of results. An order lists the axes, slowest first."""

from collections.abc import Sequence

import numpy as np

from duckdarray._base import Axes
from duckdarray._layout.layout import Layout


def inverse(order: Axes) -> Axes:
    """Return the transposition that undoes `order`."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def c_or_f(ndim: int, fortran: bool) -> Axes:
    return tuple(range(ndim))[:: -1 if fortran else 1]


def named_order(order: str | None, default: str = "K") -> str:
    """Return "C", "F", "A" or "K", or raise NumPy's error for anything else."""
    if order is None:
        return default
    if order not in ("C", "F", "A", "K"):
        np.empty(0).copy(order)  # type: ignore[arg-type]
    return order.upper()


def copy_order(layout: Layout, order: str | None = "K") -> Axes:
    """Return the order of ``ndarray.copy(order)``."""
    order = named_order(order)
    axes = tuple(range(len(layout.shape)))
    if order == "C" or (order != "F" and layout.is_packed()):
        return axes
    if order == "F" or layout.is_fortran():
        return axes[::-1]
    return axes if order == "A" else layout.order()


def iteration_order(layouts: Sequence[Layout], order: str | None = "K") -> Axes:
    """Return the order of a ufunc's result. The layouts have the same number of axes."""
    order = named_order(order)
    axes = tuple(range(len(layouts[0].shape)))
    if order == "F" or (order == "A" and all(x.is_fortran() for x in layouts)):
        return axes[::-1]
    if order != "K" or all(layout.is_packed() for layout in layouts):
        return axes
    # NumPy moves an axis inwards only when every operand with an opinion agrees.
    fastest_first: list[int] = []
    for axis in reversed(axes):
        place = len(fastest_first)
        for position in reversed(range(place)):
            votes = _faster(layouts, axis, fastest_first[position])
            if not all(votes):
                break
            if votes:
                place = position
        fastest_first.insert(place, axis)
    return tuple(reversed(fastest_first))


def _faster(layouts: Sequence[Layout], axis: int, other: int) -> list[bool]:
    return [
        abs(layout.strides[axis]) < abs(layout.strides[other])
        for layout in layouts
        if all(layout.shape[a] > 1 and layout.strides[a] for a in (axis, other))
    ]
