"""Training and updating a model in one call."""

from collections.abc import Mapping
from typing import Any

from asmfw.batch.records import mark_labels
from asmfw.cohort.cohort import Cohort
from asmfw.errors import expect
from asmfw.io.checkpoints import Checkpoints, checkpointing
from asmfw.io.sources import PathLike
from asmfw.model.model import Model
from asmfw.parallel.run import Observer
from asmfw.pipeline.filters import training_pipeline
from asmfw.pipeline.updating import Update
from asmfw.plugin.recipe_file import RecipeSource, load_recipe


def train(
    cohort: Any,
    recipe: RecipeSource = "organ",
    *,
    settings: Mapping[str, Any] | None = None,
    value: str | int | None = None,
    random_state: int = 0,
    checkpoints: PathLike | Checkpoints | None = None,
    workers: Any = None,
    progress: Observer | None = None,
) -> Model:
    """Learn a model from a manifest, a folder, a store or a list of :class:`Case`.

    `settings` override the recipe, as in ``{"appearance.length": 9}``. `value` is the label value
    for rows that name none. `workers` is a number of threads, or a ``distributed.Client``.
    With a folder for `checkpoints`, a call that was stopped goes on when it is made again.
    """
    chosen = load_recipe(recipe, settings)
    cases = Cohort.open(cohort, value=value, needs=("label",))
    mark_labels(cases)
    with checkpointing(checkpoints) as records:
        pipeline = training_pipeline(cases, chosen, random_state)
        return pipeline.observe(progress).update(workers, records=records)


def update(
    model: Model,
    cohort: Any,
    *,
    value: str | int | None = None,
    checkpoints: PathLike | Checkpoints | None = None,
    workers: Any = None,
    progress: Observer | None = None,
) -> Model:
    """Add cases to a model whose plugins are incremental. The old scans are not needed.

    The other arguments are as in :func:`train`.
    """
    expect(model, Model)
    cases = Cohort.open(cohort, value=value, needs=("label",))
    mark_labels(cases)
    with checkpointing(checkpoints) as records:
        return Update(model, cases).observe(progress).update(workers, records=records)
