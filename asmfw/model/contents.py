"""All that training learned, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.cohort.structures import Structure
from asmfw.errors import InputError
from asmfw.geometry.alignment import align
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.model.fitting import TrainedStage
from asmfw.parallel.blas import one_blas_thread
from asmfw.plugin.recipe import Recipe

OUT_OF_FOLD_DICE = "out_of_fold_dice"
"""What the core keeps in a calibration, beside the estimator's own state."""


@dataclass(frozen=True, eq=False)
class TrainingShape:
    """One training case, as far as a model remembers it.

    Examples
    --------
    >>> model.training[0].id, model.training[0].shape.points.shape
    ('kidney_001', (300, 3))
    """

    id: str
    subject: str
    shape: Shape
    """In the patient's coordinates, on its own label."""
    mirror: bool = False
    covariates: Mapping[str, str] = field(default_factory=dict)
    cleaning: tuple[str, ...] = ()
    """What was changed in the label before landmarks were placed on it."""
    label_digest: str = ""
    """Of the label's file, if it is known."""

    @cached_property
    def modelled(self) -> Shape:
        """The shape as the model sees it: reflected, if `mirror` is set."""
        return self.shape.mirrored() if self.mirror else self.shape


def principal_components(cases: Sequence[TrainingShape]) -> LinearModel:
    with one_blas_thread():
        return LinearModel.from_shapes(align([case.modelled for case in cases])[0])


@dataclass(frozen=True, eq=False, repr=False)
class ModelContents:
    shape_model: LinearModel
    """The training shapes' own principal components. Each stage has the model that it searches."""
    recipe: Recipe | None = None
    training: tuple[TrainingShape, ...] = ()
    correspondence: Arrays = field(default_factory=dict)
    initializers: tuple[Arrays, ...] = ()
    stages: tuple[TrainedStage, ...] = ()
    calibration: Arrays = field(default_factory=dict)
    """The state of the recipe's quality estimator."""

    def fields(self) -> dict[str, Any]:
        return {it.name: getattr(self, it.name) for it in fields(ModelContents)}

    def require_appearance(self) -> Recipe:
        """The recipe, if this model can segment."""
        if self.recipe is None or not self.stages:
            raise InputError(
                "this model knows only shapes, so it cannot segment. Train one on a cohort "
                "that has an `image` column."
            )
        return self.recipe

    @cached_property
    def alignment(self) -> tuple[list[Shape], Array]:
        """The training shapes in the model's frame, and the poses that carry each to `modelled`."""
        shapes = [case.modelled for case in self.training]
        return align(shapes) if shapes else ([], np.empty((0, 4, 4)))


@dataclass(frozen=True, eq=False, repr=False)
class CompositeContents:
    structures: Sequence[Structure]
    members: Mapping[str, ModelContents]
    """Each structure's own model. Beside a segmenter it has only shapes, and may be missing."""
    recipe: Recipe
    segmenter: Arrays = field(default_factory=dict)
    """The state of the recipe's segmenter."""
    channels: int = 1
    calibrations: Mapping[str, Arrays] = field(default_factory=dict)
    """Beside a segmenter, the state of the quality estimator for each structure."""
