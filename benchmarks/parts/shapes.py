"""Correspondence methods, and the statistics of shapes."""

import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import asmfw
from asmfw import Cohort, LinearModel, Model, Shape, TrainingShape, io, stats
from asmfw.stats.point_fit import reconstructions
from asmfw_datasets.known_correspondence import (
    correspondence_error,
    phantom,
)
from benchmarks.harness import Table, asmfw_command, command, data

RECIPES = ("spiegel-cssd", "spiegel-ssd", "spiegel-mdl")
_LENGTHEN = """
import sys, numpy, asmfw
label = asmfw.read_volume(sys.argv[1])
voxels = numpy.pad(label.array[...], ((0, 1059 - label.grid.shape[0]), (0, 0), (0, 0)))
asmfw.write_volume(asmfw.Volume(voxels, asmfw.Grid(voxels.shape, label.grid.affine)), sys.argv[2])
"""


def run() -> Iterator[Table]:
    healthy = Cohort.open(data("kidney-labels/healthy.csv"), needs=("label",))
    yield memory(healthy)  # First: a child's peak is never below its parent's.
    yield from methods(healthy)
    yield true_error()
    model = asmfw.train(healthy, "spiegel-cssd")
    yield error_rate(model)
    yield bulge(model)
    yield completion(model)
    yield updating()
    yield two_parts()
    yield cost()


def memory(healthy: Cohort) -> Table:
    cases = [case for case in healthy if case.id[:10] in ("case_00027", "case_00049")]
    with tempfile.TemporaryDirectory() as folder:
        rows = []
        for case in cases:
            label = Path(folder, f"{case.id}.nii.gz")
            command(sys.executable, "-c", _LENGTHEN, case.label, label)
            seed = dict(zip(("seed_x", "seed_y", "seed_z"), case.seed, strict=True))
            rows.append({"id": case.id, "label": label, "value": 1, "mirror": case.mirror, **seed})
        io.write_table(manifest := Path(folder, "cases.csv"), rows)
        options = "--workers", 1, "-o", Path(folder, "model")
        peaks = [asmfw_command("train", manifest, "--recipe", it, *options)[1] for it in RECIPES]
    return Table(
        "Memory for a large label map",
        "`asmfw train --workers 1` on the two longest healthy KiTS labels, padded with empty "
        "slices to 1059 x 512 x 512. The peak is that of the largest process.",
        [
            {"Recipe": recipe, "Peak MB": peak, "Target": "at most 2048"}
            for recipe, peak in zip(RECIPES, peaks, strict=True)
        ],
    )


def methods(healthy: Cohort) -> Iterator[Table]:
    result = asmfw.evaluate(healthy, RECIPES, folds=2)
    yield Table(
        "Correspondence methods on real kidneys",
        f"`asmfw evaluate` on the {len(healthy)} labels of kidney-labels/healthy.csv, in two "
        f"folds. {result.summary[0]['note']} Distances are means from surface to surface, with "
        "every mode in use; [Statistics](../statistics.md) defines them. Lower is better.",
        [{"Recipe": line["recipe"], **_quality(line)} for line in result.summary],
    )
    yield Table(
        "Paired differences in generalisation",
        "From the same run: the first recipe less the second, by subject.",
        [
            {
                "Recipes": f"{test['first']} − {test['second']}",
                "Difference, mm": test["difference"],
                "95% interval": f"{test['low_95']:.3f} to {test['high_95']:.3f}",
                "p, paired t": test["p_paired_t"],
            }
            for test in result.comparisons
        ],
    )


def _quality(line: dict) -> dict[str, object]:
    low, high = line["generalisation_low_95"], line["generalisation_high_95"]
    return {
        "Generalisation, mm": line["generalisation_mm"],
        "95% interval": f"{low:.2f} to {high:.2f}",
        "Specificity, mm": line["specificity_mm"],
        "Variance, mm²": line["variance_mm2"],
        "Modes for 95%": line["modes_for_95_percent"],
        "Landmarks to label, mm": line["landmark_fit_mm"],
        "Seconds a fold": line["train_seconds"],
    }


