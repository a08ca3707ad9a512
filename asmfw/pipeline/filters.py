"""The filters that train a model and apply it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from asmfw import io
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.limits import MAX_LANDMARKS, check_limit
from asmfw.model.model import Model, TrainingShape
from asmfw.model.segmentation import Segmentation
from asmfw.model.training.cases import TrainingCase
from asmfw.model.training.folds import subject_names
from asmfw.model.training.learning import Trainer
from asmfw.model.trust.calibration import calibrate
from asmfw.pipeline.filter import Filter, Run, output_of
from asmfw.pipeline.fingerprint import random_stream
from asmfw.plugin import guard
from asmfw.plugin.interfaces import CorrespondenceMethod, Initializer
from asmfw.plugin.recipe import Recipe, Stage
from asmfw.plugin.values import Correspondence


@dataclass(eq=False)
class ReadImage(Filter[Volume]):
    """A scan: a path, an itk image or a Volume."""

    source: Any
    series: str | None = None

    def identity(self, run: Run) -> Any:
        return io.digest(self.source, series=self.series), self.series

    def generate(self, run: Run) -> Volume:
        return io.read_volume(self.source, series=self.series)


@dataclass(frozen=True)
class CheckedCase:
    """A case that has been read once without fault."""

    reference: TrainingCase
    cleaning: tuple[str, ...]
    voxel: float | None
    """The image's finest spacing, if there is an image."""


def training_shapes(
    cases: Sequence[CheckedCase], shapes: Sequence[Shape]
) -> tuple[TrainingShape, ...]:
    rows = [case.reference.case for case in cases]
    return tuple(
        TrainingShape(row.id, subject, shape, row.mirror, row.covariates, case.cleaning)
        for case, row, subject, shape in zip(cases, rows, subject_names(rows), shapes, strict=True)
    )


def check_cases(
    cases: Sequence[Case], run: Run, *, parts: int, method: CorrespondenceMethod
) -> list[CheckedCase]:
    """Read every case, so that a bad one stops the work before it is long."""
    return run.map("reading cases")(partial(_check_case, parts, method), cases)


def _check_case(parts: int, method: CorrespondenceMethod, case: Case) -> CheckedCase:
    reference = TrainingCase(case, parts)
    reference.drawn()
    reference.prompt()
    solid = method.topologies[0] == "surface"
    cleaning = (*(reference.cleaning() if solid else ()), *method.cleaning(reference))
    voxel = None if case.image is None else float(reference.crop(solid=solid).spacing.min())
    return CheckedCase(reference, cleaning, voxel)


@dataclass(frozen=True, eq=False)
class Landmarked:
    """A cohort with its landmarks in correspondence."""

    cases: Sequence[CheckedCase]
    correspondence: Correspondence
    method: CorrespondenceMethod
    parts: int


@dataclass(eq=False)
class Correspond(Filter[Landmarked]):
    """Places landmarks on a cohort's labels. `cohort` is anything that `Cohort.open` takes."""

    cohort: Any
    method: CorrespondenceMethod
    parts: int = 1
    random_state: int = 0

    def identity(self, run: Run) -> Any:
        keys = run.map("checking files")(Case.key, Cohort.open(self.cohort, needs=("label",)))
        return keys, self.method, self.parts, self.random_state

    def generate(self, run: Run) -> Landmarked:
        cohort, method = Cohort.open(self.cohort, needs=("label",)), self.method
        if len(cohort) < 2:
            raise InputError(f"case {cohort[0].id} is the only one. Training needs two or more.")
        cases = check_cases(cohort, run, parts=self.parts, method=method)
        labels = [case.reference for case in cases]
        found = method.fit(labels, run.map("placing landmarks"), random_stream(self.random_state))
        found = guard.checked_correspondence(method, found, len(labels))
        check_limit("landmarks", len(found.shapes[0].points), MAX_LANDMARKS, "Ask for fewer.")
        return Landmarked(cases, found, method, self.parts)


@dataclass(eq=False)
class Learn(Filter[Model]):
    """Learns shape and appearance. The other fields are those of :class:`Recipe`."""

    shapes: Filter[Landmarked] | Landmarked
    stages: Sequence[Stage]
    initializers: Sequence[Initializer] = ()
    mask: Any = "surface"
    rehearsals: int = 0
    name: str = "custom"
    description: str = ""
    random_state: int = 0

    def generate(self, run: Run) -> Model:
        landmarked = output_of(self.shapes)
        cases, shapes = landmarked.cases, landmarked.correspondence.shapes
        recipe = Recipe(
            landmarked.method,
            tuple(self.initializers),
            tuple(self.stages),
            self.name,
            self.description,
            landmarked.parts,
            self.mask,
            self.rehearsals,
        )
        trainer = Trainer(
            recipe, [it.reference for it in cases], shapes, run.map, self.random_state
        )
        model = Model(
            trainer.shape_model(recipe.stages[0].shape),
            recipe,
            training_shapes(cases, shapes),
            landmarked.correspondence.state,
        )
        voxels = [case.voxel for case in cases if case.voxel is not None]
        if not voxels:
            return model
        stages = trainer.stages(float(np.median(voxels)))
        return replace(
            model,
            stages=stages,
            calibration=calibrate(trainer, stages),
            initializers=tuple(map(trainer.initializer, recipe.initializers)),
        )


def training_pipeline(cohort: Any, recipe: Recipe, random_state: int = 0) -> Learn:
    shapes = Correspond(cohort, recipe.correspondence, recipe.parts, random_state)
    return Learn(
        shapes,
        recipe.stages,
        recipe.initializers,
        recipe.mask,
        recipe.rehearsals,
        recipe.name,
        recipe.description,
        random_state,
    )


@dataclass(eq=False)
class Segment(Filter[Segmentation]):
    """Fits a model to one scan."""

    image: Filter[Volume] | Volume
    model: Filter[Model] | Model
    prompt: Prompt = field(default_factory=Prompt)
    mirror: bool = False

    def generate(self, run: Run) -> Segmentation:
        run.report("segmenting", 0, 1)
        model, image = output_of(self.model), output_of(self.image)
        result = model.segment_with(image, self.prompt, mirror=self.mirror)
        run.report("segmenting", 1, 1)
        return result
