"""The filters that train a model and apply it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from asmfw import io
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.volume import Volume
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw.model.trust.calibration import calibrate
from asmfw.parallel.run import Run
from asmfw.pipeline.correspond import Correspond, Landmarked, training_shapes
from asmfw.pipeline.filter import Filter, output_of
from asmfw.plugin.interfaces import Initializer
from asmfw.plugin.recipe import Recipe, Stage
from asmfw.training.learning import Trainer


@dataclass(eq=False)
class ReadImage(Filter[Volume]):
    """A scan: a path, an itk image or a Volume."""

    source: Any
    series: str | None = None

    def identity(self, run: Run) -> Any:
        return io.digest(self.source, series=self.series), self.series

    def generate(self, run: Run) -> Volume:
        return io.read_volume(self.source, series=self.series)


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
