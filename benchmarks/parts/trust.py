"""Whether `ok` means right."""

import time
from unittest.mock import patch

import asmfw
from asmfw.evaluation.splits import make_splits
from asmfw_plugins.quality.calibrated import Calibrated
from benchmarks import clinic, trusting
from benchmarks.anatomies import trained
from benchmarks.auditing import audited
from benchmarks.harness import Table, data
from benchmarks.parts import abdomen, heart
from benchmarks.unet import PlainUNet

ALTERED, SCORED = 7, 20  # Scans.
ABDOMEN_MINUTES, UNET_MINUTES = 4, 2.5


def cohort(name):
    return list(asmfw.Cohort.open(data(name)))


def thirds(name):
    cases = cohort(name)
    tested = sorted({it.subject for it in cases})[::3]
    return [[it for it in cases if (it.subject in tested) == side] for side in (False, True)]


def first_fold(name):
    split = make_splits(asmfw.Cohort.open(data(name)))[0]
    return list(split.train), list(split.test)


TASKS = {
    "kidney": lambda: (*thirds("abdomen-ct/kidneys.csv"), {"recipe": "organ"}),
    "aorta": lambda: (*thirds("abdomen-ct/aorta.csv"), {"recipe": "tube"}),
    "heart": lambda: (
        cohort("heart-mr/seven.csv"),
        cohort("heart-mr/test.csv"),
        {"structures": heart.STRUCTURES},
    ),
    "hippocampus": lambda: (
        cohort("hippocampus-mr/train.csv"),
        cohort("hippocampus-mr/test.csv")[40:],
        {"structures": "anterior=1,posterior=2"},
    ),
    "13 organs": lambda: (
        *first_fold("abdomen-ct/all.csv"),
        {"structures": abdomen.STRUCTURES, "minutes": ABDOMEN_MINUTES},
    ),
}


def spread(cases, count):
    return cases[:: max(len(cases) // count, 1)][:count]


def cost(model, cases):
    """The estimate's CPU time, over that of all else in reading and segmenting a scan."""
    judge, spent = Calibrated.judge, []

    def timed(*arguments):
        start = time.process_time()
        verdict = judge(*arguments)
        spent.append(time.process_time() - start)
        return verdict

    with patch.object(Calibrated, "judge", timed):
        start = time.process_time()
        for case in cases:
            model.segment_case(case)
    return sum(spent) / (time.process_time() - start - sum(spent))


def measured(task):
    train, test, options = TASKS[task]()
    with trusting.lessons() as seen:
        model = asmfw.train(train, workers=1, **options)
    few, some = spread(test, ALTERED), spread(test, SCORED)
    rows = trusting.segmented(model, seen, test, (None,))
    rows += trusting.segmented(model, seen, few, list(clinic.ALTERATIONS))
    rows += trusting.scored(model, some, trusting.damaging(model), "damaged")
    if task == "heart":
        unet = trained(PlainUNet(minutes=UNET_MINUTES), train, heart.STRUCTURES)
        rows += trusting.scored(model, some, lambda case, *_: unet.segment_case(case).mask, "U-Net")
    return {"rows": rows, "audit": audited(model, train), "cost": cost(model, few)}


def run():
    found = {task: measured(task) for task in TASKS}
    altered = [it.__name__ for it in clinic.ALTERATIONS]

    def of(task, kinds):
        return [it for it in found[task]["rows"] if it["kind"] in kinds]

    def lines(*kinds):
        tasks = [it for it in found if of(it, kinds)]
        return [{"": it, **trusting.summary(of(it, kinds))} for it in tasks]

    yield Table(
        "Scans as they are",
        "A result is *bad* if its Dice is under 0.80 or its volume is over 20% off. For a "
        "structure whose usual Dice is under 0.84, both limits are 1.25 times its usual loss. Each "
        "structure of each scan counts. The targets are that at most a tenth of the bad results "
        "are `ok`, at most 15% of the good ones are flagged, the predicted and the true Dice have "
        "a rank correlation of 0.8, and the 90% intervals cover 85 to 95%. The cost is the "
        "estimate's time over the rest of a case's, with a target of 0.25.\n\n"
        "Kidneys (`organ`, no seed) and aortas (`tube`) train on 13 patients and are tested on 7. "
        "The heart trains on 7 patients and is tested on 50, the hippocampus on 40 and 80, and "
        f"the 13 organs on 16 and 4, with `--minutes {ABDOMEN_MINUTES}`. The method was developed "
        "with other test patients, but among the same 20 CTs.",
        [it | {"Cost": found[it[""]]["cost"]} for it in lines(trusting.NATURAL)],
    )
    yield Table(
        "Altered scans",
        f"Up to {ALTERED} test scans of each task were altered in each of these ways, by code that "
        "calibration does not share. The most similar kind was left out of the calibration each "
        "time. A cell has the bad results that were `ok`, of all the bad ones, and then the mean "
        "Dice. With a halved slice spacing, every volume is wrong. The lesion is a pasted, darker "
        "ball that the label includes.",
        [
            {"": kind.replace("_", " ")}
            | {
                task: "{Bad, yet ok}; {Mean Dice:.2f}".format(**trusting.summary(of(task, [kind])))
                for task in found
            }
            for kind in altered
        ]
        + [{"": "all"} | {it[""]: it["Bad, yet ok"] for it in lines(*altered)}],
    )
    yield Table(
        "Masks made elsewhere",
        f"`score` on up to {SCORED} test scans' labels, made to leak, shrink, grow or move, and on "
        "the masks of a plain U-Net. The formula for these scores was revised after a first "
        "run on the same scans.",
        [it | {"": f"{it['']}, {kind}"} for kind in ("damaged", "U-Net") for it in lines(kind)],
    )
    yield Table(
        "One wrong label among ten",
        "How often it is named, with a target of nine in ten; and the names in ten right labels, "
        "with a target of under one. The models were not trained again: the right label "
        "stands in for the model's own result, which flatters a network that learns a wrong one.",
        [{"": task, **it["audit"]} for task, it in found.items()],
    )
