"""The correspondence method that makes globes. A topology needs one."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import Correspondence, CorrespondenceMethod, Label, Map, Shape, smooth_field
from asmfw_example.globe import Globe


class Rays(CorrespondenceMethod):
    """Where rays from a label's centre leave it. Each must leave it only once."""

    name = "rays"
    topologies = ("globe",)

    circles: int = Field(20, ge=3)
    meridians: int = Field(30, ge=3)

    def fit(self, labels: Sequence[Label], map: Map, rng: np.random.Generator) -> Correspondence:
        return Correspondence(tuple(map(self._cast, labels)))

    def _cast(self, label: Label) -> Shape:
        mask, globe = label.mask(), Globe(self.circles, self.meridians)
        voxels = mask.grid.to_world(np.argwhere(mask.array))
        # Rays are spread as on the label's own ellipsoid, whose wall is √5 deviations out.
        variances, axes = np.linalg.eigh(np.cov(voxels.T))
        rays = globe.directions() @ (axes * np.sqrt(5 * variances)) @ axes.T
        centre, stops = voxels.mean(axis=0), np.arange(0.005, 2, 0.01)
        inside = smooth_field(mask).sample(centre + stops[:, None, None] * rays) > 0.5
        return Shape(centre + 0.01 * inside.sum(axis=0)[:, None] * rays, globe)
