"""The recipe organ: accuracy, absence and corrections."""

from dataclasses import replace

import numpy as np

import asmfw
from benchmarks import trials
from benchmarks.harness import ATROPHIC, JITTER, Table
from benchmarks.held_out import each, held_out, line, scored

CLICKS = 8


def kidneys():
    return held_out("abdomen-ct/kidneys.csv", "organ")


def accuracy():
    def usual(rows):
        return [row for row in rows if row["subject"] != ATROPHIC]

    seeded, spleens = scored(kidneys(), JITTER), held_out("abdomen-ct/spleen.csv", "organ")
    few_spleens = held_out("abdomen-ct/spleen.csv", "organ", size=5)
    hippocampi = scored(held_out("hippocampus-mr/train.csv", "organ", "hippocampus-mr/test.csv"))
    rows = [
        line("organ, kidneys, scattered seeds", usual(seeded), "0.94"),
        line("organ, kidneys, no seed", usual(scored(kidneys(), seed=None)), "within 0.01"),
        line(
            "organ, the two atrophic kidneys", [row for row in seeded if row["subject"] == ATROPHIC]
        ),
        line("organ, spleens", scored(spleens), "0.93"),
        line("organ, spleens, no seed", scored(spleens, seed=None)),
        line("organ, hippocampi, no seed", hippocampi, "0.90"),
        line("of which the last 60", hippocampi[60:]),
        line(
            "organ, hippocampi, 5 training cases",
            scored(held_out("hippocampus-mr/train.csv", "organ", size=5)),
            "0.86",
        ),
        line("organ, spleens, 5 training cases", scored(few_spleens), "0.86"),
        line("the same, no seed", scored(few_spleens, seed=None)),
    ]
    return Table(
        "Accuracy",
        "Five folds by subject; hippocampi train on 40 and test on 120. Kidney seeds are "
        "scattered by 3.6, 2.0 and 4.1 mm, and the atrophic pair is trained on but shown apart. "
        "The volume targets, for kidneys, are a bias within 2% and an absolute error "
        "within 5%. The recipe was developed on other splits of the same CT scans and on "
        "the first 60 test hippocampi, so only the last 60 are wholly unseen. A small 3D U-Net, "
        "which is not run here, is reported to reach 0.926 on other kidneys after 20 minutes on "
        "two cores, and 0.899 on hippocampi after 15.",
        rows,
    )


def absence():
    kinds = {
        "The slices above the kidney, or below it": trials.without_structure,
        "The kidney painted out": lambda it: [trials.painted_out(it, np.random.default_rng(0))],
        "Its top third cut off": lambda it: [replace(trials.cut_short(it), seed=None)],
    }
    rows = []
    for name, spoil in kinds.items():
        tried = [(model, it) for model, case in kidneys() for it in spoil(case)]
        statuses = each(lambda pair: pair[0].segment_case(pair[1]).status, tried)
        rows.append({"Scans": name} | {it: statuses.count(it) for it in ("absent", "review", "ok")})
    return Table(
        "Absence",
        "Made from each held-out kidney's scan, and given no seed. The first two kinds should be "
        "`absent`, and the last should get `review`.",
        rows,
    )


def uncertainty():
    def measured(pair):
        model, case = pair
        result, label = model.segment_case(case), case.read_label()
        misses = asmfw.isosurface(asmfw.smooth_field(label)).distance_to(result.shape.points)
        return np.c_[result.uncertainty, misses] if trials.overlap(result, label) > 0.8 else None

    misses = np.concatenate([it for it in each(measured, kidneys()) if it is not None])
    fifths = np.array_split(misses[np.argsort(misses[:, 0])], 5)
    return Table(
        "Uncertainty",
        "The landmarks of the held-out kidneys that were found, in fifths by their predicted "
        "distance from the label.",
        [
            {"Fifth": n + 1, "Predicted, mm": it[:, 0].mean(), "Measured, mm": it[:, 1].mean()}
            for n, it in enumerate(fifths)
        ],
    )


def corrections():
    pairs = [pair for pair in kidneys() if pair[1].subject != ATROPHIC]
    worst = np.argsort([row["dice"] for row in scored(pairs)])[:10]
    scores = np.array(each(lambda row: trials.corrected(*pairs[row], CLICKS), worst))
    return Table(
        "Corrections",
        "The ten worst held-out kidneys, the atrophic ones aside. Clicks are simulated from the "
        "label: each is where the true boundary lies furthest from the mask.",
        [{"Clicks": n, "Mean Dice": it.mean(), "Worst": it.min()} for n, it in enumerate(scores.T)],
    )


def run():
    for table in (accuracy, absence, uncertainty, corrections):
        yield table()
