"""A check takes a trial and returns one number, or None if it does not apply.

It holds no tolerance: the spec that names it does. An error counts as a failure.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from asmfw.arrays import Array
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw_datasets.phantoms import Phantom
from asmfw_specs.trials.base import Result


def corrections(case: Phantom, kind: Literal["points", "contour"]) -> tuple[Constraints, Array]:
    """Three points or one contour, about 2 mm outside the truth, and their places (n, 3)."""
    if kind == "contour":
        places = case.body.outline(3 / 11, 1.14)
        return Constraints((places,)), places
    truth = case.shape
    places = (truth.points + 2 * truth.normals)[np.array([62, 143, 230]) * len(truth.points) // 300]
    return Constraints(points=places), places


def misplaced(inside: Volume, shape: Shape, millimetres: float) -> float:
    """The share of points, so far to either side of a shape, that are on a volume's wrong side."""
    inner, outer = (
        inside.sample(shape.points + it * millimetres * shape.normals) for it in (-1, 1)
    )
    return float(np.mean([inner <= 0.5, outer >= 0.5]))


@dataclass(frozen=True)
class _Stored:
    """All that a volume's array is sure to offer."""

    _voxels: Array
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, box: Any) -> Array:
        return self._voxels[box].copy()

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self._voxels.copy()


def as_stored(scan: Volume) -> Volume:
    return Volume(_Stored(scan.array, scan.array.shape, scan.array.dtype), scan.grid)


def rms(values: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def difference(first: Result, second: Result) -> float:
    """The largest between any two numbers of the results."""
    a, b = first.values, second.values
    return float(np.abs(a.astype(float) - b).max()) if a.shape == b.shape else np.inf
