"""The layout of a model file.

A model is one zip file that holds a zarr (format 3) group, which
``zarr.open_group(ZipStore(path))`` reads. Each array must be numeric, uncompressed and one whole
chunk, which is checked before zarr sees it. The group has these attributes:

- `asmfw_model` is the format version, 2.
- `recipe` is the recipe, with every default spelt out. It is null for an imported model.
- `plugins` gives each plugin's package, that package's version, and the version of its state.
- `cases` gives each training case's mirror flag, what was cleaned in its label, and a `group`
  number that one person's cases share.
- `topology` is the topology's kind, `stages` gives each stage's step in mm and its shape model's
  number, and `arrays` names all the arrays.

It has these arrays:

- `topology/` holds a surface's `faces`, the rings' `layout`, or what another topology stores.
- `training/points` holds the training shapes in their patients' coordinates, and `training/poses`
  the poses from the model's frame. A mirrored case's pose reflects.
- `shape_models/N/` holds `mean`, `basis` (modes × 3 landmarks) and `variances`. Number 0 is the
  training shapes' own principal components, and the stages search with the others.
- `correspondence/`, `initializers/N/` and `stages/N/` hold what each plugin learned.
- `calibration/` holds what the quality estimator learned.

A model of named structures has the attributes `asmfw_model`, `recipe`, `plugins`, `channels` and
`structures`. Each entry of `structures` has a `name`, its `values` in a label map, its `source` in
the training labels, and as `model` the attributes above, or null if it has no shape model. Its
arrays are under `structures/N/`, and the segmenter's are under `segmenter/`.
"""

import zipfile
import zlib
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from asmfw import io
from asmfw.arrays import Array, Arrays, group, joined
from asmfw.cohort.structures import Structure
from asmfw.errors import InputError, PluginError, about
from asmfw.geometry.grid import MIRROR, transform
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.limits import MAX_LANDMARKS, check_limit
from asmfw.model.archive import read_archive, write_archive
from asmfw.model.case_table import named_cases, write_cases
from asmfw.model.contents import (
    CompositeContents,
    ModelContents,
    TrainingShape,
    principal_components,
)
from asmfw.model.fitting import TrainedStage
from asmfw.plugin.recipe_file import from_table, to_table
from asmfw.plugin.registry import registry

FORMAT_VERSION = 2
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, AttributeError)


def table_path(path: str | PathLike[str]) -> Path:
    """Where the ids, subjects and covariates of the model at `path` are kept."""
    return Path(f"{Path(path)}.cases.csv")


def write_model(
    model: ModelContents | CompositeContents, path: Path, *, overwrite: bool = False
) -> None:
    if isinstance(model, ModelContents):
        (attributes, arrays), cases = _stored(model), model.training
    else:
        attributes, arrays = _stored_composite(model)
        cases = tuple(case for member in model.members.values() for case in member.training)
    # The model takes its place only once its table has.
    with io.atomic_path(path) as temporary:
        write_archive(temporary, {"asmfw_model": FORMAT_VERSION, **attributes}, arrays)
        write_cases(table_path(path), cases, overwrite=overwrite)


def _stored_composite(model: CompositeContents) -> tuple[dict[str, Any], Arrays]:
    groups, structures = {"segmenter": model.segmenter}, []
    for n, structure in enumerate(model.structures):
        member, attributes = model.members.get(structure.name), None
        groups[f"calibrations/{n}"] = model.calibrations.get(structure.name, {})
        if member is not None:
            attributes, groups[f"structures/{n}"] = _stored(member)
        structures.append(asdict(structure) | {"model": attributes})
    return {
        "recipe": to_table(model.recipe),
        "plugins": {plugin.name: _origin(plugin) for plugin in model.recipe.plugins()},
        "structures": structures,
        "channels": model.channels,
    }, joined(groups)


