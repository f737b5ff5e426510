"""A device, its jobs, futures and kernels, and arrays as memory that can be read."""
