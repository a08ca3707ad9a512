"""Putting grey values on a patient's own scale, in one pass."""

import numpy as np

from asmfw import Array, kernel


@kernel
def squashed(values: Array, middle: np.float32, scale: np.float32, bend: np.float32) -> Array:
    """Linear near `middle`, and never beyond one over `bend`."""
    result = np.empty_like(values)
    for n in range(len(values)):
        offset = values[n] - middle
        result[n] = offset / (scale + bend * abs(offset))
    return result
