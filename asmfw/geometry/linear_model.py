"""A Gaussian distribution of shapes: x = mean + basis @ b, with b ~ N(0, diag(variances))."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array, frozen
from asmfw.geometry.grid import transform
from asmfw.geometry.shape import Shape


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Shapes in the model's own frame. Only :meth:`fit` deals with pose.

    Examples
    --------
    >>> linear = model.shape_model
    >>> linear.project(linear.instance([5, 0, 0]).points).round(2) + 0
    array([5., 0., 0.])
    """

    mean: Shape
    basis: Array
    """(3 x landmarks, modes): orthonormal columns, with x, y and z interleaved."""
    variances: Array
    """(modes,): in mm², largest first."""

    def __post_init__(self) -> None:
        # Column-major, so that the leading modes are one block of memory.
        object.__setattr__(self, "basis", frozen(self.basis.T, np.float32).T)
        object.__setattr__(self, "variances", frozen(self.variances))

    @classmethod
    def from_modes(cls, mean: Shape, modes: Array, *, variance: float = 1.0) -> "LinearModel":
        """The principal components of the covariance ``modes @ modes.T``, which is never formed.

        `modes` (3 x landmarks, m) need not be orthogonal. The fewest components that hold the
        share `variance` of the total are kept.
        """
        modes = np.asarray(modes, dtype=np.float64)
        values, vectors = principal_axes(modes, variance)
        return cls(mean, vectors, values)

    @classmethod
    def from_shapes(cls, aligned: Sequence[Shape], *, variance: float = 1.0) -> "LinearModel":
        """Principal component analysis of aligned shapes."""
        points = np.array([shape.points for shape in aligned])
        mean = points.mean(axis=0)
        modes = (points - mean).reshape(len(points), -1).T / np.sqrt(max(len(points) - 1, 1))
        return cls.from_modes(aligned[0].with_points(mean), modes, variance=variance)

    @property
    def modes(self) -> Array:
        """The basis, each column scaled to one standard deviation."""
        return self.basis * np.sqrt(self.variances).astype(np.float32)

    def mean_at(self, centre: Array, size: float = 1.0) -> Shape:
        """The mean shape, at `size` times its size, with its centroid on `centre`."""
        return self.mean.with_points(size * (self.mean.points - self.mean.centroid) + centre)

    def truncated(self, modes: int) -> "LinearModel":
        return LinearModel(self.mean, self.basis[:, :modes], self.variances[:modes])

    def instance(self, coefficients: Array) -> Shape:
        """The shape for coefficients (modes,), in mm."""
        change = self.basis @ np.asarray(coefficients, dtype=np.float32)
        return self.mean.with_points(self.mean.points + change.reshape(-1, 3))

    def sample(self, rng: np.random.Generator) -> Shape:
        return self.instance(rng.normal(size=len(self.variances)) * np.sqrt(self.variances))

    def project(
        self,
        points: Array,
        weights: Array | None = None,
        *,
        noise: float = 0.0,
        limit: float = np.inf,
    ) -> Array:
        """The coefficients (modes,) that best explain points (landmarks, 3) in the model's frame.

        Landmark i is taken to be seen with variance ``noise**2 / weights[i]``, so no noise gives
        plain least squares. Coefficients are clipped to `limit` standard deviations.
        """
        return self._projector(weights, noise, limit)(points)

    def fit(
        self,
        target: Shape,
        weights: Array | None = None,
        *,
        noise: float = 0.0,
        limit: float = np.inf,
        rounds: int = 3,
    ) -> Shape:
        """The posed instance nearest to `target`, by turns of pose and :meth:`project`."""
        project, shape = self._projector(weights, noise, limit), self.mean
        for _ in range(rounds):
            pose = self.mean.topology.pose(shape.points, target.points, weights)
            shape = self.instance(project(transform(np.linalg.inv(pose), target.points)))
        return shape.transformed(pose)

    def posterior(self, landmarks: Array, points: Array, *, noise: float = 0.5) -> "LinearModel":
        """The model given that `landmarks` (n,) lie at `points` (n, 3), to within `noise` mm."""
        modes = self.modes.astype(np.float64)
        seen = modes[(3 * np.asarray(landmarks)[:, None] + np.arange(3)).ravel()] / noise
        precision, axes = np.linalg.eigh(seen.T @ seen + np.eye(modes.shape[1]))
        evidence = seen.T @ (points - self.mean.points[landmarks]).ravel() / noise
        mean = self.instance(np.sqrt(self.variances) * (axes @ (axes.T @ evidence / precision)))
        return LinearModel.from_modes(mean, modes @ (axes / np.sqrt(precision)))

    def _projector(
        self, weights: Array | None, noise: float, limit: float
    ) -> Callable[[Array], Array]:
        from scipy.linalg import cho_factor, cho_solve

        prior, bound = noise**2 / self.variances, limit * np.sqrt(self.variances)
        if weights is not None:
            root = np.repeat(np.sqrt(weights), 3).astype(np.float32)
            weighted = self.basis.T * root
            gram = (weighted @ weighted.T).astype(np.float64)
            # Modes that no weighted landmark sees stay at the mean.
            floor = 1e-5 * gram.diagonal().max(initial=1e-12)
            factor = cho_factor(gram + np.diag(prior + floor), check_finite=False)

        def project(points: Array) -> Array:
            change = (points - self.mean.points).ravel().astype(np.float32)
            if weights is None:
                coefficients = (change @ self.basis) / (1 + prior)
            else:
                coefficients = cho_solve(factor, weighted @ (root * change), check_finite=False)
            return np.clip(coefficients, -bound, bound)

        return project


def principal_axes(modes: Array, variance: float = 1.0) -> tuple[Array, Array]:
    """Eigenvalues (k,) and eigenvectors (d, k) of ``modes @ modes.T``, holding `variance` of it.

    Parameters
    ----------
    modes : (d, m) ndarray
    variance : float
        From 0 to 1.

    Examples
    --------
    >>> asmfw.principal_axes(np.diag([1.0, 3.0]))[0]
    array([9., 1.])
    """
    values, mixing = np.linalg.eigh(modes.T @ modes)
    values, mixing = values[::-1], mixing[:, ::-1]
    real = values > max(1e-10 * values.max(initial=0), 1e-12)
    needed = np.cumsum(values) - values < variance * values.sum()
    values, mixing = values[real & needed], mixing[:, real & needed]
    vectors = modes @ (mixing / np.sqrt(values))
    # An eigenvector's sign is arbitrary: fix it, so that equal data gives equal scores.
    peaks = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return values, vectors * np.sign(peaks)
