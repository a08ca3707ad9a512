"""The pose that a non-rigid registration starts from."""

import numpy as np
from scipy.spatial.transform import Rotation

from asmfw import Array, Volume, transform
from asmfw_plugins.correspondence._moments import Moments
from asmfw_plugins.correspondence._registration_levels import BLUR


def start_pose(
    reference: Volume, template: Volume, source: Moments, target: Moments, turn: Array | None
) -> Array:
    """The 4 x 4 matrix from the reference, on the coarsest level, to the template mask.

    A rigid turn about the centroids is found first, unless it is given. The least stretch that
    then matches the covariances is added, because the smoother would otherwise be charged for it.
    """
    if turn is None:
        blur = BLUR * reference.spacing[0] * target.radius / source.radius
        # In two steps, so that only a thinned copy needs the wide border.
        rough = template.padded(1).smoothed(blur / 2, spacing=blur / 2).padded(4)
        turn = _turn(reference, rough.smoothed(0.85 * blur), source, target)
    root = _power(target.covariance, 0.5)
    stretch = root @ _power(root @ turn @ source.covariance @ turn.T @ root, -0.5) @ root
    pose = np.eye(4)
    pose[:3, :3] = stretch @ turn
    pose[:3, 3] = target.centre - transform(pose, source.centre)
    return pose


def _turn(reference: Volume, template: Volume, source: Moments, target: Moments) -> Array:
    """The rotation that best overlays two equally blurred masks, at one place and size."""
    used = np.nonzero(reference.array > 0.02)
    arms = reference.grid.to_world(np.transpose(used)) - source.centre
    slopes = np.stack(np.gradient(reference.array), axis=-1)[used] @ reference.grid.inverse[:3, :3]
    jacobian = np.cross(arms, slopes)
    normal = jacobian.T @ jacobian
    # Damped, since a ring or a ball does not say how it is turned.
    damping = 0.01 * np.trace(normal) + 1e-3 * source.radius**2 * np.sum(slopes**2)
    solver = np.linalg.solve(normal + damping * np.eye(3), jacobian.T)
    scale = target.radius / source.radius

    a, b = (np.linalg.eigh(it.covariance)[1][:, -1] for it in (source, target))
    long_axes = Rotation.align_vectors(b if a @ b > 0 else -b, a)[0].as_matrix()
    turns, wanted = np.array([np.eye(3), long_axes]), reference.array[used]
    for _ in range(10):  # Inverse compositional Gauss-Newton, from both starts.
        errors = template.sample(target.centre + arms @ (scale * turns.swapaxes(1, 2))) - wanted
        turns = turns @ Rotation.from_rotvec(-errors @ solver.T).as_matrix()
    as_scanned, along_axes = np.square(errors).sum(axis=1)
    # Patients lie alike in a scanner, so a large turn must be clearly better.
    return turns[1] if along_axes < 0.9 * as_scanned else turns[0]


def _power(symmetric: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * values**exponent @ vectors.T
