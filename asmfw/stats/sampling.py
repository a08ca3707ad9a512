"""Random shapes."""

from numbers import Integral

import numpy as np

from asmfw.errors import InputError, expect
from asmfw.fingerprint import random_stream
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.model.model import Model


def sample(
    model: Model | LinearModel, count: int = 1, *, modes: int | None = None, random_state: int = 0
) -> list[Shape]:
    """Shapes drawn from the leading `modes` of a model, or of what :func:`complete` returned.

    Examples
    --------
    >>> [it.points.shape for it in asmfw.stats.sample(model, 2, modes=1)]
    [(300, 3), (300, 3)]
    """
    expect(count, Integral, "Give the number of shapes.")
    if np.min([count, modes or 0]) < 0:
        raise InputError("the numbers of samples and of modes cannot be negative.")
    linear = model.shape_model if isinstance(model, Model) else model
    expect(linear, LinearModel, "Or give a Model.")
    linear = linear if modes is None else linear.truncated(modes)
    return [linear.sample(random_stream(random_state, "sample", n)) for n in range(count)]
