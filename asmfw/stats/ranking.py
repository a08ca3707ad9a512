"""Which training shapes are least like the others."""

from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.linear_model import principal_axes
from asmfw.model.model import Model
from asmfw.stats.training import held_out_folds

_FOLDS = 40
_VARIANCE = 0.95
_THRESHOLD = 3.5
_FEWEST_TO_FLAG = 8  # Subjects. With fewer, the cohort's spread is not known.
_REASONS = ("shape outside the modes", "extreme along the modes", "unusual volume")


@dataclass(frozen=True)
class Outlier:
    id: str
    score: float
    """The largest of the three measures below, in the cohort's robust standard deviations."""
    flagged: bool
    reason: str
    """Which measure gave the score."""
    residual_mm: float
    """The RMS landmark distance that the other subjects' modes leave unexplained."""
    mahalanobis: float
    """The RMS of its scores on those modes, in standard deviations."""
    volume_ml: float


def outliers(model: Model) -> list[Outlier]:
    """Every training case, the most unusual first.

    Each is judged by the principal components of other subjects, so it cannot hide in a mode
    of its own making.
    """
    held_out = held_out_folds(model, "ranking outliers", _FOLDS, 0)
    points = np.array([shape.points for shape in model.alignment[0]])
    centred = (points - points.mean(axis=0)).reshape(len(points), -1)
    # The shapes span no more dimensions than there are cases, so each fold's analysis is small.
    coordinates = centred @ principal_axes(centred.T)[1]
    residuals, distances = np.zeros((2, len(points)))
    for held in held_out:
        moved = coordinates - coordinates[~held].mean(axis=0)
        rest = moved[~held]
        variances, axes = principal_axes(rest.T / np.sqrt(len(rest) - 1), _VARIANCE)
        # Late modes' variances are too uncertain to divide by.
        variances, axes = variances[: len(rest) // 2], axes[:, : len(rest) // 2]
        along = moved[held] @ axes
        residuals[held] = np.linalg.norm(moved[held] - along @ axes.T, axis=1)
        distances[held] = np.sqrt((along**2 / variances).sum(axis=1) / max(len(variances), 1))
    residuals /= np.sqrt(points.shape[1])
    volumes = np.array([case.shape.volume for case in model.training]) / 1000
    measures = np.c_[
        _robust_z(np.log(residuals + 1e-3 * model.shape_model.mean.radius)),
        _robust_z(distances ** (2 / 3)),  # Wilson and Hilferty: this power is nearly Gaussian.
        np.abs(_robust_z(np.log(np.abs(volumes)))),
    ]
    ranked = [
        Outlier(
            case.id,
            float(z.max()),
            bool(z.max() > _THRESHOLD and len(held_out) >= _FEWEST_TO_FLAG),
            _REASONS[z.argmax()],
            *map(float, values),
        )
        for case, z, values in zip(
            model.training, measures, np.c_[residuals, distances, volumes], strict=True
        )
    ]
    return sorted(ranked, key=lambda it: -it.score)


def _robust_z(values: Array) -> Array:
    """By the median absolute deviation. Its floor keeps a uniform cohort from flagging trifles."""
    deviations = values - np.median(values)
    return deviations / max(1.4826 * float(np.median(np.abs(deviations))), 0.1)
