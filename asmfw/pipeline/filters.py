"""The filters that train a model and apply it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np

from asmfw import io
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.volume import Volume
from asmfw.model.contents import principal_components
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.run import Run
from asmfw.pipeline.correspond import Correspond, Landmarked, training_shapes, whole_shapes
from asmfw.pipeline.filter import Filter, output_of
from asmfw.plugin.interfaces import Initializer, QualityEstimator, Transform
from asmfw.plugin.recipe import Recipe, usual_quality
from asmfw.plugin.segmenter import Segmenter
from asmfw.plugin.stage import Stage
from asmfw.training.calibration import calibrate
from asmfw.training.findings import without_suspects
from asmfw.training.learning import Trainer


@dataclass(eq=False)
class ReadImage(Filter[Volume]):
    """A scan: a path, an itk image or a Volume.

    Examples
    --------
    >>> asmfw.ReadImage(scan).update().spacing
    array([3., 3., 3.])
    """

    source: Any
    series: str | None = None

    def identity(self, run: Run) -> Any:
        return io.digest(self.source, series=self.series), self.series

    def generate(self, run: Run) -> Volume:
        return io.read_volume(self.source, series=self.series)


@dataclass(eq=False)
class Learn(Filter[Model]):
    """Learns shape and appearance. The other fields are those of :class:`Recipe`.

    Examples
    --------
    >>> learn = asmfw.Learn(asmfw.Correspond(cases, recipe.correspondence), recipe.stages)
    >>> learn.update() is learn.update()
    True
    """

    shapes: Filter[Landmarked] | Landmarked
    stages: Sequence[Stage]
    initializers: Sequence[Initializer] = ()
    mask: Any = "surface"
    calibration_fits: int = 0
    name: str = "custom"
    description: str = ""
    random_state: int = 0
    transforms: Sequence[Transform] | None = None
    quality: QualityEstimator = field(default_factory=usual_quality)
    rehearsals: int | None = None
    """Another name for `calibration_fits`."""
    segmenter: Segmenter | None = None

    def generate(self, run: Run) -> Model:
        landmarked = output_of(self.shapes)
        cases, shapes = landmarked.cases, landmarked.correspondence.shapes
        settings = {name: getattr(self, name) for name in _SHARED}
        recipe = Recipe(
            landmarked.method, parts=landmarked.parts, rehearsals=self.rehearsals, **settings
        )
        training = training_shapes(cases, shapes)
        model = Model(
            principal_components(training), recipe, training, landmarked.correspondence.state
        )
        if cases[0].voxel is None or not recipe.stages:
            return model
        references, keys = [it.reference for it in cases], [it.key for it in cases]
        shapes = whole_shapes(landmarked.method, references, run) or shapes
        trainer = Trainer(recipe, references, shapes, run, self.random_state, keys)
        stages = trainer.stages(np.array([case.voxel for case in cases]))
        initializers = tuple(map(trainer.initializer, recipe.initializers))
        state = trainer.resumed("calibration", partial(calibrate, trainer, stages, initializers))
        state = without_suspects(state, [it.id for it in references])
        return replace(model, stages=stages, initializers=initializers, calibration=state)


_SHARED = {it.name for it in fields(Learn)} & {it.name for it in fields(Recipe)}


def training_pipeline(cohort: Any, recipe: Recipe, random_state: int = 0) -> Learn:
    shapes = Correspond(cohort, recipe.correspondence, recipe.parts, random_state)
    return Learn(shapes, random_state=random_state, **{it: getattr(recipe, it) for it in _SHARED})


@dataclass(eq=False)
class Segment(Filter[Segmentation]):
    """Fits a model to one scan.

    Examples
    --------
    >>> asmfw.Segment(scan, model, asmfw.Prompt(seed=case.seed)).update().status
    'ok'
    """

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
