"""Checks for quality estimators. Good fits have a Dice over 0.9, and bad ones under 0.7."""

from dataclasses import replace

import numpy as np

from asmfw.geometry import overlap
from asmfw.geometry.volume import Volume
from asmfw.plugin.values import Fit, Verdict
from asmfw_datasets.phantoms import Phantom, rigid
from asmfw_specs.checks import difference, rms
from asmfw_specs.trials.training import QualityTrial


def _good_and_bad(trial: QualityTrial) -> tuple[list[Verdict], list[Verdict]]:
    good = [verdict for verdict, dice, _ in trial.judged if dice > 0.9]
    return good, [verdict for verdict, dice, _ in trial.judged if dice < 0.7]


def moved(trial: QualityTrial) -> float:
    """The largest difference in a verdict when the scan has another origin and voxel order."""
    motion = rigid(np.zeros(3), np.array([-310.4, 250.7, -1200.2]))
    other = trial.result_with(lambda case: case.transformed(motion).reordered((2, 0, 1), (0,)))
    return difference(trial.result, other)


def false_alarms(trial: QualityTrial) -> float:
    """The share of good fits that get a reason for review."""
    return float(np.mean([bool(it.reasons) for it in _good_and_bad(trial)[0]]))


def missed_failures(trial: QualityTrial) -> float:
    """The share of bad fits that get no reason for review."""
    return float(np.mean([not it.reasons for it in _good_and_bad(trial)[1]]))


def usual_score(trial: QualityTrial) -> float:
    """The median score of the good fits."""
    return float(np.median([it.score for it in _good_and_bad(trial)[0]]))


def misranked(trial: QualityTrial) -> float:
    """The share of the pairs of a good fit and a bad one in which the bad one scores higher."""
    good, bad = ([it.score for it in some] for some in _good_and_bad(trial))
    return float(np.less.outer(good, bad).mean())


def dice_error(trial: QualityTrial) -> float | None:
    """The RMS error of the predicted Dice, if there is one. Any Dice under 0.8 is a failure, and
    counts as 0.8. A constant's error is 0.08."""
    pairs = [(it.dice, dice) for it, dice, _ in trial.judged if it.dice is not None]
    return rms(np.diff(np.maximum(pairs, 0.8))) if pairs else None


def coverage(trial: QualityTrial) -> float | None:
    """The share of intervals, if there are any, that hold both the true and the predicted Dice."""
    held = [
        it.interval[0] <= min(values) and max(values) <= it.interval[1]
        for it, dice, _ in trial.judged
        if it.interval and (values := (dice, dice if it.dice is None else it.dice))
    ]
    return float(np.mean(held)) if held else None


def interval_width(trial: QualityTrial) -> float | None:
    """The mean width of the good fits' intervals, if there are any."""
    widths = [np.ptp(it.interval) for it in _good_and_bad(trial)[0] if it.interval]
    return float(np.mean(widths)) if widths else None


def uncertainty_ratio(trial: QualityTrial) -> float | None:
    """The good fits' mean uncertainty, if there is one, over their landmarks' mean miss."""
    good = [(it.uncertainty, misses) for it, dice, misses in trial.judged if dice > 0.9]
    given = np.array([(expected, true) for expected, true in good if expected is not None])
    return given[:, 0].mean() / given[:, 1].mean() if len(given) else None


def awkward_inputs(trial: QualityTrial) -> float:
    """Learns without calibration fits and from two, and judges fits without a probability and
    with an empty mask. Gives 0 or raises."""
    (labels, fits), fit = trial.calibration, trial.task[0]
    empty = replace(fit, mask=Volume(np.zeros_like(fit.mask.array), fit.mask.grid).trimmed())
    for few in ([], [fits[0], fits[5]]):
        state = trial.checked(trial.plugin.fit(labels[:2], few))
        trial.apply(state, [fit, empty])
    plain = replace(trial, training=trial.training[:2], voxelwise=False)
    plain.apply(plain.state, plain.task)
    return 0


def unflagged(trial: QualityTrial, *, gain: float = 1.0, cut: bool = False) -> float:
    """1 if a good fit gets no reason when its greys are multiplied, or the scan ends within it."""
    image = Volume(gain * trial.test.image.array, trial.test.image.grid)
    if cut:
        image = image.crop((slice(image.grid.shape[0] * 2 // 3), slice(None), slice(None)))
    fit = replace(trial.task_from(replace(trial.test, image=image))[0], grey_invariant=False)
    wanted = "edge of the scan" if cut else "grey values"
    return not any(wanted in reason for reason in trial.judge(trial.state, fit).reasons)


def misjudged_masks(trial: QualityTrial) -> float:
    """The share of good masks with a reason and bad ones without, beside the best fit's opinion."""
    best, wrong = trial.task[0], []
    opinion = best.mask, trial.judge(trial.state, best)
    for it in trial.task:
        bare = Fit(it.mask, it.grid, it.image, second_opinion=opinion)
        dice = overlap.dice(it.mask, trial.test.label)
        if not 0.7 <= dice <= 0.93:  # The opinion is a little off too.
            wrong.append(bool(trial.plugin.judge(trial.state, bare).reasons) != (dice < 0.7))
    return float(np.mean(wrong))


def misjudged_after_tuning(trial: QualityTrial, *, gain: float) -> float:
    """After tuning with cases whose greys are multiplied: the share of good fits with a reason
    and bad ones without, in whichever kind of scan has more."""

    def brighter(case: Phantom) -> Phantom:
        return replace(case, image=Volume(gain * case.image.array, case.image.grid))

    further = replace(trial, training=tuple(brighter(trial.phantoms(n)) for n in (12, 13, 14)))
    state = trial.checked(trial.plugin.tune(trial.state, further.calibration[0]))

    def misjudged(case: Phantom) -> float:
        scored = [(it, overlap.dice(it.mask, case.label)) for it in trial.task_from(case.copy())]
        clear = [(it, dice < 0.7) for it, dice in scored if not 0.7 <= dice <= 0.9]
        return float(np.mean([bool(trial.judge(state, it).reasons) != bad for it, bad in clear]))

    return max(misjudged(trial.test), misjudged(brighter(trial.test)))
