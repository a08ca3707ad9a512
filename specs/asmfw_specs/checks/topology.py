"""Checks for topologies, against what is known of the phantoms in closed form."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.spatial.distance import pdist

from asmfw.arrays import Array, unit
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import MIRROR, transform
from asmfw.geometry.overlap import dice
from asmfw.geometry.shape import Shape
from asmfw.geometry.tubes.outlines import distances_to_polygons
from asmfw.geometry.volume import Volume
from asmfw_datasets.bodies import Body
from asmfw_datasets.phantoms import rigid
from asmfw_specs.checks import corrections, rms
from asmfw_specs.trials.base import stream
from asmfw_specs.trials.shapes import TopologyTrial

_MOTION = rigid(np.array([0.4, -0.3, 0.5]), np.array([40.3, -75.1, 18.7]))
_SIMILARITY = _MOTION @ np.diag([1.5, 1.5, 1.5, 1])
_POWERS = {"mm": 1, "mm2": 2, "mm3": 3, "ml": 3}


def _round(trial: TopologyTrial) -> Shape:
    """A sphere, or a cylinder as long as it is wide, of radius 10 mm."""
    own = trial.phantoms.landmarks
    body = Body(trial.form, np.full(3, 10.0), np.zeros((5, 4)), _MOTION)
    return own.with_points(body.place(own.points))


def bad_mesh(trial: TopologyTrial) -> float:
    """Counts the mesh's edges that lack their opposite; and one each if the landmarks are not its
    first vertices, if it faces inward, and if `joins` refuses them or accepts half as many."""
    shape, count = trial.test.shape, len(trial.test.shape.points)
    vertices, faces = shape.mesh
    edges = set(zip(faces.ravel(), np.roll(faces, 1, axis=1).ravel(), strict=True))
    sound = [np.array_equal(vertices[:count], shape.points), shape.volume > 0]
    sound += [trial.plugin.joins(count), not trial.plugin.joins(count // 2)]
    return sum(edge[::-1] not in edges for edge in edges) + sound.count(False)


def normals_error(trial: TopologyTrial) -> float:
    """The RMS distance from the normals to the true unit normals of a sphere or cylinder."""
    own = trial.phantoms.landmarks.points * (1, 1, trial.form == "ball")
    return rms(np.linalg.norm(_round(trial).normals - unit(own) @ _MOTION[:3, :3].T, axis=1))


def pose_error(trial: TopologyTrial, *, outliers: float = 0.0) -> float:
    """How far, at most in mm, the pose misses a known similarity. A share of the target's
    landmarks are `outliers`, 3 mm off, and have no weight."""
    shape = trial.test.shape
    target, weights = shape.transformed(_SIMILARITY), stream().random(len(shape.points)) >= outliers
    seen = target.displaced(3.0 * ~weights).points
    pose = trial.plugin.pose(shape.points, seen, weights.astype(float) if outliers else None)
    return float(np.linalg.norm(transform(pose, shape.points) - target.points, axis=1).max())


def upright_error(trial: TopologyTrial) -> float:
    """How far, in mm, the upright points are off centre, or a distance between them has changed."""
    points = trial.test.shape.transformed(_MOTION).points
    upright = trial.plugin.upright(points)
    return max(np.abs(upright.mean(axis=0)).max(), np.abs(pdist(upright) - pdist(points)).max())


def radius(trial: TopologyTrial) -> float:
    """The radius in mm that it gives a sphere or cylinder of radius 10."""
    return _round(trial).radius


def mask_overlap(trial: TopologyTrial) -> float:
    """The lower Dice between the shape's mask and the true one, in two voxel orders."""
    cases = trial.test, trial.test.reordered((2, 0, 1), (0,))
    return min(dice(case.shape.mask(case.image.grid), case.label) for case in cases)


def clip_overlap(trial: TopologyTrial) -> float:
    """The Dice between the true mask and a clipped label. A tube's runs through the whole scan."""
    case, grid = trial.test, trial.test.image.grid
    inside = case.body.level(grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))) < 0
    return dice(trial.plugin.clip(Volume(inside, grid), case.shape.points), case.label)


def let_go(trial: TopologyTrial, *, kind: Literal["points", "contour"]) -> float:
    """The RMS distance in mm from constraints, 2 mm off the truth, to the shape that they hold."""
    constraints, places = corrections(trial.test, kind)
    return rms(constraints.hold(trial.test.shape).distance_to(places))


