"""Sparse storage's constructors, and the paths whose cost follows the stored elements.

Importing a module registers it. Each path declines what it cannot do, and the general one runs.
"""

from duckdarray._array.table import LATER
from duckdarray._sparse import construction, storing  # noqa: F401

_PATHS = "elementwise", "indexing", "joining", "positions", "products", "reductions"
LATER += [f"{__name__}.{path}" for path in _PATHS]
