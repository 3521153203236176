"""NumPy's functions, a file for each topic. Importing one registers it with the dispatch table."""

from duckdarray._array.table import LATER
from duckdarray._functions import (
    averages,
    casting,
    conversion,
    creation,
    ranges,
    reductions,
    ufuncs,
    views,
)
from duckdarray._functions.files import numpy_saving

_TOPICS = "algebra", "fourier", "ordering", "scans", "selection", "shaping", "statistics", "text"
LATER += [f"{__name__}.{topic}" for topic in _TOPICS]
