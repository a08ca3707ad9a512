"""A vessel's mask on coarse, cubic voxels: its main course, and the branches that leave it."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import cKDTree

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume

_VOXELS, _MOST_IN_BOX = 12_000, 4e6
_CENTRALITY = 8  # A step costs its depth to the minus this, so no path cuts through a wall.
_STEPS = np.array([it for it in itertools.product((-1, 0, 1), repeat=3) if it > (0, 0, 0)])
_CLEARANCES = (0.3, 0.6, 1.0)  # In local radii, outside the largest balls on the course.


@dataclass(frozen=True, eq=False)
class Lumen:
    field: Volume
    """Over a half in the largest piece. Speckle is gone, and a thin flap is closed."""
    apart: float
    """The share of the mask that lies in other pieces."""

    @classmethod
    def of(cls, mask: Volume) -> "Lumen":
        box = mask.array.size * mask.grid.voxel_volume
        sizes = np.cbrt([1000 * mask.millilitres / _VOXELS, box / _MOST_IN_BOX])
        voxel = float(max(*sizes, 0.5 * mask.spacing.min()))
        blurred = mask.padded(int(2 * voxel / mask.spacing.min()) + 2).smoothed(
            voxel / 2, spacing=voxel
        )
        grid = Grid.around(mask.grid.corners, voxel, margin=3 * voxel + mask.spacing.max())
        field = ndimage.grey_closing(blurred.resampled(grid).array, 3)
        pieces, count = ndimage.label(field >= 0.5, np.ones((3, 3, 3)))
        volumes = np.bincount(pieces.ravel())[1:]
        if not count or volumes.max() < 27:
            raise InputError("it is no tube: it has no solid piece of any size.")
        own = pieces == volumes.argmax() + 1
        block = Volume(own, grid).trimmed().padded(3).grid
        box_ = grid.box(block.corners)
        field, own, others = field[box_], own[box_], pieces[box_] > 0
        filled = ndimage.binary_fill_holes(own)
        field = np.where(filled & ~own, 1, np.where(others & ~own, 0, field))
        apart = 1 - volumes.max() / volumes.sum()
        return cls(
            Volume(np.ascontiguousarray(field, np.float32), grid.crop(box_)).padded(1), apart
        )

    @property
    def voxel(self) -> float:
        return float(self.field.spacing[0])

    @cached_property
    def _indices(self) -> Array:
        return np.argwhere(self.field.array >= 0.5)

    @cached_property
    def points(self) -> Array:
        """(n, 3): the centres of the voxels inside."""
        return self.field.grid.to_world(self._indices)

    @cached_property
    def depths(self) -> Array:
        """(n,): their distances from the wall."""
        inside = self.field.array >= 0.5
        rim = np.argwhere(ndimage.binary_dilation(inside) & ~inside)
        return self.voxel * (cKDTree(rim).query(self._indices)[0] - 0.4)

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        numbers = np.full(self.field.grid.shape, -1)
        numbers[tuple(self._indices.T)] = np.arange(len(self._indices))
        others = numbers[tuple(np.moveaxis(self._indices[:, None] + _STEPS, -1, 0))]
        return np.nonzero(others >= 0)[0], others[others >= 0]

    @cached_property
    def course(self) -> Array:
        """The voxels (m,) of the central path that sweeps the most volume, less its blind ends."""
        a, b = self._edges
        lengths = np.linalg.norm(self.points[a] - self.points[b], axis=1)
        costs = (self.depths.max() / self.depths) ** _CENTRALITY
        graph = csr_array((lengths * (costs[a] + costs[b]), (a, b)), shape=(len(costs),) * 2)
        path = [int(self.depths.argmax())]
        for _ in range(2):
            parents = dijkstra(graph, False, path[0], return_predecessors=True)[1]
            parents[parents < 0] = path[0]
            swept = np.linalg.norm(self.points - self.points[parents], axis=1) * self.depths**2
            ancestors = parents
            for _ in range(len(parents).bit_length()):  # Sums along all paths, by doubling.
                swept, ancestors = swept + swept[ancestors], ancestors[ancestors]
            path = [int(swept.argmax())]
            while parents[path[-1]] != path[-1]:
                path.append(parents[path[-1]])
        # Near an end the path turns into a corner. Its balls there add little to a larger one.
        points, depths = self.points[path], self.depths[path]
        reach = np.linalg.norm(points[:, None] - points, axis=2) + 2.5 * depths[:, None]
        is_minor = ((reach < 2.5 * depths - self.voxel) & (depths[:, None] < depths)).any(axis=1)
        kept = np.flatnonzero(~is_minor)
        return np.array(path[kept[0] : kept[-1] + 1])

    @cached_property
    def branches(self) -> Array:
        """(n,): for a voxel of a side branch, how far from it the main wall may be. Else zero.

        A branch reaches further from the course than it is thick, and than its foot is wide.
        A bulge, or the edge of a flat vessel, does not.
        """
        centres, radii = self.points[self.course], self.depths[self.course]
        distances, nearest = cKDTree(centres).query(self.points)
        outside, (a, b) = distances - radii[nearest], self._edges
        found = np.zeros(len(outside))
        for clearance in _CLEARANCES[::-1]:
            gap = np.maximum(clearance * radii[nearest], self.voxel)
            beyond = outside > gap
            joined = beyond[a] & beyond[b]
            graph = csr_array((joined[joined], (a[joined], b[joined])), shape=(len(gap),) * 2)
            parts = connected_components(graph, directed=False)[1]
            for part in np.unique(parts[outside > gap + 2 * self.voxel]):
                own = parts == part
                foot = self.points[own & (outside < gap + 1.5 * self.voxel)]
                width = (
                    2 * np.linalg.norm(foot - foot.mean(axis=0), axis=1).max() if len(foot) else 0
                )
                if outside[own].max() > max(3 * self.depths[own].max(), 0.8 * width):
                    found[own] = gap[own] + self.voxel
        return found
