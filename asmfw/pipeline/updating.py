"""Adding cases to a model without its old scans."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from asmfw.arrays import Arrays
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError
from asmfw.fingerprint import fingerprint
from asmfw.model.contents import principal_components
from asmfw.model.model import Model
from asmfw.parallel.run import Run
from asmfw.pipeline.correspond import check_cases, check_shapes, training_shapes, whole_shapes
from asmfw.pipeline.filter import Filter, output_of
from asmfw.plugin import guard
from asmfw.plugin.recipe import Recipe
from asmfw.training.learning import fit_shape_model
from asmfw.training.updating import Updater


@dataclass(eq=False)
class Update(Filter[Model]):
    """The model, after it has also learned from `cohort`. The reference shape stays.

    Examples
    --------
    >>> len(asmfw.Update(model, [case]).update().training)
    5
    """

    model: Filter[Model] | Model
    cohort: Any
    random_state: int = 0
    lenient: str = ""
    """As in :class:`Correspond`."""

    def identity(self, run: Run) -> Any:
        _updatable(output_of(self.model))
        return super().identity(run) | {
            "cohort": run.map("checking files")(Case.key, self._cases())
        }

    def generate(self, run: Run) -> Model:
        model, cohort = output_of(self.model), self._cases()
        recipe = _updatable(model)
        if known := sorted({it.id for it in model.training} & {case.id for case in cohort}):
            raise InputError(f"the model already has {', '.join(known)}. List only new cases.")
        method, mean = recipe.correspondence, model.shape_model.mean
        cases = check_cases(cohort, run, parts=recipe.parts, method=method, lenient=self.lenient)
        labels = [case.reference for case in cases]

        def place() -> Arrays:
            found = method.extend(model.correspondence, labels, run.map("placing landmarks"))
            checked = guard.checked_shapes(method, [mean, *found], len(labels) + 1)[1:]
            remedy = "train again on all the cases."
            fits = check_shapes(cases, checked, run, remedy=remedy, lenient=self.lenient)
            return {"points": np.array([shape.points for shape in checked])[fits], "fits": fits}

        key = fingerprint([[case.key for case in cases], model])
        placed = run.resumed(key, place)
        added = list(map(mean.with_points, placed["points"]))
        cases = list(compress(cases, placed["fits"]))
        training = (*model.training, *training_shapes(cases, added))
        grown = replace(model, shape_model=principal_components(training), training=training)
        if not model.stages:
            return grown
        plugins = {repr(it.stage.shape): it.stage.shape for it in model.stages}
        shapes = [case.modelled for case in training]
        linear = {key: fit_shape_model(plugin, shapes) for key, plugin in plugins.items()}
        stages = [replace(it, model=linear[repr(it.stage.shape)]) for it in model.stages]
        references = [case.reference for case in cases]
        if whole := whole_shapes(method, references, run):  # The model keeps no earlier ones.
            stages, added = list(model.stages), list(whole)
        updater = Updater(recipe, references, added, run, self.random_state, key)
        voxels = np.array([case.voxel or np.inf for case in cases])
        return replace(grown, **updater.updated(model, stages, voxels))

    def _cases(self) -> Cohort:
        has_stages = bool(output_of(self.model).stages)
        return Cohort.open(self.cohort, needs=("image", "label") if has_stages else ("label",))


def _updatable(model: Model) -> Recipe:
    if model.recipe is None:
        raise InputError(
            "an imported model has no recipe to place landmarks with. Train a new one."
        )
    method = model.recipe.correspondence
    unable = [] if method.can("incremental") else [method.name]
    for stage in (it.stage for it in model.stages):
        unable += [] if stage.can("incremental") or stage.can("tunable") else [stage.learner.name]
    if model.stages:
        trained = [it for it in model.recipe.initializers if it.can("trained")]
        unable += [it.name for it in trained if not it.can("tunable")]
    if unable:
        raise InputError(
            f"{', '.join(dict.fromkeys(unable))} cannot add cases to what was learned. "
            "Train again on all the cases."
        )
    return model.recipe
