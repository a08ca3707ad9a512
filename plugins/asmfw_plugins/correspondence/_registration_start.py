"""The pose that a non-rigid registration starts from."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from asmfw import Array, Volume, transform


@dataclass(frozen=True, eq=False)
class Moments:
    volume: float
    centre: Array
    covariance: Array

    @classmethod
    def of(cls, mask: Volume) -> "Moments":
        voxels, indices = mask.array, [np.arange(size) for size in mask.grid.shape]
        total, first, second = np.count_nonzero(voxels), np.zeros(3), np.zeros((3, 3))
        for a, b in ((0, 1), (1, 2), (2, 0)):
            plane = voxels.view(np.uint8).sum(axis=3 - a - b, dtype=np.uint16) / total
            plane = plane if a < b else plane.T
            first[a] = indices[a] @ plane.sum(axis=1)
            second[a, a] = indices[a] ** 2 @ plane.sum(axis=1) + 1 / 12
            second[a, b] = second[b, a] = indices[a] @ plane @ indices[b]
        axes = mask.grid.affine[:3, :3]
        covariance = axes @ (second - np.outer(first, first)) @ axes.T
        return cls(total * mask.grid.voxel_volume, mask.grid.to_world(first), covariance)

    @property
    def radius(self) -> float:
        return float(np.sqrt(np.trace(self.covariance)))


def start_pose(reference: Volume, template: Volume, source: Moments, target: Moments) -> Array:
    """The 4 x 4 matrix from the reference to the template, which are blurred masks.

    A rigid turn about the centroids is found first. The least stretch that then matches the
    covariances is added, because the smoother would otherwise be charged for it.
    """
    used = np.nonzero(reference.array > 0.02)
    arms = reference.grid.to_world(np.transpose(used)) - source.centre
    slopes = np.stack(np.gradient(reference.array), axis=-1)[used] @ reference.grid.inverse[:3, :3]
    jacobian = np.cross(arms, slopes)
    normal = jacobian.T @ jacobian
    # Damped, since a ring or a ball does not say how it is turned.
    damping = 0.01 * np.trace(normal) + 1e-3 * source.radius**2 * np.sum(slopes**2)
    solver = np.linalg.solve(normal + damping * np.eye(3), jacobian.T)
    scale = target.radius / source.radius

    def refined(turn: Array) -> tuple[float, Array]:
        for _ in range(10):  # Inverse compositional Gauss-Newton.
            errors = (
                template.sample(target.centre + arms @ (scale * turn.T)) - reference.array[used]
            )
            turn = turn @ Rotation.from_rotvec(-solver @ errors).as_matrix()
        return float(errors @ errors), turn

    a, b = (np.linalg.eigh(it.covariance)[1][:, -1] for it in (source, target))
    long_axes = Rotation.align_vectors(b if a @ b > 0 else -b, a)[0].as_matrix()
    (error, turn), (other_error, other) = refined(np.eye(3)), refined(long_axes)
    # Patients lie alike in a scanner, so a large turn must be clearly better.
    turn = other if other_error < 0.9 * error else turn

    root = _power(target.covariance, 0.5)
    stretch = root @ _power(root @ turn @ source.covariance @ turn.T @ root, -0.5) @ root
    pose = np.eye(4)
    pose[:3, :3] = stretch @ turn
    pose[:3, 3] = target.centre - transform(pose, source.centre)
    return pose


def _power(symmetric: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * values**exponent @ vectors.T
