"""Teaching a trained model's parts from further cases alone."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.fingerprint import random_stream
from asmfw.model.contents import ModelContents
from asmfw.model.fitting import TrainedStage
from asmfw.plugin import guard
from asmfw.plugin.interfaces import Initializer
from asmfw.plugin.stage import Stage
from asmfw.training.calibration import labels_as_fits
from asmfw.training.learning import Trainer
from asmfw.training.out_of_fold import OutOfFoldModel

_EFFORT = 0.25  # Of a training's examples, for a stage that is tuned.


class Updater(Trainer):
    """Its cases are new to the model, so that model's fits on them are out of fold."""

    @cached_property
    def folds(self) -> Array:
        return np.zeros(len(self.cases), int)

    def updated(
        self, old: ModelContents, stages: list[TrainedStage], voxels: Array
    ) -> dict[str, Any]:
        """The fields of `old` that change. `stages` are its own, with the new shape models."""
        recipe, steps = self.recipe, [it.step for it in stages]
        share = len(self.cases) / (len(self.cases) + len(old.training))
        self._coarsen(voxels, min(steps))

        def tuned(plugin: Stage | Initializer, state: Arrays, samples: list[Arrays]) -> Arrays:
            owner = plugin.learner if isinstance(plugin, Stage) else plugin
            rng = random_stream(self.random_state, owner.name)
            tune = partial(_tune, plugin, state, share, rng)
            return guard.checked_state(
                owner, self.run.map(f"tuning {owner.name}")(tune, [samples])[0]
            )

        def stage_state(number: int) -> Arrays:
            stage, state = stages[number].stage, stages[number].state
            earlier = OutOfFoldModel(recipe.initializers, old.stages[0].model, old.stages[:number])
            self.out_of_fold, is_exact = [earlier], stage.can("incremental")
            by_case = self._samples(stage, steps, number, share if is_exact else _EFFORT)
            samples = [sample for own in by_case for sample in own]
            if is_exact:
                return guard.checked_state(stage.learner, stage.update(state, samples))
            return tuned(stage, state, samples)

        def initializer_state(plugin: Initializer, state: Arrays) -> Arrays:
            return tuned(plugin, state, self._scan_samples(plugin, stages[0].model.mean.radius))

        calibration = old.calibration
        if recipe.quality.can("tunable"):
            labels = labels_as_fits(self, old.stages)
            calibration = {**calibration, **recipe.quality.tune(calibration, labels)}
        return {
            "calibration": guard.checked_state(recipe.quality, calibration),
            "stages": tuple(
                replace(it, state=self.resumed(f"stage {number}", partial(stage_state, number)))
                for number, it in enumerate(stages)
            ),
            "initializers": tuple(
                self.resumed(repr(it), partial(initializer_state, it, state))
                if it.can("trained")
                else state
                for it, state in zip(recipe.initializers, old.initializers, strict=True)
            ),
        }


def _tune(
    plugin: Any, state: Arrays, share: float, rng: np.random.Generator, samples: list[Arrays]
) -> Arrays:
    return plugin.tune(state, samples, share, rng)
