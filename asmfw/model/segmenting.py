"""Segmenting one scan: mirror, start, fit, make the mask, and judge it."""

from typing import TYPE_CHECKING

import numpy as np

from asmfw.errors import InputError
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import Grid
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.volume import Volume
from asmfw.model.cases import crop_round
from asmfw.model.fitting import Fit, initialise, run_stages
from asmfw.model.judging import judge
from asmfw.model.masking import corrections_in, make_mask, mean_miss
from asmfw.model.segmentation import Segmentation
from asmfw.plugin.values import FitState

if TYPE_CHECKING:
    from asmfw.model.model import Model

_ASTRAY = 0.3  # In radii: how much nearer to the corrections steering must bring the mask.
_HOPELESS = (
    0.5  # The search's belief times the predicted Dice, below which it found something else.
)


def segment(model: "Model", scan: Volume, prompt: Prompt, *, mirror: bool) -> Segmentation:
    recipe = model.require_appearance()
    check_inside(prompt, scan.grid)
    seen, prompt = (scan.mirrored(), prompt.mirrored()) if mirror else (scan, prompt)
    initializers = list(zip(recipe.initializers, model.initializers, strict=True))
    start = initialise(initializers, seen, model.stages[0].model, prompt)
    absent = Segmentation("absent", scan.grid, "the structure was not found in this scan.")
    if start is None:
        return absent
    crop = crop_round(seen, start.shape.points)
    constraints = Constraints(prompt.contours, prompt.points)
    fit = _corrected_fit(model, crop, start, constraints)
    shape = fit.state.shape
    probability = fit.state.probability if recipe.mask == "probability" else None
    patch = make_mask(shape, probability, seen.grid, constraints)
    verdict = judge(model, fit, patch, seen.grid)
    if mirror:
        shape, patch, crop = shape.mirrored(), patch.mirrored(), crop.mirrored()
    measures = {"volume_ml": float(np.count_nonzero(patch.array) * scan.grid.voxel_volume / 1000)}
    if verdict.quality is not None:
        # Only an initializer that searched says how sure it is. A user's click is taken as meant.
        if (
            start.confidence is not None
            and not constraints
            and verdict.quality * start.confidence.mean() < _HOPELESS
        ):
            return absent
        measures["quality"] = verdict.quality
    return Segmentation(
        status="review" if verdict.doubts else "ok",
        grid=scan.grid,
        message=f"{'; '.join(verdict.doubts)}." if verdict.doubts else "",
        shape=shape,
        patch=patch,
        image=crop,
        measures=measures | shape.topology.measures(shape.points),
        uncertainty=verdict.uncertainty,
        iterations=fit.iterations,
    )


def _corrected_fit(model: "Model", crop: Volume, start: FitState, constraints: Constraints) -> Fit:
    """Corrections steer every stage if the fit had gone astray, and else only the last.

    A click on a detail that the coarse stages cannot follow would only mislead them.
    """
    corrections = corrections_in(constraints, start.shape)
    if not corrections or model.require_appearance().mask == "surface":
        return run_stages(model.stages, crop, start, constraints)
    ends = tuple(
        it for it in constraints.contours if not any(it is other for other in corrections.contours)
    )
    free = run_stages(model.stages, crop, start, constraints, before_last=Constraints(ends))
    miss, needed = mean_miss(free, corrections), _ASTRAY * start.shape.radius
    if miss < needed:
        return free
    steered = run_stages(model.stages, crop, start, constraints)
    return steered if miss - mean_miss(steered, corrections) >= needed else free


def check_inside(prompt: Prompt, grid: Grid) -> None:
    given = {
        "the seed": np.empty((0, 3)) if prompt.seed is None else prompt.seed[None],
        "the boundary point": prompt.points,
        "the contour at": np.reshape(
            [contour.mean(axis=0) for contour in prompt.contours], (-1, 3)
        ),
    }
    for what, points in given.items():
        outside = points[~grid.contains(points)]
        if len(outside):
            low, high = grid.corners.min(axis=0), grid.corners.max(axis=0)
            spans = ", ".join(
                f"{x} {a:.0f} to {b:.0f}" for x, a, b in zip("xyz", low, high, strict=True)
            )
            hint = "Coordinates are LPS millimetres, not voxel indices."
            if grid.contains(points * (-1, -1, 1)).all():
                hint = "It would fit with x and y negated: it may be RAS, and must be LPS."
            place = ",".join(f"{x:g}" for x in outside[0].round(1))
            raise InputError(f"{what} {place} lies outside the image ({spans} mm). {hint}")
