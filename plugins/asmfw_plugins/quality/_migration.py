"""The state that model format 1 held, which knew nothing of a mask's outline."""

import numpy as np

from asmfw import Arrays
from asmfw_plugins.quality._cohort import EDGE, STRANGENESS, UNBOUNDED

_TISSUE, _OUTLINE = 11, 7  # How many numbers describe a patch, and an outline.
_SPHERES, _EDGE_SHARE = 16, 0.004


def from_version_1(state: Arrays) -> Arrays:
    bounds = np.outer([-UNBOUNDED, UNBOUNDED], np.ones(STRANGENESS + 1))
    bounds[1, EDGE] = np.sqrt(_EDGE_SHARE)
    new = {key.replace("usual_signs", "usual_features"): it for key, it in state.items()} | {
        "cases": np.array(len(state["greys"])),
        "patches": np.empty((0, _TISSUE), np.float32),
        "masses": np.empty((0, _SPHERES, 4)),
        "usual_measures": np.zeros_like(bounds),
        "bounds": bounds,
    }
    if "quality" not in state:
        return new
    return new | {
        "outline_weights": np.zeros(_OUTLINE),
        "usual_outline": np.zeros(_OUTLINE),
        "least_dice": np.clip(1 - 1.6 * (1 - state["usual_dice"]), 0.8, 0.87)[...],
    }
