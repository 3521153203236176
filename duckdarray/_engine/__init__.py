"""The primitives that every function is derived from, with NumPy as the kernel on each block."""
