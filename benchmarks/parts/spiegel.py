"""Spiegel's experiments, on the CT kidneys."""

from dataclasses import replace

import numpy as np

import asmfw
from asmfw.evaluation.scoring import Scorer
from asmfw.evaluation.splits import make_splits
from asmfw.evaluation.summary import column, grouped
from benchmarks.harness import ATROPHIC, JITTER, Table, data, timed

RECIPES = {"spiegel-mdl": 0.88, "spiegel-ssd": 0.91, "spiegel-cssd": 0.91}
PLAIN = {"calibration_fits": 0}


def cohort():
    return asmfw.Cohort.open(data("abdomen-ct/kidneys.csv"))


def usual(rows):
    return [row for row in rows if row["subject"] != ATROPHIC]


def means(rows):
    names = {
        "Dice": "dice",
        "Sensitivity": "sensitivity",
        "Differing voxels": "differing_voxels",
        "Iterations": "iterations",
    }
    return {title: column(rows, name).mean() for title, name in names.items()}


def five_folds():
    rows = asmfw.evaluate(cohort(), list(RECIPES), settings=PLAIN, seed_jitter=JITTER).cases
    lines = [
        {"Recipe": recipe, **means(usual(group)), "Paper's sensitivity": RECIPES[recipe]}
        | {
            "Atrophic pair, Dice": np.mean(
                [it["dice"] for it in group if it["subject"] == ATROPHIC]
            )
        }
        | {
            "Training, s": column(group, "train_seconds").mean(),
            "A search, s": np.median(column(group, "seconds")),
        }
        for (recipe,), group in grouped(rows, "recipe").items()
    ]
    return Table(
        "Five folds",
        "32 training kidneys a fold, with seeds scattered by 3.6, 2.0 and 4.1 mm. Targets: a "
        "Dice of 0.88 for CSSD and 0.87 for MDL. Iterations are summed over the levels; the "
        "paper allows 70 at each. It took 170 minutes for a model by registration, 16 to 20 "
        "hours by MDL, and under 30 s a search. Our scans have coarser voxels than the paper's, "
        "our labels leave out the sinus, and one model serves both sides.",
        lines,
    )


def training_sizes():
    split = make_splits(cohort(), folds=2)[0]
    result = asmfw.evaluate(
        split.train, list(RECIPES), settings=PLAIN, test=split.test, train_sizes=(7, 10, 15, 20)
    )
    groups = grouped(usual(result.cases), "recipe", "train_size")
    return Table(
        "Table 4: the number of training cases",
        "Ten patients' kidneys train and the other ten's are tested, with seeds at the "
        "centroids. With 20 cases the paper has a sensitivity of 0.88 for MDL and 0.91 for both "
        "registrations.",
        [
            {"Recipe": recipe, "Cases": size, **means(rows)}
            for (recipe, size), rows in groups.items()
        ],
    )


def scattered_seeds():
    split = make_splits(cohort(), folds=2)[0]
    rows, details = [], []
    for recipe in RECIPES:
        model, seconds = timed(asmfw.train, split.train, recipe, settings=PLAIN)
        for side, mirror in (("left", True), ("right", False)):
            cases = [
                replace(it, image=it.read_image())
                for it in split.test
                if it.mirror == mirror and it.subject != ATROPHIC
            ]
            scores = [[Scorer(model, JITTER, n)(case)[0][0] for n in range(13)] for case in cases]
            row = {"Recipe": recipe, "Side": side}
            for name in ("sensitivity", "dice"):
                values = np.array([column(it, name) for it in scores])
                row |= {
                    name.capitalize(): values.mean(),
                    f"SD of {name}": values.std(axis=1, ddof=1).mean(),
                }
            rows.append(row)
        depths = [hilum_depth(shape) for shape in model.alignment[0]]
        details.append(
            {
                "Recipe": recipe,
                "Mean shape, mm": hilum_depth(model.shape_model.mean),
                "Training shapes, mm": np.mean(depths),
                "Training, s": seconds,
            }
        )
    yield Table(
        "Tables 2 and 3: scattered seeds",
        "Thirteen seeds for each test kidney of the same split. The SD is over one kidney's "
        "seeds, averaged. The paper has a sensitivity of 0.95 ± 0.01 for left kidneys with CSSD.",
        rows,
    )
    yield Table(
        "Detail at the hilum",
        "The depth of a shape's deepest hollow below its convex hull. A mean shape keeps the "
        "hilum only as far as the landmarks there correspond. The paper finds that CSSD keeps "
        "most and MDL least.",
        details,
    )


def hilum_depth(shape):
    from scipy.spatial import ConvexHull

    planes = ConvexHull(shape.points).equations
    return float(-(shape.points @ planes[:, :3].T + planes[:, 3]).max(axis=1).min())


def references():
    split = make_splits(cohort(), folds=2)[0]
    rows = []
    for reference in (None, *(case.id for case in split.train[::4])):
        settings = PLAIN | {"correspondence.reference_case": reference}
        result = asmfw.evaluate(split.train, "spiegel-cssd", settings=settings, test=split.test)
        rows.append({"Reference": reference or "automatic", **means(usual(result.cases))})
    return Table(
        "Dependence on the reference",
        "spiegel-cssd on the same split, with every fourth training case as the reference.",
        rows,
    )


def run():
    yield five_folds()
    yield training_sizes()
    yield from scattered_seeds()
    yield references()
