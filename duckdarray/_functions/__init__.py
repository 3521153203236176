"""NumPy's functions, a file for each topic. Importing one registers it with the dispatch table."""

from duckdarray._functions import (  # noqa: F401
    algebra,
    conversion,
    creation,
    elementwise,
    fourier,
    ordering,
    ranges,
    reductions,
    scans,
    shaping,
    selection,
    statistics,
    text,
    ufuncs,
    views,
)
