"""Quality floors: the plugin within a whole recipe, on the package's realistic phantoms."""

from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np

from asmfw.cohort.case import Case
from asmfw.errors import InputError
from asmfw.geometry.overlap import dice
from asmfw.geometry.prompt import Prompt
from asmfw.pipeline.correspond import Correspond, Landmarked
from asmfw.pipeline.filters import training_pipeline
from asmfw.plugin.interfaces import CorrespondenceMethod
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.recipe_file import load_recipe
from asmfw_specs.trials.base import Trial

Organ = Literal["kidney", "aneurysm"]

_TRAINING, _TEST = range(6), range(6, 9)
_RECIPES: dict[str, tuple[str, dict[str, Any]]] = {
    "kidney": ("spiegel-cssd", {"correspondence.landmarks": 400, "correspondence.iterations": 10}),
    "aneurysm": ("debruijne", {"correspondence.rings": 14, "correspondence.points": 30}),
}


def mean_dice(trial: Trial, *, organ: Organ, settings: dict[str, Any] | None = None) -> float:
    """Dice on three "kidney" or "aneurysm" phantoms, after training on six others.

    The plugin takes its place in spiegel-cssd or debruijne, with about 400 landmarks, after
    `settings` are laid over that. A stage replaces the search, or if voxelwise follows it and gives
    the mask. An initializer gets no prompt if it accepts that.
    """
    name, quick = _RECIPES[organ]
    recipe = _with_plugin(
        load_recipe(name, {"calibration_fits": 0, **quick, **(settings or {})}), trial.plugin
    )
    learn = training_pipeline([_case(organ, n) for n in _TRAINING], recipe)
    learn.shapes = _landmarked(organ, recipe.correspondence)
    model = learn.update(1)
    scores = []
    for case in (_case(organ, n) for n in _TEST):
        prompt = case.read_prompt()
        if recipe.initializers[0].accepts(nothing := Prompt()):
            prompt = nothing
        patch = model.segment_with(case.image, prompt).patch
        scores.append(0.0 if patch is None else dice(patch, case.read_label()))
    return float(np.mean(scores))


def _with_plugin(recipe: Recipe, plugin: Any) -> Recipe:
    if plugin.interface == "correspondence":
        return replace(recipe, correspondence=plugin)
    if plugin.interface == "initializer":
        return replace(recipe, initializers=(plugin, *recipe.initializers))
    if plugin.interface == "stage" and plugin.can("voxelwise"):
        return replace(recipe, stages=(*recipe.stages, plugin), mask="probability")
    if plugin.interface == "stage":
        updates = ({"resolution": it.resolution} for it in recipe.stages)
        return replace(recipe, stages=tuple(plugin.model_copy(update=it) for it in updates))
    if plugin.interface not in ("shape", "appearance", "optimizer"):
        raise InputError(f"a {plugin.interface} plugin has no part in these recipes' Dice.")
    stages = [stage.model_copy(update={plugin.interface: plugin}) for stage in recipe.stages]
    return replace(recipe, stages=tuple(stages))


@cache
def _case(organ: Organ, number: int) -> Case:
    from asmfw_datasets import organs, tubes

    if organ == "kidney":
        return organs.kidney(number, spacing=(2.0, 2.0, 3.0))
    return tubes.aneurysm(number)


@cache
def _landmarked(organ: Organ, method: CorrespondenceMethod) -> Landmarked:
    return Correspond([_case(organ, n) for n in _TRAINING], method).update(1)
