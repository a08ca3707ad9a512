"""The measures and the picture of a mask that is read back from its file."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.geometry.volume import Volume
from asmfw.model.cases import TrainingCase, crop_round
from asmfw.model.model import CompositeModel, Model
from asmfw.model.segmentation import Segmentation
from asmfw.model.structures import joined, result_of
from asmfw.parallel.run import serial_map


def as_result(mask: Volume, scan: Volume | None, case: Case, model: Model) -> Segmentation:
    """It has no `quality`, which is predicted from a fit. Without its scan, it has no picture."""
    if isinstance(model, CompositeModel):
        labels = mask.trimmed()
        own = {
            it.name: result_of(it.within(labels), mask.grid, scan, ()) for it in model.structures
        }
        return (
            joined(model.structures, own, labels)
            if labels.array.any()
            else Segmentation("review", mask.grid, measures={"volume_ml": 0.0})
        )
    volume = float(np.count_nonzero(mask.array) * mask.grid.voxel_volume / 1000)
    result = Segmentation("review", mask.grid, measures={"volume_ml": volume})
    if not volume:
        return result
    patch, shape = mask.trimmed(), model.shape_model.mean
    # The picture takes only the topology from the shape, unless that has measures of its own.
    if shape.topology.measures(shape.points):
        method, found = model.recipe and model.recipe.correspondence, []
        label = TrainingCase(
            replace(case, label=patch, value=None, mirror=False), closed=shape.topology.closed
        )
        with suppress(InputError):  # What was drawn may be no tube.
            if method and "incremental" in method.capabilities:
                found = list(method.extend(model.correspondence, [label], serial_map))
        if not found:
            return result
        (shape,) = found
    return replace(
        result,
        shape=shape,
        patch=patch,
        image=None if scan is None else crop_round(scan, patch.grid.corners),
        measures={"volume_ml": volume} | shape.topology.measures(shape.points),
    )