def _stored(model: ModelContents) -> tuple[dict[str, Any], Arrays]:
    mean, cases = model.shape_model.mean, model.training
    linear = list(dict.fromkeys([model.shape_model, *(stage.model for stage in model.stages)]))
    poses = [
        MIRROR @ it if case.mirror else it
        for case, it in zip(cases, model.alignment[1], strict=True)
    ]
    groups: dict[str, Arrays] = {
        "topology": mean.topology.to_arrays(),
        "training": {
            "points": np.reshape([case.shape.points for case in cases], (-1, *mean.points.shape)),
            "poses": np.reshape(poses, (-1, 4, 4)),
        },
        "correspondence": model.correspondence,
        "calibration": model.calibration,
        **{f"initializers/{n}": state for n, state in enumerate(model.initializers)},
        **{f"stages/{n}": stage.state for n, stage in enumerate(model.stages)},
        **{
            f"shape_models/{n}": {
                "mean": it.mean.points,
                "basis": it.basis.T,
                "variances": it.variances,
            }
            for n, it in enumerate(linear)
        },
    }
    subjects: dict[str, int] = {}
    plugins: list[Any] = [mean.topology, *(model.recipe.plugins() if model.recipe else ())]
    attributes = {
        "topology": mean.topology.kind,
        "recipe": model.recipe and to_table(model.recipe),
        "plugins": {plugin.name: _origin(plugin) for plugin in plugins},
        "cases": [
            {
                "group": subjects.setdefault(case.subject, len(subjects)),
                "mirror": case.mirror,
                "cleaning": case.cleaning,
            }
            for case in cases
        ],
        "stages": [{"step": it.step, "shape_model": linear.index(it.model)} for it in model.stages],
    }
    return attributes, joined(groups)


def read_model(path: Path) -> ModelContents | CompositeContents:
    with about(str(path)):
        try:
            attributes, arrays = read_archive(path)
            if (version := attributes["asmfw_model"]) > FORMAT_VERSION:
                raise InputError("it was written by a later asmfw. Upgrade asmfw to open it.")
            assemble = _assemble_composite if "structures" in attributes else _assemble
            model = (_from_format_1 if version == 1 else assemble)(attributes, arrays)
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}.") from None
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"it is damaged, or is not an asmfw model ({error}).") from None

    def named(one: ModelContents) -> ModelContents:
        if version > 1 and one.training and table_path(path).exists():
            return replace(one, training=named_cases(table_path(path), one.training))
        return one

    if isinstance(model, ModelContents):
        return named(model)
    return replace(model, members={name: named(it) for name, it in model.members.items()})


def _assemble_composite(attributes: dict[str, Any], arrays: Arrays) -> CompositeContents:
    for name, origin in attributes["plugins"].items():
        _require_plugin(name, origin)
    recipe, state, rows = from_table(attributes["recipe"]), {}, attributes["structures"]
    if recipe.segmenter and (stored := group(arrays, "segmenter")):
        version = attributes["plugins"][recipe.segmenter.name]["state_version"]
        state = dict(_migrated(recipe.segmenter, stored, version))
    structures = [
        Structure(
            it["name"], tuple(map(int, it["values"])), it["source"], tuple(it.get("around", ()))
        )
        for it in rows
    ]
    members = {
        row["name"]: _assemble(row["model"], group(arrays, f"structures/{n}"))
        for n, row in enumerate(rows)
        if row["model"]
    }
    version = attributes["plugins"][recipe.quality.name]["state_version"]
    calibrations = {
        it.name: _migrated(recipe.quality, stored, version)
        for n, it in enumerate(structures)
        if (stored := group(arrays, f"calibrations/{n}"))
    }
    channels = attributes["channels"]
    return CompositeContents(tuple(structures), members, recipe, state, channels, calibrations)


def _from_format_1(attributes: dict[str, Any], arrays: dict[str, Array]) -> ModelContents:
    """It named its cases itself, held mirrored ones reflected, and had no principal components."""
    arrays = {key.replace("appearances/", "stages/"): array for key, array in arrays.items()}
    rows, stored = attributes["cases"], arrays["training/points"]
    pairs = zip(rows, stored, strict=True)
    arrays["training/points"] = np.array(
        [transform(MIRROR, it) if row["mirror"] else it for row, it in pairs]
    )
    model = _assemble(attributes | {"cases": [row | {"group": 0} for row in rows]}, arrays)
    cases = tuple(
        replace(case, id=row["id"], subject=row["subject"], covariates=row["covariates"])
        for case, row in zip(model.training, rows, strict=True)
    )
    return (
        replace(model, training=cases, shape_model=principal_components(cases)) if cases else model
    )


