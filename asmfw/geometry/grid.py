"""Where the voxels of an array lie in the patient."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from asmfw.arrays import Array, frozen
from asmfw.errors import InputError

Box: TypeAlias = tuple[slice, ...]

MIRROR = frozen(np.diag([-1.0, 1.0, 1.0, 1.0]))
"""The left-right reflection, as a 4 x 4 matrix."""


def transform(affine: Array, points: ArrayLike) -> Array:
    """Apply a 4 x 4 matrix to points (..., 3).

    Examples
    --------
    >>> asmfw.transform(np.diag([-1, 1, 1, 1]), [[1, 2, 3]])
    array([[-1.,  2.,  3.]])
    """
    return np.asarray(points, dtype=np.float64) @ affine[:3, :3].T + affine[:3, 3]


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres: index ``(i, j, k)`` lies at ``affine @ (i, j, k, 1)``.

    The axes may be oblique, left-handed or, as in a gantry-tilted series, sheared.

    Examples
    --------
    >>> asmfw.Grid((4, 4, 4), np.diag([2.0, 2.0, 5.0, 1.0])).to_world([1, 0, 3])
    array([ 2.,  0., 15.])
    """

    shape: tuple[int, ...]
    affine: Array
    header: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The source file's own geometry numbers, as JSON values, for a mask to repeat exactly."""
    first_index: tuple[int, ...] = (0, 0, 0)
    """Where a block begins in the grid that it was cut from, for messages that name a slice."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        object.__setattr__(self, "affine", frozen(self.affine))
        if len(self.shape) != 3:
            raise InputError(f"a volume needs three axes, but this one has shape {self.shape}.")
        if not (np.isfinite(self.affine).all() and self.voxel_volume > 0):
            raise InputError("a volume needs a finite origin, and spacings that are not zero.")

    @classmethod
    def around(cls, points: Array, spacing: float, *, margin: float = 0.0) -> "Grid":
        """An isotropic grid along the patient's axes, centred on the points' bounding box."""
        low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
        shape = np.ceil((high - low) / spacing - 1e-6).astype(int) + 1
        affine = np.diag([spacing, spacing, spacing, 1.0])
        affine[:3, 3] = (low + high - (shape - 1) * spacing) / 2
        return cls(tuple(shape), affine)

    @property
    def origin(self) -> Array:
        return self.affine[:3, 3]

    @cached_property
    def spacing(self) -> Array:
        """Millimetres between voxels, along each array axis."""
        return frozen(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def direction(self) -> Array:
        """Column ``a`` is the unit vector of array axis ``a``."""
        return self.affine[:3, :3] / self.spacing

    @cached_property
    def inverse(self) -> Array:
        return frozen(np.linalg.inv(self.affine))

    @property
    def voxel_volume(self) -> float:
        """In cubic millimetres."""
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    @property
    def centre(self) -> Array:
        return self.to_world((np.array(self.shape) - 1) / 2)

    @property
    def corners(self) -> Array:
        """The eight outermost voxel centres."""
        return self.to_world(list(itertools.product(*[(0, size - 1) for size in self.shape])))

    @property
    def slice_axis(self) -> int:
        """The array axis whose planes lie nearest to axial."""
        rows = self.inverse[:3, :3]
        return int(np.argmax(np.abs(rows[:, 2]) / np.linalg.norm(rows, axis=1)))

    def plane_normal(self, axis: int) -> Array:
        """The unit normal of the planes across an array axis, never pointing to the feet."""
        normal = self.inverse[axis, :3] / np.linalg.norm(self.inverse[axis, :3])
        return -normal if normal[2] < 0 else normal

    def to_world(self, indices: ArrayLike) -> Array:
        return transform(self.affine, indices)

    def to_index(self, points: ArrayLike) -> Array:
        """Continuous indices of points (..., 3)."""
        return transform(self.inverse, points)

    def contains(self, points: ArrayLike) -> Array:
        indices = self.to_index(points)
        return np.all((indices >= -0.5) & (indices <= np.array(self.shape) - 0.5), axis=-1)

    def box(self, points: ArrayLike, *, margin: float = 0.0, clip: bool = True) -> Box:
        """The block of voxels that covers the points and `margin` millimetres round them.

        Clipped to the grid, it still holds at least one voxel.
        """
        indices = self.to_index(points).reshape(-1, 3).T.copy()
        reach = margin * np.linalg.norm(self.inverse[:3, :3], axis=1)
        # The tolerance keeps rounding from making the box depend on the voxel order.
        first = np.floor(indices.min(axis=1) - reach + 1e-3).astype(int)
        last = np.ceil(indices.max(axis=1) + reach - 1e-3).astype(int)
        if clip:
            first, last = np.clip([first, last], 0, np.array(self.shape) - 1)
        return tuple(slice(int(a), int(b) + 1) for a, b in zip(first, last, strict=True))

    def crop(self, box: Box) -> "Grid":
        """The grid of a block, which may be strided and may reach beyond this grid."""
        ranges = [
            range(part.start or 0, size if part.stop is None else part.stop, part.step or 1)
            for part, size in zip(box, self.shape, strict=True)
        ]
        block = np.diag([*(float(steps.step) for steps in ranges), 1.0])
        block[:3, 3] = [steps.start for steps in ranges]
        first = tuple(int(a + it.start) for a, it in zip(self.first_index, ranges, strict=True))
        return Grid(tuple(map(len, ranges)), self.affine @ block, first_index=first)

    def transformed(self, affine: Array) -> "Grid":
        return Grid(self.shape, affine @ self.affine, first_index=self.first_index)

    def offset_of(self, other: "Grid", *, tolerance: float = 0.02) -> Array | None:
        """The index here of `other`'s first voxel, if both lie on one lattice, else None.

        `tolerance`, in voxels, forgives headers that differ by rounding.
        """
        own = other.to_index(other.corners)
        here = self.to_index(other.corners)
        offset = np.rint(here[0])
        return offset.astype(int) if np.abs(here - own - offset).max() <= tolerance else None
