"""A mask's volume, centre and spread."""

from dataclasses import dataclass

import numpy as np

from asmfw import Array, Volume


@dataclass(frozen=True, eq=False)
class Moments:
    volume: float
    centre: Array
    covariance: Array

    @classmethod
    def of(cls, mask: Volume) -> "Moments":
        voxels, indices = mask.array, [np.arange(size) for size in mask.grid.shape]
        total, first, second = np.count_nonzero(voxels), np.zeros(3), np.zeros((3, 3))
        # Three projections hold every moment, and are far cheaper than a list of the voxels.
        for a, b, across in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            plane = voxels.view(np.uint8).sum(axis=across, dtype=np.uint16) / total
            plane = plane if a < b else plane.T
            first[a] = indices[a] @ plane.sum(axis=1)
            second[a, a] = indices[a] ** 2 @ plane.sum(axis=1) + 1 / 12  # A voxel's own variance.
            second[a, b] = second[b, a] = indices[a] @ plane @ indices[b]
        axes = mask.grid.affine[:3, :3]
        covariance = axes @ (second - np.outer(first, first)) @ axes.T
        return cls(total * mask.grid.voxel_volume, mask.grid.to_world(first), covariance)

    @property
    def radius(self) -> float:
        return float(np.sqrt(np.trace(self.covariance)))
