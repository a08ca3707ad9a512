"""Fitting a model's pose and modes together to points of a surface."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from asmfw.arrays import Array, unit
from asmfw.errors import InputError
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.pose import similarity
from asmfw.geometry.probes import spread_points, spread_weights
from asmfw.geometry.shape import Shape
from asmfw.geometry.triangles import closest_points
from asmfw.model.model import Model

# The unknowns are a shift, a turn, the logarithms of two scales, and then the modes' scores.
_SHIFT, _TURN, _SIZE, _LENGTH, _POSE = slice(0, 3), slice(3, 6), 6, 7, 8
_TURN_SD, _SIZE_SD = 0.3, 0.2
_STARTS, _SEARCH_POINTS = 24, 100


@dataclass(frozen=True, eq=False)
class PointFit:
    """Gauss-Newton on unknowns that are scaled so that their prior is the unit Gaussian."""

    centred: Shape
    modes: Array
    """(landmarks, 3, modes)"""
    points: Array
    landmarks: Array | None
    rotation: Array
    scales: Array
    origin: Array
    """With `rotation` and `scales`, the pose at which all unknowns are zero."""
    spread: Array
    """The prior's standard deviation for each unknown. Zero holds one fixed."""
    whole: cKDTree | None = None
    """Dense points of the whole surface, if it is known. Then no part may stray from them."""

    @classmethod
    def of(
        cls, linear: LinearModel, poses: Array, points: Array, landmarks: Array | None = None
    ) -> "PointFit":
        """`poses` (cases, 4, 4) are those of the training cases, if there are any."""
        mean = linear.mean.points - linear.mean.points.mean(axis=0)
        has_fixed_ends = linear.mean.topology.free_axes < 3
        spread = np.ones(_POSE + len(linear.variances))
        spread[_SHIFT], spread[_TURN] = 10 * linear.mean.radius, _TURN_SD
        spread[_SIZE], spread[_LENGTH] = _SIZE_SD, 1.0 if has_fixed_ends else 0.0
        rotation, scales, origin = np.eye(3), np.ones(3), points.mean(axis=0)
        if len(poses):
            sizes = np.linalg.norm(poses[:, :3, :3], axis=1)
            rotation = Rotation.from_matrix(poses[:, :3, :3] / sizes[:, None]).mean().as_matrix()
            spread[_SIZE] = max(_SIZE_SD, np.log(sizes[:, 0]).std())
        if landmarks is not None:
            pose = similarity(mean[landmarks], points, scale=False)
            rotation, origin = pose[:3, :3], pose[:3, 3]
        elif has_fixed_ends:
            heights = (points - origin) @ rotation[:, 2]
            if np.ptp(heights) < 0.1 * linear.mean.radius:
                raise InputError("the points lie in one slice. Give some at both ends of the tube.")
            scales[2] = np.ptp(heights) / np.ptp(mean[:, 2])
            origin = origin + rotation[:, 2] * (heights.min() + heights.max()) / 2
            spread[_SHIFT][2] = spread[_TURN][:2] = spread[_LENGTH] = 0  # The ends stay put.
        modes = linear.modes.reshape(len(mean), 3, len(linear.variances))
        centred = linear.mean.with_points(mean)
        return cls(centred, modes, points, landmarks, rotation, scales, origin, spread)

    def pose(self, unknowns: Array) -> tuple[Array, Array, Array]:
        """The rotation, the scale along each of the model's axes, and the centre."""
        values = unknowns * self.spread
        logs = np.where(self._free, values[_SIZE], values[_LENGTH])
        turn = Rotation.from_rotvec(values[_TURN]).as_matrix()
        centre = self.origin + self.rotation @ values[_SHIFT]
        return self.rotation @ turn, self.scales * np.exp(logs), centre

    def shape(self, unknowns: Array) -> Shape:
        rotation, scales, centre = self.pose(unknowns)
        points = self.centred.points + self.modes @ unknowns[_POSE:]
        return self.centred.with_points(points * scales @ rotation.T + centre)

    def slopes(self, unknowns: Array, shape: Shape, corners: Array, weights: Array) -> Array:
        """How weighted sums of the landmarks `corners` (n, c) move: (n, 3, unknowns)."""
        rotation, scales, centre = self.pose(unknowns)
        arms = (np.einsum("nc,ncx->nx", weights, shape.points[corners]) - centre) @ rotation
        slopes = np.empty((len(arms), 3, len(unknowns)))
        slopes[..., _SHIFT] = rotation.T @ self.rotation
        slopes[..., _TURN] = np.cross(arms[:, None], np.eye(3))
        slopes[..., _SIZE], slopes[..., _LENGTH] = arms * self._free, arms * ~self._free
        slopes[..., _POSE:] = np.einsum("nc,ncxm->nxm", weights, self.modes[corners])
        slopes[..., _POSE:] *= scales[:, None]
        return rotation @ slopes * self.spread

    def solve(self, unknowns: Array, points: Array, noises: Array) -> tuple[Array, Array, float]:
        """A step for each noise: the unknowns, their precision, and the cost before the last."""
        for noise in noises:
            slopes, gaps = (it / noise for it in self._linearised(unknowns, points))
            precision = slopes.T @ slopes + np.eye(len(unknowns))
            cost = float(gaps @ gaps + unknowns @ unknowns)
            step = np.linalg.solve(precision, slopes.T @ gaps - unknowns)
            # Far from the answer, a linear step in turn or scale overshoots.
            stride = np.abs(step * self.spread)[_TURN.start : _POSE].max()
            unknowns = unknowns + step / max(1.0, stride / 0.2)
        return unknowns, precision, cost

    def truncated(self, modes: int) -> "PointFit":
        return replace(self, modes=self.modes[..., :modes], spread=self.spread[: _POSE + modes])

    def posterior(self, unknowns: Array, precision: Array) -> tuple[Shape, Array]:
        """The shape, and the modes (landmarks, 3, unknowns) of what is still uncertain."""
        shape = self.shape(unknowns)
        every = np.arange(len(shape.points))[:, None]
        slopes = self.slopes(unknowns, shape, every, np.ones(every.shape))
        return shape, slopes @ np.linalg.inv(np.linalg.cholesky(precision)).T

    def search(self, noise: float) -> Array:
        """The best of several starts, since it is not known which part the points lie on."""
        few = self.points[:: -(-len(self.points) // _SEARCH_POINTS)]
        # Many points must not outweigh the prior before they have found their places.
        wide = 0.1 * self.centred.radius * np.sqrt(len(few))
        noises = np.r_[np.geomspace(max(wide, noise), noise, 10), noise, noise]
        shifts = np.r_[np.zeros((1, 3)), -0.7 * spread_points(self.centred, _STARTS)]
        starts = np.zeros((len(shifts), len(self.spread)))
        starts[:, _SHIFT] = shifts / self.spread[0]
        fits = [self.solve(start, few, noises) for start in starts]
        return min(fits, key=lambda fit: fit[2])[0]

    @property
    def _free(self) -> Array:
        return np.arange(3) < self.centred.topology.free_axes

    def _linearised(self, unknowns: Array, points: Array) -> tuple[Array, Array]:
        """The slopes (m, unknowns) and the gaps (m,) of what the points say."""
        shape, faces = self.shape(unknowns), self.centred.topology.faces
        if self.landmarks is not None:
            corners, gaps = self.landmarks[:, None], points - shape.points[self.landmarks]
            slopes = self.slopes(unknowns, shape, corners, np.ones(corners.shape))
            return slopes.reshape(-1, len(unknowns)), gaps.ravel()
        # A point that could be any landmark says only where the surface is, along its normal.
        _, face, weights = closest_points(shape.points, faces, points)
        corners = faces[face]
        if self.whole is not None:
            own_corners, own_weights = spread_weights(shape, len(points))
            own = np.einsum("nc,ncx->nx", own_weights, shape.points[own_corners])
            points = np.r_[points, self.whole.data[self.whole.query(own)[1]]]
            corners, weights = np.r_[corners, own_corners], np.r_[weights, own_weights]
        places = np.einsum("nc,ncx->nx", weights, shape.points[corners])
        normals = unit(np.einsum("nc,ncx->nx", weights, shape.normals[corners]))
        slopes = self.slopes(unknowns, shape, corners, weights)
        gaps = np.einsum("nx,nx->n", normals, points - places)
        return np.einsum("nx,nxm->nm", normals, slopes), gaps


def reconstructions(model: Model, surface: Shape, counts: Array) -> list[Shape]:
    """The model fitted to a whole surface of any mesh, with each rising count of modes."""
    mean = model.shape_model.mean
    points, probes = spread_points(surface, 600), spread_points(mean, 600)
    fit = PointFit.of(model.shape_model, model.alignment[1], points)
    size = np.sqrt(points.var(axis=0).sum())
    scale = size / np.sqrt(probes.var(axis=0).sum())
    origin = fit.origin + scale * fit.rotation @ (mean.points.mean(axis=0) - probes.mean(axis=0))
    whole = cKDTree(spread_points(surface, 20_000))
    fit = replace(fit, scales=np.full(3, scale), origin=origin, whole=whole)
    noise = 0.05 * size
    unknowns = fit.truncated(0).solve(np.zeros(_POSE), points[::3], np.full(15, noise))[0]
    shapes = []
    for count in counts:
        some = fit.truncated(count)
        unknowns = np.pad(unknowns, (0, len(some.spread) - len(unknowns)))
        unknowns = some.solve(unknowns, points, noise * np.array([8, 4, 2, 1, 1, 1]))[0]
        shapes.append(some.shape(unknowns))
    return shapes
