"""Checks for any interface."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from asmfw.arrays import Arrays
from asmfw.fingerprint import fingerprint
from asmfw.geometry.shape import Shape
from asmfw.geometry.triangles import closest_points
from asmfw.model.archive import read_archive, write_archive
from asmfw_datasets.phantoms import rigid
from asmfw_specs.checks import difference
from asmfw_specs.elsewhere import elsewhere
from asmfw_specs.trials.base import Result, Trial

Measure = Literal["landmarks", "surface", "matches"]
"""What is compared: landmarks one by one; only the surfaces; or the surfaces and which of their
points match between cases, however the landmarks are spread and numbered."""


def declarations(trial: Trial, *, capabilities: list[str], topologies: int = 2) -> float:
    """Counts a missing docstring, capabilities not listed, and topologies past the number given."""
    plugin = type(trial.plugin)
    unknown = set(plugin.capabilities) - set(capabilities)
    # A dataclass without a docstring is given its signature for one.
    described = plugin.__doc__ and not plugin.__doc__.startswith(f"{plugin.__name__}(")
    return (not described) + len(unknown) + (len(plugin.topologies) > topologies)


def malformed(trial: Trial) -> float:
    """Counts shapes of another topology. Wrong types, sizes and NaN raise the run-time error."""
    shapes = trial.result.shapes
    expected = shapes[0] if trial.plugin.interface == "correspondence" else trial.test.shape
    return sum(
        shape.topology.kind != expected.topology.kind
        or not np.array_equal(shape.topology.faces, expected.topology.faces)
        for shape in shapes
    )


def repeated(trial: Trial) -> float:
    """The largest difference between two runs."""
    return difference(trial.result, replace(trial).result)


def inputs_changed(trial: Trial) -> float:
    """How many of the training input and the test input differ after a run."""
    _, untouched = trial.result, replace(trial)
    pairs = ((trial.lessons, untouched.lessons), (trial.task, untouched.task))
    return sum(fingerprint(used) != fingerprint(fresh) for used, fresh in pairs)


def reloaded(trial: Trial) -> float:
    """The largest difference after the parameters and the state pass through a model's archive."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        write_archive(path, {"parameters": trial.parameters()}, trial.state)
        attributes, state = read_archive(path)
    later = trial.with_parameters(attributes["parameters"])
    return difference(trial.result, later.apply(state, later.task))


def in_another_process(trial: Trial) -> float:
    """The largest difference when another process applies the state, and then learns its own."""
    here = trial.result
    there = elsewhere(type(trial.plugin), _twice, replace(trial), trial.state)
    return max(difference(here, result) for result in there)


def _twice(trial: Trial, state: Arrays) -> tuple[Result, Result]:
    return trial.apply(trial.checked(state), trial.task), trial.result


def moved(trial: Trial, *, degrees: float, measure: Measure = "landmarks") -> float:
    """How far the result strays, on average in mm, when all cases undergo one rigid motion."""
    motion = rigid(np.radians(degrees) * np.array([2, -1, 2]) / 3, np.array([40.3, -75.1, 18.7]))
    there = trial.with_all(lambda case: case.transformed(motion)).result
    return _apart([it.transformed(motion) for it in trial.result.shapes], there.shapes, measure)


def shifted(trial: Trial, *, measure: Measure = "landmarks") -> float:
    """How far the result strays, on average in mm, when the scan has another origin."""
    motion = rigid(np.zeros(3), np.array([-310.4, 250.7, -1200.2]))
    there = trial.result_with(lambda case: case.transformed(motion))
    return _apart([it.transformed(motion) for it in trial.result.shapes], there.shapes, measure)


def reordered(trial: Trial, *, measure: Measure = "landmarks") -> float:
    """How far the result moves, on average in mm, when the voxels are stored in another order."""
    other = trial.result_with(lambda case: case.reordered((2, 0, 1), (0,)))
    return _apart(trial.result.shapes, other.shapes, measure)


def few_cases(trial: Trial, *, counts: list[int]) -> float:
    """Counts malformed results after learning from each of these numbers of cases."""
    return sum(malformed(replace(trial, training=trial.training[:count])) for count in counts)


def _apart(first: Sequence[Shape], second: Sequence[Shape], measure: Measure) -> float:
    pairs = list(zip(first, second, strict=True))
    if measure == "surface":
        return float(np.mean([a.distance_to(b.points) for a, b in pairs]))
    if measure == "matches":
        vertices, faces = first[0].mesh
        _, face, weights = closest_points(vertices, faces, second[0].points)
        places = [np.einsum("nc,ncx->nx", weights, a.mesh[0][faces[face]]) for a in first]
    else:
        places = [a.points for a in first]
    return float(np.linalg.norm(np.subtract(places, [b.points for b in second]), axis=-1).mean())
