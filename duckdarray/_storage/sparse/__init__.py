"""Sparse storage: sorted flat indices, their values and a fill value."""

from duckdarray._storage.sparse.grid import offsets, restride, source_keys, split_last, steps
from duckdarray._storage.sparse.lanes import Lanes, SortedLanes, lanes_to_sum
from duckdarray._storage.sparse.listing import (
    Entries,
    as_fill,
    beside,
    checked_shape,
    entries,
    fill_of,
    nonzeros,
)
from duckdarray._storage.sparse.runs import (
    INDEX,
    SMALL,
    Run,
    affordable,
    differs,
    differs_beyond_sign,
    firsts,
    joined,
    may_list,
    overlay,
    ranges,
    raw,
    sorting,
    stands_for,
    union,
)
from duckdarray._storage.sparse.storage import MAX_VISITED, SparseStorage
