"""Segmenting all of a model's structures in one scan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure, with_own_value
from asmfw.errors import InputError
from asmfw.geometry.grid import MIRROR, Grid
from asmfw.geometry.overlap import painted
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.tubes.lining import lining
from asmfw.geometry.volume import Volume
from asmfw.model.cases import TrainingCase
from asmfw.model.contents import CompositeContents, ModelContents
from asmfw.model.segmentation import Segmentation
from asmfw.model.session import Session
from asmfw.parallel.blas import one_blas_thread
from asmfw.parallel.run import serial_map
from asmfw.plugin import guard
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.values import Fit, Verdict

_DISPUTED = 0.1  # Of a structure's own fit: if others take more, one of them is wrong.


def segment_structures(
    model: CompositeContents,
    channels: Sequence[Volume],
    prompt: Prompt,
    *,
    mirror: bool,
    start: Volume | None = None,
) -> Segmentation:
    """`start` is a rough label map, for a segmenter."""
    scan, structures, segmenter = channels[0], model.structures, model.recipe.segmenter
    if segmenter is None and len(structures) == 1:
        only = {
            name: Session(it, scan, mirror=mirror).add(prompt) for name, it in model.members.items()
        }
        return without_overlaps(structures, only, scan)
    if prompt.contours or len(prompt.points):
        raise InputError(
            "this model labels whole scans, and follows no contours or points. Leave them out, "
            "and correct its mask instead."
        )
    if segmenter is None:
        # A seed can only be meant for them all if they are the layers of one vessel.
        is_layered = any(len(it.around) == len(structures) - 1 for it in structures)
        fitted = {
            name: Session(it, scan, mirror=mirror).fit(seed=prompt.seed if is_layered else None)
            for name, it in model.members.items()
        }
        return without_overlaps(structures, fitted, scan)
    if len(channels) != model.channels:
        raise InputError(
            f"the model was trained on {model.channels} channels, and this scan has "
            f"{len(channels)}. Give the same ones, in the same order."
        )
    seen = [it.mirrored() if mirror else it for it in channels]
    start = start.mirrored() if start and mirror else start
    labels, fits = predicted_fits(model.recipe, structures, model.segmenter, seen, start)
    labels = labels.mirrored() if mirror else labels
    masks = {name: fit.mask.mirrored() if mirror else fit.mask for name, (fit, _) in fits.items()}
    is_astray = prompt.seed is not None and not any(
        _is_near(it, prompt.seed) for it in masks.values()
    )
    results = {}
    for name, (fit, reasons) in fits.items():
        reasons = reasons + ["it lies away from the seed"] * is_astray
        result = result_of(masks[name], scan.grid, scan, reasons)
        if result.patch is not None:
            verdict = verdict_on(fit, model.recipe, model.calibrations.get(name, {}), mirror)
            shape: Any = partial(surface_on, model.members.get(name), masks[name], mirror)
            result = replace(result, shape=shape).judged(verdict.doubted(*reasons))
        results[name] = result
    return joined(structures, results, labels)


def predicted_fits(
    recipe: Recipe,
    structures: Sequence[Structure],
    state: Arrays,
    channels: Sequence[Volume],
    start: Volume | None = None,
) -> tuple[Volume, dict[str, tuple[Fit, list[str]]]]:
    """A segmenter's label map, and for each structure its fit and the segmenter's reasons."""
    segmenter, scan, classes = recipe.segmenter, channels[0], with_own_value(structures)
    assert segmenter is not None
    values = np.array([0, *(it.values[0] for it in classes)])
    with one_blas_thread():
        if start is None:
            found = segmenter.apply(state, channels)
        else:
            numbers = np.zeros(values.max() + 1, np.uint8)
            numbers[values] = range(len(values))
            found = segmenter.apply_from(state, channels, Volume(numbers[start.array], start.grid))
    guard.checked_prediction(segmenter, found, scan.grid, len(classes))
    labels = Volume(
        values.astype(np.min_scalar_type(values.max()))[found.classes.array], found.classes.grid
    )
    doubts = np.empty((len(classes), 0)) if found.doubts is None else found.doubts
    fits = {}
    for structure in structures:
        parts = [n for n, it in enumerate(classes) if it.values[0] in structure.values]
        reasons = [f"its part {classes[n].name} is in doubt" for n in parts if found.reasons[n]]
        if structure in classes:
            reasons = list(found.reasons[classes.index(structure)])
        own = doubts[parts].mean(axis=0).tolist()
        fits[structure.name] = Fit(structure.within(labels), scan.grid, scan, doubts=own), reasons
    return labels, fits


def verdict_on(fit: Fit, recipe: Recipe, calibration: Arrays, mirror: bool) -> Verdict:
    """For a fit without a shape. If that is of a mirrored scan, the verdict is mirrored back."""
    with one_blas_thread():
        verdict = recipe.quality.judge(calibration, fit) if calibration else Verdict()
    guard.checked_verdict(recipe.quality, verdict, 0)
    return verdict.transformed(MIRROR) if mirror else verdict


def result_of(
    mask: Volume, grid: Grid, scan: Volume | None, reasons: Sequence[str]
) -> Segmentation:
    message = f"{'; '.join(reasons)}." if reasons else ""
    volume = {"volume_ml": mask.millilitres}
    if volume["volume_ml"]:
        return Segmentation("review" if reasons else "ok", grid, message, None, mask, scan, volume)
    if reasons:
        return Segmentation("review", grid, message, measures=volume)
    return Segmentation("absent", grid, "the structure was not found in this scan.")


def joined(
    structures: Sequence[Structure], results: Mapping[str, Segmentation], labels: Volume
) -> Segmentation:
    """One result for them all, whose status is the most doubtful of theirs."""
    first, statuses = next(iter(results.values())), {it.status for it in results.values()}
    doubts = [f"{name}: {it.message}" for name, it in results.items() if it.status == "review"]
    is_empty = not labels.array.any()
    return Segmentation(
        "absent" if is_empty else "review" if "review" in statuses else "ok",
        first.grid,
        "nothing was found in this scan." if is_empty else " ".join(doubts),
        (lambda: first.shape) if len(results) == 1 else None,  # type: ignore[arg-type]
        None if is_empty else labels.trimmed(),
        next((it.image for it in results.values() if it.image), None),
        {"volume_ml": labels.millilitres},
        members={it: results[it.name] for it in structures},
    )


def surface_on(model: ModelContents | None, mask: Volume, mirror: bool) -> Shape | None:
    """The model's landmarks on a mask. None if they cannot be placed truly."""
    if model is None or model.recipe is None or not mask.array.any():
        return None
    method = model.recipe.correspondence
    case, closed = Case("result", label=mask, mirror=mirror), model.shape_model.mean.topology.closed
    label = TrainingCase(case, model.recipe.parts, closed).opened()
    try:
        with one_blas_thread():
            (shape,) = method.extend(model.correspondence, [label], serial_map)
            if closed and label.faults(shape):
                return None
    except (InputError, NotImplementedError):
        return None
    return shape.mirrored() if mirror else shape


