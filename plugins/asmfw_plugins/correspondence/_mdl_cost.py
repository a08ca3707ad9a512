"""Thodberg's description length of a set of shapes, and its gradient."""

import numpy as np

from asmfw import Array


def description_length(points: Array, target: Array, cut: float) -> tuple[float, Array]:
    """The cost of shapes (cases, landmarks, 3), posed onto a centred `target`, and its gradient.

    Shapes have unit size, so an eigenvalue is a landmark's variance over the squared radius.
    """
    cases, landmarks, _ = points.shape
    z = points - (np.full(landmarks, 1 / landmarks) @ points)[:, None]
    sizes = np.sqrt(np.einsum("knx,knx->k", z, z))[:, None, None]
    u, _, vt = np.linalg.svd(z.mT @ target)
    u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
    poses = u @ vt / sizes
    x = z @ poses
    deviations = (x - x.mean(axis=0)).reshape(cases, -1)
    # The Gram matrix gives the squared singular values, and the left singular vectors.
    lambdas, vectors = np.linalg.eigh(deviations @ deviations.T / max(cases - 1, 1))
    floored = np.maximum(lambdas, cut)
    cost = np.sum(np.log(floored / cut) + lambdas / floored)  # (2), (3)
    slopes = (vectors / floored) @ vectors.T * (2 / max(cases - 1, 1))
    g = (slopes @ deviations).reshape(x.shape)

    # Back through the pose: the best rotation and the size move with the landmarks.
    overlap, moment = x.mT @ target, x.mT @ g
    inertia = np.einsum("kxx->k", overlap)[:, None, None] * np.eye(3) - overlap
    torque = (moment - moment.mT)[:, [1, 2, 0], [2, 0, 1]]
    turn = np.linalg.solve(inertia, torque[..., None])[..., 0]
    g += target @ np.cross(np.eye(3), turn[:, None])
    g -= x * np.einsum("kxx->k", moment)[:, None, None]
    return float(cost), g @ poses.mT
