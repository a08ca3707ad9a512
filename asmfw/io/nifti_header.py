"""The NIfTI-1 header, whose two descriptions of the geometry ITK neither keeps nor reconciles."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.io.sources import damaged

HEADER_BYTES = 348
_NIFTI2_HEADER_BYTES = 540
_FIELDS = {
    "sizeof_hdr": ("i4", 0),
    "dim": ("8i2", 40),
    "datatype": ("i2", 70),
    "bitpix": ("i2", 72),
    "pixdim": ("8f4", 76),
    "vox_offset": ("f4", 108),
    "xyzt_units": ("u1", 123),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "quatern": ("3f4", 256),
    "qoffset": ("3f4", 268),
    "srow": ("(3,4)f4", 280),
    "magic": ("S4", 344),
}
LAYOUT = np.dtype(_FIELDS)  # type: ignore[call-overload]
_GEOMETRY = ("pixdim", "xyzt_units", "qform_code", "sform_code", "quatern", "qoffset", "srow")
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MAX_SKEW = 0.75
"""The cosine between two axes. Gantries tilt by up to 30 degrees, which is 0.5."""


def parse_header(start: bytes) -> Any:
    """The fields of `LAYOUT`, in either byte order."""
    if len(start) < HEADER_BYTES:
        raise damaged("it ends inside its header")
    for order in "<>":
        header = np.frombuffer(start, LAYOUT.newbyteorder(order), count=1)[0]
        if header["sizeof_hdr"] == _NIFTI2_HEADER_BYTES:
            raise InputError("it is NIfTI-2, which ITK does not read. Save it as NIfTI-1.")
        if header["sizeof_hdr"] == HEADER_BYTES and header["magic"] == b"n+1":
            return header
    raise InputError("it is not a NIfTI file, despite its name. Export it again.")


def grid_of(header: Any, shape: tuple[int, ...]) -> Grid:
    """The sform if there is one, else the qform, else the spacing along the patient's axes."""
    scale = np.diag([*[_MILLIMETRES.get(header["xyzt_units"] & 7, 1.0)] * 3, 1.0])
    # The unused form may hold anything, and JSON has no NaN.
    numbers = {name: np.nan_to_num(header[name]).tolist() for name in _GEOMETRY}
    if header["sform_code"] > 0:
        affine = _RAS_TO_LPS @ np.vstack([header["srow"], [0, 0, 0, 1]])
    elif header["qform_code"] > 0:
        affine = _RAS_TO_LPS @ _qform(header)
    else:
        affine = np.diag([*np.abs(header["pixdim"][1:4]), 1.0])
    grid = Grid(shape, scale @ affine, {"nifti": numbers})
    skew = np.abs(grid.direction.T @ grid.direction - np.eye(3)).max()
    if skew > _MAX_SKEW:
        raise damaged("the axes of its sform are nearly parallel")
    if header["sform_code"] > 0 and header["qform_code"] > 0:
        _check_agreement(grid, scale @ _RAS_TO_LPS @ _qform(header), skew)
    return grid


def geometry_fields(grid: Grid) -> Mapping[str, Any]:
    """The numbers of the NIfTI file that the grid came from, or else numbers that describe it."""
    if "nifti" in grid.header:
        return grid.header["nifti"]
    ras = _RAS_TO_LPS @ grid.affine
    # A qform cannot shear. Keeping the slices' own axes matches what ITK makes of a tilted series.
    axes, triangle = np.linalg.qr(ras[:3, :3])
    axes = axes * np.sign(np.diag(triangle))
    handedness = np.sign(np.linalg.det(axes))
    return {
        "pixdim": [handedness, *grid.spacing, 0, 0, 0, 0],
        "xyzt_units": 2,
        "qform_code": 1,
        "sform_code": 1,
        "quatern": _quaternion(axes * [1, 1, handedness]),
        "qoffset": ras[:3, 3],
        "srow": ras[:3],
    }


def _quaternion(rotation: Array) -> Array:
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(rotation).as_quat(canonical=True)[:3]


def _qform(header: Any) -> Array:
    """Method 2 of nifti1.h."""
    vector = header["quatern"].astype(float)
    rest = 1 - vector @ vector
    scalar = np.sqrt(rest) if rest > 1e-7 else 0.0
    vector /= np.sqrt(scalar**2 + vector @ vector)
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * scalar * cross + 2 * cross @ cross
    handedness, *spacing = header["pixdim"][:4]
    affine = np.eye(4)
    affine[:3, :3] = rotation * np.abs(spacing) * [1, 1, -1 if handedness < 0 else 1]
    affine[:3, 3] = header["qoffset"]
    return affine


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
