"""An array placed in the patient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import MIRROR, Box, Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels and their grid.

    `array` is a NumPy array, or anything with ``shape`` and ``dtype`` that gives one when
    sliced, such as a stored volume that reads only the chunks it must.
    """

    array: Any
    grid: Grid

    def __post_init__(self) -> None:
        if tuple(self.array.shape) != self.grid.shape:
            raise InputError(f"an array of shape {self.array.shape} is not on {self.grid.shape}.")

    @classmethod
    def from_array(
        cls,
        array: ArrayLike,
        *,
        spacing: ArrayLike,
        origin: ArrayLike = (0.0, 0.0, 0.0),
        direction: ArrayLike | None = None,
    ) -> "Volume":
        """Place an array: ``spacing[a]`` and ``direction[:, a]`` belong to array axis ``a``.

        By default the axes run left, posterior and superior, so the array is indexed
        ``[x, y, z]``. Transpose an array that ITK gave you as ``[z, y, x]``.
        """
        voxels = np.asarray(array)
        affine = np.eye(4)
        axes = np.eye(3) if direction is None else np.reshape(direction, (3, 3))
        affine[:3, :3] = axes * np.asarray(spacing, dtype=float)
        affine[:3, 3] = origin
        return cls(voxels, Grid(voxels.shape, affine))

    @property
    def origin(self) -> Array:
        return self.grid.origin

    @property
    def spacing(self) -> Array:
        return self.grid.spacing

    @property
    def direction(self) -> Array:
        return self.grid.direction

    def crop(self, box: Box) -> "Volume":
        """A block of the voxels, read into memory."""
        return Volume(np.asarray(self.array[box]), self.grid.crop(box))

    def padded(self, voxels: int) -> "Volume":
        """With a border of zeros."""
        box = tuple(slice(-voxels, size + voxels) for size in self.grid.shape)
        return Volume(np.pad(self.array, voxels), self.grid.crop(box))

    def trimmed(self) -> "Volume":
        """The smallest block that holds all that is not zero, or one voxel if nothing is."""
        voxels = np.asarray(self.array)
        box = [slice(None)] * 3
        # Outermost in memory first: that pass is the fastest, and it shrinks the others.
        for axis in np.argsort(np.abs(voxels.strides))[::-1]:
            others = tuple(other for other in range(3) if other != axis)
            used = np.flatnonzero(voxels[tuple(box)].any(axis=others))
            box[axis] = slice(int(used[0]), int(used[-1]) + 1) if used.size else slice(0, 1)
        return Volume(voxels[tuple(box)].copy(), self.grid.crop(tuple(box)))

    def transformed(self, affine: Array) -> "Volume":
        """The same voxels, moved by a 4 x 4 matrix. Nothing is resampled."""
        return Volume(self.array, self.grid.transformed(affine))

    def mirrored(self) -> "Volume":
        return self.transformed(MIRROR)

    def sample(self, points: ArrayLike) -> Array:
        """Trilinear values (...) at points (..., 3). Beyond the edge, the edge continues."""
        from asmfw.geometry.sampling import sample_points

        return sample_points(self, np.asarray(points, dtype=np.float64))

    def resampled(self, grid: Grid) -> "Volume":
        """Trilinear float32 values on another grid. Beyond the edge, the edge continues."""
        from asmfw.geometry.sampling import resample

        return resample(self, grid)

    def smoothed(self, sigma: ArrayLike, *, spacing: float = 0.0) -> "Volume":
        """Blurred by a Gaussian of `sigma` mm, as float32, and thinned to `spacing` mm.

        `sigma` may differ between the array's axes. Axes coarser than `spacing` keep their voxels.
        The result is in C order, so the axes of an array that is not are reordered.
        """
        from asmfw.geometry.smoothing import smooth

        return smooth(self, np.broadcast_to(sigma, 3), spacing)

    def coarsened(self, spacing: float) -> "Volume":
        """As float32, as if scanned with voxels no finer than `spacing` mm."""
        # A voxel is already blurred by about half its own size.
        sigma = np.sqrt(np.maximum(spacing**2 - self.spacing**2, 0)) / 2
        return self.smoothed(sigma, spacing=spacing)

    def mask_on(self, grid: Grid) -> "Volume":
        """This mask on another grid: copied on a shared lattice, else interpolated."""
        voxels = np.zeros(grid.shape, dtype=bool, order="F")
        offset = grid.offset_of(self.grid)
        if offset is None:
            box = grid.box(self.grid.corners, margin=float(self.spacing.max()))
            voxels[box] = self.padded(1).resampled(grid.crop(box)).array >= 0.5
        else:
            first = np.maximum(offset, 0)
            stop = np.maximum(np.minimum(offset + self.grid.shape, grid.shape), first)
            source = tuple(map(slice, first - offset, stop - offset))
            if (stop > first).all():
                voxels[tuple(map(slice, first, stop))] = self.array[source]
        return Volume(voxels, grid)
