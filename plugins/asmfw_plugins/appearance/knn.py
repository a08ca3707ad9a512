"""The non-parametric appearance model (section 2.3).

Each landmark gives three raw profiles along its normal: one on the boundary, and one shifted each
way. One model serves all the landmarks of a level, unless `shared` is false. A candidate with the
profile g is scored by::

    P(boundary | g) = n_boundary / k                            (3)

The count is exact. Neighbours that tie for the last places share them equally, so the order of the
cases does not matter. A posterior of zero is raised to 0.001, to have a logarithm.

The search is quick because it ranks nothing. A query starts from the previous query's radius, and
widens it until it holds k profiles. It stops there if none is a boundary profile, and otherwise
bisects the radius and counts.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import Array, Arrays, Scene, Shape
from asmfw_plugins.appearance._shifted_profiles import LEAST_POSTERIOR, ShiftedProfiles


class KNN(ShiftedProfiles):
    """The share of boundary profiles among the k training profiles nearest to a candidate's."""

    name = "knn"

    k: int = Field(80, ge=1, le=10_000)
    """Neighbours that vote. Never more are used than there are boundary profiles."""

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        return self._index(np.stack([sample["profiles"] for sample in samples]))

    def update(self, state: Arrays, samples: Sequence[Arrays]) -> Arrays:
        return self._index(np.stack([*state["profiles"], *(s["profiles"] for s in samples)]))

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        posterior = self.posterior(state, scene.profiles(shape, self.length, reach))
        return np.log(np.maximum(posterior, LEAST_POSTERIOR))

    def posterior(self, state: Arrays, profiles: Array) -> Array:
        """Equation 3 for profiles (landmarks, candidates, length).

        Neighbours that tie for the last places share them equally.
        """
        from asmfw_plugins.appearance._neighbours import marked_among_nearest

        cases, landmarks = state["profiles"].shape[:2]
        k = min(self.k, cases * landmarks if self.shared else cases)
        # One candidate of each landmark in turn: neighbouring landmarks see like profiles.
        queries = self._coordinates(state, profiles).swapaxes(0, 1)
        n_boundary = marked_among_nearest(state, queries.reshape(-1, queries.shape[2]), k)
        return n_boundary.reshape(queries.shape[:2]).T / k

    def _index(self, profiles: Array) -> Arrays:
        """The state for profiles (cases, landmarks, 2 shifts + 1, length)."""
        from asmfw_plugins.appearance._neighbours import build

        flat = profiles.reshape(-1, self.length).astype(np.float64)
        centre = flat.mean(axis=0)
        flat -= centre
        # Turning to the principal axes keeps all distances, and makes the index's boxes tight.
        state = {
            "profiles": profiles,
            "centre": centre,
            "axes": np.linalg.eigh(flat.T @ flat)[1],
            "apart": np.array([2 ** np.ceil(np.log2(1e3 * np.abs(flat).max() + 1e-9))]),
        }
        points = self._coordinates(state, profiles)
        on_boundary = np.broadcast_to(np.arange(points.shape[2]) == self.shifts, points.shape[:3])
        return {**state, **build(points.reshape(-1, points.shape[3]), on_boundary.ravel())}

    def _coordinates(self, state: Arrays, profiles: Array) -> Array:
        """Profiles (..., landmarks, n, length) as points of the index."""
        points = (profiles - state["centre"]) @ state["axes"]
        if not self.shared:
            # One more coordinate puts each landmark's profiles far from all the others'.
            landmark = state["apart"] * np.arange(points.shape[-3])[:, None]
            points = np.insert(points, 0, landmark, axis=-1)
        return points.astype(np.float32)
