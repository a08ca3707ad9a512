"""Landmarks from a mesh whose vertices they are."""

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.geometry.tubes.rings import Rings


def shape_of(vertices: Array, faces: Array) -> Shape:
    """A tube if the mesh is laid out as ours are, with or without its lids. Else a surface."""
    open_tube = len(vertices), len(vertices) - len(faces) // 2
    with_lids = len(vertices) - 2, int(np.count_nonzero(faces == len(vertices) - 1))
    for landmarks, around in (open_tube, with_lids):
        if around < 3 or landmarks % around or landmarks < 2 * around:
            continue
        for clockwise in (False, True):
            rings = Rings(landmarks // around, around, clockwise)
            tube = Shape(vertices[:landmarks], rings)
            ours = rings.faces if landmarks == len(vertices) else tube.mesh[1]
            if same_faces(ours, faces) and _is_stacked(rings, vertices):
                return tube
    return Shape(vertices, Surface(faces))


def _is_stacked(rings: Rings, vertices: Array) -> bool:
    """Whether the rings lie in evenly spaced planes, and any lids are flat."""
    points = vertices[: rings.count * rings.points]
    expected = np.r_[np.repeat(np.arange(rings.count), rings.points), 0, rings.count - 1]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.allclose(rings.place(points, vertices), expected[: len(vertices)], atol=0.01)


def same_faces(one: Array, other: Array) -> bool:
    """Whether they are the same triangles, facing the same way, however they are listed."""

    def ordered(faces: Array) -> Array:
        turned = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3, 1)
        return turned[np.lexsort(turned.T)]

    return one.shape == other.shape and np.array_equal(ordered(one), ordered(other))
