"""Principal components, widened by smooth deformations that no training shape showed.

To the training shapes' covariance it adds a Gaussian process on the mean's landmarks, with the
kernel ``a² exp(−|x − x′|² / 2s²)`` for each axis alike. The leading eigenfunctions come from
Nyström's method, so no covariance of all landmarks is formed. It is to surfaces what `tpdm-smooth`
is to tubes.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import Array, LinearModel, Shape, ShapeModel, principal_axes


class PCAGP(ShapeModel):
    """Principal components, plus a Gaussian process of smooth deformations of the mean."""

    name = "pca-gp"
    topologies = ("closed",)

    variance: float = Field(0.99, gt=0, le=1)
    """The share of the training shapes' variance that their own modes keep."""
    width: float = Field(0.5, gt=0)
    """The Gaussian kernel's standard deviation, as a share of the mean shape's radius."""
    amplitude: float = Field(0.06, gt=0)
    """A landmark's standard deviation along each axis, as a share of that radius."""
    functions: int = Field(60, ge=1, le=1000)
    """How many of the kernel's eigenfunctions are kept. Each gives three modes."""

    def fit(self, aligned: Sequence[Shape]) -> LinearModel:
        learned = LinearModel.from_shapes(aligned, variance=self.variance)
        mean = learned.mean
        smooth = self.amplitude * mean.radius * self._eigenfunctions(mean)
        return LinearModel.from_modes(mean, np.hstack([learned.modes, np.kron(smooth, np.eye(3))]))

    def _eigenfunctions(self, mean: Shape) -> Array:
        """(landmarks, functions), scaled so that F @ F.T is the kernel: Nyström's method."""
        from scipy.spatial.distance import cdist

        points = mean.points / (self.width * mean.radius)
        centres = _farthest_points(points, min(3 * self.functions, len(points)))
        kernel = np.exp(-cdist(points, points[centres], "sqeuclidean") / 2)
        values, vectors = np.linalg.eigh(kernel[centres])
        kept = values > 1e-8 * values[-1]
        values, vectors = principal_axes(kernel @ (vectors[:, kept] / np.sqrt(values[kept])))
        return (vectors * np.sqrt(values))[:, : self.functions]


def _farthest_points(points: Array, count: int) -> list[int]:
    chosen, distance = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, np.square(points - points[chosen[-1]]).sum(axis=1))
        chosen.append(int(distance.round(6).argmax()))
    return chosen
