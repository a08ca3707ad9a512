"""The point distribution model."""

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
