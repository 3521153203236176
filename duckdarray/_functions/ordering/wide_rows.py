"""Grouping equal rows that are too wide to sort as records, a band of columns at a time."""

from typing import NamedTuple

import numpy as np

from duckdarray._base import INTP, Array
from duckdarray._engine import prepare
from duckdarray._memory import Size
from duckdarray._pool import check_cancelled
from duckdarray._storage import View


class Groups(NamedTuple):
    """In sorted order, each group's first row and its size; and each row's group."""

    first: Array
    inverse: Array
    counts: Array


def _refined(ranks: Array, rows: Array) -> Array:
    """Return ranks from 0 that order by `ranks` and then by `rows`."""
    table = np.sort(rows, axis=None)
    table = table[np.concatenate([[True], table[1:] != table[:-1]])]
    # As big-endian codes, whole rows compare by their bytes.
    codes = np.empty((len(rows), 1 + rows.shape[1]), ">u8")
    codes[:, 0], codes[:, 1:] = ranks, table.searchsorted(rows)
    return np.unique(codes.view(f"V{codes.strides[0]}")[:, 0], return_inverse=True)[1]


def equal_rows(view: View) -> Groups:
    """Group the slices along the first axis. Memory goes to a few numbers for each."""
    count = view.shape[0]
    widest = max(view.dtype, np.dtype("V32"), key=lambda dtype: dtype.itemsize)  # with its codes
    work = prepare([view], whole=(0,), holds=Size.BAND, dtype=widest)
    ranks, unequal = np.zeros(count, INTP), np.zeros(count, bool)
    for box in work.blocks:
        check_cancelled()
        (tied,) = (np.bincount(ranks)[ranks] > 1).nonzero()
        if not tied.size:
            break
        rows = work.read(box)[0][tied].reshape(tied.size, -1)
        unequal[tied] |= (rows != rows).any(axis=1)
        finer = np.zeros(count, INTP)
        finer[tied] = _refined(ranks[tied], rows)
        order = np.lexsort([finer, ranks])
        rises = (np.diff(ranks[order]) > 0) | (np.diff(finer[order]) > 0)
        ranks[order] = np.concatenate([[0], rises.cumsum()])
    order = ranks.argsort(stable=True)
    heads = np.concatenate([[True], np.diff(ranks[order]) > 0]) | unequal[order]  # NaN equals none
    inverse = np.empty(count, INTP)
    inverse[order] = heads.cumsum() - 1
    return Groups(order[heads], inverse, np.bincount(inverse))
