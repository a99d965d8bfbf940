"""From loops to numba source, and from numba source to machine code."""
