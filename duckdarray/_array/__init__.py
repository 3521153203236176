"""DuckArray, NumPy's protocols and the dispatch table: what ``_functions`` builds on."""

from duckdarray._array.closing import ReadOnlyAttrs
from duckdarray._array.conversion import warn_decoded
from duckdarray._array.core import (
    Core,
    as_duck,
    as_operand,
    as_view,
    deliver,
    dummy,
    from_ndarray,
    is_scalar,
    probe,
    stacked_as,
    stand_ins,
    substitute,
    wrap,
    wrap_picked,
    wrap_scalar,
    wrap_values,
    writing,
)
from duckdarray._array.direct import call_numpy, fall_back, find, plain, read_all, stored_among
from duckdarray._array.dispatch import add_up_to_stored, call
from duckdarray._array.duckarray import DuckArray
from duckdarray._array.fast import FAST_FUNCTIONS
from duckdarray._array.masked import check_masks, check_sources, refuse_masked, unmasked
from duckdarray._array.pickling import refer_to_files
from duckdarray._array.residence import own_storage, storage_settings
from duckdarray._array.sources import has_large_source, on_sources, source_view, unlabelled
from duckdarray._array.table import CREATORS, Trivial, implements, nontrivial
