"""What needs no device: errors, dtypes, strides and nested containers."""
