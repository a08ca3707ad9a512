"""A plugin that returns nonsense at run time is named in the error."""

from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import Correspondence, FitState, LinearModel, Rings, Shape, Surface
from asmfw_datasets.tubes import straight_tube

CASES = [straight_tube(n, radius=6.0 + n, bulge=n) for n in range(3)]


def with_nan(shape):
    return shape.with_points(np.where(np.arange(3) == 0, np.nan, shape.points))


def rejoined(found, topology):
    return Correspondence((*found.shapes[:-1], Shape(found.shapes[-1].points, topology)))


FAULTS = [
    ("correspondence", "fit", lambda it: Correspondence(it.shapes[1:]), "2 shapes for 3 labels"),
    ("correspondence", "fit", lambda it: Correspondence((*map(with_nan, it.shapes),)), "NaN"),
    ("correspondence", "fit", lambda it: rejoined(it, Rings(12, 6)), "joined in different ways"),
    ("correspondence", "fit", lambda it: replace(it, state={"a/b": [1]}), "not a plain name"),
    (
        "correspondence",
        "fit",
        lambda it: Correspondence([Shape(s.points, Surface(s.topology.faces)) for s in it.shapes]),
        "surface shapes, but declares rings",
    ),
    ("shape", "fit", lambda it: None, "NoneType instead of a LinearModel"),
    ("shape", "fit", lambda it: LinearModel(it.mean, it.basis[3:], it.variances), "a basis of"),
    ("shape", "fit", lambda it: LinearModel(it.mean, it.basis, -it.variances), "not above zero"),
    ("appearance", "sample", lambda it: it["profiles"], "ndarray instead of named arrays"),
    ("appearance", "fit", lambda it: {"forest": object()}, "'forest' with NaN or non-numeric"),
    ("appearance", "fit", lambda it: {"rows": [[1], [1, 2]]}, "rows of different lengths"),
    ("appearance", "score", lambda it: it * np.nan, "scores with NaN"),
    ("appearance", "score", lambda it: it.T, r"scores of shape \(11, 72\) instead of \(72, 11\)"),
    ("optimizer", "iterate", lambda it: [], "no state at all"),
    ("optimizer", "iterate", lambda it: [next(it).shape], "a Shape instead of a FitState"),
    ("optimizer", "iterate", lambda it: [FitState(with_nan(next(it).shape))], "landmarks with NaN"),
    ("initializer", "start", lambda it: replace(it, confidence=np.full(72, 2)), "not 0 to 1"),
]


@pytest.mark.parametrize(("role", "method", "spoil", "message"), FAULTS)
def test_the_error_names_the_plugin(role, method, spoil, message):
    settings = {"correspondence.rings": 6, "correspondence.points": 12, "appearance": "mahalanobis"}
    recipe = asmfw.load_recipe("debruijne", settings)
    sound = next(plugin for plugin in recipe.plugins() if plugin.interface == role)

    def spoilt(self, *arguments):
        return spoil(getattr(sound, method)(*arguments))

    members = {"name": "faulty", method: spoilt, "__module__": __name__}
    faulty = type("Faulty", (type(sound),), members)(**dict(sound))
    if role == "correspondence":
        recipe = replace(recipe, correspondence=faulty)
    elif role == "initializer":
        recipe = replace(recipe, initializers=(faulty,))
    else:
        recipe = replace(recipe, stages=(asmfw.Stage(**dict(recipe.stages[0]) | {role: faulty}),))
    with pytest.raises(asmfw.PluginError, match=f"the {role} plugin 'faulty' returned .*{message}"):
        asmfw.train(CASES, recipe, workers=1).segment_case(CASES[0])
