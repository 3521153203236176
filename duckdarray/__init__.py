"""Run unchanged NumPy code on arrays several times larger than RAM."""
