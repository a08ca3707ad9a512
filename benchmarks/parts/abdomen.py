"""The recipe anatomy on 13 abdominal structures in CT."""

import os

import numpy as np

import asmfw
from asmfw.evaluation.splits import make_splits
from benchmarks.anatomies import Outcome, anatomy, beside_unet, networks
from benchmarks.harness import Table, data
from benchmarks.unet import PlainUNet

STRUCTURES = (
    "spleen=1,right kidney=2,left kidney=3,gallbladder=4,oesophagus=5,liver=6,stomach=7,aorta=8,"
    "vena cava=9,portal and splenic veins=10,pancreas=11,right adrenal=12,left adrenal=13"
)


def pooled(outcomes):
    rows = [row for it in outcomes for row in it.rows]
    costs = {name: max(it.costs[name] for it in outcomes) for name in outcomes[0].costs}
    return Outcome(rows, float(np.mean([it.minutes for it in outcomes])), costs)


def run():
    splits = make_splits(asmfw.Cohort.open(data("abdomen-ct/all.csv")))
    splits = splits[: int(os.environ.get("ASMFW_FOLDS", 5))]
    found = pooled([anatomy(it.train, it.test, STRUCTURES) for it in splits])
    tested = ", ".join(case.id for it in splits for case in it.test)
    yield Table(
        "Accuracy",
        f"{len(splits)} of the 5 folds, each trained on 16 scans with the default effort. Scored "
        f"on {tested}. The method was developed on another split of the same 20 scans. A "
        "structure that a patient lacks counts, as 0, only if it is found. The target for the "
        "kidneys, the liver and the spleen is 0.945 each.",
        [{"": key, "anatomy": it} for key, it in found.line("", "0.80 in 15 min").items()][1:],
    )
    yield beside_unet("abdomen", (splits[0].train, splits[0].test, STRUCTURES), (1, 4))
    kidneys = "right kidney=2,left kidney=3"
    both = pooled([networks(PlainUNet(minutes=1), it.train, it.test, kidneys) for it in splits])
    yield Table("Kidneys alone", "On the same folds, for `organ`.", [both.line("plain U-Net")])