def empty_mask(scan: Grid) -> Volume:
    return Volume(np.zeros((1, 1, 1), bool), scan.crop((slice(1),) * 3))


def _is_near(mask: Volume, point: Array) -> bool:
    """Within its bounding box, as the centre of a ring is."""
    return bool(mask.array.any() and mask.padded(2).grid.contains(point))


def without_overlaps(
    structures: Sequence[Structure], fitted: Mapping[str, Segmentation], scan: Volume
) -> Segmentation:
    """One result from those of each structure's own model."""
    fits = {it: fitted[it.name] for it in structures}
    for outer in (it for it in structures if it.around):
        if (whole := fits[outer].patch) is not None:
            within = [own for name in outer.around if (own := fitted[name].patch)]
            fits[outer] = as_layer(fits[outer], lining(whole, within))
    nothing = empty_mask(scan.grid)
    labels = painted({it.values[0]: fits[it].patch or nothing for it in with_own_value(structures)})
    results = {}
    for structure, fit in fits.items():
        results[structure.name] = fit
        if fit.patch is not None:
            kept = result_of(structure.within(labels), scan.grid, scan, ())
            volume, message = kept.measures.get("volume_ml", 0.0), fit.message
            if volume < (1 - _DISPUTED) * fit.measures["volume_ml"]:
                message = f"{message} it overlaps another structure, which was kept.".strip()
            results[structure.name] = replace(
                fit,
                status="review" if message else "ok",
                message=message,
                patch=kept.patch,
                measures={**fit.measures, "volume_ml": volume},
            )
    return joined(structures, results, labels)


def as_layer(outer: Segmentation, patch: Volume) -> Segmentation:
    """Only the `patch` that lies between two walls. Its shape and diameters stay the outer's."""
    if not patch.array.any():
        return Segmentation("absent", outer.grid, "nothing lies between the walls.")
    # Its predicted quality is that of the whole, and a thin layer's is lower.
    measures = {
        name: it
        for name, it in outer.measures.items()
        if not name.startswith(("quality", "volume"))
    }
    return replace(outer, patch=patch, measures={"volume_ml": patch.millilitres, **measures})
