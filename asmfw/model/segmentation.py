"""The result for one scan."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import numpy as np

from asmfw import io
from asmfw.arrays import Array
from asmfw.cohort.structures import Structure
from asmfw.display import Displayed
from asmfw.errors import InputError, suggestion
from asmfw.geometry.grid import Grid
from asmfw.geometry.overlap import values_on
from asmfw.geometry.shape import Shape
from asmfw.geometry.tubes.diameters import Diameters
from asmfw.geometry.tubes.tube_ends import name_slice
from asmfw.geometry.volume import Volume
from asmfw.io.segments import segment_format
from asmfw.plugin.values import Verdict

_SIDES = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))


def _where(place: Array, mask: Volume, scan: Grid) -> str:
    offset = (place - mask.grid.centre) / (np.ptp(mask.grid.corners, axis=0) + 1)
    axis = int(np.abs(offset).argmax())
    return f"Look at its {_SIDES[axis][int(offset[axis] > 0)]} side, in {name_slice(scan, place)}"


class _WhenAsked:
    """A field that may be given a function, which is called when its value is first read."""

    def __get__(self, result: Any, owner: Any = None) -> Any:
        if result is not None and callable(vars(result)["_shape"]):
            vars(result)["_shape"] = vars(result)["_shape"]()
        return result and vars(result)["_shape"]

    def __set__(self, result: Any, value: Any) -> None:
        vars(result)["_shape"] = value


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
    shape: Shape | None = _WhenAsked()  # type: ignore[assignment]
    """The surface, with its landmarks in correspondence with the model's. None if absent. A
    segmenter's mask gets it when it is first read, and gets None if the landmarks do not fit."""
    patch: Volume | None = None
    """The block of the mask that is not empty. None if absent."""
    image: Volume | None = field(default=None, repr=False)
    """The scan round the structure, for pictures. None if absent."""
    measures: Mapping[str, float] = field(default_factory=dict)
    """``volume_ml``, and a tube's largest diameter. If calibrated, ``quality``, the predicted
    Dice, and the 90% intervals ``quality_low``, ``quality_high``, ``volume_low_ml`` and
    ``volume_high_ml``."""
    uncertainty: Array | None = field(default=None, repr=False)
    """Each landmark's expected distance from the true boundary, in mm, if calibrated."""
    iterations: tuple[int, ...] = ()
    """How many each stage ran."""
    verdict: Verdict | None = field(default=None, repr=False)
    """The quality estimator's, with the `place` to look at in LPS mm."""

    members: Mapping[Structure, "Segmentation"] = field(default_factory=dict, repr=False)
    """From a model of named structures, each one's own result. ``result["lv"]`` gives one."""

    def judged(self, verdict: Verdict) -> "Segmentation":
        """With the status, the message and the measures that a verdict gives it."""
        measures, reasons = dict(self.measures), "; ".join(verdict.reasons)
        if verdict.dice is not None:
            measures["quality"] = float(verdict.dice)
        if verdict.interval is not None:
            measures["quality_low"], measures["quality_high"] = map(float, verdict.interval)
        if verdict.volume_ratios is not None:
            volumes = (float(it * measures["volume_ml"]) for it in verdict.volume_ratios)
            measures["volume_low_ml"], measures["volume_high_ml"] = volumes
        if reasons and verdict.place is not None and self.patch is not None:
            reasons += f". {_where(verdict.place, self.patch, self.grid)}"
        return replace(
            self,
            status="review" if reasons else "ok",
            message=reasons and f"{reasons}.",
            shape=vars(self)["_shape"],
            measures=measures,
            uncertainty=verdict.uncertainty,
            verdict=verdict,
        )

    def __getitem__(self, name: str) -> "Segmentation":
        named = {structure.name: it for structure, it in self.members.items()}
        if str(name) not in named:
            raise InputError(f"the result has no structure '{name}'. {suggestion(name, named)}")
        return named[str(name)]

    @property
    def diameters(self) -> Diameters | None:
        """Along a tube."""
        shape = vars(self)["_shape"]
        return shape.topology.diameters(shape.points) if isinstance(shape, Shape) else None

    def segments(self, name: str) -> list[io.Segment]:
        """For the formats that name their structures. `name` is for one that has none."""
        named = {it.name: own for it, own in self.members.items()} or {name: self}
        return [io.Segment(key, own.mask) for key, own in named.items() if own.patch is not None]

    @cached_property
    def mask(self) -> Volume:
        """On exactly the scan's grid: ones and zeros (uint8), or the structures' label values."""
        if self.patch is None:
            raise InputError(f"there is no mask: {self.message}")
        return values_on(self.patch, self.grid)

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
            io.write_segments(
                self.segments(name) or [io.Segment(name, self.mask)], path, scan=scan, series=series
            )
        else:
            io.write_volume(self.mask, path)
