"""The similarity transform that best maps one point set onto another."""

import numpy as np

from asmfw.arrays import Array


def similarity(
    source: Array, target: Array, weights: Array | None = None, *, scale: bool = True
) -> Array:
    """The homogeneous matrix (d + 1, d + 1) for points (n, d), by weighted least squares.

    It never reflects.

    Parameters
    ----------
    source, target : (n, d) ndarray
    weights : (n,) ndarray
        If all are zero, they count as equal.
    scale : bool
        False gives a rigid motion.

    Examples
    --------
    >>> asmfw.similarity(ball.points, 2 * ball.points).diagonal().round(6)
    array([2., 2., 2., 1.])
    """
    count, dimension = source.shape
    total = 0.0 if weights is None else float(weights.sum())
    share = weights / total if weights is not None and total > 0 else np.full(count, 1 / count)
    source_centre, target_centre = share @ source, share @ target
    centred = (source - source_centre).T
    weighted = centred * share
    u, singular, vt = np.linalg.svd((weighted @ (target - target_centre)).T)
    if np.linalg.det(u @ vt) < 0:
        u[:, -1], singular[-1] = -u[:, -1], -singular[-1]
    spread = float(np.einsum("dn,dn->", weighted, centred))
    matrix = np.eye(dimension + 1)
    if singular.sum() > 1e-12 and spread > 1e-12:
        matrix[:-1, :-1] = u @ vt * (singular.sum() / spread if scale else 1.0)
    matrix[:-1, -1] = target_centre - matrix[:-1, :-1] @ source_centre
    return matrix
