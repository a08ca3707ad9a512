import numpy as np
import pytest

from asmfw import CalibrationFit
from asmfw_plugins.quality._prediction import intervals, learn_dice, predicted_dice


def features(*overall):
    return {"overall": np.array(overall), "outline": np.empty(0)}


def cohort(seed):
    """The first feature follows log(1 - Dice) noisily, and the second is only noise."""
    rng = np.random.default_rng(seed)
    dice = np.r_[rng.normal(0.95, 0.015, 200), rng.uniform(0.3, 0.9, 280)]
    seen = [features(np.log(1 - it) + rng.normal(0, 0.1), rng.normal()) for it in dice]
    ratios = np.exp((1 - dice) * rng.normal(size=len(dice)))
    return [
        CalibrationFit(seen[n], 0, it, np.empty(0), "noise" * (n >= 200), n, ratios[n])
        for n, it in enumerate(dice)
    ]


def test_new_fits_are_predicted_closely_without_bias():
    calibration, unseen = learn_dice(cohort(0)), cohort(1)
    predicted = np.array([predicted_dice(calibration, it.features) for it in unseen])
    errors = predicted - [it.dice for it in unseen]
    # Always answering the usual Dice would miss the usual fits by 0.012, and the others by 0.35.
    assert abs(errors[:200].mean()) < 0.002
    assert np.abs(errors[:200]).mean() < 0.006
    assert np.abs(errors[200:]).mean() < 0.2


def test_the_intervals_hold_nine_new_fits_in_ten():
    calibration, unseen = learn_dice(cohort(0)), cohort(1)
    found = [intervals(calibration, predicted_dice(calibration, it.features)) for it in unseen]
    true = np.array([(max(it.dice, 0.4), it.volume_ratio) for it in unseen])
    low, high = np.moveaxis(found, -1, 0)
    assert ((low <= true) & (true <= high)).mean(axis=0) == pytest.approx(0.9, abs=0.05)


def test_a_worse_feature_never_raises_the_prediction():
    calibration = learn_dice(cohort(0))
    for along in np.eye(2):
        worse = [
            predicted_dice(calibration, features(*((-4, -2) + it * along))) for it in range(20)
        ]
        assert (np.diff(worse) <= 0).all()
        assert worse[-1] < 0.8
