"""Linear algebra: products, norms and decompositions."""

from duckdarray._functions.algebra import gufuncs, products  # noqa: F401
