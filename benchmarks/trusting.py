"""Whether `ok` means right: held-out scans, as they are and altered, beside the truth."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from scipy.stats import spearmanr

import asmfw
from asmfw import Volume
from asmfw.cohort.structures import read_masks
from asmfw.geometry.overlap import painted, values_on
from asmfw.model.model import CompositeModel
from asmfw_plugins.quality.calibrated import Calibrated
from benchmarks import clinic

NATURAL = "unaltered"


@contextmanager
def lessons():
    """Gives a list of what each calibration in this process learned from, and its state."""
    seen, fit = [], Calibrated.fit

    def recording(self, labels, fits):
        seen.append((labels, fits, fit(self, labels, fits)))
        return seen[-1][2]

    with patch.object(Calibrated, "fit", recording):
        yield seen


def without(model, seen, kind):
    """The model, calibrated again without one kind of alteration."""

    def again(state):
        labels, fits, _ = next(it for it in seen if np.array_equal(it[2]["greys"], state["greys"]))
        return {**state, **Calibrated().fit(labels, [it for it in fits if it.provoked != kind])}

    if isinstance(model, CompositeModel):
        states = {name: again(it) for name, it in model.contents.calibrations.items()}
        return CompositeModel(replace(model.contents, calibrations=states))
    return replace(model, calibration=again(model.calibration))


def row(model, name, result, truth, kind, *, stretch=1):
    """Bad is by the cohort's standard: under 0.80, or well under a usual Dice below that."""
    usual = 1 - np.median(model.out_of_fold_dice.get(name, [1]))
    volume = stretch * truth.millilitres
    dice = 0.0 if result.patch is None else asmfw.dice(result.patch, truth)
    error = abs(result.measures.get("volume_ml", 0) / volume - 1)
    return dict(result.measures) | {
        "structure": name,
        "kind": kind,
        "status": result.status,
        "message": result.message,
        "dice": dice,
        "true_ml": volume,
        "is_bad": 1 - dice > max(0.2, 1.25 * usual) or error > max(0.2, 1.25 * usual),
        "is_bad_outright": dice < 0.8 or error > 0.2,
    }


def each_structure(model, result):
    return {it.name: result[it.name] if result.members else result for it in model.structures}


def _truths(model, case, grid):
    masks = dict(zip(model.structures, read_masks(case, model.structures)[0], strict=True))
    return values_on(painted({it.values[0]: mask for it, mask in masks.items()}), grid)


def segmented(model, seen, cases, alterations=(None, *clinic.ALTERATIONS)):
    """With no prompt but a tube's two ends. An alteration's like is left out of the calibration."""
    models = {
        it: without(model, seen, clinic.ALTERATIONS[it]) if it else model for it in alterations
    }
    rows = []
    for number, case in enumerate(cases):
        scan, rng = case.read_image(), np.random.default_rng(number)
        labels = _truths(model, case, scan.grid)
        present = [it for it in model.structures if it.within(labels).array.any()]
        for alter in alterations:
            aim = present[rng.integers(len(present))]
            image, truth = alter(scan, labels, aim.within(labels), rng) if alter else (scan, labels)
            motion = image.grid.affine @ scan.grid.inverse
            contours = [asmfw.transform(motion, it) for it in case.read_prompt().contours]
            result = models[alter].segment(image, contours=contours or None, mirror=case.mirror)
            own, kind = each_structure(model, result), alter.__name__ if alter else NATURAL
            stretch = 2 if alter is clinic.halved_spacing else 1
            rows += [
                row(model, it.name, own[it.name], it.within(truth), kind, stretch=stretch)
                | {"id": case.id}
                for it in present
            ]
    return rows


def scored(model, cases, make, kind):
    """`make(case, scan, labels, rng)` gives the label map that is judged."""
    rows = []
    for number, case in enumerate(cases):
        scan = case.read_image()
        labels = _truths(model, case, scan.grid)
        given = make(case, scan, labels, np.random.default_rng(number))
        own = each_structure(model, model.score(scan, given, mirror=case.mirror))
        truths = {it.name: it.within(labels) for it in model.structures}
        rows += [row(model, n, own[n], it, kind) for n, it in truths.items() if it.array.any()]
    return rows


def damaging(model):
    def make(case, scan, labels, rng):
        masks = {it.values[0]: it.within(labels) for it in model.structures}
        masks = {value: clinic.damaged(it, rng) for value, it in masks.items() if it.array.any()}
        block = painted(masks)
        return Volume(block.array, block.grid)

    return make


def _of(chosen):
    return f"{sum(chosen)} of {len(chosen)}"


def summary(rows):
    known = [it for it in rows if "quality_low" in it]
    predicted, true = ([it[key] for it in known] for key in ("quality", "dice"))

    def covered(low, value, high):
        return f"{np.mean([it[low] <= it[value] <= it[high] for it in known if low in it]):.0%}"

    return {
        "Mean Dice": float(np.mean([it["dice"] for it in rows])),
        "Bad, yet ok": _of([it["status"] == "ok" for it in rows if it["is_bad"]]),
        "Under 0.80 or 20% off, yet ok": _of(
            [it["status"] == "ok" for it in rows if it["is_bad_outright"]]
        ),
        "Good, yet flagged": _of([it["status"] != "ok" for it in rows if not it["is_bad"]]),
        "Rank correlation": float(spearmanr(predicted, true).statistic) if known[2:] else "",
        "Dice covered": covered("quality_low", "dice", "quality_high") if known else "",
        "Volume covered": covered("volume_low_ml", "true_ml", "volume_high_ml") if known else "",
    }
