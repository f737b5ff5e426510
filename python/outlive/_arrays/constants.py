"""The dtypes, which are NumPy's, and the constants."""

from math import e, inf, nan, pi

from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from numpy import (
    bool,
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int32,
    int64,
    newaxis,
    uint8,
    uint32,
    uint64,
)

__all__ = [
    "bfloat16",
    "bool",
    "bool_",
    "complex64",
    "complex128",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "int8",
    "int32",
    "int64",
    "uint8",
    "uint32",
    "uint64",
    "e",
    "inf",
    "nan",
    "newaxis",
    "pi",
]
