"""Training and updating a model in one call."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from asmfw.batch.records import mark_labels
from asmfw.cohort.case import Case
from asmfw.cohort.checks import file_problems, report
from asmfw.cohort.cohort import Cohort
from asmfw.cohort.structures import merged_names
from asmfw.errors import InputError, expect
from asmfw.io.checkpoints import Checkpoints, checkpointing
from asmfw.io.sources import PathLike, is_path
from asmfw.model.model import CompositeModel, Model
from asmfw.parallel.run import Observer
from asmfw.pipeline.filter import Filter
from asmfw.pipeline.structures import LearnStructures, pipeline_for
from asmfw.pipeline.updating import Update
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.recipe_file import RecipeSource, load_recipe
from asmfw.training.findings import name_repeated_scans


def train(
    cohort: Any,
    recipe: RecipeSource | None = None,
    *,
    structures: Any = None,
    unlabelled: Any = None,
    minutes: float | None = None,
    settings: Mapping[str, Any] | None = None,
    value: str | int | None = None,
    random_state: int = 0,
    checkpoints: PathLike | Checkpoints | None = None,
    workers: Any = None,
    progress: Observer | None = None,
) -> Model:
    """Learn a model from labelled scans, or from labels alone.

    Parameters
    ----------
    cohort : path or sequence of Case
        A manifest, a folder, a store or a list of cases.
    recipe : str, path or Recipe, optional
        By default "organ", or "anatomy" with `structures`. For labels alone it is "shapes".
    structures : str, list or dict, optional
        "all", or names and label values as in "rv=1,lv=3" or ``{"rv": 1, "lv": 3}``.
    unlabelled : path or sequence of Case, optional
        Further scans to learn from. Their labels are never opened.
    minutes : float, optional
        A segmenter's training effort, as minutes on two recent cores.
    settings : dict, optional
        Override the recipe, as in ``{"appearance.length": 9}``.
    value : int or str, optional
        The label value of the one structure, for rows that name none.
    random_state : int
        Seeds every random choice.
    checkpoints : path, optional
        A folder. A call that was stopped goes on when it is made again.
    workers : int or distributed.Client, optional
        A number of threads, or a cluster.
    progress : callable, optional
        Is told of each step.

    Examples
    --------
    >>> asmfw.train(cases, recipe)
    <Model spiegel-cssd: 4 cases, 300 landmarks, 3 modes>
    """
    (chosen,), cases, others = recipes_and_cases(
        [recipe], settings, minutes, cohort, value, unlabelled, structures
    )
    if structures is None:
        _say_if_merged(cases, "To keep them apart, add --structures all; to take one, add --value.")
    name_repeated_scans(cases)
    pipeline = pipeline_for(cases, chosen, structures, others, random_state)
    with checkpointing(checkpoints) as records:
        return pipeline.observe(progress).update(workers, records=records)


def update(
    model: Model,
    cohort: Any,
    *,
    value: str | int | None = None,
    unlabelled: Any = None,
    checkpoints: PathLike | Checkpoints | None = None,
    workers: Any = None,
    progress: Observer | None = None,
) -> Model:
    """Add cases to a model, starting from what it knows. The old scans are not needed.

    The other arguments are as in :func:`train`.

    Examples
    --------
    >>> len(asmfw.update(model, [case]).training)
    5
    """
    expect(model, Model)
    cases, others = open_training(cohort, model.recipe, value, unlabelled, None)
    if model.structures[0].source is None:
        _say_if_merged(cases, "To take one, add --value.")
    step: Filter[Model] = Update(model, cases)
    if isinstance(model, CompositeModel):
        step = LearnStructures(cases, model.recipe, model.structures, others, 0, model.contents)
    with checkpointing(checkpoints) as records:
        return step.observe(progress).update(workers, records=records)


def chosen_recipe(
    recipe: RecipeSource | None,
    settings: Mapping[str, Any] | None,
    structures: Any,
    minutes: float | None,
) -> Recipe:
    """For a cohort with scans."""
    usual = "organ" if structures is None else "anatomy"
    chosen = load_recipe(usual if recipe is None else recipe, settings)
    if minutes is not None and chosen.segmenter is None:
        raise InputError(f"the recipe {chosen.name} takes no minutes. They set anatomy's effort.")
    return chosen if minutes is None else load_recipe(chosen, {"segmenter.minutes": minutes})


def recipes_and_cases(
    recipes: Sequence[RecipeSource | None],
    settings: Mapping[str, Any] | None,
    minutes: float | None,
    cohort: Any,
    value: Any,
    unlabelled: Any,
    structures: Any,
) -> tuple[list[Recipe], Cohort, list[Case]]:
    """A recipe says which rows are read, and the rows say which recipe is the usual one."""

    def loaded(usual: str | None, changes: Mapping[str, Any] | None) -> tuple[list[Recipe], Recipe]:
        given = [(usual, changes) if it is None else (it, settings) for it in recipes]
        each = [chosen_recipe(source, own, structures, None) for source, own in given]
        return each, next((it for it in each if it.segmenter), each[0])

    cases, others = open_training(cohort, loaded(None, None)[1], value, unlabelled, structures)
    chosen, learner = loaded("shapes" if cases[0].image is None else None, settings)
    chosen = [
        chosen_recipe(it, None, structures, minutes) if it.segmenter or it is learner else it
        for it in chosen
    ]
    return chosen, cases, others


def open_training(
    cohort: Any, recipe: Recipe | None, value: Any, unlabelled: Any, structures: Any
) -> tuple[Cohort, list[Case]]:
    """The labelled cases, and the unlabelled: those so given, and the rows without a label."""
    if structures is not None and value is not None:
        raise InputError("give the structures or one value, not both.")
    if not (recipe and recipe.segmenter and recipe.segmenter.can("semi-supervised")):
        if unlabelled is not None:
            raise InputError(
                "this recipe learns only from labels. For unlabelled scans, use anatomy."
            )
        cases = Cohort.open(cohort, value=value, needs=("label",))
        mark_labels(cases)
        return cases, []
    listed = Cohort.open(cohort, value=value, needs=())
    rows = [n for n, case in enumerate(listed) if case.label is not None]
    cases = Cohort.open(listed.select(rows) if rows else listed, needs=("label",))
    others = [case for case in listed if case.label is None]
    others += [] if unlabelled is None else Cohort.open(unlabelled, needs=("image",))
    report(list(file_problems(others, ("image",), check_files=True)) if others else [])
    seen = {(case.image, case.series) for case in cases if is_path(case.image)}
    others = [it for it in others if not (is_path(it.image) and (it.image, it.series) in seen)]
    mark_labels(cases)
    return cases, [replace(case, label=None, contours=None, points=None) for case in others]


def _say_if_merged(cases: Sequence[Case], remedy: str) -> None:
    if names := merged_names(cases):
        message = "Merged %s into one structure. %s"
        logging.getLogger("asmfw").warning(message, ", ".join(names), remedy)
