"""Where a NIfTI file lies. Its sform, qform and pixdim each say so, and need not agree."""

from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.toolkits import NIFTI_FIELDS, RAS_TO_LPS
from asmfw.io.sources import damaged

_MILLIMETRES = {1: 1000.0, 3: 0.001}
_MAX_SKEW = 0.75
"""The cosine between two axes. Gantries tilt by up to 30 degrees, which is 0.5."""


def grid_of(header: Any, shape: tuple[int, ...]) -> Grid:
    """The sform if there is one, else the qform, else the spacing along the patient's axes."""
    scale = np.diag([*[_MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)] * 3, 1.0])
    # The unused form may hold anything, and JSON has no NaN.
    numbers = {
        key: np.nan_to_num([header[name] for name in names]).squeeze().tolist()
        for key, names in NIFTI_FIELDS.items()
    }
    pixdim = np.abs(header["pixdim"][1:4])
    has_sform, has_qform = header["sform_code"] > 0, header["qform_code"] > 0
    if has_sform:
        affine = RAS_TO_LPS @ header.get_sform()
        if not has_qform and pixdim.all() and np.array_equal(np.abs(affine), np.eye(4)):
            affine[:3, :3] *= pixdim  # The unit matrix stands in where none was at hand.
    else:
        affine = RAS_TO_LPS @ _qform(header) if has_qform else np.diag([*pixdim, 1.0])
    grid = Grid(shape, scale @ affine, {"nifti": numbers})
    skew = np.abs(grid.direction.T @ grid.direction - np.eye(3)).max()
    if skew > _MAX_SKEW:
        raise damaged("the axes of its sform are nearly parallel")
    if has_sform and has_qform:
        _check_agreement(grid, scale @ RAS_TO_LPS @ _qform(header), skew)
    elif has_sform:
        _check_pixdim(grid.spacing / scale[0, 0], pixdim, skew)
    return grid


def _qform(header: Any) -> Array:
    """Once the fields that nibabel is strict about are as nifti1.h says to take them."""
    header = header.copy()
    handedness, *spacing = header["pixdim"][:4]
    header["pixdim"][:4] = [-1 if handedness < 0 else 1, *np.abs(spacing)]
    length = np.linalg.norm([float(header[name]) for name in NIFTI_FIELDS["quatern"]])
    for name in NIFTI_FIELDS["quatern"]:
        header[name] = header[name] / max(length, 1)
    return header.get_qform()


def _check_pixdim(spacing: Array, pixdim: Array, skew: float) -> None:
    """A pixdim of ones or zeros was never filled in. A tilted scan's may leave out the shear."""
    if np.isin(pixdim, (0, 1)).all() or np.allclose(pixdim, spacing, rtol=0.01 + skew**2):
        return
    by_sform, stated = (" x ".join(f"{step:.4g}" for step in it) for it in (spacing, pixdim))
    raise InputError(
        f"its sform gives voxels of {by_sform}, but its pixdim {stated}, and programs differ in "
        "which they believe. Correct the wrong one, or convert the scan again."
    )


def _check_agreement(grid: Grid, qform: Array, skew: float) -> None:
    """Programs differ in which form they believe, so a seed or label could mean either."""
    corners = grid.corners
    by_qform = grid.to_index(corners) @ qform[:3, :3].T + qform[:3, 3]
    apart = np.linalg.norm(by_qform - corners, axis=1).max()
    # A qform cannot shear, and its float32 quaternion is coarse near a half turn.
    allowed = grid.spacing.min() / 2 + (2 * skew + 2e-3) * np.linalg.norm(corners[-1] - corners[0])
    if apart > allowed:
        raise InputError(
            f"its qform and sform place it up to {apart:.1f} mm apart, and programs differ in "
            "which they believe. Keep the right one, as with `fslorient -copysform2qform` or "
            "`-copyqform2sform`."
        )
