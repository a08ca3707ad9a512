"""Fold-free maps of genus-0 surfaces to the sphere, from coarse to fine.

The mesh is collapsed to a tetrahedron, which is put on the sphere. The vertices then return, and
each level is relaxed to the least stretch. No step folds a face, so the last level has no fold.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, cKDTree

from asmfw import Array, Shape, Surface, collapse_edges, unit
from asmfw_plugins.correspondence._mdl_sphere_kernel import lift, reinsert, relax

_TETRAHEDRON = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(3)


@dataclass(frozen=True, eq=False)
class Chart:
    """A surface as a function on the unit sphere."""

    points: Array
    """The surface's vertices (n, 3)."""
    u: Array
    """Their places on the sphere (n, 3)."""
    faces: Array
    across: Array
    """For each corner (faces, 3), the face beyond the opposite edge."""

    @property
    def surface(self) -> Shape:
        return Shape(self.points, Surface(self.faces))

    def faces_near(self, places: Array) -> Array:
        return cKDTree(self.u[self.faces].mean(axis=1)).query(places)[1]

    def at(self, places: Array, found: Array | None = None) -> tuple[Array, Array]:
        """Surface points (m, 3) and their derivatives (m, 3, 3). `found` is kept up to date."""
        found = self.faces_near(places) if found is None else found
        return lift(places, self.u, self.faces, self.across, self.points, found)


def chart_of(surface: Shape) -> Chart:
    points, faces = np.array(surface.points), np.array(surface.topology.faces, np.int64)
    starts, ends = np.roll(faces, -1, axis=1).ravel(), np.roll(faces, -2, axis=1).ravel()
    keys = starts * len(points) + ends
    order = np.argsort(keys)
    twins = order[np.searchsorted(keys[order], ends * len(points) + starts)]
    return Chart(points, _on_sphere(points, faces), faces, twins.reshape(-1, 3) // 3)


def even_sphere(count: int) -> Shape:
    """Any number of evenly spread points of the unit sphere, on a Fibonacci spiral."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angle, radius = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - z * z)
    points = np.c_[radius * np.cos(angle), radius * np.sin(angle), z]
    faces = ConvexHull(points).simplices
    outward = np.linalg.det(points[faces]) > 0
    return Shape(points, Surface(np.where(outward[:, None], faces, faces[:, ::-1])))


def forms_of(points: Array, faces: Array, *, rounding: float = 0.0) -> Array:
    """Each face's three cotangents and its area (faces, 4). `rounding` blunts slivers."""
    squares = ((points[np.roll(faces, -1, 1)] - points[np.roll(faces, -2, 1)]) ** 2).sum(axis=2)
    squares += rounding * (squares.mean(axis=1, keepdims=True) + 0.01 * squares.mean())
    cosines = squares.sum(axis=1, keepdims=True) - 2 * squares
    areas = np.sqrt((squares * cosines).sum(axis=1)) / 4
    return np.c_[cosines / (4 * areas[:, None]), areas]


def _on_sphere(points: Array, faces: Array) -> Array:
    # A vertex carries the area of all that were merged into it, so coarse levels leave them room.
    masses = np.bincount(faces.ravel(), np.repeat(forms_of(points, faces, rounding=0.02)[:, 3], 3))
    levels = []
    while len(points) > 4:
        coarse_points, coarse_faces, numbers = collapse_edges(points, faces, 4)
        levels.append((points, faces, masses, numbers))
        points, faces, masses = coarse_points, coarse_faces, np.bincount(numbers, masses)
    u = _TETRAHEDRON * np.sign(np.linalg.det(_TETRAHEDRON[faces[0]]))
    while levels:
        points, faces, masses, numbers = levels.pop()
        u, degrees = u[numbers], np.bincount(faces.ravel())
        first, corners = np.r_[0, np.cumsum(degrees)], np.argsort(faces.ravel(), kind="stable")
        order = np.argsort(numbers, kind="stable")
        splits = np.c_[order[:-1], order[1:]][np.diff(numbers[order]) == 0]
        reinsert(u, faces, first, corners, splits)
        if levels:  # A coarse level has rough triangles, and is cheap to relax for long.
            forms, sweeps = forms_of(points, faces, rounding=0.3), 5 + 8000 // (len(u) + 50)
            forms[:, 3] = (masses / degrees)[faces].sum(axis=1)
        else:
            forms, sweeps = forms_of(points, faces, rounding=0.02), 20
        forms[:, 3] *= 4 * np.pi / forms[:, 3].sum()
        relax(u, faces, first, corners, forms, sweeps)
    return unit(u)
