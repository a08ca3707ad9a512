"""An array placed in the patient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry import toolkits
from asmfw.geometry.grid import MIRROR, Box, Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels and their grid.

    Parameters
    ----------
    array : (I, J, K) array
        Or anything with ``shape`` and ``dtype`` that gives one when sliced, such as a stored
        volume that reads only the chunks it must.
    grid : Grid
        From indices to LPS millimetres.

    Examples
    --------
    >>> volume = asmfw.Volume.from_array(np.zeros((4, 5, 6)), affine=np.diag([2, 2, 3, 1]))
    >>> np.asarray(volume).shape, volume.spacing.tolist()
    ((4, 5, 6), [2.0, 2.0, 3.0])
    >>> volume.to_nibabel().shape
    (4, 5, 6)
    """

    array: Any
    grid: Grid

    def __post_init__(self) -> None:
        if not (hasattr(self.array, "shape") and isinstance(self.grid, Grid)):
            raise InputError("a Volume is an array and a Grid. Use Volume.from_array to place one.")
        if tuple(self.array.shape) != self.grid.shape:
            raise InputError(f"an array of shape {self.array.shape} is not on {self.grid.shape}.")

    @classmethod
    def from_array(
        cls,
        array: ArrayLike,
        *,
        spacing: ArrayLike | None = None,
        origin: ArrayLike | None = None,
        direction: ArrayLike | None = None,
        affine: ArrayLike | None = None,
    ) -> "Volume":
        """Place an array, by ITK's spacing, origin and direction, or by nibabel's affine.

        Parameters
        ----------
        array : (I, J, K) array
            Transpose one that ITK gave you as ``[z, y, x]``.
        spacing, origin, direction : (3,), (3,) and (3, 3) arrays
            In LPS millimetres. ``spacing[a]`` and ``direction[:, a]`` belong to array axis ``a``.
            By default the axes run left, posterior and superior from the point zero.
        affine : (4, 4) array
            From indices to RAS millimetres, as in nibabel, MONAI and TorchIO. For a matrix in
            LPS, use ``Volume(array, Grid(array.shape, matrix))``.
        """
        by_parts = any(part is not None for part in (spacing, origin, direction))
        if (affine is None and spacing is None) or (affine is not None and by_parts):
            raise InputError("give either `spacing`, with any origin and direction, or `affine`.")
        voxels, matrix = np.asarray(array), np.eye(4)
        try:
            if affine is None:
                axes = np.eye(3) if direction is None else np.reshape(direction, (3, 3))
                matrix[:3, :3] = axes * np.asarray(spacing, dtype=float)
                matrix[:3, 3] = 0 if origin is None else origin
            else:
                matrix = toolkits.RAS_TO_LPS @ np.asarray(affine, dtype=float).reshape(4, 4)
        except (TypeError, ValueError):
            raise InputError(
                "`spacing` and `origin` are 3 numbers, `direction` is 3 x 3, and `affine` 4 x 4."
            ) from None
        return cls(voxels, Grid(voxels.shape, matrix))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        voxels = self.array if isinstance(self.array, np.ndarray) else self.array[:, :, :]
        return np.array(voxels, dtype=dtype, copy=copy)

    def to_nibabel(self) -> Any:
        """A copy as a NIfTI image of nibabel's. A mask becomes 8-bit."""
        return toolkits.to_nibabel(toolkits.plain_voxels(self.array), self.grid)

    def to_itk(self) -> Any:
        """A copy as an ``itk.Image``. A mask becomes 8-bit."""
        return toolkits.to_itk(toolkits.plain_voxels(self.array), self.grid)

    def to_sitk(self) -> Any:
        """A copy as a ``SimpleITK.Image``. A mask becomes 8-bit."""
        return toolkits.to_sitk(toolkits.plain_voxels(self.array), self.grid)

    @property
    def origin(self) -> Array:
        return self.grid.origin

    @property
    def spacing(self) -> Array:
        return self.grid.spacing

    @property
    def direction(self) -> Array:
        return self.grid.direction

    @property
    def millilitres(self) -> float:
        """The volume of the voxels that are not zero."""
        return float(np.count_nonzero(self.array) * self.grid.voxel_volume / 1000)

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
