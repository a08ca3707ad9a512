"""The recipe anatomy on cardiac MR, beside a plain U-Net."""

import numpy as np

import asmfw
from asmfw.evaluation.summary import grouped
from benchmarks.anatomies import anatomy, beside_unet
from benchmarks.harness import Table, data

STRUCTURES = "rv=1,myocardium=2,lv=3"


def cohort(name):
    return asmfw.Cohort.open(data(f"heart-mr/{name}.csv"))


def ejection_fraction_error(outcome):
    """The left ventricle's, in points, on average."""
    errors = []
    for rows in grouped([it for it in outcome.rows if it["structure"] == "lv"], "subject").values():
        visits = {it["visit"]: it for it in rows}
        found, true = (
            visits["ES"].get(name, 0) / max(visits["ED"].get(name, 0), 1e-9)
            for name in ("volume_ml", "reference_ml")
        )
        errors.append(100 * abs(found - true))
    return float(np.mean(errors))


def run():
    test, unlabelled = cohort("test"), ("--unlabelled", data("heart-mr/train.csv"))
    rows, every_fifth = [], sorted({it.subject for it in test})[::5]
    for name, labelled, options, target in (
        ("7 patients", "seven", (), "0.885 in 5 min"),
        ("7, and 13 unlabelled", "seven", unlabelled, "0.90 in 10 min"),
        ("3, and 17 unlabelled", "three", unlabelled, "0.875 in 10 min"),
        ("20 patients", "train", (), "0.91 in 10 min"),
    ):
        further = [it for it in test if it.subject in every_fifth and labelled == "train"]
        found = anatomy(cohort(labelled), test, STRUCTURES, *options, further=further)
        error = {"Ejection fraction error": ejection_fraction_error(found)}
        rows.append(found.line(name, target) | error)
        print(rows[-1], flush=True)
    yield Table(
        "Accuracy",
        "`asmfw train` with its default effort and no prompt, scored on both phases of 50 other "
        "patients, none of whom was used in developing the method. Every structure of every scan "
        "counts. From 7 patients, the left ventricle's ejection fraction is to be within 4 points.",
        rows,
    )
    yield beside_unet("heart", (cohort("seven"), test, STRUCTURES), (0.6, 2.5))
