"""Landmarks, and the topology that they share with the other shapes of a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asmfw.arrays import Array, frozen
from asmfw.geometry.grid import MIRROR, Grid, transform
from asmfw.geometry.topology import Topology, volume_and_centroid
from asmfw.geometry.volume import Volume


@dataclass(frozen=True, eq=False)
class Shape:
    """Landmarks in LPS mm, and the topology that joins them.

    Examples
    --------
    >>> round(ball.radius), ball.distance_to(np.array([[25.0, 0, 0]])).round()
    (18, array([7.]))
    """

    points: Array
    """(landmarks, 3)"""
    topology: Topology

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", frozen(self.points))

    @cached_property
    def normals(self) -> Array:
        """Unit outward search directions (landmarks, 3)."""
        return frozen(self.topology.normals(self.points))

    @property
    def mesh(self) -> tuple[Array, Array]:
        """Vertices and outward faces of a closed surface. The landmarks come first."""
        return self.topology.mesh(self.points)

    @property
    def volume(self) -> float:
        """In cubic millimetres."""
        return volume_and_centroid(*self.mesh)[0]

    @property
    def centroid(self) -> Array:
        """The centre of mass of the enclosed volume."""
        return volume_and_centroid(*self.mesh)[1]

    @cached_property
    def radius(self) -> float:
        """The RMS distance of the landmarks from the centre, or from a tube's axis."""
        return self.topology.radius(self.points)

    def with_points(self, points: Array) -> "Shape":
        return Shape(points, self.topology)

    def displaced(self, distances: Array) -> "Shape":
        """Each landmark moved outward along its normal by `distances` (landmarks,) mm."""
        return self.with_points(self.points + distances[:, None] * self.normals)

    def transformed(self, affine: Array) -> "Shape":
        topology = self.topology if np.linalg.det(affine) > 0 else self.topology.reflected()
        return Shape(transform(affine, self.points), topology)

    def mirrored(self) -> "Shape":
        return self.transformed(MIRROR)

    def mask(self, grid: Grid) -> Volume:
        """The voxels of `grid` whose centres lie inside."""
        from asmfw.geometry.raster import rasterise

        return Volume(rasterise(*self.topology.solid(self.points, grid), grid), grid)

    def distance_to(self, points: Array) -> Array:
        """The distance (n,) from each of the points (n, 3) to this surface, in mm."""
        from asmfw.geometry.triangles import closest_points

        return np.linalg.norm(closest_points(*self.mesh, points)[0] - points, axis=1)
