"""Fits on training cases by stages that never saw their subject, as a new scan would get."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from asmfw.arrays import Arrays
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.geometry.tubes.rings import Rings
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import Fit, TrainedStage, run_stages, starts
from asmfw.plugin.interfaces import Initializer
from asmfw.plugin.values import FitState
from asmfw.training.augmentation import random_appearance, random_pose
from asmfw.training.cases import TrainingCase

_STYLE = 0.06  # Of a tube's radius.
_SEED_ERROR = 0.12  # Of the radius, along each axis: a hasty click, or an automatic one.


@dataclass(frozen=True, eq=False)
class Subject:
    """A training case's image and truth, perhaps augmented."""

    crop: Volume
    shape: Shape
    mask: Volume
    wall: Shape | None = None
    """The mask's own surface, where it is wanted."""

    @classmethod
    def read(cls, case: TrainingCase, shape: Shape, finest_step: float) -> "Subject":
        solid = shape.topology.kind == "surface"
        return cls(case.crop_for(finest_step, solid=solid), shape, case.truth(shape))

    def augmented(self, rng: np.random.Generator) -> "Subject":
        shape, mask, tube = self.shape, self.mask, self.shape.topology.kind == "rings"
        # A tube passes many neighbours as it is, and invented ones only cost it accuracy.
        image = random_appearance(self.crop, mask, shape, rng, neighbours=0 if tube else 1)
        if tube and rng.random() < 0.5:
            # Some people draw a wall more generously than others, which their end contours show.
            shape = shape.displaced(
                np.full(len(shape.points), rng.normal(0, _STYLE * shape.radius))
            )
            mask = shape.mask(mask.grid.crop(mask.grid.box(shape.points, clip=False)))
        pose = random_pose(shape.points.mean(axis=0), rng)
        wall = self.wall and self.wall.transformed(pose)
        return Subject(
            image.transformed(pose), shape.transformed(pose), mask.transformed(pose), wall
        )


@dataclass(frozen=True, eq=False)
class Understudy:
    """The stages so far, trained without one fold of the subjects."""

    initializers: Sequence[Initializer]
    model: LinearModel
    stages: tuple[TrainedStage, ...] = ()

    def rehearse(self, subject: Subject, rng: np.random.Generator, *, error: float = 1.0) -> Fit:
        """Fit from the prompt that a user might give, with `error` times their usual error."""
        prompt = subject.shape.topology.prompt(subject.shape.points)
        miss = rng.normal(0, error * _SEED_ERROR * self.model.mean.radius, 3)
        miss *= 2.5 if rng.random() < 0.2 else 1
        if isinstance(topology := subject.shape.topology, Rings):  # The click stays on its slice.
            normal = topology.frame(subject.shape.points)[2]
            miss -= (miss @ normal) * normal
        prompt = replace(prompt, seed=np.asarray(prompt.seed) + miss)
        # A trained initializer has seen this case, so the mean shape on the seed stands in for it.
        start = FitState(self.model.mean_at(np.asarray(prompt.seed)))
        usable: list[tuple[Initializer, Arrays]] = [
            (it, {})
            for it in self.initializers
            if "trained" not in it.capabilities and it.accepts(prompt)
        ]
        if usable:
            start = next(starts(usable, subject.crop, self.model, prompt), start)
        return run_stages(self.stages, subject.crop, start, Constraints(prompt.contours))
