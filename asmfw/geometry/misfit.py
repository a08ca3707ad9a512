"""Whether a mesh of landmarks is true to the surface that it stands for."""

from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.grid import Grid
from asmfw.geometry.probes import area_of, spread_points
from asmfw.geometry.shape import Shape

_PROBES = 1500
# Sound labels have ragged crevices, such as a kidney's sinus, which no mesh follows.
_MOST_BARE, _MOST_FAR_OUT, _MOST_BRIDGED, _MOST_VOLUME = 0.05, 0.005, 0.15, 0.08


@dataclass(frozen=True)
class Misfit:
    off: float
    """The farthest landmark's distance from the surface, in mm."""
    tolerance: float
    """How far that may be."""
    bare: float
    """The share of the surface's area that stands out of the mesh by more than it can resolve."""
    far_out: float
    """The share that stands out four times as far, as a missed process does."""
    bridged: float
    """The share that the mesh passes over, as over a crevice."""
    volume: float
    """The mesh's volume over the surface's, less one."""
    resolved: float
    """The share of the volume that flat triangles of this size, and a tenth of a voxel, explain."""

    @property
    def faults(self) -> list[str]:
        """What makes the landmarks unfit to train on, in words."""
        faults = []
        if self.off > self.tolerance:
            faults.append(f"landmarks lie up to {self.off:.1f} mm off its surface")
        if self.bare > _MOST_BARE or self.far_out > _MOST_FAR_OUT or self.bridged > _MOST_BRIDGED:
            faults.append(f"{self.bare + self.bridged:.0%} of its surface is left bare")
        if abs(self.volume) > _MOST_VOLUME + self.resolved:
            faults.append(f"its volume is off by {self.volume:+.0%}")
        return faults


def tolerance_of(shape: Shape) -> float:
    """How far a landmark may lie from its surface: 2 mm, or 15% of the radius if that is less.

    Parameters
    ----------
    shape : Shape

    Examples
    --------
    >>> asmfw.tolerance_of(ball), round(asmfw.tolerance_of(ball.with_points(ball.points / 3)), 1)
    (2.0, 0.9)
    """
    return min(2.0, 0.15 * shape.radius)


def misfit(shape: Shape, surface: Shape, voxels: Grid | None = None) -> Misfit:
    """How true landmarks are to the surface that they stand for.

    Each of these is a fault:

    - A landmark is further from the surface than :func:`tolerance_of` allows.
    - Over 5% of the surface stands out of the landmarks' mesh, or over 0.5% stands out four times
      as far, or over 15% lies under it, as a crevice does. The distance that counts is that
      tolerance, or half the landmarks' spacing if that is more.
    - The volume is off by over 8%, beyond what flat triangles and a tenth of a voxel explain.

    Parameters
    ----------
    shape, surface : Shape
        Both closed.
    voxels : Grid, optional
        The grid that the surface comes from. Half a voxel of each distance is then not counted.

    Returns
    -------
    Misfit
        `off` in mm, the shares `bare`, `bridged` and `volume`, and `faults`: what would stop
        training, in words.

    Examples
    --------
    >>> asmfw.misfit(ball, ball).faults
    []
    >>> asmfw.misfit(ball.displaced(np.full(200, 3.0)), ball).faults[0]
    'landmarks lie up to 3.0 mm off its surface'
    """
    from asmfw.geometry.triangles import closest_points, vertex_normals

    def lengths(gaps: Array) -> Array:
        if voxels is not None:
            steps = gaps @ voxels.inverse[:3, :3].T
            gaps = (steps - steps.clip(-0.5, 0.5)) @ voxels.affine[:3, :3].T
        return np.linalg.norm(gaps, axis=1)

    off = lengths(closest_points(*surface.mesh, shape.points)[0] - shape.points).max()
    area, volume = area_of(surface), surface.volume
    spacing, tolerance = np.sqrt(area / len(shape.points)), tolerance_of(surface)
    probes, (vertices, triangles) = spread_points(surface, _PROBES), shape.mesh
    nearest, faces, weights = closest_points(vertices, triangles, probes)
    normals = np.einsum(
        "nc,ncx->nx", weights, vertex_normals(vertices, triangles)[triangles[faces]]
    )
    outside = np.einsum("nx,nx->n", probes - nearest, normals) > 0
    gaps = lengths(probes - nearest) / max(tolerance, spacing / 2)
    voxel = 0 if voxels is None else np.cbrt(voxels.voxel_volume)
    return Misfit(
        off=float(off),
        tolerance=tolerance,
        bare=float(np.mean((gaps > 1) & outside)),
        far_out=float(np.mean((gaps > 4) & outside)),
        bridged=float(np.mean((gaps > 1) & ~outside)),
        volume=shape.volume / volume - 1,
        resolved=float((spacing * area / volume) ** 2 / 16 + 0.1 * voxel * area / volume),
    )
