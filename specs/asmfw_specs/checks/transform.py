"""Checks for transforms. Each looks at several copies."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from asmfw.geometry.surface import Surface
from asmfw.geometry.volume import Volume
from asmfw.plugin.values import LabelledScan, Scene
from asmfw_specs.checks import difference, misplaced, rms
from asmfw_specs.trials.base import STEP
from asmfw_specs.trials.training import TransformTrial


def _copies(trial: TransformTrial, count: int = 8) -> list[LabelledScan]:
    return [trial.copy(trial.task, number) for number in range(count)]


def off_mask(trial: TransformTrial) -> float:
    """The share of points, 1.5 mm to either side of the landmarks, on the mask's wrong side."""
    return max(misplaced(it.mask.padded(1), it.shape, 1.5) for it in _copies(trial))


def off_image(trial: TransformTrial) -> float:
    """The median distance in mm from the landmarks to the image's strongest edge, on average."""

    def miss(case: LabelledScan) -> float:
        greys = Scene(case.image, STEP).along_normals(case.shape, 7)
        return STEP * np.median(np.abs(np.abs(greys[:, 2:] - greys[:, :-2]).argmax(axis=1) - 6))

    return float(np.mean([miss(case) for case in _copies(trial)]))


def bad_faces(trial: TransformTrial) -> float:
    """Counts triangles that face inward, are folded over or have no area."""
    shapes = [case.shape for case in _copies(trial)]
    bad = [Surface(it.topology.faces).folded(it.points) | (it.volume <= 0) for it in shapes]
    return int(np.sum(bad))


def variety(trial: TransformTrial) -> float:
    """How many of eight copies differ from the first."""
    results = (trial.apply({}, trial.task, number) for number in range(1, 8))
    return sum(difference(trial.result, result) > 0 for result in results)


def integer_greys(trial: TransformTrial) -> float:
    """The RMS difference in grey near the boundary, between copies of one scan as 16-bit integers
    and as floats. Its contrast is 100."""
    whole, grid = np.rint(trial.task.image.array + 1000), trial.task.image.grid
    cases = (replace(trial.task, image=Volume(whole.astype(it), grid)) for it in ("u2", "f4"))
    first, second = (trial.apply({}, case).numbers for case in cases)
    return rms(first - second)


def size_spread(trial: TransformTrial) -> float:
    """The standard deviation of the logarithm of the radius, over 100 copies."""
    return float(np.log([case.shape.radius for case in _copies(trial, 100)]).std())


def turn_spread(trial: TransformTrial) -> float:
    """The RMS turn about each axis in radians, over 100 copies."""
    own, *copies = (
        it.shape.points - it.shape.centroid for it in (trial.task, *_copies(trial, 100))
    )
    return rms([Rotation.align_vectors(it, own)[0].as_rotvec() for it in copies])


def landmarks_moved(trial: TransformTrial) -> float:
    """How far any landmark moves, in mm."""
    return max(np.abs(it.shape.points - trial.test.shape.points).max() for it in _copies(trial))
