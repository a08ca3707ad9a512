"""The point distribution model.

Shapes are aligned by generalised Procrustes analysis with scale, and projected into the mean's
tangent space. By default the modes that hold 99.9% of the variance are kept. The model's frame
keeps the cohort's mean orientation and size, so `seed` only has to move the mean shape's centroid
onto the click.
"""

from collections.abc import Sequence

from pydantic import Field

from asmfw import LinearModel, Shape, ShapeModel
from asmfw_plugins._references import SPIEGEL


class PCA(ShapeModel):
    """Principal components of Procrustes-aligned shapes in tangent space."""

    name = "pca"
    reference = SPIEGEL

    variance: float = Field(0.999, gt=0, le=1)
    """The share of the total variance that the modes keep."""

    def fit(self, aligned: Sequence[Shape]) -> LinearModel:
        return LinearModel.from_shapes(aligned, variance=self.variance)
