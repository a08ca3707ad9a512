"""A network's answer, and what follows from it: volumes, certainty, pose and the scan's mask."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from asmfw import Array, Grid, Volume
from asmfw_plugins.segmenter._kernels import likeliest_on
from asmfw_plugins.segmenter._plan import Plan
from asmfw_plugins.segmenter._pose import Pose


@dataclass(frozen=True, eq=False)
class Found:
    """A network's answer, on its own lattice."""

    grid: Grid
    chances: Array
    """(z, y, x, 1 + structures)."""
    classes: Array
    removed: Array
    """(structures,): the voxels of each that lay apart from it."""
    earlier: tuple["Found", ...] = ()
    """The answers that led to this one."""

    @cached_property
    def voxels(self) -> list[Array]:
        """The indices (n, 3) of each structure."""
        found = ndimage.value_indices(self.classes, ignore_value=0)
        empty = np.empty((3, 0), int)
        return [np.transpose(found.get(n + 1, empty)) for n in range(len(self.removed))]

    @property
    def volumes(self) -> Array:
        return np.array([len(it) for it in self.voxels]) * self.grid.voxel_volume

    @cached_property
    def certainty(self) -> Array:
        """(structures,): the Dice that the network itself expects."""
        overlaps = [self.chances[*it.T, n + 1].sum() for n, it in enumerate(self.voxels)]
        expected = np.ones(self.classes.size, np.float32) @ self.chances.reshape(
            self.classes.size, -1
        )
        return 2 * np.array(overlaps) / (expected[1:] + [len(it) for it in self.voxels] + 1e-9)

    def agreement(self, other: "Found") -> Array:
        """(structures,): the Dice of the two answers."""
        shared = np.zeros(len(self.voxels))
        for n, voxels in enumerate(self.voxels):
            points = self.grid.to_world(voxels[:: len(voxels) // 3000 + 1])
            at = np.rint(other.grid.to_index(points)).astype(int)
            at = at.clip(0, np.array(other.grid.shape) - 1)
            shared[n] = np.count_nonzero(other.classes[*at.T] == n + 1) / max(len(at), 1)
        return np.minimum(2 * shared * self.volumes / (self.volumes + other.volumes + 1e-9), 1)

    def pose(self, plan: Plan, scan: Grid) -> Pose:
        centres = [it.mean(axis=0) if len(it) else np.zeros(3) for it in self.voxels]
        return plan.pose(scan, self.grid.to_world(centres), self.volumes)

    def box(self, plan: Plan, pose: Pose) -> Array:
        """Two corners in the model's frame: the usual anatomy and this one, and a margin."""
        size = np.ptp(plan.extent, axis=0)
        points = pose.to_model(self.grid.to_world(np.concatenate(self.voxels)[::7]))
        points = np.clip(np.r_[points, plan.extent], *(plan.extent + np.outer([-0.4, 0.4], size)))
        margin = 0.08 * size + np.maximum(plan.cell, plan.voxel)
        return np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])

    def on(self, grid: Grid) -> Volume:
        """The classes on a block of a scan's grid."""
        used = Volume(self.classes, self.grid).trimmed().padded(1).grid
        block = grid.crop(grid.box(used.corners))
        matrix = (self.grid.inverse @ block.affine)[:3, [2, 1, 0, 3]].astype(np.float32)
        return Volume(likeliest_on(self.chances, self.classes, matrix, block.shape[::-1]).T, block)
