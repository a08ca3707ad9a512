"""Array types, and the read-only copies that make values immutable."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]
"""Named numeric arrays: the form of all learned state."""


def frozen(values: ArrayLike, dtype: DTypeLike | None = np.float64) -> Array:
    """A read-only, C-ordered copy.

    Examples
    --------
    >>> asmfw.frozen([1, 2]).flags.writeable
    False
    """
    array = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


def unit(vectors: Array) -> Array:
    """Vectors (..., 3) scaled to length one. Zero vectors stay zero.

    Examples
    --------
    >>> asmfw.unit(np.array([[3.0, 4, 0], [0, 0, 0]]))[:, 0]
    array([0.6, 0. ])
    """
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-30)[..., None]


def finite(voxels: Array) -> Array:
    """With zero for NaN and infinity, as in a NIfTI file.

    Examples
    --------
    >>> asmfw.finite(np.array([1, np.nan, np.inf]))
    array([1., 0., 0.])
    """
    return np.nan_to_num(voxels, posinf=0, neginf=0) if voxels.dtype.kind == "f" else voxels


def joined(groups: Mapping[str, Arrays]) -> dict[str, Array]:
    """All the arrays, each named ``group/name``."""
    return {f"{key}/{name}": it for key, arrays in groups.items() for name, it in arrays.items()}


def group(arrays: Arrays, name: str) -> Arrays:
    """One of the groups that :func:`joined` was given."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): it for key, it in arrays.items() if key.startswith(prefix)}
