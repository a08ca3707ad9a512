"""`asmfw review`: clicks and first labels, by a simulated user."""

import numpy as np

import asmfw
from asmfw import io
from benchmarks import simulated_user
from benchmarks.harness import ATROPHIC, Table, data
from benchmarks.reviewing import HEART_PARTS, heart_results, kidney_results

_CLICKS, _WORST, _HARM = 5, 10, 0.01


def run():
    yield clicks()
    yield first_labels()


def _worst(results, structures):
    """Each with its labels, and the name and the truth of one structure."""
    found = []
    for case, path in results:
        labels = io.read_volume(path).trimmed()
        for it in structures or [None]:
            truth = it.within(io.read_volume(case.label)) if it else case.read_label().trimmed()
            dice = asmfw.dice(it.within(labels) if it else labels, truth)
            found.append((dice, case, labels, it and it.name, truth))
    return [it[1:] for it in sorted(found, key=lambda it: it[0])[:_WORST]]


def _course(editor, name, truth, drags):
    dice = [asmfw.dice(editor.mask(name), truth)]
    for _ in range(_CLICKS):
        simulated_user.correct(editor, name, truth, drags=drags)
        dice.append(asmfw.dice(editor.mask(name), truth))
    return dice


def clicks():
    kidneys = [it for it in kidney_results() if it[0].subject != ATROPHIC]
    rows = []
    for organ, results, parts in (
        ("Kidneys", kidneys, ()),
        ("Hearts", heart_results()[0], HEART_PARTS),
    ):
        worst = [(case.read_image(), *rest) for case, *rest in _worst(results, parts)]
        for tool, drags in ("clicks", False), ("drags", True):
            dice = np.array(
                [
                    _course(asmfw.Editor(scan, labels, parts), name, truth, drags)
                    for scan, labels, name, truth in worst
                ]
            )
            means, changes = dice.mean(axis=0), np.diff(dice)
            removed = (means[-1] - means[0]) / (1 - means[0])
            rows.append(
                {
                    "The ten worst": f"{organ}, {tool}",
                    "Dice before": means[0],
                    "After one": means[1],
                    "After five": means[-1],
                    "Error removed, %": 100 * removed,
                    "Median case, %": 100 * np.median(changes.sum(axis=1) / (1 - dice[:, 0])),
                    f"Losses over {_HARM}": f"{(changes < -_HARM).sum()} of {changes.size}",
                    "Worst click": f"{changes.min():+.3f}",
                    "A third": "met" if removed >= 1 / 3 else "missed",
                }
            )
    return Table(
        "Five clicks",
        "The targets: remove a third of the Dice error, with no click that makes a mask "
        "clearly worse. The simulated user knows the label, and goes to the thickest error. They "
        "click the true boundary there, or drag the outline to it, or remove a piece of a slice "
        "that should not be there. They never undo, and pass over errors under two voxels thick. "
        "The kidneys are the worst of 38 from `organ` in two folds, with the atrophic pair left "
        "out. The hearts are the worst structures in 40 scans of 20 test patients, from `anatomy` "
        "trained on seven with `--minutes 0.4`, which is well under its default effort. The "
        "method was developed on other kidneys of the same run, and on other patients' hearts.",
        rows,
    )


def first_labels():
    rows = []
    for organ in ("kidneys", "spleen"):
        scores = {"Two in each plane": [], "Six axial": []}
        for case in asmfw.Cohort.open(data(f"abdomen-ct/{organ}.csv")):
            scan, truth = case.read_image(), case.read_label().trimmed()
            plans = dict.fromkeys(range(3), 2), {truth.grid.slice_axis: 6}
            for dice, counts in zip(scores.values(), plans, strict=True):
                editor = asmfw.Editor(scan)
                for line in simulated_user.contours(truth, counts):
                    editor.contour(line)
                dice.append(asmfw.dice(editor.mask(), truth))
        rows += [
            {"Organ": organ, "Contours": plan, "Cases": len(dice), "Mean Dice": np.mean(dice)}
            | {"Worst": min(dice), "Under 0.92": sum(it < 0.92 for it in dice)}
            | {"Target": "met" if np.mean(dice) >= 0.92 else "missed"}
            for plan, dice in scores.items()
        ]
    return Table(
        "A first label from six contours",
        "There is no model, and the target is a Dice of 0.92. The simulated user traces the "
        "label's largest outline exactly, on evenly spread slices, so a person's hand will do "
        "less well. Every case counts, the atrophic kidneys too. The interpolation was developed "
        "on these scans.",
        rows,
    )
