"""A check takes a trial and returns one number, or None if it does not apply.

It holds no tolerance: the spec that names it does. An error counts as a failure.
"""

import numpy as np
from numpy.typing import ArrayLike

from asmfw.conformance.trials import Result


def rms(values: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def difference(first: Result, second: Result) -> float:
    """The largest between any two numbers of the results."""
    a, b = first.values, second.values
    return float(np.abs(a.astype(float) - b).max()) if a.shape == b.shape else np.inf
