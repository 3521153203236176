"""Saving, loading and opening, by our functions and by NumPy's."""
