"""Making further cases familiar to a calibration, whose fits are no longer at hand."""

from collections.abc import Sequence

import numpy as np

from asmfw import Array, Arrays
from asmfw_plugins.quality._features import LIKENESSES, SIZES, unlikeness
from asmfw_plugins.quality._surroundings import Surroundings, pooled


def rescaled_likenesses(state: Arrays, look: Arrays, cases: Sequence[Surroundings]) -> Arrays:
    """Mixed cases are each less like their average, `look`. That must not count against them."""
    usual, weights = state["usual_features"].copy(), state["quality"].copy()
    mean, spread = state["usual_features"][:, LIKENESSES]
    typical = look["boundary"]
    kept = [state["boundary"] @ typical / max(typical @ typical, 1e-9)]
    kept.append(state["neighbours"] @ look["neighbours"])
    rows = np.array([unlikeness(it, look) for it in cases])
    middle, wider = pooled(mean * kept, spread, int(state["cases"]), rows)
    usual[:, LIKENESSES] = middle, np.maximum(wider, spread)
    # So many deviations from the usual cost as much as they did.
    slopes = state["quality"][1:][LIKENESSES]
    weights[1:][LIKENESSES] = gentler = slopes * spread / usual[1, LIKENESSES]
    weights[0] += slopes @ mean - gentler @ middle
    return {"usual_features": usual, "quality": weights}


def usual_radii(state: Arrays, radii: Array, mean_radius: float) -> Array:
    """The least and greatest usual radius, such that none of `radii` counts more than is common."""
    low, high = state.get("radii", [mean_radius] * 2)
    larger, smaller = np.exp(state["usual_features"][:, SIZES].sum(axis=0))
    return np.array([min(low, radii.min() * smaller), max(high, radii.max() / larger)])
