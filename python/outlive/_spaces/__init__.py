"""The primitives that NumPy's functions are written over, on a device and in a trace."""