def true_error() -> Table:
    phantoms, rows = [phantom(seed) for seed in range(16)], []
    cases = [it.case() for it in phantoms]
    found = {}
    for recipe in RECIPES:
        model = asmfw.train(cases, recipe, settings={"correspondence.landmarks": 2000})
        found[recipe] = [case.shape for case in model.training]
    true = [it.shape(2000) for it in phantoms]
    ideal = model_of(true)
    posings = {
        "posed by its surface": [reconstructions(ideal, it, np.array([0]))[0] for it in true],
        "posed by true landmarks": list(map(ideal.shape_model.truncated(0).fit, true)),
    }
    for name, means in posings.items():
        found[f"nearest points to the true mean, {name}"] = [
            it.with_points(asmfw.closest_points(*it.mesh, mean.points)[0])
            for it, mean in zip(true, means, strict=True)
        ]
    for name, shapes in found.items():
        errors = correspondence_error(phantoms, shapes)
        worst = float(np.percentile(errors, 95))
        rows.append({"Landmarks by": name, "Mean, mm": errors.mean(), "95th percentile": worst})
    return Table(
        "True error on phantoms",
        "16 warped copies of one kidney-sized template, at 1.5 mm, with 2000 landmarks. Each "
        "landmark is carried back through its case's known warp, and the error is its distance "
        "from its mean place over the cases. The warps slide and twist the surface along "
        "itself, which a label hardly shows. The last two rows do no non-rigid matching, but know "
        "the exact surfaces; the last also knows the best pose.",
        rows,
    )


def with_column(model: Model, values: list, subjects: list | None = None) -> Model:
    rows = zip(model.training, values, subjects or range(len(values)), strict=True)
    cases = (replace(it, subject=str(who), covariates={"x": str(x)}) for it, x, who in rows)
    changed = replace(model, training=tuple(cases))
    vars(changed)["alignment"] = model.alignment
    return changed


def error_rate(model: Model) -> Table:
    rng, trials, count, rows = np.random.default_rng(0), 1000, len(model.training), []
    doubled = model_of([case.shape for case in model.training[:20]] * 2)
    twice = [*range(20)] * 2
    designs = {
        "Two groups": lambda: with_column(model, rng.permutation(count) % 2),
        "A number": lambda: with_column(model, rng.normal(size=count)),
        "Two groups, 20 kidneys listed twice": lambda: with_column(
            doubled, rng.permutation(20)[twice] % 2, twice
        ),
    }
    for name, draw in designs.items():
        tests = (
            stats.effect_of(draw(), "x", permutations=199, random_state=n) for n in range(trials)
        )
        p = np.array([(it.p, it.p_corrected.min(), it.volume_p) for it in tests])
        rates = (f"{rate:.1%}" for rate in (p <= 0.05).mean(axis=0))
        rows.append(
            {"Covariate": name} | dict(zip(("Shape", "Any landmark", "Volume"), rates, strict=True))
        )
    return Table(
        "False findings of the permutation test",
        f"The healthy kidneys with random covariates: how often p ≤ 0.05 in {trials} trials of "
        "199 permutations. The target is 5%; chance alone gives 3.6% to 6.4% in 19 cells of 20.",
        rows,
    )


def bulge(model: Model) -> Table:
    mean, count = model.shape_model.mean, len(model.training)
    rng, rows = np.random.default_rng(0), []
    for height in (3, 6):
        found, misses = 0, []
        for trial in range(20):
            away = np.linalg.norm(mean.points - rng.choice(mean.points), axis=1)
            swelling, groups = height * np.exp(-0.5 * (away / 10) ** 2), rng.permutation(count) % 2
            cases = zip(model.training, groups, strict=True)
            planted = model_of([it.shape.displaced(group * swelling) for it, group in cases])
            effect = stats.effect_of(
                with_column(planted, groups), "x", permutations=999, random_state=trial
            )
            if effect.p_corrected[peak := effect.t.argmax()] <= 0.05:
                found, misses = found + 1, [*misses, away[peak]]
        rows.append(
            {
                "Height, mm": height,
                "Found": f"{found} of 20",
                "Peak to centre, median mm": float(np.median(misses)),
                "Largest": float(np.max(misses)),
            }
        )
    return Table(
        "A planted bulge",
        "A Gaussian swelling (σ = 10 mm) is added at a random place to the landmarks of a random "
        "half of the healthy kidneys. It is found if the largest t has a corrected p ≤ 0.05.",
        rows,
    )


