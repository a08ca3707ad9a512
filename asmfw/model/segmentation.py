"""The result for one scan."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import numpy as np

from asmfw import io
from asmfw.arrays import Array
from asmfw.display import Displayed
from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.io.segments import segment_format


@dataclass(frozen=True, eq=False)
class Segmentation(Displayed):
    """The result for one scan, in its own coordinates, also if it was mirrored.

    Examples
    --------
    >>> result.mask.grid.shape == scan.grid.shape, round(result.measures["volume_ml"], -2)
    (True, 100.0)
    """

    status: Literal["ok", "review", "absent"]
    grid: Grid
    """The scan's."""
    message: str = ""
    """Why the status is not "ok"."""
    shape: Shape | None = None
    """The surface, with its landmarks in correspondence with the model's. None if absent."""
    patch: Volume | None = None
    """The block of the mask that is not empty. None if absent."""
    image: Volume | None = field(default=None, repr=False)
    """The scan round the structure, for pictures. None if absent."""
    measures: Mapping[str, float] = field(default_factory=dict)
    """``volume_ml``; ``quality``, the predicted Dice, if calibrated; a tube's largest diameter."""
    uncertainty: Array | None = field(default=None, repr=False)
    """Each landmark's expected distance from the true boundary, in mm, if calibrated."""
    iterations: tuple[int, ...] = ()
    """How many each stage ran."""

    @cached_property
    def mask(self) -> Volume:
        """Ones and zeros (uint8) on exactly the scan's grid."""
        if self.patch is None:
            raise InputError(f"there is no mask: {self.message}")
        return Volume(self.patch.mask_on(self.grid).array.view(np.uint8), self.grid)

    @property
    def quality(self) -> float | None:
        """The predicted Dice. None if the model is not calibrated, or nothing was found."""
        return self.measures.get("quality")

    def save(
        self,
        path: str | PathLike[str],
        *,
        name: str = "structure",
        scan: Any = None,
        series: str | None = None,
    ) -> None:
        """Write the mask, in the format that the suffix says.

        ``.seg.nrrd``, ``.seg.dcm`` and ``.rtstruct.dcm`` hold the structure's `name`. The last two
        need the path of the DICOM `scan`, and `series` if that holds several.
        """
        if segment_format(path):
            io.write_segments([io.Segment(name, self.mask)], path, scan=scan, series=series)
        else:
            io.write_volume(self.mask, path)
