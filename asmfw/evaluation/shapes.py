"""Cross-validation on labels alone, which compares correspondence methods.

Every method gets the same folds and the smallest of their landmark counts, and its model is fitted
to each held-out label's surface in the same way. All distances run from surface to surface. A
held-out tube is given its rings first, since it may be drawn on only some slices.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.cohort.case import Case
from asmfw.errors import InputError, about
from asmfw.evaluation.resuming import resumed_fold
from asmfw.evaluation.splits import Split
from asmfw.evaluation.summary import Row, column, grouped, paired_tests
from asmfw.evaluation.tables import Tables
from asmfw.geometry.meshing.isosurface import isosurface, smooth_field
from asmfw.geometry.shape import Shape
from asmfw.model.cases import TrainingCase
from asmfw.model.model import Model
from asmfw.parallel.run import Run, serial_map
from asmfw.pipeline.filters import training_pipeline
from asmfw.plugin.recipe import Recipe
from asmfw.stats.curves import mode_counts, specificity
from asmfw.stats.distances import probe_distances, surface_distance
from asmfw.stats.point_fit import reconstructions
from asmfw.stats.training import group_means, mean_and_interval

_COUNT_SETTINGS = ("landmarks", "rings", "points")
_PROBES = 1500
_SAMPLES = 50  # For specificity, shared among the folds.
_FIT_CASES = 12  # Training cases whose landmarks are held against their label, likewise.


@dataclass(frozen=True, eq=False)
class _Fold:
    """One recipe on one split. Curves end with an extra value, that of the whole model."""

    rows: list[dict[str, Any]]
    errors: list[list[float]]
    """(test cases, counts + 1)"""
    specificity: list[float]
    compactness: list[float]
    figures: dict[str, float]
    landmarks: int


def evaluate_shapes(
    recipes: Sequence[Recipe], every_split: Sequence[tuple[Split, Any]], random_state: int, run: Run
) -> Tables:
    """Each split comes with the digests of its cases."""
    recipes, note = _comparable(recipes)
    rows, summary, curves = [], [], []
    total, done = len(recipes) * len(every_split), 0
    for recipe in recipes:
        for size in dict.fromkeys(split.train_size for split, _ in every_split):
            splits = [(split, key) for split, key in every_split if split.train_size == size]
            counts = mode_counts(None, min(len(split.train) for split, _ in splits) - 1)
            folds = []
            for split, key in splits:
                run.report("evaluating", done, total)
                settings = counts, len(splits), random_state
                compute = partial(_fold, recipe, split, *settings, run)
                scores, *kept = resumed_fold(run, [recipe, key, split.fold, settings], compute)
                folds.append(_Fold(split.rows(recipe.name, scores), *kept))
                done += 1
            names = {"recipe": recipe.name, "train_size": size}
            *curve, whole = _curves(folds)
            curves += [
                names | {"modes": int(count)} | it for count, it in zip(counts, curve, strict=True)
            ]
            rows += [row for fold in folds for row in fold.rows]
            summary.append(names | _summary(folds, whole))
    if len({line["landmarks"] for line in summary}) > 1:
        note += " The landmark counts differ, and could not be made equal."
    summary = [line | {"note": note.strip()} for line in summary]
    return Tables(rows, summary, paired_tests(rows, ("generalisation_mm",)), curves=curves)


def _comparable(recipes: Sequence[Recipe]) -> tuple[list[Recipe], str]:
    """The recipes with the smallest of their landmark counts, and what a reader should know."""
    methods, notes = [recipe.correspondence for recipe in recipes], []
    if len({recipe.topology.closed for recipe in recipes}) > 1:
        raise InputError("tubes and closed surfaces cannot be compared. Evaluate them apart.")
    for recipe, method in zip(recipes, methods, strict=True):
        if not recipe.topology.closed and not method.can("incremental"):
            raise InputError(f"{method.name} cannot place landmarks on a held-out label by itself.")
    settings = [method.model_dump() for method in methods]
    for name in _COUNT_SETTINGS:
        if len(values := {it[name] for it in settings if name in it}) > 1:
            settings = [it | {name: min(values)} if name in it else it for it in settings]
            notes.append(f"Every method was given {min(values)} {name}.")
    equal = [
        replace(recipe, correspondence=type(recipe.correspondence)(**parameters))
        for recipe, parameters in zip(recipes, settings, strict=True)
    ]
    return equal, " ".join(notes)


def _fold(
    recipe: Recipe, split: Split, counts: Array, folds: int, random_state: int, run: Run
) -> tuple[Any, ...]:
    """The fields of a `_Fold`, with the test cases' scores in place of their rows."""
    start = time.perf_counter()
    model = training_pipeline(split.train, recipe, random_state).update_within(run)
    seconds, linear = time.perf_counter() - start, model.shape_model
    counts = np.minimum([*counts, len(linear.variances)], len(linear.variances))
    shared = {"modes": len(linear.variances), "train_seconds": seconds}
    scored = run.map("reconstructing")(partial(_score, model, recipe, counts), split.test)

    checked = (split.fold + folds * np.arange(-(-_FIT_CASES // folds))) % len(split.train)
    pairs = [(split.train[row], model.training[row].modelled) for row in np.unique(checked)]
    fits = run.map("measuring landmarks")(partial(_landmark_fit, model, recipe), pairs)
    samples, seed = max(_SAMPLES // folds, 2), random_state * folds + split.fold
    specific = specificity(model, modes=counts.tolist(), samples=samples, random_state=seed)
    variances = linear.variances
    held = np.r_[0, np.cumsum(variances)] / len(linear.mean.points)
    figures = {
        "modes_for_95_percent": float(np.searchsorted(held, 0.95 * held[-1])),
        "landmark_fit_mm": float(np.mean(fits)),
        "train_seconds": seconds,
    }
    return (
        [{**shared, **scores} for scores, _ in scored],
        np.array([errors for _, errors in scored]),
        np.interp(counts, specific.modes, specific.mean),
        np.r_[held[np.minimum(counts[:-1], len(variances))], held[-1]],
        figures,
        len(linear.mean.points),
    )


def _surface(model: Model, recipe: Recipe, case: Case) -> Shape:
    """The label's own surface. A tube's is known only through its rings: it may be sparse."""
    label = TrainingCase(case, recipe.parts, recipe.topology.closed).opened()
    with about(f"case {case.id}"):
        if not label.closed:
            return recipe.correspondence.extend(model.correspondence, [label], serial_map)[0]
        return isosurface(smooth_field(label.reference()))


def _landmark_fit(model: Model, recipe: Recipe, pair: tuple[Case, Shape]) -> float:
    return surface_distance(pair[1], _surface(model, recipe, pair[0]), probes=_PROBES)


def _score(model: Model, recipe: Recipe, counts: Array, case: Case) -> tuple[Row, Array]:
    """The row for the whole model, and the mean distance for each count of modes."""
    surface, start = _surface(model, recipe, case), time.perf_counter()
    if not surface.topology.closed:
        fits = [model.shape_model.truncated(count).fit(surface) for count in counts]
    else:
        fits = reconstructions(model, surface, counts)
    seconds = time.perf_counter() - start
    distances = probe_distances(fits, surface, _PROBES)
    row = {
        "generalisation_mm": float(distances[-1].mean()),
        "rms_distance_mm": float(np.sqrt(np.mean(distances[-1] ** 2))),
        "distance_95_mm": float(np.percentile(distances[-1], 95)),
        "seconds": seconds,
    }
    return row, distances.mean(axis=1)


def _curves(folds: Sequence[_Fold]) -> list[dict[str, float]]:
    subjects = np.array([row["subject"] for fold in folds for row in fold.rows])
    errors = group_means(np.concatenate([fold.errors for fold in folds]), subjects)
    mean, low, high = mean_and_interval(errors)
    columns = {
        "generalisation_mm": mean,
        "generalisation_low_95": low,
        "generalisation_high_95": high,
        "specificity_mm": np.mean([fold.specificity for fold in folds], axis=0),
        "compactness_mm2": np.mean([fold.compactness for fold in folds], axis=0),
    }
    return [{name: float(it[n]) for name, it in columns.items()} for n in range(len(mean))]


def _summary(folds: Sequence[_Fold], whole: dict[str, float]) -> dict[str, Any]:
    rows, figures = [row for fold in folds for row in fold.rows], [it.figures for it in folds]
    line = {"cases": len(rows), "subjects": len(grouped(rows, "subject"))}
    line |= {"landmarks": folds[0].landmarks}
    measures = {key.replace("compactness", "variance"): value for key, value in whole.items()}
    return line | measures | {name: float(column(figures, name).mean()) for name in figures[0]}
