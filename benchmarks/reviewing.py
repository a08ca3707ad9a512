"""What the parts on `review` share: held-out results to correct."""

import os
import tempfile
from functools import cache
from pathlib import Path

import asmfw
from asmfw.evaluation.splits import make_splits
from benchmarks.harness import data

HEART = {"rv": 1, "myocardium": 2, "lv": 3}
HEART_PARTS = [asmfw.Structure(name, (value,)) for name, value in HEART.items()]
UNCALIBRATED = {"calibration_fits": 0}


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def kept(name):
    """A place for slow work, which outlasts the run if ASMFW_MODELS names a folder."""
    return Path(os.environ.get("ASMFW_MODELS") or _scratch().name, name)


def _segmented(name, splits, recipe, **options):
    """Each test case beside the file of its mask. No verdict is needed, so none is calibrated."""
    folder = kept(name)
    for train, test in splits:
        if not all((folder / f"{it.id}.nii.gz").exists() for it in test):
            model = asmfw.train(train, recipe, settings=UNCALIBRATED, workers=1, **options)
            for case in test:
                model.segment_case(case).save(folder / f"{case.id}.nii.gz")
    return [(case, folder / f"{case.id}.nii.gz") for _, test in splits for case in test]


def kidney_results():
    splits = make_splits(asmfw.Cohort.open(data("abdomen-ct/kidneys.csv")), folds=2)
    return _segmented("kidneys", [(it.train, it.test) for it in splits], "organ")


def heart_results():
    """Of twenty test patients, and of the training patients that the model did not see."""
    seven, train, test = (
        list(asmfw.Cohort.open(data(f"heart-mr/{it}.csv"))) for it in ("seven", "train", "test")
    )
    test = [it for n, it in enumerate(test) if n // 2 % 5 < 2]
    others = [it for it in train if it.subject not in {case.subject for case in seven}]
    splits = [(seven, [*test, *others])]
    results = _segmented("hearts", splits, "anatomy", structures=HEART, minutes=0.4)
    return results[: len(test)], results[len(test) :]
