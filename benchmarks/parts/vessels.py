"""The recipe vessel: aortas and venae cavae, crooked aortas and pasted sacs."""

import time
from dataclasses import replace

import numpy as np

import asmfw
from asmfw.evaluation.splits import make_splits
from benchmarks.aneurysms import bent, with_sac
from benchmarks.harness import Table, data

AORTA, VENA_CAVA = 8, 9


def patients(value):
    return [replace(it, value=value) for it in asmfw.Cohort.open(data("abdomen-ct/all.csv"))]


def trained(cases):
    start = time.process_time()
    return asmfw.train(cases, "vessel", workers=1), time.process_time() - start


def largest_piece(label):
    from scipy.ndimage import label as numbered

    pieces = numbered(label.array, np.ones((3, 3, 3)))[0]
    return asmfw.Volume(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax(), label.grid)


def score(model, case):
    scan, label = case.read_image(), case.read_label()
    start = time.process_time()
    result = model.segment(scan)
    row = {"id": case.id, "seconds": time.process_time() - start, "status": result.status}
    if result.patch is None:
        return row | {"dice": 0, "piece": 0, "error": np.inf}
    true = asmfw.trace_vessel(label, strict=False).measures["max_diameter_mm"]
    row["dice"], row["piece"] = (
        asmfw.dice(result.patch, it) for it in (label, largest_piece(label))
    )
    return row | {"error": abs(result.measures["max_diameter_mm"] - true)}


def line(name, rows, target):
    dice, piece, errors = ([it[key] for it in rows] for key in ("dice", "piece", "error"))
    return {
        "Scans": name,
        "Cases": len(rows),
        "Mean Dice": np.mean(dice),
        "Target": target,
        "Median": np.median(dice),
        "Worst": float(min(dice)),
        "Mean on the label's largest piece": np.mean(piece),
        "Widest diameter: median error, mm": np.median(errors),
        "Within 2 mm": int(np.less_equal(errors, 2).sum()),
        "Not ok": sum(it["status"] != "ok" for it in rows),
        "Ok, but under 0.80": sum(it["status"] == "ok" and it["dice"] < 0.8 for it in rows),
    }


def held_out(value, folds):
    splits = make_splits(asmfw.Cohort.open(patients(value)), folds=folds)
    models, seconds = zip(*(trained(list(it.train)) for it in splits), strict=True)
    pairs = zip(models, splits, strict=True)
    return [(model, case) for model, split in pairs for case in split.test], seconds


def sacs():
    rng = np.random.default_rng(0)
    cases = [
        [
            replace(with_sac(it, rng, thrombus=kind), id=f"{it.id}-{kind}", subject=it.id)
            for kind in (False, True)
        ]
        for it in patients(AORTA)
    ]
    models = [trained([it for pair in cases[1 - n :: 2] for it in pair])[0] for n in (0, 1)]
    clear, clotted = (
        [score(models[n % 2], it) for n, it in enumerate(own)] for own in zip(*cases, strict=True)
    )
    return Table(
        "Pasted sacs",
        "These are not real aneurysms. A sac 40 to 70 mm wide is painted over each scan's lower "
        "aorta, once with a clear lumen and once with thrombus of 40 HU. The label is the outer "
        "wall. Two folds: each model learns from both sacs of the ten other patients. The target "
        "for the widest diameter is 2 mm. With thrombus both targets are missed, and three `ok` "
        "diameters are off by 6 to 12 mm. Settings were chosen on one fold.",
        [line("Clear lumen", clear, "0.90"), line("With thrombus", clotted, "0.90")],
    )


def aortas():
    pairs, seconds = held_out(AORTA, 5)
    plain, rng = [score(*it) for it in pairs], np.random.default_rng(1)
    yield Table(
        "Aortas",
        "Five folds of `abdomen-ct/all.csv`, with no prompt. The recipe was developed on some of "
        "these patients. A bent scan has each slice moved sideways; no model saw one, or a pasted "
        "sac. The three targets are missed. In six labels the ascending aorta comes back into the "
        "scan as a second piece, which the recipe does not look for. In the other poor results "
        "it runs on past the label into an iliac artery, or stops in the one whole arch.",
        [
            line("As scanned", plain, "0.92"),
            *(
                line(
                    f"Bent by 35 mm, as {name}",
                    [score(m, bent(it, 35, n)) for m, it in pairs],
                    "0.90",
                )
                for n, name in ((1, "a C"), (2, "an S"))
            ),
            line(
                "With a pasted clear sac of 40 to 70 mm",
                [score(m, with_sac(it, rng, thrombus=False)) for m, it in pairs],
                "",
            ),
        ],
    )
    yield Table(
        "Speed",
        "Processor seconds on one thread, for the aortas above. Reading a scan's file is left out.",
        [
            {"Step": step, "Median": np.median(own), "Most": max(own), "Target": target}
            for step, own, target in (
                ("Training on 16 scans", seconds, "120"),
                ("One scan", [it["seconds"] for it in plain], "1"),
            )
        ],
    )


def venae_cavae():
    return Table(
        "Venae cavae",
        "Two folds, so each model learns from ten patients. The target is for five folds, which "
        "has not been measured. There is no prompt, and settings were chosen on one fold.",
        [line("As scanned", [score(*it) for it in held_out(VENA_CAVA, 2)[0]], "0.85")],
    )


def run():
    yield from aortas()
    yield sacs()
    yield venae_cavae()
