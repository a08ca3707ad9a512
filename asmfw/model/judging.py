"""Whether a result can be trusted, and if not, why."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.model.calibration import grey_levels, predicted_dice, uncertainty_terms
from asmfw.model.fitting import Fit
from asmfw.model.signs import pattern, read_signs, surroundings

if TYPE_CHECKING:
    from asmfw.model.model import Model


@dataclass(frozen=True, eq=False)
class Verdict:
    doubts: list[str]
    quality: float | None = None
    uncertainty: Array | None = None
    improvable: bool = False
    """Whether the predicted quality is far enough below the usual to try another start."""


def judge(model: "Model", fit: Fit, mask: Volume, scan: Grid) -> Verdict:
    calibration, shape = model.calibration, fit.state.shape
    doubts = [] if mask.array.any() else ["the mask is empty"]
    if shape.topology.kind == "surface" and _area_on_edge(mask, scan) > 0.05 * shape.radius**2:
        doubts.append("the structure is cut by the edge of the scan")
    if not calibration or fit.scene is None:
        return Verdict(doubts)
    greys, typical = surroundings(fit.scene.image, shape), calibration["pattern"]
    invariant = all("grey-invariant" in it.stage.appearance.capabilities for it in model.stages)
    if not invariant and _on_another_scale(grey_levels(greys), calibration["greys"]):
        doubts.append("its grey values are unlike the training scans'")
    # A training case agrees with the mean pattern by that pattern's squared length, on average.
    elif pattern(greys) @ typical < 0.4 * typical @ typical:
        doubts.append("the structure and its surroundings look unlike the training cases")
    if "quality" not in calibration:
        return Verdict(doubts)

    signs = read_signs(fit, model.stages[-1], model.stages[0].model, typical)
    quality = predicted_dice(calibration, signs.overall)
    usual = float(calibration["usual_dice"])
    if quality < np.clip(1 - 1.6 * (1 - usual), 0.8, 0.87):
        doubts.append(f"its predicted Dice is {quality:.2f}, where {usual:.2f} is usual")
    terms = uncertainty_terms(calibration["usual_misses"], signs.doubt)
    return Verdict(
        doubts, quality, terms @ calibration["uncertainty"], 1 - quality > 1.3 * (1 - usual)
    )


def _on_another_scale(levels: Array, training: Array) -> bool:
    (grey, spread), (low, high) = levels, (training.min(axis=0), training.max(axis=0))
    slack = np.median(training[:, 1])
    return not (low[0] - slack <= grey <= high[0] + slack and low[1] / 2 <= spread <= 2 * high[1])


def _area_on_edge(mask: Volume, scan: Grid) -> float:
    """The mask's area in the scan's outermost voxels, in mm²."""
    first, area = np.rint(scan.to_index(mask.origin)), 0.0
    for axis, size in enumerate(mask.grid.shape):
        for side, at_edge in ((0, first[axis] <= 0), (-1, first[axis] + size >= scan.shape[axis])):
            if at_edge:
                area += mask.array.take(side, axis).sum() * scan.voxel_volume / scan.spacing[axis]
    return area
