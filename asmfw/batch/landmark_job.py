"""What a worker does to give one case the model's landmarks, and with them the named ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from asmfw import io
from asmfw.arrays import Array, Arrays
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure, read_masks
from asmfw.errors import InputError
from asmfw.geometry.grid import transform
from asmfw.geometry.shape import Shape
from asmfw.model.cases import TrainingCase
from asmfw.model.contents import TrainingShape
from asmfw.model.model import Model
from asmfw.model.named_landmarks import NamedLandmarks
from asmfw.parallel.blas import one_blas_thread
from asmfw.parallel.failures import reason_for
from asmfw.parallel.run import serial_map
from asmfw.plugin.recipe import Recipe

_CLEARLY_BETTER, _UNLIKE = 0.7, 2.0


@dataclass(frozen=True, eq=False)
class Placed:
    """One structure of one case. Without a shape it has failed, and the message says why."""

    shape: TrainingShape | None = None
    message: str = ""
    points: Mapping[str, Array] = field(default_factory=dict)
    areas: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class LandmarkJob:
    """For one structure. It holds only what placing needs of the model."""

    structure: Structure
    recipe: Recipe
    state: Arrays
    mean: Shape
    distances: Array
    """Of each training shape from the mean."""
    named: NamedLandmarks | None = None

    @classmethod
    def of(cls, structure: Structure, model: Model) -> "LandmarkJob":
        if model.recipe is None or not model.training:
            raise InputError(
                "an imported model cannot place its landmarks on a label. Train one on the labels."
            )
        mean = model.shape_model.mean
        distances = np.array([_distance(it.modelled, mean) for it in model.training])
        return cls(structure, model.recipe, model.correspondence, mean, distances)

    def __call__(self, item: tuple[Case, Placed | None]) -> Placed:
        """The case comes with the shape that it was given before, if there is one."""
        try:
            with one_blas_thread():
                return self._case(*item)
        except Exception as error:
            return Placed(message=reason_for(error).removeprefix(f"case {item[0].id}: "))

    def _case(self, case: Case, known: Placed | None) -> Placed:
        label, shape = self._label(case), known and known.shape
        if shape and shape.label_digest not in ("", io.digest(case.label)):
            shape = None
        if known and shape and shape.mirror == case.mirror and not _faults(label, shape.modelled):
            placed = known
        else:
            modelled = self._extended(label)
            doubt = self._doubt(label, modelled)
            if faults := _faults(label, modelled):
                raise InputError(f"the model does not fit it: {'; '.join(faults)}. {doubt}".strip())
            own = modelled.mirrored() if case.mirror else modelled
            placed = Placed(TrainingShape(case.id, case.subject, own, case.mirror), doubt)
        if self.named is None or placed.shape is None:
            return placed
        points, areas = self.named.carried(placed.shape, label.surface() if label.closed else None)
        return replace(placed, points=points, areas=areas)

    def _label(self, case: Case) -> TrainingCase:
        parts, closed = self.recipe.parts, self.mean.topology.closed
        if self.structure.source is not None and not TrainingCase(case).is_mesh:
            case = replace(case, label=read_masks(case, [self.structure])[0][0], value=None)
        return TrainingCase(case, parts, closed).opened()

    def _extended(self, label: TrainingCase) -> Shape:
        method = self.recipe.correspondence
        if not method.can("incremental"):
            raise InputError(
                f"{method.name} gives landmarks only to its own training cases. Train on this "
                "case too, or with the recipe shapes."
            )
        return method.extend(self.state, [label], serial_map)[0]

    def _doubt(self, label: TrainingCase, shape: Shape) -> str:
        """Landmarks can cover a bone of the wrong side, and yet match nothing on it."""
        distance = _distance(shape, self.mean)
        if not label.closed or distance <= np.quantile(self.distances, 0.75):
            return ""
        other = TrainingCase(replace(label.case, mirror=not label.case.mirror), label.parts)
        if _distance(self._extended(other.opened()), self.mean) < _CLEARLY_BETTER * distance:
            return "its mirror image is much more like the model's shapes. Check its `mirror`."
        if distance > _UNLIKE * self.distances.max():
            return "it is unlike all of the model's shapes. Check its label and its landmarks."
        return ""


def _faults(label: TrainingCase, shape: Shape) -> list[str]:
    return label.faults(shape) if label.closed else []


def _distance(shape: Shape, mean: Shape) -> float:
    """The RMS distance between their landmarks, with pose and size removed."""
    aligned = transform(np.linalg.inv(mean.topology.pose(mean.points, shape.points)), shape.points)
    return float(np.sqrt(np.square(aligned - mean.points).sum(axis=1).mean()))
