"""All that training learned."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asmfw import io
from asmfw.arrays import Array, Arrays
from asmfw.cohort.case import Case
from asmfw.errors import InputError, about
from asmfw.geometry.alignment import align
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.model.fitting import TrainedStage
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.blas import one_blas_thread
from asmfw.plugin.recipe import Recipe


@dataclass(frozen=True, eq=False)
class TrainingShape:
    """One training case, as far as a model remembers it."""

    id: str
    subject: str
    shape: Shape
    """In the patient's coordinates, as it was modelled: reflected if `mirror` is set."""
    mirror: bool = False
    covariates: Mapping[str, str] = field(default_factory=dict)
    cleaning: tuple[str, ...] = ()
    """What was changed in the label before landmarks were placed on it."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Immutable. One trained from labels alone, or imported, has no stages and cannot segment."""

    shape_model: LinearModel
    """The statistics of the training shapes, by the first stage's shape plugin."""
    recipe: Recipe | None = None
    training: tuple[TrainingShape, ...] = ()
    correspondence: Arrays = field(default_factory=dict)
    initializers: tuple[Arrays, ...] = ()
    stages: tuple[TrainedStage, ...] = ()
    calibration: Arrays = field(default_factory=dict)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        """Open a model file. Nothing in it is run."""
        from asmfw.model.model_file import read_model

        return read_model(path)

    def save(self, path: str | PathLike[str]) -> None:
        from asmfw.model.model_file import write_model

        write_model(self, path)

    def segment(
        self,
        image: Any,
        *,
        seed: ArrayLike | None = None,
        contours: Any = None,
        points: Any = None,
        mirror: bool = False,
        series: str | None = None,
    ) -> Segmentation:
        """Segment a path, an itk image or a :class:`Volume`.

        `seed` is (x, y, z) in LPS mm. `contours` and `points` are files or arrays; the result
        passes through them. `mirror` is for the side that the training rows mirrored.
        """
        prompt = Prompt(
            None if seed is None else np.asarray(seed),
            () if contours is None else io.read_contours(contours),
            np.empty((0, 3)) if points is None else io.read_points(points),
        )
        return self.segment_with(io.read_volume(image, series=series), prompt, mirror=mirror)

    def segment_case(self, case: Case) -> Segmentation:
        """Segment a cohort's row with its own prompts. Its label is never opened."""
        with about(f"case {case.id}"):
            return self.segment_with(case.read_image(), case.read_prompt(), mirror=case.mirror)

    def segment_with(self, image: Any, prompt: Prompt, *, mirror: bool = False) -> Segmentation:
        """As :meth:`segment`, for a prompt that is already read."""
        from asmfw.model.segmenting import segment

        with one_blas_thread():
            return segment(self, io.read_volume(image), prompt, mirror=mirror)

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
        """The training shapes in the model's frame, and the poses that carry each back."""
        shapes = [case.shape for case in self.training]
        return align(shapes) if shapes else ([], np.empty((0, 4, 4)))

    def __repr__(self) -> str:
        name, shapes = self.recipe.name if self.recipe else "imported", self.shape_model
        return (
            f"<Model {name}: {len(self.training)} cases, {len(shapes.mean.points)} landmarks, "
            f"{len(shapes.variances)} modes>"
        )

    def _repr_html_(self) -> str:
        from asmfw.report.notebook import model_html

        return model_html(self)
