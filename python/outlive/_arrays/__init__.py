"""NumPy's functions, and the operators and methods of arrays."""
