"""From a fit's features to its Dice and its landmarks' misses, as learned from calibration fits."""

from collections.abc import Sequence

import numpy as np

from asmfw import Array, Arrays, CalibrationFit

POOR_DICE, VOLUME_ERROR = 0.8, 0.2
"""What counts as a bad result, for a structure that is usually segmented well."""
# Beyond these, how well or badly a fit did is of no interest, and would only blur the rest.
_BEST_DICE, _WORST_DICE = 0.995, 0.4
_RIDGE = 0.05
_STRETCHED = 0.05  # How far below the usual Dice an estimate is still corrected.
# Half of a 90% interval before any fit is seen: of log(1 - Dice), and of log(volume) / (1 - Dice).
_PRIOR_WIDTHS, _PRIOR_SUBJECTS = np.array([0.55, 1.5]), 4
_FAR = 3  # Times the usual loss, from where intervals are as wide as the failures'.


def learn_dice(fits: Sequence[CalibrationFit], *, has_guess: bool = False) -> Arrays:
    """log(1 - Dice) as a sum of features. Weights are not negative, so it extrapolates safely.

    With `has_guess`, the first feature is itself an estimate, which few fits only adjust.
    """
    from scipy.optimize import nnls

    overall = len(fits[0].features["overall"])
    features = np.array([np.r_[it.features["overall"], it.features["outline"]] for it in fits])
    dice, is_natural = (
        np.array([it.dice for it in fits]),
        np.array([not it.provoked for it in fits]),
    )
    loss = _log_loss(dice)
    centre, scale = features.mean(axis=0), features.std(axis=0) + 1e-9
    ridge = np.sqrt(max(_RIDGE * len(fits), 6))
    prior = has_guess * scale * (np.arange(len(scale)) == 0)
    design = np.vstack([(features - centre) / scale, ridge * np.eye(len(scale))])
    weights = nnls(design, np.r_[loss - loss.mean(), ridge * prior])[0] / scale
    good = features[dice >= np.percentile(dice[is_natural], 15), :overall]
    state = {
        "usual_features": np.array([good.mean(axis=0), good.std(axis=0) + 0.2 * scale[:overall]]),
        "quality": np.r_[loss.mean() - centre @ weights, weights[:overall]],
        "outline_weights": weights[overall:],
        "usual_outline": np.median(features[is_natural, overall:], axis=0),
        "usual_dice": np.array(np.median(dice[is_natural])),
    }
    estimates = [_estimate(state, it.features) for it in fits if not it.provoked]
    state["usual_estimate"] = np.array(np.median(estimates))
    predicted = np.array([predicted_dice(state, it.features) for it in fits])
    state["widths"] = _widths(fits, predicted, 1 - float(state["usual_dice"]))
    return state | {"least_dice": np.array(_least_dice(state, predicted[is_natural]))}


def predicted_dice(state: Arrays, features: Arrays) -> float:
    """The failures drag down the estimates of good fits, so the top of the scale is stretched."""
    estimate, usual = float(state["usual_estimate"]), float(state["usual_dice"])
    unchanged = max(min(estimate, usual) - _STRETCHED, 0)
    scale = [0, unchanged, estimate, 1], [0, unchanged, usual, 1]
    return float(np.interp(_estimate(state, features), *scale))


def intervals(state: Arrays, dice: float) -> tuple[tuple[float, float], tuple[float, float]]:
    """Round a predicted Dice: of the true Dice, and of the true volume over the mask's."""
    loss, usual = np.exp(_log_loss(np.array([dice, state["usual_dice"]])))
    width, of_volume = (np.interp(loss / usual, [1, _FAR], it) for it in state["widths"].T)
    low, high = np.clip(1 - loss * np.exp([width, -width]), 0, 1).tolist()
    ratio = float(np.exp(of_volume * loss))
    return (min(low, dice) * (low > _WORST_DICE), max(high, dice)), (1 / ratio, ratio)


def low_dice(state: Arrays, dice: float) -> list[str]:
    """The reason for review, if a predicted Dice is one."""
    usual = f", where {state['usual_dice']:.2f} is usual" if "usual_dice" in state else ""
    return [f"its predicted Dice is {dice:.2f}{usual}"] * bool(
        dice < state.get("least_dice", POOR_DICE)
    )


def _estimate(state: Arrays, features: Arrays) -> float:
    """A feature far beyond any good fit's counts against it, even if none failed that way."""
    usual, spread = state["usual_features"]
    excess = np.maximum((features["overall"] - usual) / spread - 3, 0).sum()
    loss = state["quality"] @ np.r_[1, features["overall"]] + 0.25 * excess
    loss += state["outline_weights"] @ features["outline"]
    loss = float(np.exp(min(loss, 20)))
    return 1 - loss if loss < 0.5 else 0.25 / loss  # It nears 0, so that failures still rank.


def _log_loss(dice: Array) -> Array:
    return np.log(1 - np.clip(dice, _WORST_DICE, _BEST_DICE))


def _widths(fits: Sequence[CalibrationFit], predicted: Array, usual_loss: float) -> Array:
    """(2, 2): as `_PRIOR_WIDTHS`, for fits that are predicted to be usual, and to be worse."""
    dice, volumes = np.transpose([(it.dice, it.volume_ratio) for it in fits])
    loss = np.exp(_log_loss(predicted))
    errors = np.abs([_log_loss(dice) - _log_loss(predicted), np.log(volumes + 1e-9) / loss]).T
    is_usual, subjects = loss < 1.5 * usual_loss, np.array([it.subject for it in fits])
    widths = []
    for chosen in (is_usual, ~is_usual):
        # One subject's fits err alike, so it is the subjects that count.
        count = len(np.unique(subjects[chosen]))
        seen = np.percentile(errors[chosen], 90, axis=0) if count else 0
        widths.append((count * seen + _PRIOR_SUBJECTS * _PRIOR_WIDTHS) / (count + _PRIOR_SUBJECTS))
    return np.array(widths)


def _least_dice(state: Arrays, natural: Array) -> float:
    """Below it a bad result is likely enough to look, unless usual results lie there too."""
    usual = 1 - float(state["usual_dice"])
    poor = max(1 - POOR_DICE, 1.25 * usual)
    (_, of_volume), (of_dice, _) = state["widths"]
    risky = min(poor / np.exp(0.8 * of_dice), np.log1p(VOLUME_ERROR) / of_volume)
    return 1 - float(np.clip(max(risky, 1.1 * usual, 1 - np.percentile(natural, 15)), 0, poor))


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
