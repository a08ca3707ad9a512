"""Points and regions tied to a mesh, so that they follow it to any shape in correspondence."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.errors import InputError
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FINE_FACES = 30_000


def heights(shape: Shape, points: Array) -> Array:
    """How far (n,) each point lies outside the surface. Negative inside."""
    from asmfw.geometry.triangles import closest_points, vertex_normals

    vertices, faces = shape.mesh
    nearest, found, weights = closest_points(vertices, faces, points)
    normals = np.einsum("nc,ncx->nx", weights, vertex_normals(vertices, faces)[faces[found]])
    gaps = points - nearest
    return np.copysign(np.linalg.norm(gaps, axis=1), np.einsum("nx,nx->n", gaps, normals))


def surface_weights(shape: Shape, point: Array) -> Array:
    """(vertices,): the barycentric weights of the nearest point of the mesh."""
    from asmfw.geometry.triangles import closest_points

    vertices, faces = shape.mesh
    _, (face,), (weights,) = closest_points(vertices, faces, point[None])
    return np.bincount(faces[face], weights, len(vertices))


def space_weights(shape: Shape, point: Array) -> Array:
    """(vertices,): for a point off the surface, which moves as the surface near it does.

    This is affine moving least squares (Schaefer, McPhail and Warren 2006).
    """
    offsets = np.c_[np.ones(len(shape.mesh[0])), shape.mesh[0] - point]
    squares = np.square(offsets[:, 1:]).sum(axis=1)
    weighted = offsets.T / (squares / squares.mean() + 1e-6) ** 2
    return np.linalg.solve(weighted @ offsets, weighted)[0]


@dataclass(frozen=True, eq=False)
class FineMesh:
    """A mesh with its triangles divided, on which a region is a level that is positive inside."""

    weights: "csr_array"
    """(fine vertices, vertices). The mesh's own vertices come first."""
    surface: Surface

    @classmethod
    def of(cls, shape: Shape) -> "FineMesh":
        from scipy import sparse

        vertices, faces = shape.mesh
        weights = sparse.eye_array(len(vertices), format="csr")
        while len(faces) < _FINE_FACES:
            pairs = np.sort(np.stack([faces, np.roll(faces, -1, axis=1)], axis=2)).reshape(-1, 2)
            edges, numbers = np.unique(pairs, axis=0, return_inverse=True)
            (a, b, c), (ab, bc, ca) = faces.T, weights.shape[0] + numbers.reshape(-1, 3).T
            faces = np.c_[a, ab, ca, b, bc, ab, c, ca, bc, ab, bc, ca].reshape(-1, 3)
            middles = (weights[edges[:, 0]] + weights[edges[:, 1]]) / 2
            weights = sparse.vstack([weights, middles], format="csr")
        return cls(weights, Surface(faces))

    def on(self, shape: Shape) -> Shape:
        return Shape(self.weights @ shape.mesh[0], self.surface)

    def level(self, shape: Shape, outline: Array) -> Array:
        """(fine vertices,): the distance from a closed outline, positive on its smaller side."""
        from scipy.sparse.csgraph import connected_components
        from scipy.spatial import cKDTree

        fine, neighbours = self.on(shape), self.surface.neighbour_mean
        curve, crossed = _traced(fine, outline)
        distances, nearest = cKDTree(curve).query(fine.points)
        along = (np.roll(curve, -2, axis=0) - np.roll(curve, 2, axis=0))[nearest]
        across = unit(np.cross(fine.normals, along))
        sides = np.sign(np.einsum("nx,nx->n", fine.points - curve[nearest], across))
        is_beside = np.isin(np.arange(len(sides)), self.surface.faces[crossed])
        # Each piece that the outline cuts off takes the side of the vertices round it.
        rest = np.flatnonzero(~is_beside)
        pieces = connected_components(neighbours[rest][:, rest])[1]
        votes = (neighbours @ (sides * is_beside))[rest]
        total, cast = np.bincount(pieces, votes), np.bincount(pieces, np.abs(votes))
        if (np.abs(total) < 0.8 * cast)[cast > 0.05 * cast.sum()].any():
            raise InputError(
                "its outline crosses itself, or cuts off no part of the surface. List its points "
                "in order, and close enough to follow the surface."
            )
        sides[rest] = np.sign(total)[pieces]
        level = sides * distances
        level *= 1 if self.area(fine.points, level) < self.area(fine.points, -level) else -1
        return np.where(sides == 0, -distances, level)  # Other parts lie outside.

    def area(self, points: Array, level: Array) -> float:
        """Of the part of the mesh, at these points, where the level is positive."""
        faces = self.surface.faces[level[self.surface.faces].max(axis=1) > 0]
        (a, b, c), (low, middle, high) = points[faces.T], np.sort(level[faces]).T
        with np.errstate(divide="ignore", invalid="ignore"):
            tip = high**2 / ((high - low) * (high - middle))
            rest = 1 - low**2 / ((high - low) * (middle - low))
        shares = np.where(low >= 0, 1, np.where(middle <= 0, tip, rest))
        return float(shares @ np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2)


def _traced(shape: Shape, corners: Array) -> tuple[Array, Array]:
    """Points along the surface from corner to corner, much closer than its vertices; and faces."""
    from asmfw.geometry.triangles import projection

    project = projection(*shape.mesh)
    starts, ends = shape.points[shape.topology.faces.T[:2]]
    step, curve = np.linalg.norm(ends - starts, axis=1).mean() / 10, project(corners)[0]
    for _ in range(12):
        following = np.roll(curve, -1, axis=0)
        wide = np.flatnonzero(np.linalg.norm(following - curve, axis=1) > step)
        if not len(wide):
            break
        curve = np.insert(curve, wide + 1, project((curve + following)[wide] / 2)[0], axis=0)
    return curve, project(curve)[1]
