"""Segmenting all of a model's structures in one scan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from asmfw.arrays import Array
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure, with_own_value
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.overlap import painted
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.cases import TrainingCase
from asmfw.model.contents import CompositeContents, ModelContents
from asmfw.model.segmentation import Segmentation
from asmfw.model.session import Session
from asmfw.parallel.blas import one_blas_thread
from asmfw.parallel.run import serial_map
from asmfw.plugin import guard

_DISPUTED = 0.1  # Of a structure's own fit: if others take more, one of them is wrong.


def segment_structures(
    model: CompositeContents, channels: Sequence[Volume], prompt: Prompt, *, mirror: bool
) -> Segmentation:
    if prompt.contours or len(prompt.points):
        raise InputError(
            "this model labels whole scans, and follows no contours or points. Leave them out, "
            "and correct its mask instead."
        )
    scan, structures, segmenter = channels[0], model.structures, model.recipe.segmenter
    if segmenter is None:
        return _fitted_one_by_one(model, scan, mirror)
    if len(channels) != model.channels:
        raise InputError(
            f"the model was trained on {model.channels} channels, and this scan has "
            f"{len(channels)}. Give the same ones, in the same order."
        )
    seen = [it.mirrored() if mirror else it for it in channels]
    with one_blas_thread():
        found = segmenter.apply(model.segmenter, seen)
    classes = with_own_value(structures)
    guard.checked_prediction(segmenter, found, seen[0].grid, len(classes))
    values = np.array([0, *(it.values[0] for it in classes)])
    labels = Volume(
        values.astype(np.min_scalar_type(values.max()))[found.classes.array], found.classes.grid
    )
    reasons = {it.name: list(own) for it, own in zip(classes, found.reasons, strict=True)}
    for whole in (it for it in structures if it not in classes):
        doubted = [it.name for it in classes if it.values[0] in whole.values and reasons[it.name]]
        reasons[whole.name] = [f"its part {name} is in doubt" for name in doubted]
    labels = labels.mirrored() if mirror else labels
    masks = {it.name: it.within(labels) for it in structures}
    if prompt.seed is not None and not any(_is_near(it, prompt.seed) for it in masks.values()):
        reasons = {name: [*own, "it lies away from the seed"] for name, own in reasons.items()}
    results = {
        name: replace(
            result_of(mask, scan.grid, scan, reasons[name]),
            shape=partial(surface_on, model.members.get(name), mask, mirror),  # type: ignore[arg-type]
        )
        for name, mask in masks.items()
    }
    return joined(structures, results, labels)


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
    label = TrainingCase(Case("result", label=mask, mirror=mirror), model.recipe.parts).opened()
    try:
        with one_blas_thread():
            (shape,) = method.extend(model.correspondence, [label], serial_map)
            if label.faults(shape):
                return None
    except (InputError, NotImplementedError):
        return None
    return shape.mirrored() if mirror else shape


def _is_near(mask: Volume, point: Array) -> bool:
    """Within its bounding box, as the centre of a ring is."""
    return bool(mask.array.any() and mask.padded(2).grid.contains(point))


def _fitted_one_by_one(model: CompositeContents, scan: Volume, mirror: bool) -> Segmentation:
    structures = model.structures
    fits = {it: Session(model.members[it.name], scan, mirror=mirror).fit() for it in structures}
    nothing = Volume(np.zeros((1, 1, 1), bool), scan.grid.crop((slice(1),) * 3))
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
