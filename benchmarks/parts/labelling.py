"""`asmfw review`: the loop from no labels, by a simulated user."""

import tempfile
from dataclasses import replace

import numpy as np

import asmfw
from benchmarks import simulated_user
from benchmarks.harness import Table, data
from benchmarks.reviewing import UNCALIBRATED

_SCANS, _ROUNDS, _A_ROUND, _CLICKS, _HOPELESS = 12, 3, 2, 5, 0.7
_FIT = {"shape": "pca-gp", "optimizer": {"plugin": "probabilistic-fit", "evidence": 100}}
_FEW = {"examples": 12, "samples": 60_000}
_BRIEF = UNCALIBRATED | {
    "correspondence.landmarks": 400,
    "correspondence.iterations": 8,
    "initializers": [{"plugin": "auto", "batches": 4000}],
    "stages": [
        _FIT | {"resolution": "10%", "appearance": {"plugin": "profile-net", **_FEW}},
        _FIT | {"resolution": "5%", "plugin": "voxel-net", "band": 8, **_FEW},
    ],
}


def run():
    spleens = asmfw.Cohort.open(data("abdomen-ct/spleen.csv"))
    hearts = asmfw.Cohort.open(data("heart-mr/test.csv"), value=3)
    yield table("Spleens", list(spleens)[:_SCANS], dict.fromkeys(range(3), 2))
    found = table("The heart's left ventricle", list(hearts)[::8][:_SCANS], {2: 6})
    yield replace(found, method="The method is the same.")


def _finish(editor, truth, counts):
    """Draw a mask anew or correct it. Returns how many interactions that took."""
    if asmfw.dice(editor.mask(), truth) < _HOPELESS:
        editor.clear()
        for line in simulated_user.contours(truth, counts):
            editor.contour(line)
    else:
        for _ in range(_CLICKS):
            simulated_user.correct(editor, None, truth, drags=True)
    return len(editor.steps)


def _loop(cases, counts, is_suggested):
    truths = {it.id: it.read_label().trimmed() for it in cases}
    scans = [replace(it, label=None, value=None, seed=None) for it in cases]
    waiting, interactions = np.random.default_rng(0).permutation(list(truths)).tolist(), 0
    with tempfile.TemporaryDirectory() as folder, asmfw.Review(scans, folder) as review:
        review.prepare(workers=1)
        for _ in range(_ROUNDS):
            for id in review.suggested(_A_ROUND) if is_suggested else waiting[:_A_ROUND]:
                interactions += _finish(review.case(id), truths[id], counts)
                review.decide(id, "accepted")
                waiting.remove(id)
            review.learn("organ", settings=_BRIEF, workers=1)
            dice = {id: asmfw.dice(review.case(id).mask(), it) for id, it in truths.items()}
            yield {
                "Order": "suggested" if is_suggested else "random",
                "Accepted": len(truths) - len(waiting),
                "Interactions": interactions,
                "Mean Dice, all scans": np.mean(list(dice.values())),
                "Mean, untouched scans": np.mean([dice[id] for id in waiting]),
                "Median, untouched": np.median([dice[id] for id in waiting]),
            }


def table(title, cases, counts):
    return Table(
        title,
        f"{len(cases)} scans of as many patients, with no label and no seed. In each round the "
        f"simulated user finishes {_A_ROUND} scans, accepts them, and learns. They draw six "
        f"contours where the Dice is under {_HOPELESS}, and otherwise drag the outline up to "
        f"{_CLICKS} times. To keep this short, the recipe is `organ` with a small share of its "
        "training and no calibration, so the suggestions have no predicted Dice to use. There is "
        "one run of each order, which is too few to rank them.",
        [row for is_suggested in (True, False) for row in _loop(cases, counts, is_suggested)],
    )
