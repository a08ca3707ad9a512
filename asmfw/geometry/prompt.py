"""What a user knows about a scan before it is segmented."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from asmfw.arrays import Array, frozen
from asmfw.errors import InputError
from asmfw.geometry.grid import MIRROR, Grid, transform


@dataclass(frozen=True, eq=False)
class Prompt:
    """A seed, drawn contours, boundary points, or nothing, in LPS millimetres.

    Examples
    --------
    >>> asmfw.Prompt(seed=(10, 20, 30)).mirrored().seed
    array([-10.,  20.,  30.])
    """

    seed: Array | None = None
    """(3,): a point near the centre; for a tube, the centre of its middle slice."""
    contours: tuple[Array, ...] = ()
    """Closed planar polygons (n, 3). The first vertex is not repeated."""
    points: Array = field(default_factory=lambda: np.empty((0, 3)))
    """(n, 3): points on the boundary."""

    def __post_init__(self) -> None:
        if self.seed is not None:
            object.__setattr__(self, "seed", _coordinates(self.seed, "the seed", ndim=1))
        lines = self.contours if isinstance(self.contours, Iterable) else [self.contours]
        contours = tuple(_coordinates(line, "a contour", ndim=2) for line in lines)
        object.__setattr__(self, "contours", contours)
        object.__setattr__(self, "points", _coordinates(self.points, "the points", ndim=2))

    def transformed(self, affine: Array) -> "Prompt":
        return Prompt(
            seed=None if self.seed is None else transform(affine, self.seed),
            contours=tuple(transform(affine, contour) for contour in self.contours),
            points=transform(affine, self.points),
        )

    def mirrored(self) -> "Prompt":
        return self.transformed(MIRROR)

    def check_inside(self, grid: Grid) -> None:
        """Refuse a prompt that lies outside a scan."""
        given = {
            "the seed": np.empty((0, 3)) if self.seed is None else self.seed[None],
            "the boundary point": self.points,
            "the contour at": np.reshape(
                [contour.mean(axis=0) for contour in self.contours], (-1, 3)
            ),
        }
        for what, points in given.items():
            outside = points[~grid.contains(points)]
            if len(outside):
                low, high = grid.corners.min(axis=0), grid.corners.max(axis=0)
                spans = ", ".join(
                    f"{x} {a:.0f} to {b:.0f}" for x, a, b in zip("xyz", low, high, strict=True)
                )
                hint = "Coordinates are LPS millimetres, not voxel indices."
                if grid.contains(points * (-1, -1, 1)).all():
                    hint = "It would fit with x and y negated: it may be RAS, and must be LPS."
                place = ",".join(f"{x:g}" for x in outside[0].round(1))
                raise InputError(f"{what} {place} lies outside the image ({spans} mm). {hint}")


def _coordinates(values: Array, what: str, *, ndim: int) -> Array:
    try:
        array = frozen(values)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != ndim or array.shape[-1] != 3 or not np.isfinite(array).all():
        raise InputError(f"{what} must be given as finite x, y, z coordinates.")
    return array
