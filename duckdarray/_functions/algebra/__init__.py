"""Linear algebra: products, norms and decompositions."""

from duckdarray._functions.algebra import (  # noqa: F401
    decompositions,
    einsum,
    fitting,
    gufuncs,
    norms,
    products,
    square,
)
