"""Each training case's place along the modes, and its size."""

from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.model.model import Model
from asmfw.stats.training import training_cases


def scores(model: Model) -> Array:
    """(cases, modes), in standard deviations. There are fewer modes than cases.

    Examples
    --------
    >>> asmfw.stats.scores(model).std(axis=0, ddof=1).round(3)
    array([1., 1., 1.])
    """
    cases = training_cases(model, "scoring the cases")
    linear = model.shape_model.truncated(len(cases) - 1)
    changes = np.array([it.points - linear.mean.points for it in model.alignment[0]], np.float32)
    return changes.reshape(len(cases), -1) @ linear.basis / np.sqrt(linear.variances)


def case_table(model: Model) -> list[dict[str, Any]]:
    """A row for each training case: volume, a tube's measures, scores and covariates.

    Examples
    --------
    >>> list(asmfw.stats.case_table(model)[0])
    ['id', 'subject', 'mirror', 'volume_ml', 'mode_1', 'mode_2', 'mode_3']
    """
    all_scores = scores(model)
    rows, names = [], [f"mode_{n + 1}" for n in range(all_scores.shape[1])]
    for case, case_scores in zip(model.training, all_scores.tolist(), strict=True):
        shape = case.shape
        row = {"id": case.id, "subject": case.subject, "mirror": case.mirror}
        row |= {"volume_ml": shape.volume / 1000, **shape.topology.measures(shape.points)}
        modes = dict(zip(names, case_scores, strict=True))
        for name, value in case.covariates.items():
            row[f"covariate_{name}" if name in row or name in modes else name] = value
        rows.append(row | modes)
    return rows