def followed(trial: TopologyTrial) -> float:
    """How far, in mm, a landmark's neighbours follow it on average when it is held 4 mm out."""
    shape, landmark = trial.test.shape, len(trial.test.shape.points) // 2
    held = Constraints(points=(shape.points + 4 * shape.normals)[[landmark]]).hold(shape)
    return (trial.plugin.neighbour_mean @ np.linalg.norm(held.points - shape.points, axis=1))[
        landmark
    ]


def lost_constraints(trial: TopologyTrial) -> float:
    """How many contours and points `split` drops or repeats, of three each."""
    contours = tuple(trial.test.body.outline(height) for height in (0.9, -0.9, 0.0))
    given = Constraints(contours, corrections(trial.test, "points")[1])
    parts = trial.plugin.split(given)
    kept: list[Array] = [it for part in parts for it in (*part.contours, *part.points)]
    counts = [sum(np.array_equal(it, own) for it in kept) for own in (*contours, *given.points)]
    return sum(abs(count - 1) for count in counts)


def prompt_error(trial: TopologyTrial) -> float:
    """How far, at most in mm, the seed is from the centre of a sphere or cylinder, and the
    contours are from the landmarks that are said to be `drawn`."""
    points = _round(trial).points
    prompt, drawn = trial.plugin.prompt(points), points[trial.plugin.drawn]
    if len(drawn) != len(prompt.contours):
        return np.inf
    missed = map(distances_to_polygons, drawn, prompt.contours)
    return float(max([np.linalg.norm(prompt.seed - _MOTION[:3, 3]), *map(np.max, missed)]))


def free_part_error(trial: TopologyTrial) -> float:
    """The largest difference in mm between the free part of a move, and its part along the free
    axes of the upright frame."""
    points, free = _round(trial).points, trial.plugin.free_axes
    axes = np.linalg.lstsq(points - points.mean(axis=0), trial.plugin.upright(points))[0][:, :free]
    return float(
        np.abs([trial.plugin.free_part(points, it) for it in np.eye(3)] - axes @ axes.T).max()
    )


def reflection_error(trial: TopologyTrial) -> float:
    """The largest error in a mirror image's normals, relative volume and faces, after its
    topology has been through `to_arrays` and `from_arrays`."""
    shape, mirrored = trial.test.shape, trial.test.shape.mirrored()
    stored = trial.plugin.from_arrays(trial.checked(mirrored.topology.to_arrays()))
    errors = [float(not np.array_equal(stored.reflected().faces, trial.plugin.faces))]
    for image in (mirrored, replace(mirrored, topology=stored)):
        errors.append(np.abs(image.normals - shape.normals @ MIRROR[:3, :3]).max())
        errors.append(abs(image.volume / shape.volume - 1))
    return float(max(errors))


def measures_error(trial: TopologyTrial) -> float | None:
    """The largest relative error of a measure when the shape is mirrored, moved and enlarged. Its
    name's end gives its unit: `_mm`, `_mm2`, `_ml`, a place's `_x`, `_y` and `_z`, or else none."""
    shape, change = trial.test.shape, _SIMILARITY @ MIRROR
    before, after = (it.topology.measures(it.points) for it in (shape, shape.transformed(change)))
    errors = []
    for name, value in before.items():
        stem, _, end = name.rpartition("_")
        if end in ("x", "y", "z"):
            place = np.array([before[f"{stem}_{axis}"] for axis in "xyz"])
            errors.append(
                abs(after[name] - transform(change, place)["xyz".index(end)]) / shape.radius
            )
        else:
            expected = value * 1.5 ** _POWERS.get(end, 0)
            errors.append(abs(after[name] - expected) / max(abs(expected), 1e-9))
    return max(errors, default=None)


def measure(trial: TopologyTrial, *, name: str) -> float:
    """One of its measures, or "volume_ml", of a sphere or a 20 mm long cylinder of radius 10 mm."""
    shape = _round(trial)
    return {"volume_ml": shape.volume / 1000, **trial.plugin.measures(shape.points)}[name]


def diameter(trial: TopologyTrial) -> float | None:
    """The median of the `diameters` in mm, if it gives any, of a cylinder of radius 10."""
    curve = trial.plugin.diameters(_round(trial).points)
    return None if curve is None else float(np.median(curve.diameters))
