"""Linear algebra: products, norms and decompositions."""

from duckdarray._functions.algebra import (
    decompositions,
    einsum,
    fitting,
    gufuncs,
    norms,
    products,
    square,
)
