"""From a fit's features to its Dice and its landmarks' misses, as learned from calibration fits."""

from collections.abc import Sequence

import numpy as np

from asmfw import Array, Arrays, CalibrationFit

# Beyond these, how well or badly a fit did is of no interest, and would only blur the rest.
_BEST_DICE, _WORST_DICE = 0.995, 0.4
_RIDGE = 0.05
_STRETCHED = 0.05  # How far below the usual Dice an estimate is still corrected.


def learn_dice(fits: Sequence[CalibrationFit]) -> Arrays:
    """log(1 - Dice) as a sum of features. Weights are not negative, so it extrapolates safely."""
    from scipy.optimize import nnls

    features, dice = (
        np.array([it.features["overall"] for it in fits]),
        np.array([it.dice for it in fits]),
    )
    usual_dice = [it.dice for it in fits if not it.provoked]
    loss = np.log(1 - np.clip(dice, _WORST_DICE, _BEST_DICE))
    centre, scale = features.mean(axis=0), features.std(axis=0) + 1e-9
    ridge = np.sqrt(_RIDGE * len(features)) * np.eye(len(scale))
    design = np.vstack([(features - centre) / scale, ridge])
    weights = nnls(design, np.r_[loss - loss.mean(), np.zeros(len(scale))])[0] / scale
    good = features[dice >= np.percentile(usual_dice, 15)]
    fitted = {
        "usual_features": np.array([good.mean(axis=0), good.std(axis=0) + 0.2 * scale]),
        "quality": np.r_[loss.mean() - centre @ weights, weights],
    }
    estimates = [_estimate(fitted, it.features) for it in fits if not it.provoked]
    return fitted | {
        "usual_dice": np.array(np.median(usual_dice)),
        "usual_estimate": np.array(np.median(estimates)),
    }


def predicted_dice(calibration: Arrays, features: Arrays) -> float:
    """The failures drag down the estimates of good fits, so the top of the scale is stretched."""
    estimate, usual = float(calibration["usual_estimate"]), float(calibration["usual_dice"])
    unchanged = max(min(estimate, usual) - _STRETCHED, 0)
    scale = [0, unchanged, estimate, 1], [0, unchanged, usual, 1]
    return float(np.interp(_estimate(calibration, features), *scale))


def _estimate(calibration: Arrays, features: Arrays) -> float:
    """A feature far beyond any good fit's counts against it, even if none failed that way."""
    usual, spread = calibration["usual_features"]
    excess = np.maximum((features["overall"] - usual) / spread - 3, 0).sum()
    loss = calibration["quality"] @ np.r_[1, features["overall"]] + 0.25 * excess
    return 1 - float(np.exp(min(loss, 0)))


def learn_misses(fits: Sequence[CalibrationFit]) -> Arrays:
    """A landmark's miss, from its usual miss, its own doubt and the whole fit's."""
    from scipy.optimize import nnls

    # Failed fits are for the predicted Dice to catch: their misses would swamp the others'.
    floor = np.percentile([it.dice for it in fits if not it.provoked], 25)
    near = [it for it in fits if it.dice >= floor]
    misses = np.array([it.misses for it in near])
    usual = np.median(misses, axis=0)
    design = np.concatenate([_terms(usual, it.features["doubt"]) for it in near])
    return {"usual_misses": usual, "uncertainty": nnls(design, misses.ravel())[0]}


def predicted_misses(calibration: Arrays, features: Arrays) -> Array:
    return _terms(calibration["usual_misses"], features["doubt"]) @ calibration["uncertainty"]


def _terms(usual_misses: Array, doubt: Array) -> Array:
    return np.column_stack([usual_misses, doubt, doubt**2, np.full(len(doubt), doubt.mean() ** 2)])
