"""The grey values in and round a shape, and whether they are like the training cases'."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asmfw import Array, Arrays, Fit, sample_frames, unit

# Along the normals, in radii.
_INSIDE = (-0.25, -0.15, -0.07)
_NEAR = (*_INSIDE, 0.07, 0.15, 0.25, 0.4)
_FAR = (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0, 1.25)
_PROBES = 300
# Added to the spread of each trait: a few like cases understate how new ones will differ.
_LEAST_SPREAD = (0.09, 0.12, 0.2)


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Grey values (probes, depths) along the normals of a sample of the landmarks."""

    near: Array
    """Across the boundary."""
    far: Array
    """Outside it only: the neighbours."""

    @classmethod
    def of(cls, fit: Fit) -> "Surroundings":
        """From the images that the last stage and the first one see."""
        shape, coarse, fine = fit.shape, fit.scenes[0].image, fit.scenes[-1].image
        every = max(len(shape.points) // _PROBES, 1)
        points, normals = shape.points[::every], shape.radius * shape.normals[::every, None]
        return cls(
            sample_frames(fine, points, normals, np.c_[list(_NEAR)]),
            sample_frames(coarse, points, normals, np.c_[list(_FAR)]),
        )

    @classmethod
    def among(cls, features: Arrays) -> "Surroundings":
        return cls(features["near"], features["far"])

    @cached_property
    def boundary(self) -> Array:
        return _pattern(self.near)

    @cached_property
    def neighbours(self) -> Array:
        return _pattern(self.far)

    def traits(self, typical_neighbours: Array) -> Array:
        """How like its neighbours are; how bright it is beside them; and how uneven."""
        inside = self.near[:, : len(_INSIDE)]
        interior, (low, middle, high) = np.median(inside), np.percentile(self.far, [10, 50, 90])
        spread = high - low + 0.1 * abs(interior - middle) + 1e-30
        return np.array(
            [
                self.neighbours @ unit(typical_neighbours),
                np.arcsinh((interior - middle) / spread),
                np.log(np.median(np.abs(inside - interior)) / spread + 0.01),
            ]
        )


def learn_look(cases: Sequence[Surroundings]) -> Arrays:
    total = np.sum([it.neighbours for it in cases], axis=0)
    # Each is compared with the others, as a new case will be.
    traits = np.array([it.traits(total - it.neighbours) for it in cases])
    spread = np.hypot(traits.std(axis=0, ddof=min(len(cases) - 1, 1)), _LEAST_SPREAD)
    return {
        "boundary": np.mean([it.boundary for it in cases], axis=0),
        "neighbours": unit(total),
        "traits": np.array([traits.mean(axis=0), spread]),
        "cases": np.array(len(cases)),
    }


def extend_look(look: Arrays, cases: Sequence[Surroundings]) -> Arrays:
    """About what `learn_look` gives for the cases behind `look` and these together."""
    count, (mean, spread) = int(look["cases"]), look["traits"]
    # The length of a sum of unit vectors, each about as like the others as the usual one.
    total = look["neighbours"] * np.sqrt(count + count * (count - 1) * mean[0] ** 2)
    total = total + np.sum([it.neighbours for it in cases], axis=0)
    mean = mean * (look["neighbours"] @ unit(total), 1, 1)
    spread = np.sqrt(np.maximum(spread**2 - np.square(_LEAST_SPREAD), 0))
    traits = np.array([it.traits(total - it.neighbours) for it in cases])
    mean, spread = pooled(mean, spread, count, traits)
    boundary = count * look["boundary"] + np.sum([it.boundary for it in cases], axis=0)
    return {
        "boundary": boundary / (count + len(cases)),
        "neighbours": unit(total),
        "traits": np.array([mean, np.hypot(spread, _LEAST_SPREAD)]),
        "cases": np.array(count + len(cases)),
    }


def pooled(mean: Array, spread: Array, count: int, rows: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of `count` rows that had these, and of further `rows`."""
    middle = (count * mean + rows.sum(axis=0)) / (count + len(rows))
    squares = (count - 1) * spread**2 + count * (mean - middle) ** 2
    return middle, np.sqrt(
        (squares + np.square(rows - middle).sum(axis=0)) / (count + len(rows) - 1)
    )


def outlier_distance(look: Arrays, found: Surroundings) -> float:
    """How far its traits lie from the training cases', in standard deviations.

    A fit can follow another organ's boundary perfectly, and only these tell it apart.
    """
    mean, spread = look["traits"]
    likeness, *others = (found.traits(look["neighbours"]) - mean) / spread
    return float(np.linalg.norm([min(likeness, 0), *others]))


def boundary_likeness(look: Arrays, found: Surroundings) -> float:
    """1 for the average training case, and 0 for an unrelated pattern."""
    typical = look["boundary"]
    return float(found.boundary @ typical / max(typical @ typical, 1e-9))


def _pattern(greys: Array) -> Array:
    """A unit vector of the greys' ranks, which no change of grey scale alters."""
    _, level, counts = np.unique(greys.ravel(), return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[level]
    return unit(ranks - ranks.mean())
