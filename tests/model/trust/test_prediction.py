import numpy as np
import pytest

from asmfw.model.trust.prediction import Trial, learn_dice, predicted_dice
from asmfw.model.trust.signs import Signs


def signs(*overall):
    return Signs(np.array(overall), np.empty(0))


@pytest.fixture(scope="module")
def trials():
    """The first sign follows log(1 - Dice) noisily, and the second is only noise."""
    rng = np.random.default_rng(0)
    dice = np.r_[rng.normal(0.95, 0.005, 50), rng.uniform(0.3, 0.9, 70)]
    return [
        Trial(n < 50, it, np.empty(0), signs(np.log(1 - it) + rng.normal(0, 0.3), rng.normal()))
        for n, it in enumerate(dice)
    ]


def test_usual_fits_are_predicted_without_bias_and_failures_are_low(trials):
    calibration = learn_dice(trials)
    predicted = np.array([predicted_dice(calibration, it.signs) for it in trials])
    dice = np.array([it.dice for it in trials])
    assert np.median(predicted[:50]) == pytest.approx(np.median(dice[:50]), abs=1e-3)
    assert np.median(predicted[dice < 0.6]) < 0.65


def test_a_worse_sign_never_raises_the_prediction(trials):
    calibration = learn_dice(trials)
    for along in np.eye(2):
        worse = [predicted_dice(calibration, signs(*((-4, -2) + it * along))) for it in range(20)]
        assert (np.diff(worse) <= 0).all()
        assert worse[-1] < 0.8
