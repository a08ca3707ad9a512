"""A mask's boundary and the greys across it. It needs no landmarks, so any mask will do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from asmfw import Array, Fit, Grid, Volume, finite, sample_frames, unit

_PROBES = 400
_PATCH = 16  # Probes.
_STEPS = np.arange(-4, 9)  # Along the normals, in eighths of the thickness.
_WALL = 4  # The step on the boundary.
_FILL_DEPTH = 3  # In thicknesses.


@dataclass(frozen=True, eq=False)
class Boundary:
    """Probes spread evenly over it, whatever the order of the voxels."""

    fit: Fit

    @cached_property
    def volume(self) -> float:
        """In cubic mm, and at least a voxel's."""
        return max(1000 * self.fit.mask.millilitres, self.fit.grid.voxel_volume)

    @cached_property
    def area(self) -> float:
        mask = self.fit.mask.padded(1)
        faces = [max(np.count_nonzero(np.diff(mask.array, axis=n)), 2) for n in range(3)]
        # Voxels' faces have half as much area again as the smooth surface that they stand for.
        return float(np.dot(np.array(faces), mask.grid.voxel_volume / mask.spacing)) / 1.5

    @property
    def thickness(self) -> float:
        """The radius, if it were a ball."""
        return 3 * self.volume / self.area

    @cached_property
    def field(self) -> Volume:
        mask, step = self.fit.mask, self.thickness / 8
        border = int(np.ceil(2 * step / mask.spacing.min())) + 1
        return mask.padded(border).smoothed(np.maximum(0.7 * step, mask.spacing / 2), spacing=step)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        field = self.field
        inside = np.argwhere(field.array >= field.array.max() / 2)
        points = field.grid.to_world(inside)
        centre = points.mean(axis=0)
        cell = field.grid.affine[:3, :3]
        return centre, (points - centre).T @ (points - centre) / len(points) + cell @ cell.T / 12

    @property
    def lengths(self) -> Array:
        """The axes of the ellipsoid with its moments, longest first, and then its height."""
        covariance = self._moments[1]
        return 2 * np.sqrt(5 * np.r_[np.linalg.eigvalsh(covariance)[::-1], covariance[2, 2]])

    @cached_property
    def points(self) -> Array:
        field, centre = self.field, self._moments[0]
        over, crossings = field.array - field.array.max() / 2, []
        for axis in range(3):
            at = np.argwhere(np.diff(over > 0, axis=axis))
            here, next_one = over[*at.T], over[*(at + np.eye(3, dtype=int)[axis]).T]
            crossings.append(at + np.outer(here / (here - next_one), np.eye(3)[axis]))
        points = field.grid.to_world(np.concatenate(crossings))
        if not len(points):
            return centre[None]
        # One to a cell. The odd offset keeps a symmetric mask's points off the cells' walls.
        scaled = (points - centre) / np.sqrt(1.4 * self.area / _PROBES) + (0.13, 0.29, 0.41)
        cells = np.rint(scaled)
        order = np.argsort(np.square(scaled - cells).sum(axis=1))
        first = np.unique(cells[order] @ (2.0**32, 2.0**16, 1), return_index=True)[1]
        return points[order[first]]

    @cached_property
    def normals(self) -> Array:
        axes = np.broadcast_to(self._step * np.eye(3), (len(self.points), 3, 3))
        values = sample_frames(self.field, self.points, axes, np.r_[-np.eye(3), np.eye(3)])
        return unit(values[:, :3] - values[:, 3:])

    @property
    def _step(self) -> float:
        return max(self.thickness / 8, 0.7 * float(self.fit.grid.spacing.min()))

    def near(self, margin: float) -> Volume:
        return self.fit.image.crop(self.fit.image.grid.box(self.points, margin=margin))

    @cached_property
    def _greys(self) -> Array:
        near = self.near(self._step * (_STEPS[-1] + 2))
        image = Volume(finite(near.array), near.grid).coarsened(self._step)
        return sample_frames(image, self.points, self._step * self.normals[:, None], np.c_[_STEPS])

    @cached_property
    def grey_levels(self) -> Array:
        """The interior's typical grey, and the spread of the greys round the boundary."""
        interior = np.median(self._greys[:, 1:_WALL])
        return np.array([interior, np.ptp(np.percentile(self._greys[:, 1:9], [10, 90]))])

    @cached_property
    def profiles(self) -> Array:
        """(probes, steps) on a scale of their own, which no gain or offset alters."""
        interior, contrast = self.grey_levels
        return np.arcsinh((self._greys - interior) / max(contrast, 1e-30)).clip(-3, 3)

    @cached_property
    def _patches(self) -> Array:
        """(patches, probes): round every third probe, the nearest that face the same way."""
        placed = np.c_[self.points, 0.5 * self.thickness * self.normals]
        distances = cdist(placed[::3], placed)
        return np.argsort(distances, axis=1)[:, :_PATCH]

    @property
    def places(self) -> Array:
        """Where each patch lies."""
        return self.points[::3]

    def relative(self, points: Array) -> Array:
        """From the mask's centroid, in its RMS radii."""
        centre, covariance = self._moments
        return (points - centre) / np.sqrt(np.trace(covariance))

    @cached_property
    def tissue(self) -> Array:
        """(patches, n): the mean profile, how uneven it is outside, and where the patch lies."""
        own, place = self.profiles[self._patches], self.relative(self.places)
        unevenness = np.log(own[..., _WALL + 2 :].std(axis=(1, 2)) + 0.02)
        columns = own.mean(axis=1)[:, [1, 3, 5, 6, 8, 10, 12]], 0.2 * unevenness, 0.4 * place
        return np.column_stack(columns).astype(np.float32)

    @cached_property
    def _slopes(self) -> Array:
        """(2, probes): of the greys on the boundary, and just beside it."""
        slopes = np.abs(self.profiles[:, 2:] - self.profiles[:, :-2])
        return np.array([slopes[:, _WALL - 1], slopes[:, [_WALL - 3, _WALL + 1]].mean(axis=1)])

    @property
    def weakness(self) -> float:
        """Far below zero if it follows an edge in the scan, and about zero if it lies anywhere."""
        on, beside = self._slopes.mean(axis=1) + 0.01
        return float(np.log(beside / on))

    @property
    def faint_share(self) -> float:
        """Of the boundary, where the scan shows next to no edge."""
        return float(np.exp(-self._slopes[0][self._patches].mean(axis=1) / 0.15).mean())

    @property
    def weakest_place(self) -> Array:
        on, beside = self._slopes[:, self._patches].mean(axis=2) + 0.05
        return self.places[(beside / on).argmax()]

    @property
    def on_edge(self) -> Array:
        """(probes,): whether the scan ends there."""
        return ~self.fit.grid.contains(self.points + self._voxels[:, None] * self.normals)

    @property
    def edge_share(self) -> float:
        return _area_on_edge(self.fit.mask, self.fit.grid) / self.area

    @cached_property
    def on_fill(self) -> Array:
        """(probes,): whether all beyond is one value, as outside a field of view."""
        first = 1.5 * self._voxels
        depths = first[:, None] + np.linspace(0, 1, 10) ** 2 * _FILL_DEPTH * self.thickness
        near = self.near(depths.max())
        at = near.grid.to_index(self.points[:, None] + depths[..., None] * self.normals[:, None])
        at = np.rint(at).astype(int).clip(0, np.array(near.grid.shape) - 1)
        values = finite(near.array[*np.moveaxis(at, -1, 0)])
        is_flat = (values == values[:, :1]).all(axis=1) & ~self.on_edge
        # A few lone rays are only tissue beyond the window of the greys.
        return is_flat & (np.abs(self.profiles[:, _WALL - 2]) < np.abs(self.profiles[:, -1]))

    @property
    def _voxels(self) -> Array:
        """(probes,): the size of a voxel along each normal."""
        return np.linalg.norm(self.normals @ self.fit.grid.affine[:3, :3], axis=1)

    def middle_of(self, chosen: Array) -> Array:
        """The place that has the most of the `chosen` probes round it."""
        return self.places[chosen[self._patches].sum(axis=1).argmax()]


def _area_on_edge(mask: Volume, scan: Grid) -> float:
    """The mask's area in the scan's outermost voxels, in mm²."""
    first, area = np.rint(scan.to_index(mask.origin)), 0.0
    for axis, size in enumerate(mask.grid.shape):
        for side, at_edge in ((0, first[axis] <= 0), (-1, first[axis] + size >= scan.shape[axis])):
            if at_edge:
                area += mask.array.take(side, axis).sum() * scan.voxel_volume / scan.spacing[axis]
    return area
