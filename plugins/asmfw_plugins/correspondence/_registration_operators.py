"""The cosine transform and a blur, as one small matrix an axis.

The grids are a few dozen voxels wide, where such products are faster than FFTs and filters.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from scipy.fft import idct
from scipy.ndimage import gaussian_filter1d

from asmfw import Array

_FREQUENCIES = 0.7  # The share of each axis's cosines kept: the smoother removes the rest.


def synthesise(coefficients: Array, shape: tuple[int, ...]) -> Array:
    """Images (..., *shape) from their cosine coefficients."""
    return _along_axes((_cosines(size).T for size in shape), coefficients)


def analyse(images: Array) -> Array:
    """The cosine coefficients of images (..., x, y, z), whose size does not scale them."""
    return _along_axes((_cosines(size) / size for size in images.shape[-3:]), images)


def laplacian_eigenvalues(shape: tuple[int, ...]) -> Array:
    """What the Laplacian multiplies each coefficient by."""
    x, y, z = (2 * np.cos(np.pi * np.arange(len(_cosines(n))) / n) - 2 for n in shape)
    return (x[:, None, None] + y[:, None] + z).astype(np.float32)


def blurred(image: Array) -> Array:
    """By a Gaussian of one voxel."""
    return _along_axes(map(_gaussian, image.shape), image)


def _along_axes(matrices: Iterable[Array], images: Array) -> Array:
    x, y, z = matrices
    *leading, nx, ny, nz = images.shape
    images = x @ images.reshape(-1, nx, ny * nz)
    images = y @ images.reshape(-1, ny, nz)
    images = images.reshape(-1, nz) @ np.ascontiguousarray(z.T)
    return images.reshape(*leading, len(x), len(y), len(z))


@cache
def _cosines(size: int) -> Array:
    """Rows (frequencies, size) of the cosine transform, each with a mean square of one."""
    kept = np.eye(size)[: int(np.ceil(_FREQUENCIES * size))]
    return (idct(kept, norm="ortho") * np.sqrt(size)).astype(np.float32)


@cache
def _gaussian(size: int) -> Array:
    return gaussian_filter1d(np.eye(size, dtype=np.float32), 1, axis=0, truncate=3)
