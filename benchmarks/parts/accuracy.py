"""The recipes organ and tube: accuracy, trust and corrections."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np

import asmfw
from asmfw.evaluation.scoring import Scorer
from asmfw.evaluation.splits import make_splits
from asmfw.evaluation.summary import summarise
from asmfw_datasets.tubes import aneurysm
from benchmarks import trials
from benchmarks.harness import ATROPHIC, JITTER, Table, data

CLICKS = 8


def each(function, items):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))


@cache
def held_out(manifest, recipe, test=None, size=None):
    """Every test case beside a model that never saw its subject, on the splits of `evaluate`."""
    cohort = asmfw.Cohort.open(data(manifest))
    splits = make_splits(
        cohort, test=test and asmfw.Cohort.open(data(test)), train_sizes=[size] if size else ()
    )
    # With few cases most of a cohort is untouched by one model, so that one is tested on them all.
    if size:
        used = {case.subject for case in splits[0].train}
        rest = [case for case in cohort if case.subject not in used]
        splits = [replace(splits[0], test=rest)]
    models = (
        each(lambda split: asmfw.train(split.train, recipe, workers=1), splits)
        if len(splits) > 1
        else [asmfw.train(splits[0].train, recipe)]
    )
    return [
        (model, case) for model, split in zip(models, splits, strict=True) for case in split.test
    ]


def scored(pairs, jitter=None, **changes):
    def score(pair):
        model, case = pair
        return Scorer(model, jitter)(replace(case, **changes))[0] | {"subject": case.subject}

    return each(score, pairs)


def line(name, rows, target=""):
    (summary,) = summarise([row | {"recipe": name, "train_size": "all"} for row in rows])
    return {
        "Recipe and data": name,
        "Cases": len(rows),
        "Mean Dice": summary["dice"],
        "Target": target,
        "Worst": summary["dice_worst"],
        "Mean distance, mm": summary["mean_distance_mm"],
        "Volume bias, %": summary["volume_error_percent"],
        "Absolute volume error, %": summary["absolute_volume_error_percent"],
        "Not ok": summary["flagged"],
        "Ok, but under 0.80": sum(row["status"] == "ok" and row["dice"] < 0.8 for row in rows),
    }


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
        line("tube, aortas", scored(held_out("abdomen-ct/aorta.csv", "tube")), "0.93"),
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
        "The volume targets, for kidneys and aortas, are a bias within 2% and an absolute error "
        "within 5%. The recipes were developed on two-fold splits of the same CT scans and on "
        "the first 60 test hippocampi, so only the last 60 are wholly unseen. A small 3D U-Net, "
        "which is not run here, is reported to reach 0.926 on other kidneys after 20 minutes on "
        "two cores, and 0.899 on hippocampi after 15.",
        rows,
    )


def trust():
    def tried(numbered):
        number, (model, case) = numbered
        label, rng = case.read_label(), np.random.default_rng(number)
        results = [model.segment_case(it) for it in [case, *trials.spoilt(case, rng)]]
        return [
            (trials.overlap(it, label), it.measures["quality"], it.status != "ok") for it in results
        ]

    dice, quality, flagged = np.concatenate(each(tried, enumerate(kidneys()))).T
    groups = {
        "Dice under 0.80": (dice < 0.8, "at least 0.9"),
        "0.80 to 0.92": ((dice >= 0.8) & (dice <= 0.92), ""),
        "over 0.92": (dice > 0.92, "at most 0.1"),
    }
    return Table(
        "Trust",
        "Each held-out kidney, the atrophic ones too: as it is, with its seed 25 and 45 mm off, "
        "with its seed in the spleen, and with its top third cut from the scan.",
        [
            {
                "Results": name,
                "Count": int(chosen.sum()),
                "Share flagged": flagged[chosen].mean(),
                "Target": target,
                "Mean Dice": dice[chosen].mean(),
                "Mean predicted": quality[chosen].mean(),
            }
            for name, (chosen, target) in groups.items()
        ],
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


def growth():
    model = asmfw.train([aneurysm(seed) for seed in range(16)], "tube")
    largest = max(
        it.shape.topology.measures(it.shape.points)["max_diameter_mm"] for it in model.training
    )
    rows = []
    for base in (0.0, 0.4):
        # The second scan's sac is a tenth wider than the first's.
        sizes = (base, 1.1 * (1 + base) - 1)
        before, after = (
            scored([(model, aneurysm(seed, growth=size)) for seed in range(100, 108)])
            for size in sizes
        )
        grown = np.array(
            [
                100 * (b["max_diameter_mm"] / a["max_diameter_mm"] - 1)
                for a, b in zip(before, after, strict=True)
            ]
        )
        diameters = np.array(
            [row["max_diameter_mm"] - row["max_diameter_error_mm"] for row in after]
        )
        rows.append(
            {
                "Sacs": f"{diameters.min():.0f} to {diameters.max():.0f} mm",
                "Beyond training": int((diameters > largest).sum()),
                "Mean Dice": np.mean([row["dice"] for row in before + after]),
                "Diameter error, mm": np.mean(
                    [abs(row["max_diameter_error_mm"]) for row in before + after]
                ),
                "Measured growth, %": grown.mean(),
                "Least": grown.min(),
                "Most": grown.max(),
            }
        )
    return Table(
        "Growth of an aneurysm, on phantoms",
        f"tube is trained on 16 phantoms, whose largest sac is {largest:.0f} mm. Eight others are "
        "segmented before and after their sacs grow 10% wider. The target is 8 to 12%.",
        rows,
    )


def run():
    for table in (accuracy, trust, absence, uncertainty, corrections, growth):
        yield table()
