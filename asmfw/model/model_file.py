"""The layout of a model file. docs/formats.md describes it."""

import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.errors import InputError, PluginError, about
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.geometry.topology import Topology
from asmfw.geometry.tubes.rings import Rings
from asmfw.limits import MAX_LANDMARKS, check_limit
from asmfw.model.archive import read_archive, write_archive
from asmfw.model.fitting import TrainedStage
from asmfw.model.model import Model, TrainingShape
from asmfw.plugin.recipe_file import from_table, to_table
from asmfw.plugin.registry import registry

FORMAT_VERSION = 1
_TOPOLOGIES: dict[str, type[Topology]] = {"surface": Surface, "rings": Rings}
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, AttributeError)


def write_model(model: Model, path: str | PathLike[str]) -> None:
    mean = model.shape_model.mean
    linear = list(dict.fromkeys([model.shape_model, *(stage.model for stage in model.stages)]))
    shapes = np.reshape([case.shape.points for case in model.training], (-1, *mean.points.shape))
    groups: dict[str, Arrays] = {
        "topology": mean.topology.to_arrays(),
        "training": {"points": shapes, "poses": model.alignment[1]},
        "correspondence": model.correspondence,
        "calibration": model.calibration,
        **{f"initializers/{n}": state for n, state in enumerate(model.initializers)},
        **{f"appearances/{n}": stage.appearance for n, stage in enumerate(model.stages)},
        **{
            f"shape_models/{n}": {
                "mean": it.mean.points,
                "basis": it.basis.T,
                "variances": it.variances,
            }
            for n, it in enumerate(linear)
        },
    }
    names = [plugin.name for plugin in model.recipe.plugins()] if model.recipe else []
    installed = registry().plugins
    attributes = {
        "asmfw_model": FORMAT_VERSION,
        "topology": mean.topology.kind,
        "recipe": model.recipe and to_table(model.recipe),
        "plugins": {
            name: {key: getattr(installed.get(name), key, "") for key in ("package", "version")}
            for name in names
        },
        "cases": [
            {key: value for key, value in vars(case).items() if key != "shape"}
            for case in model.training
        ],
        "stages": [{"step": it.step, "shape_model": linear.index(it.model)} for it in model.stages],
    }
    arrays = {
        f"{group}/{name}": np.asarray(array)
        for group, members in groups.items()
        for name, array in members.items()
    }
    write_archive(Path(path), attributes, arrays)


def read_model(path: str | PathLike[str]) -> Model:
    with about(str(path)):
        try:
            return _assemble(*read_archive(Path(path)))
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}.") from None
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"it is damaged, or is not an asmfw model ({error}).") from None


def _assemble(attributes: dict[str, Any], arrays: dict[str, Array]) -> Model:
    if attributes["asmfw_model"] > FORMAT_VERSION:
        raise InputError("it was written by a later asmfw. Upgrade asmfw to open it.")
    _require_plugins(attributes["plugins"])

    def group(name: str) -> Arrays:
        prefix = f"{name}/"
        return {
            key.removeprefix(prefix): it for key, it in arrays.items() if key.startswith(prefix)
        }

    topology = _TOPOLOGIES[attributes["topology"]].from_arrays(group("topology"))
    landmarks = len(arrays["shape_models/0/mean"])
    check_limit("landmarks", landmarks, MAX_LANDMARKS)
    if isinstance(topology, Rings) and topology.count * topology.points != landmarks:
        raise ValueError("its rings do not match its landmarks")
    if topology.faces.min() < 0 or topology.faces.max() >= landmarks:
        raise ValueError("its faces do not match its landmarks")

    def shape(points: Array) -> Shape:
        return Shape(points.reshape(landmarks, 3), topology)

    linear = {}
    for number in {0, *(stage["shape_model"] for stage in attributes["stages"])}:
        stored = group(f"shape_models/{number}")
        basis = stored["basis"].reshape(len(stored["variances"]), 3 * landmarks).T
        linear[number] = LinearModel(shape(stored["mean"]), basis, stored["variances"])
    recipe = attributes["recipe"] and from_table(attributes["recipe"])
    stages = tuple(
        TrainedStage(
            recipe.stages[n], it["step"], linear[it["shape_model"]], group(f"appearances/{n}")
        )
        for n, it in enumerate(attributes["stages"])
    )
    training = tuple(
        TrainingShape(**case | {"shape": shape(points), "cleaning": tuple(case["cleaning"])})
        for case, points in zip(attributes["cases"], arrays["training/points"], strict=True)
    )
    initializers = tuple(
        group(f"initializers/{n}") for n in range(len(recipe.initializers) if stages else 0)
    )
    return Model(
        linear[0],
        recipe,
        training,
        group("correspondence"),
        initializers,
        stages,
        group("calibration"),
    )


def _require_plugins(origins: dict[str, dict[str, str]]) -> None:
    for name, origin in origins.items():
        if name not in registry().plugins:
            remedy = "Pass its class to asmfw.register() first."
            if origin["package"]:
                remedy = (
                    f"Install the package {origin['package']} ({origin['version']} trained it)."
                )
            broken = registry().notes()
            raise PluginError(f"it needs the plugin '{name}', which is missing. {remedy}{broken}")
