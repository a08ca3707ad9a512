"""The measures and the picture of a mask that is read back from its file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.model.cases import TrainingCase
from asmfw.model.fitting import crop_round
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw.model.structures import joined, result_of
from asmfw.parallel.run import serial_map


def as_result(
    mask: Volume,
    scan: Volume | None,
    case: Case,
    model: Model | None,
    structures: Sequence[Structure],
) -> Segmentation:
    """It has no `quality`, which is predicted from a fit. Without its scan, it has no picture."""
    if structures:
        labels = mask.trimmed()
        own = {it.name: result_of(it.within(labels), mask.grid, scan, ()) for it in structures}
        return (
            joined(structures, own, labels)
            if labels.array.any()
            else Segmentation("review", mask.grid, measures={"volume_ml": 0.0})
        )
    patch = mask.trimmed()
    if not patch.array.any():
        return Segmentation("review", mask.grid, measures={"volume_ml": 0.0})
    image = None if scan is None else crop_round(scan, patch.grid.corners)
    result = replace(result_of(patch, mask.grid, image, ()), status="review")
    if model is None:
        return result
    method, mean = model.recipe and model.recipe.correspondence, model.shape_model.mean
    if method and method.can("incremental") and mean.topology.measures(mean.points):
        label = TrainingCase(
            replace(case, label=patch, value=None, mirror=False), closed=mean.topology.closed
        )
        with suppress(InputError):  # What was drawn may be no tube.
            (shape,) = method.whole([label], serial_map) or method.extend(
                model.correspondence, [label], serial_map
            )
            measures = {**result.measures, **shape.topology.measures(shape.points)}
            return replace(result, shape=shape, measures=measures)
    return result
