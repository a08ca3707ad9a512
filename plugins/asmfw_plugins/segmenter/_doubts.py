"""What only the networks know of a result's quality. The quality estimator judges the rest."""

from collections.abc import Sequence

import numpy as np

from asmfw import Array, Volume
from asmfw_plugins.segmenter._found import Found
from asmfw_plugins.segmenter._plan import Plan
from asmfw_plugins.segmenter._survey import is_ct

_APART = 0.25  # Of the structure.
_SMALLEST = 0.6  # Of the smallest in training.
_UNSURE = 0.85  # Of the usual certainty.


def doubts(found: Found) -> Array:
    """(structures, n): the loss of Dice that it expects, and that between its answers."""
    losses = [1.005 - found.certainty, *(1.02 - found.agreement(it) for it in found.earlier)]
    return np.log(losses).T


def reasons(plan: Plan, found: Found, channels: Sequence[Volume]) -> list[list[str]]:
    is_another_kind = [is_ct(it) for it in channels] != plan.windows.any(axis=1).tolist()

    def of(n: int) -> list[str]:
        least, voxels = plan.volumes[n, 0], found.voxels[n]
        if not len(voxels):
            if plan.is_always_there[n] and least:
                return ["it was not found, though every training scan has it"]
            is_large = found.removed[n] * found.grid.voxel_volume > _SMALLEST * least
            return ["something like it lay far from its place, and was left out"] * bool(is_large)
        places, own = found.grid.to_world(voxels[::10]), []
        if any(it.grid.contains(places).mean() < 0.5 for it in channels):
            own.append("one of the channels does not cover it")
        if is_another_kind:
            own.append("only one of this scan and the training scans is in Hounsfield units")
        if found.removed[n] > _APART * len(voxels):
            own.append("a large piece that lay apart from it was left out")
        is_faint = found.certainty[n] < _UNSURE * plan.certainty[n]
        if is_faint and found.volumes[n] < _SMALLEST * least:
            own.append("only a small, faint trace of it was found")
        return own

    return [of(n) for n in range(plan.structures)]
