"""Which training labels look wrong."""

from collections.abc import Sequence

import numpy as np

from asmfw import Array, CalibrationFit
from asmfw_plugins.quality._cohort import STRANGENESS, VOLUME, measures_out_of_subject, rounded

_FEWEST = 5
_NO_EDGE = -0.15  # A boundary's weakness, above which it might lie anywhere.


def suspicions(labels: Sequence[CalibrationFit]) -> list[str]:
    """A hard case is no wrong label, so the model's disagreement alone must be gross."""
    if len(labels) < _FEWEST:
        return [""] * len(labels)
    dice = np.array([it.dice for it in labels])
    weakness = np.array([it.features["outline"][0] for it in labels])
    if np.median(weakness) > _NO_EDGE and not 0.75 < np.median(dice) < 1:
        return ["most labels follow no edge in their scans, and may be other rows'"] * len(labels)
    measures = measures_out_of_subject(labels, labels)
    disputed = _deviations(np.log(1.02 - dice), 0.25) * (dice < 0.8)
    weak = _deviations(weakness, 0.12)
    strange = np.maximum(
        _deviations(measures[:, STRANGENESS], 0.08), np.abs(_deviations(measures[:, VOLUME], 0.2))
    )
    reasons = []
    for n, is_gross in enumerate(dice < np.median(dice) - 0.55):
        model = f", and the model's own result has Dice {dice[n]:.2f} with it" * bool(disputed[n])
        follows_edges = weakness[n] < np.median(weakness) / 2
        if not follows_edges and weak[n] > 2 and weak[n] + disputed[n].clip(0, 4) > 5.5:
            cause = "it follows no edge in its scan, as if flipped, shifted or another patient's"
        elif strange[n] > 3 and (is_gross or strange[n] + disputed[n].clip(0, 4) > 6.5):
            own, usual = map(rounded, np.exp([measures[n, VOLUME], np.median(measures[:, VOLUME])]))
            cause = f"it is unlike the others ({own} ml, where {usual} is usual)"
        else:
            cause = "it may be another structure, or only a hard case" * bool(is_gross)
        reasons.append(cause and cause + model)
    return reasons


def _deviations(values: Array, least_spread: float) -> Array:
    """From the median, in robust standard deviations."""
    offsets = values - np.median(values)
    return offsets / np.hypot(1.48 * np.median(np.abs(offsets)), least_spread)
