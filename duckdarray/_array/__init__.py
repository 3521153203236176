"""DuckArray, NumPy's protocols and the dispatch table: what ``_functions`` builds on."""

from duckdarray._array.core import as_operand, as_view, dummy, wrap, wrap_values, writing
from duckdarray._array.direct import call_numpy, read_all
from duckdarray._array.dispatch import call
from duckdarray._array.duckarray import DuckArray
from duckdarray._array.results import deliver
from duckdarray._array.table import implements, specialises

__all__ = [
    "DuckArray",
    "as_operand",
    "as_view",
    "call",
    "call_numpy",
    "deliver",
    "dummy",
    "implements",
    "read_all",
    "specialises",
    "wrap",
    "wrap_values",
    "writing",
]
