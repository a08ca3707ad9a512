"""Whether a result can be trusted, and if not, why."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import Fit
from asmfw.model.trust.prediction import predicted_dice, predicted_misses
from asmfw.model.trust.signs import read_signs
from asmfw.model.trust.surroundings import boundary_likeness, on_another_scale, strangeness

if TYPE_CHECKING:
    from asmfw.model.model import Model

_UNUSUAL, _STRANGE = 2.5, 4.0  # Of `strangeness`, in standard deviations.
_IMPROVABLE, _POOR = 1.5, 1.6  # The predicted 1 - Dice, over the usual one.


@dataclass(frozen=True, eq=False)
class Verdict:
    doubts: list[str]
    quality: float | None = None
    uncertainty: Array | None = None
    merit: float = 1.0
    """About 1 for a usual fit to the right structure. It ranks the fits from several starts."""
    improvable: bool = False
    """Whether it is far enough below the usual to try another start."""


def judge(model: "Model", fit: Fit, mask: Volume, scan: Grid) -> Verdict:
    calibration, shape = model.calibration, fit.state.shape
    doubts = [] if mask.array.any() else ["the mask is empty"]
    if shape.topology.kind == "surface" and _area_on_edge(mask, scan) > 0.05 * shape.radius**2:
        doubts.append("the structure is cut by the edge of the scan")
    if not calibration:
        return Verdict(doubts)
    strange = strangeness(calibration, fit.surroundings)
    invariant = all("grey-invariant" in it.stage.appearance.capabilities for it in model.stages)
    if not invariant and on_another_scale(calibration, fit.surroundings):
        doubts.append("its grey values are unlike the training scans'")
    elif strange > _STRANGE or boundary_likeness(calibration, fit.surroundings) < 0.4:
        doubts.append("the structure and its surroundings look unlike the training cases")
    if "quality" not in calibration:
        return Verdict(doubts)

    signs = read_signs(fit, model.stages[-1], model.stages[0].model, calibration)
    quality, usual = predicted_dice(calibration, signs), float(calibration["usual_dice"])
    if quality < np.clip(1 - _POOR * (1 - usual), 0.8, 0.87):
        doubts.append(f"its predicted Dice is {quality:.2f}, where {usual:.2f} is usual")
    # Only a little: on another scanner the right structure is strange too.
    familiarity = float(np.interp(strange, [_UNUSUAL, 2 * _UNUSUAL], [1, 0.83]))
    return Verdict(
        doubts,
        quality,
        predicted_misses(calibration, signs),
        familiarity * quality / max(usual, 0.1),
        improvable=1 - quality > _IMPROVABLE * (1 - usual) or strange > _STRANGE,
    )


def _area_on_edge(mask: Volume, scan: Grid) -> float:
    """The mask's area in the scan's outermost voxels, in mm²."""
    first, area = np.rint(scan.to_index(mask.origin)), 0.0
    for axis, size in enumerate(mask.grid.shape):
        for side, at_edge in ((0, first[axis] <= 0), (-1, first[axis] + size >= scan.shape[axis])):
            if at_edge:
                area += mask.array.take(side, axis).sum() * scan.voxel_volume / scan.spacing[axis]
    return area
