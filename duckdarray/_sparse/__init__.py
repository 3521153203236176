"""Sparse storage's constructors, and the paths whose cost follows the stored elements.

Importing a module registers it. Each path declines what it cannot do, and the general one runs.
"""

from duckdarray._sparse import (  # noqa: F401
    construction,
    elementwise,
    indexing,
    joining,
    positions,
    products,
    reductions,
    storing,
)
