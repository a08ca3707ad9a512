"""Models that never saw their test cases, and those cases' scores."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import asmfw
from asmfw.evaluation.scoring import Scorer
from asmfw.evaluation.splits import make_splits
from asmfw.evaluation.summary import summarise
from benchmarks.harness import data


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
        return Scorer(model, jitter)(replace(case, **changes))[0][0] | {"subject": case.subject}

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