def _assemble(attributes: dict[str, Any], arrays: Arrays) -> ModelContents:
    origins = attributes["plugins"]
    for name, origin in origins.items():
        _require_plugin(name, origin)

    def state(plugin: Any, name: str) -> Arrays:
        return _migrated(
            plugin, group(arrays, name), origins.get(plugin.name, {}).get("state_version", 1)
        )

    topology_class = registry().find(attributes["topology"], "topology").plugin
    topology = topology_class.from_arrays(state(topology_class, "topology"))
    landmarks = len(arrays["shape_models/0/mean"])
    check_limit("landmarks", landmarks, MAX_LANDMARKS)
    if not topology.joins(landmarks):
        raise ValueError("its topology does not match its landmarks")

    linear = {}
    for number in {0, *(stage["shape_model"] for stage in attributes["stages"])}:
        stored = group(arrays, f"shape_models/{number}")
        mean = Shape(stored["mean"].reshape(landmarks, 3), topology)
        basis = stored["basis"].reshape(len(stored["variances"]), 3 * landmarks).T
        linear[number] = LinearModel(mean, basis, stored["variances"])

    sides = {False: topology, True: topology.reflected()}
    cases = tuple(
        TrainingShape(
            f"case_{n + 1:03}",
            f"subject_{row['group'] + 1:03}",
            Shape(points.reshape(landmarks, 3), sides[row["mirror"]]),
            row["mirror"],
            cleaning=tuple(row["cleaning"]),
        )
        for n, (row, points) in enumerate(
            zip(attributes["cases"], arrays["training/points"], strict=True)
        )
    )
    if not attributes["recipe"]:
        return ModelContents(linear[0], training=cases)
    recipe = from_table(attributes["recipe"])
    model = ModelContents(linear[0], recipe, cases, state(recipe.correspondence, "correspondence"))
    if not attributes["stages"]:
        return model
    return replace(
        model,
        initializers=tuple(
            state(it, f"initializers/{n}") for n, it in enumerate(recipe.initializers)
        ),
        stages=tuple(
            TrainedStage(
                stage, it["step"], linear[it["shape_model"]], state(stage.learner, f"stages/{n}")
            )
            for n, (stage, it) in enumerate(zip(recipe.stages, attributes["stages"], strict=True))
        ),
        calibration=state(recipe.quality, "calibration"),
    )


def _origin(plugin: Any) -> dict[str, Any]:
    entry = registry().plugins.get(plugin.name)
    package, version = (entry.package, entry.version) if entry else ("", "")
    return {"package": package, "version": version, "state_version": plugin.state_version}


def _require_plugin(name: str, origin: dict[str, Any]) -> None:
    package = f"the package {origin['package']} ({origin['version']} trained it)"
    if (entry := registry().plugins.get(name)) is None:
        remedy = (
            f"Install {package}."
            if origin["package"]
            else "Pass its class to asmfw.register() first."
        )
        raise PluginError(
            f"it needs the plugin '{name}', which is missing. {remedy}{registry().notes()}"
        )
    if origin.get("state_version", 1) > entry.plugin.state_version:
        remedy = f"Upgrade {package if origin['package'] else 'the plugin'}."
        raise PluginError(f"a later version of the plugin '{name}' wrote its state. {remedy}")


def _migrated(plugin: Any, state: Arrays, version: int) -> Arrays:
    try:
        return state if version == plugin.state_version else plugin.migrate(state, version)
    except NotImplementedError:
        raise PluginError(
            f"it holds version {version} of the state of the plugin '{plugin.name}', which now "
            f"reads only version {plugin.state_version}. Install the earlier one, or train again."
        ) from None
