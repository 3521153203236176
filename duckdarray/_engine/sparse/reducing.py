"""The reduce primitive on entries. What each reducer does with them is its own `of_entries`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from duckdarray._base import DType
from duckdarray._engine.sparse.results import summary
from duckdarray._layout import inverse
from duckdarray._storage import View
from duckdarray._storage.sparse import SortedLanes, fill_of, lanes_to_sum

if TYPE_CHECKING:
    from duckdarray._engine.reducing import Reducer


def reduce_entries(view: View, reducer: "Reducer[Any]", dtype: DType) -> View | None:
    if reducer.entries is None or fill_of(view) is None or view.dtype.kind not in "biufcmM":
        return None
    if reducer.entries == "summed":
        found = lanes_to_sum(view, reducer.axes)
    else:
        found = SortedLanes.of(view, reducer.axes, in_order=reducer.positional)
    if found is None or (state := reducer.of_entries(found)) is None:
        return None
    answers = np.asarray(reducer.finish(state)).astype(dtype, copy=False)
    return summary(found.result(answers)).transpose(inverse(found.order))
