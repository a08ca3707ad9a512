"""Lengths that are not in millimetres, whether or not their file says so."""

import numpy as np

from asmfw.errors import InputError
from asmfw.geometry.grid import Grid

_MILLIMETRES = {
    1000.0: ("m", "meter", "metre"),
    10.0: ("cm", "centimeter", "centimetre"),
    1.0: ("mm", "millimeter", "millimetre", "pixel"),
    0.001: ("um", "µm", "μm", "micron", "micrometer", "micrometre"),
}
SMALLEST_SCAN_MM = 2.5
"""A whole body, measured in metres, is smaller than this."""
_FINEST_SPACING_MM = 0.02
COARSEST_SPACING_MM = 50.0


def millimetres_per(unit: str) -> float:
    for scale, names in _MILLIMETRES.items():
        if unit.strip().lower().removesuffix("s") in names:
            return scale
    raise InputError(f"its unit of length, '{unit}', is not known. Save it in millimetres.")


def check_millimetres(grid: Grid) -> None:
    """Refuse a grid that only makes sense in other units."""
    extent = np.max(grid.spacing * grid.shape)
    if extent < SMALLEST_SCAN_MM and grid.spacing.max() < _FINEST_SPACING_MM:
        guess = "metres"
    elif grid.spacing.min() > COARSEST_SPACING_MM:
        guess = "microns"
    else:
        return
    spacing = " x ".join(f"{step:.4g}" for step in grid.spacing)
    raise InputError(
        f"its voxels measure {spacing} mm, which looks like a spacing in {guess}. "
        "Correct its spacing, origin and units to millimetres."
    )
