"""How well shape predicts a column, for subjects that neither the modes nor the fit have seen."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.fingerprint import random_stream
from asmfw.model.model import Model
from asmfw.stats.covariates import Covariate
from asmfw.stats.regression import Regression
from asmfw.stats.training import aligned_points, group_means, spanned

FOLDS, MOST_MODES = 10, 50
_FEWEST_SUBJECTS, _RESAMPLES = 6, 500
_PENALTIES = np.logspace(1, -4, 11)


@dataclass(frozen=True, eq=False)
class Predictability:
    """Rows for a table: each term's accuracy from each set of predictors, and each case's guess.

    Examples
    --------
    >>> asmfw.stats.Predictability([], []).summary
    []
    """

    summary: list[dict[str, Any]]
    cases: list[dict[str, Any]]


def predictability(model: Model, found: Regression, *, random_state: int = 0) -> Predictability:
    """Predict each tested column from shape, from the other terms, and from both.

    It is ridge regression on up to 50 leading modes, in ten folds of subjects. The modes and the
    penalty are found within each fold. With fewer than six subjects the result is empty. Chance is
    0.5 for the area under the ROC curve, 0 for R², and one over the number of groups for balanced
    accuracy. Intervals come from resampling the subjects' predictions.

    Examples
    --------
    >>> sexes = {it.id: {"sex": sex} for it, sex in zip(cases, "ffmm")}
    >>> named = asmfw.stats.with_covariates(model, sexes)
    >>> asmfw.stats.predictability(named, asmfw.stats.regress(named, "sex")).summary
    []
    """
    design, result = found.design, Predictability([], [])
    if design.subject_count < _FEWEST_SUBJECTS:
        return result
    points = aligned_points(model, keep_size=found.size == "keep")[design.rows]
    shapes = spanned((points - points.mean(axis=0)).reshape(len(points), -1))
    for term in design.tested:
        rng = random_stream(random_state, "prediction")
        others = design.matrix[:, ~design.columns_of(term)]
        guesses = _held_out(term, shapes, others, design.subjects, rng)
        for predictors, guess in guesses.items():
            row = {"term": term.name, "predictors": predictors, "subjects": design.subject_count}
            result.summary.extend(row | it for it in _accuracy(term, guess, design.subjects, rng))
        for row, value, guess in zip(design.rows, term.values, guesses["shape"], strict=True):
            pair = (
                (term.groups[value], term.groups[guess.argmax()])
                if term.groups
                else (value, *guess)
            )
            case = {"id": model.training[row].id, "term": term.name}
            result.cases.append(case | dict(zip(("value", "from_shape"), pair, strict=True)))
    return result


def _held_out(
    term: Covariate, shapes: Array, others: Array, subjects: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """For each set of predictors: every row's number (rows, 1), or its score for each group."""
    from sklearn.decomposition import PCA

    targets = np.eye(len(term.groups))[term.values] if term.groups else term.columns
    sets = {"shape": (True, others[:, :1])}
    if others.shape[1] > 1:
        sets |= {"other terms": (False, others), "shape and other terms": (True, others)}
    guesses = {name: np.empty(targets.shape) for name in sets}
    for held in _folds(term, subjects, np.ones(len(subjects), bool), FOLDS, rng):
        count = min(MOST_MODES, (~held).sum() - 1, shapes.shape[1])
        with np.errstate(invalid="ignore"):  # Shapes that are all alike have no variance to share.
            modes = PCA(count, random_state=0).fit(shapes[~held]).transform(shapes)
        modes /= np.sqrt(modes[~held].var(axis=0).sum()) + 1e-9
        inner = list(_folds(term, subjects, ~held, FOLDS // 2, rng))
        for name, (has_shape, free) in sets.items():
            misses = np.zeros(len(_PENALTIES))
            for tried in inner:
                weights = _weights(term, subjects, ~held & ~tried)
                fits = _ridge(modes * has_shape, free, targets, weights)[:, tried]
                squares = np.square(fits - targets[tried]).sum(axis=2)
                misses += squares @ _weights(term, subjects, ~held)[tried]
            fits = _ridge(modes * has_shape, free, targets, _weights(term, subjects, ~held))
            guesses[name][held] = fits[misses.argmin(), held]
    return guesses


def _folds(
    term: Covariate, subjects: Array, among: Array, count: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Which rows each fold holds. Subjects are dealt out in the order of their values."""
    present = np.unique(subjects[among])
    values = group_means(term.values[among].astype(float), subjects[among])
    dealt = present[np.lexsort((rng.random(len(present)), values))]
    return (np.isin(subjects, dealt[n::count]) for n in range(min(count, len(dealt))))


def _weights(term: Covariate, subjects: Array, among: Array) -> Array:
    """(rows,), summing to 1 over `among`. Each subject counts alike, and then each group."""
    weights = among / np.bincount(subjects)[subjects]
    if term.groups:
        weights = weights / np.maximum(np.bincount(term.values, weights), 1e-12)[term.values]
    return weights / weights.sum()


def _ridge(modes: Array, free: Array, targets: Array, weights: Array) -> Array:
    """The fits (penalties, rows, targets). The columns of `free` are not penalised."""
    root = np.sqrt(weights)[:, None]
    solve = np.linalg.pinv(root * free, rcond=1e-10)
    base, left = free @ (solve @ (root * targets)), modes - free @ (solve @ (root * modes))
    variances, axes = np.linalg.eigh((root * left).T @ (root * left))
    along = left @ axes
    moments = along.T @ (weights[:, None] * (targets - base))
    return base + along @ (moments / (variances + _PENALTIES[:, None])[..., None])


def _accuracy(
    term: Covariate, guess: Array, subjects: Array, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Each measure, with its 95% interval from resampling the subjects."""
    count = subjects.max() + 1
    draws = np.r_[
        np.ones((1, count)), rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    ]
    weights = (draws / np.bincount(subjects))[:, subjects]
    with np.errstate(invalid="ignore", divide="ignore"):  # A resample may lack a group.
        measures = (_of_groups if term.groups else _of_numbers)(term.values, guess, weights)
    for name, values in measures.items():
        low, high = np.quantile(values[np.isfinite(values)], [0.025, 0.975]).tolist()
        yield {"measure": name, "value": float(values[0]), "low_95": low, "high_95": high}


def _of_groups(groups: Array, guess: Array, weights: Array) -> dict[str, Array]:
    members = np.eye(guess.shape[1])[groups]
    sizes = weights @ members
    recalls = (weights * (guess.argmax(axis=1) == groups)) @ members / sizes
    measures = {"balanced_accuracy": recalls.mean(axis=1)}
    if guess.shape[1] == 2:
        first, second = groups == 0, groups == 1
        above = (1 + np.sign((guess[second, 1:] - guess[first, 1]).round(9))) / 2
        pairs = np.einsum("bs,bs->b", weights[:, second], weights[:, first] @ above.T)
        measures["auc"] = pairs / sizes.prod(axis=1)
    return measures


def _of_numbers(values: Array, guess: Array, weights: Array) -> dict[str, Array]:
    weights, errors = weights / weights.sum(axis=1, keepdims=True), guess[:, 0] - values
    spread = (weights * np.square(values - (weights @ values)[:, None])).sum(axis=1)
    return {"r2": 1 - weights @ errors**2 / spread, "mean_error": weights @ np.abs(errors)}
