"""Judging a mask that was made elsewhere, by the model's own result for the same scan."""

import numpy as np

from asmfw import Array, Arrays, Verdict, Volume, dice
from asmfw_plugins.quality._cohort import rounded
from asmfw_plugins.quality._prediction import VOLUME_ERROR, low_dice

_MODELS_SHARE = 0.6  # Of its own loss: what it adds to its distance from another mask.


def compared(state: Arrays, mask: Volume, own: Volume, verdict: Verdict) -> Verdict:
    """`verdict` is on `own`."""
    if not own.array.any():
        return Verdict(["the model finds no such structure in this scan"], 0.0, (0.0, 1.0))
    apart, ratio = 1 - dice(mask, own), own.millilitres / mask.millilitres
    own_loss = 0.0 if verdict.dice is None else 1 - verdict.dice
    # Where the two agree it shares the model's errors, and where they are far apart it has its own.
    excess = max(apart - _MODELS_SHARE * own_loss, 0)
    predicted = float(max(1 - np.cbrt(excess**3 + own_loss**3), 0))
    reasons = low_dice(state, predicted)
    if reasons and own_loss > apart:
        reasons = ["the model is not sure enough of this scan to confirm it"]
    elif not reasons and abs(1 / ratio - 1) > max(0.75 * VOLUME_ERROR, 1.5 * own_loss):
        given, found = rounded(mask.millilitres), rounded(own.millilitres)
        reasons = [f"it has {given} ml, and the model finds {found}"]
    interval, volumes = verdict.interval, verdict.volume_ratios
    if interval:
        # Where they differ, the model's errors may add to the mask's or be all of them.
        low, high = np.subtract(interval, 1 - own_loss)
        reach = min(apart, own_loss)
        low, high = np.clip(predicted + np.r_[min(low, -reach), max(high, reach)], 0, 1).tolist()
        interval = low, high
    return Verdict(
        reasons,
        predicted,
        interval,
        volume_ratios=volumes and (ratio * volumes[0], ratio * volumes[1]),
        place=_widest_difference(mask, own) if apart else verdict.place,
    )


def _widest_difference(mask: Volume, own: Volume) -> Array:
    found = []
    for one, other in ((mask, own), (own, mask)):
        extra = Volume(one.array & ~other.mask_on(one.grid).array, one.grid).padded(2)
        size = np.cbrt(1000 * one.millilitres) / 12
        density = extra.smoothed(size, spacing=size)
        peak = np.unravel_index(density.array.argmax(), density.grid.shape)
        found.append((size * density.array.max(), density.grid.to_world(peak)))
    return max(found, key=lambda it: it[0])[1]
