"""Sparse storage: sorted flat indices, their values and a fill value."""
