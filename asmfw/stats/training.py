"""A model's training cases, as the statistics need them. A subject counts once."""

from collections.abc import Sequence

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.fingerprint import random_stream
from asmfw.model.contents import TrainingShape
from asmfw.model.model import Model
from asmfw.training.folds import fold_numbers


def training_cases(model: Model, purpose: str) -> tuple[TrainingShape, ...]:
    expect(model, Model)
    if not model.training:
        raise InputError(
            f"{purpose} needs the training shapes, and this imported model has only their mean "
            "and modes. Train on the labels, or import a manifest of the meshes."
        )
    return model.training


def subjects_of(cases: Sequence[TrainingShape]) -> Array:
    """A number for each case's subject, from 0."""
    return np.unique([case.subject for case in cases], return_inverse=True)[1]


def aligned_points(model: Model, *, keep_size: bool) -> Array:
    """(cases, landmarks, 3), in the model's frame."""
    aligned, poses = model.alignment
    points = np.array([shape.points for shape in aligned])
    if keep_size:
        free = aligned[0].topology.free_axes
        points[..., :free] *= np.linalg.norm(poses[:, :3, :free], axis=1)[:, None]
    return points


def spanned(rows: Array) -> Array:
    """The same rows, turned so that they need no more columns than there are rows."""
    return np.transpose(np.linalg.qr(rows.T, mode="r"))


def held_out_folds(model: Model, purpose: str, most: int, random_state: int) -> list[Array]:
    """For each of at most `most` folds of subjects, which cases (cases,) it leaves out."""
    subjects = subjects_of(training_cases(model, purpose))
    if (count := subjects.max() + 1) < 3:
        raise InputError(
            f"{purpose} leaves subjects out in turn, which takes three or more, and this model "
            f"has {count}. Add cases."
        )
    folds = min(max(most, 3), count)
    numbers = fold_numbers(subjects, folds, random_stream(random_state, "held out"))
    return [numbers == fold for fold in range(folds)]


def group_means(values: Array, groups: Array) -> Array:
    """The mean of `values` (rows, ...) for each distinct value of `groups` (rows,), in order."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), *values.shape[1:]))
    for number, row in zip(numbers, values, strict=True):
        sums[number] += row
    return (sums.T / sizes).T


def mean_and_interval(values: Array) -> tuple[Array, Array, Array]:
    """The mean of independent rows, and the ends of its 95% interval by Student's t."""
    from scipy.special import stdtrit

    count, mean = len(values), values.mean(axis=0)
    half = np.nan
    if count > 1:
        half = stdtrit(count - 1, 0.975) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return mean, mean - half, mean + half
