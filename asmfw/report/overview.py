"""The few numbers that describe a model at a glance."""

from typing import Any

import numpy as np

from asmfw.model.model import Model


def model_facts(model: Model) -> dict[str, Any]:
    mean, variances = model.shape_model.mean, model.shape_model.variances
    facts: dict[str, Any] = {"Recipe": model.recipe.name if model.recipe else "imported"}
    if model.training:
        facts["Cases"] = len(model.training)
        facts["Subjects"] = len({case.subject for case in model.training})
    facts |= {"Landmarks": len(mean.points), "Modes": len(variances)}
    if len(variances):
        facts["Modes for 95%"] = (
            int(np.searchsorted(variances.cumsum(), 0.95 * variances.sum())) + 1
        )
    if model.training:
        volumes = [case.shape.volume / 1000 for case in model.training]
        facts["Mean volume (ml)"] = float(np.mean(volumes))
    return facts | {"Segments scans": "yes" if model.stages else "no"}
