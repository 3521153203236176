"""ND4J's gradient messages. The public names are in ``duckdarray.gradients``."""
