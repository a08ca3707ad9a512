"""Which training shapes are least like the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.linear_model import principal_axes
from asmfw.geometry.shape import Shape
from asmfw.model.model import Model
from asmfw.stats.training import held_out_folds, subjects_of, training_cases

# A large cohort can spare a larger share, and each fold costs it far more.
_FEWEST_FOLDS, _MOST_FOLDS, _CASES_OVER_ALL_FOLDS = 3, 40, 6000
_VARIANCE = 0.99
_THRESHOLD = 3.5
_FEWEST_TO_FLAG = 8  # Subjects. With fewer, the cohort's spread is not known.
_REASONS = ("shape outside the modes", "local defect", "extreme along the modes", "unusual volume")


@dataclass(frozen=True)
class Outlier:
    """How unusual one training shape is, and why.

    Examples
    --------
    >>> asmfw.stats.outliers(model)[0].flagged
    False
    """

    id: str
    score: float
    """The largest of the four measures below, in the cohort's robust standard deviations."""
    flagged: bool
    reason: str
    """Which measure gave the score."""
    residual_mm: float
    """The RMS landmark distance that the other subjects' modes leave unexplained."""
    largest_residual_mm: float
    """The most that they leave at one landmark, along its normal."""
    mahalanobis: float
    """The RMS of its scores on those modes, in standard deviations."""
    volume_ml: float


def outliers(model: Model) -> list[Outlier]:
    """Every training case, the most unusual first.

    Each is judged by the principal components of other subjects, so it cannot hide in a mode
    of its own making. They hold 99% of those subjects' variance, and number at most half the cases.
    Each of the four measures of an :class:`Outlier` is put in the cohort's robust standard
    deviations, on a logarithmic scale. A case is flagged if the largest is over 3.5, and there are
    eight subjects or more.

    Examples
    --------
    >>> [it.id for it in asmfw.stats.outliers(model) if it.flagged]
    []
    """
    cases = training_cases(model, "ranking outliers")
    folds = np.clip(_CASES_OVER_ALL_FOLDS // len(cases), _FEWEST_FOLDS, _MOST_FOLDS)
    held_out = held_out_folds(model, "ranking outliers", int(folds), 0)
    can_flag = subjects_of(cases).max() + 1 >= _FEWEST_TO_FLAG
    residuals, distances = held_out_fits(model.alignment[0], held_out)
    normals = np.array([shape.normals for shape in model.alignment[0]])
    largest = np.abs(np.einsum("clx,clx->cl", residuals, normals)).max(axis=1)
    rms = np.linalg.norm(residuals, axis=(1, 2)) / np.sqrt(residuals.shape[1])
    # Where the modes explain nearly all, a residual can be unusual and still not matter.
    trifle = 0.03 * model.shape_model.mean.radius
    volumes = np.array([case.shape.volume for case in model.training]) / 1000
    measures = np.c_[
        _robust_z(np.log(rms + trifle)),
        _robust_z(np.log(largest + 3 * trifle)),
        _robust_z(np.log(distances + 0.25)),
        np.abs(_robust_z(np.log(np.abs(volumes)))),
    ]
    ranked = [
        Outlier(
            case.id,
            float(z.max()),
            bool(z.max() > _THRESHOLD and can_flag),
            _REASONS[z.argmax()],
            *map(float, values),
        )
        for case, z, values in zip(
            model.training, measures, np.c_[rms, largest, distances, volumes], strict=True
        )
    ]
    return sorted(ranked, key=lambda it: -it.score)


def held_out_fits(aligned: Sequence[Shape], held_out: Sequence[Array]) -> tuple[Array, Array]:
    """What the others' modes leave of each shape (cases, landmarks, 3), and its RMS score."""
    points = np.array([shape.points for shape in aligned])
    # The shapes span no more dimensions than there are cases, so each fold's analysis is small.
    span, triangle = np.linalg.qr((points - points.mean(axis=0)).reshape(len(points), -1).T)
    coordinates = triangle.T
    left, distances = np.zeros_like(coordinates), np.zeros(len(points))
    for held in held_out:
        moved = coordinates - coordinates[~held].mean(axis=0)
        rest = moved[~held]
        variances, axes = principal_axes(rest.T / np.sqrt(len(rest) - 1), _VARIANCE)
        # Late modes' variances are too uncertain to divide by.
        variances, axes = variances[: len(rest) // 2], axes[:, : len(rest) // 2]
        along = moved[held] @ axes
        left[held] = moved[held] - along @ axes.T
        distances[held] = np.sqrt((along**2 / variances).sum(axis=1) / max(len(variances), 1))
    return (left @ span.T).reshape(points.shape), distances


def _robust_z(values: Array) -> Array:
    """By the median absolute deviation. Its floor keeps a uniform cohort from flagging trifles."""
    deviations = values - np.median(values)
    return deviations / max(1.4826 * float(np.median(np.abs(deviations))), 0.1)
