"""How far a side's result is from the reference."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt


def relative_error(result: npt.NDArray[Any], reference: npt.NDArray[Any]) -> float:
    # `np.linalg.norm` would wake the threads of NumPy's BLAS, which spin on into the timed calls.
    reference = reference.astype(np.float64)
    return math.sqrt(np.square(result - reference).sum() / np.square(reference).sum())
