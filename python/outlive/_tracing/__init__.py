"""`jit`, the derivatives and the plans that they run."""