def completion(model: Model) -> Table:
    shapes, rows = [case.shape for case in model.training], []
    trained = model_of(shapes[12:])
    for numbered in (True, False):
        errors, covered = [], []
        for shape in shapes[:12]:
            above = shape.points[:, 2] > shape.centroid[2]
            seen = np.flatnonzero(above)[::8]
            whole = stats.complete(
                trained, shape.points[seen], landmarks=seen if numbered else None
            )
            gaps = shape.distance_to(whole.mean.points)
            modes = whole.modes.reshape(len(gaps), 3, -1)
            spread = np.linalg.norm(np.einsum("lxm,lx->lm", modes, whole.mean.normals), axis=1)
            errors.append([gaps[above].mean(), gaps[~above].mean()])
            covered.append((gaps < 2 * spread)[~above].mean())
        seen_error, unseen_error = np.mean(errors, axis=0)
        rows.append(
            {
                "Landmark numbers": "known" if numbered else "unknown",
                "Seen half, mm": seen_error,
                "Unseen half, mm": unseen_error,
                "Unseen within 2 SD": f"{np.mean(covered):.0%}",
            }
        )
    return Table(
        "Completing half a kidney",
        "Twelve healthy kidneys, each from every eighth landmark of its upper half, by a model of "
        "the others. Distances are means from the completed landmarks to the true surface.",
        rows,
    )


def updating() -> Table:
    cases = Cohort.open(data("abdomen-ct/kidneys.csv"))
    dice: dict[str, list[float]] = {"Trained at once": [], "Updated": []}
    for train, test in ((cases[:20], cases[20:]), (cases[20:], cases[:20])):
        half = asmfw.train(train[:10], "spiegel-cssd")
        models = asmfw.train(train, "spiegel-cssd"), asmfw.update(half, train[10:])
        for scores, model in zip(dice.values(), models, strict=True):
            for case in (case for case in test if case.subject != "btcv_0008"):
                scores.append(asmfw.dice(model.segment_case(case).mask, case.read_label()))
    once, updated = map(np.mean, dice.values())
    row = {name: f"{np.mean(scores):.4f}" for name, scores in dice.items()}
    return Table(
        "An updated model",
        "Mean Dice of spiegel-cssd on abdomen-ct/kidneys.csv, in two folds of ten patients: "
        "trained on 20 kidneys, or on 10 and updated with the other 10. btcv_0008 is not scored.",
        [row | {"Difference": f"{updated - once:+.4f}", "Target": "within 0.005"}],
    )


def two_parts() -> Table:
    cases = [
        replace(case, id=case.subject, image=None, value="2+3", seed=None)
        for case in Cohort.open(data("abdomen-ct/kidneys.csv"))
        if not case.mirror
    ]
    (line,) = asmfw.evaluate(cases, "spiegel-cssd", settings={"parts": 2}, folds=2).summary
    return Table(
        "Both kidneys as one shape",
        f"spiegel-cssd with `parts=2` on the labels of all {len(cases)} abdominal scans, in two "
        "folds. The modes must also explain where each kidney lies relative to the other.",
        [_quality(line)],
    )


def cost() -> Table:
    rows = []
    for count in (40, 400):
        rng = np.random.default_rng(0)
        shapes = [phantom(n).shape(2000).displaced(rng.normal(0, 0.1, 2000)) for n in range(count)]
        model = with_column(model_of(shapes), np.arange(count) % 2)
        row: dict[str, object] = {"Cases": count}
        for function in (stats.generalisation, stats.specificity, stats.outliers, stats.effect_of):
            start = time.process_time()
            function(model, *["x"] * (function is stats.effect_of))
            row[f"`{function.__name__}`"] = time.process_time() - start
        rows.append(row)
    return Table("Time", "CPU seconds with the defaults, on phantoms of 2000 landmarks.", rows)


def model_of(shapes: list[Shape]) -> Model:
    cases = tuple(TrainingShape(str(n), str(n), shape) for n, shape in enumerate(shapes))
    return Model(LinearModel.from_shapes(asmfw.align(shapes)[0]), training=cases)
