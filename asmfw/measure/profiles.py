"""A vessel's sections as a table, and two visits compared over the stretch that both cover."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.tubes import curves
from asmfw.geometry.tubes.matching import Match, match_axes
from asmfw.geometry.tubes.vessel import Vessel
from asmfw.geometry.volume import Volume

_STRETCH = 0.04  # How much a vessel lengthens between visits, as a share.
_MOST_VOXELS = 50_000
_WHOLE = 0.95  # Of its length. With less, the extents of two masks cannot be compared.


@dataclass(frozen=True, eq=False)
class Profile:
    """What is kept of a vessel: a few numbers for each section."""

    centres: Array
    along: Array
    diameters: Array
    """The longest chords."""
    radii: Array
    """Of the circles of equal area."""
    curvatures: Array
    amounts: Array
    """(2, sections): in proportion to the structure's volume and surface at each."""

    @classmethod
    def of(cls, it: Vessel, lining: Volume | None = None) -> "Profile":
        """A `lining`, such as thrombus, fills only a part of the vessel's sections."""
        radii = it.area_radii
        amounts = np.array([radii**2, radii]) if lining is None else _amounts(lining, it.centres)
        return cls(it.centres, it.along, it.diameters.diameters, radii, it.curvatures, amounts)

    @property
    def length(self) -> float:
        return float(self.along[-1])

    def rows(self) -> list[dict[str, float]]:
        columns = {
            "along_mm": self.along,
            **dict(zip("xyz", self.centres.T, strict=True)),
            "area_mm2": np.pi * self.radii**2,
            "diameter_mm": self.diameters,
            "area_diameter_mm": 2 * self.radii,
            "curvature_per_mm": self.curvatures,
        }
        lines = np.transpose(list(columns.values())).round(5).tolist()
        return [dict(zip(columns, line, strict=True)) for line in lines]

    def within(self, measures: Mapping[str, float], ends: Array) -> dict[str, float]:
        """The whole vessel's measures, as they are between two places along it."""
        low, high = np.sort(ends).clip(0, self.length)
        places = np.r_[low, self.along[(self.along > low) & (self.along < high)], high]
        radii = np.interp(places, self.along, self.radii)
        first, last = curves.interpolated(places[[0, -1]], self.along, self.centres)
        own = {
            "length_mm": high - low,
            "tortuosity": (high - low) / np.linalg.norm(last - first),
            "max_diameter_mm": np.interp(places, self.along, self.diameters).max(),
            "max_area_diameter_mm": 2 * radii.max(),
        }
        for name, amount in zip(("volume_ml", "surface_area_mm2"), self.amounts, strict=True):
            part = np.trapezoid(np.interp(places, self.along, amount), places)
            own[name] = measures[name] * part / np.trapezoid(amount, self.along)
        is_whole = high - low > _WHOLE * self.length
        return {
            name: float(own.get(name, value))
            for name, value in measures.items()
            if is_whole or not name.startswith("principal_length")
        }


def _amounts(mask: Volume, centres: Array) -> Array:
    """(2, centres): how many of its voxels, and of those on its surface, are nearest to each."""
    from scipy.ndimage import binary_erosion
    from scipy.spatial import cKDTree

    tree, counts = cKDTree(centres), []
    for voxels in (mask.array, mask.array & ~binary_erosion(mask.array)):
        indices = np.argwhere(voxels)
        points = mask.grid.to_world(indices[:: len(indices) // _MOST_VOXELS + 1])
        counts.append(np.bincount(tree.query(points)[1], minlength=len(centres)))
    return np.array(counts)


@dataclass(frozen=True, eq=False)
class Visits:
    """One vessel at its first visit and at a later one, aligned along their axes."""

    first: Profile
    later: Profile
    match: Match

    @classmethod
    def of(cls, first: Profile, later: Profile) -> "Visits":
        before, after = ((it.centres, it.radii) for it in (first, later))
        return cls(first, later, match_axes(before, after, stretch=_STRETCH))

    @property
    def shared(self) -> Array:
        """The ends (2,) of what both cover, along the first."""
        return self.match.shared(self.first.length, self.later.length)

    @property
    def later_along_first(self) -> Array:
        """Where each of the later sections lies along the first vessel."""
        return (self.later.along - self.match.shift) / self.match.scale

    def measures(
        self, before: Mapping[str, float], after: Mapping[str, float]
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Each visit's, over what both cover."""
        ends = self.match.places(self.shared)
        return self.first.within(before, self.shared), self.later.within(after, ends)

    def growth(self, years: float | None) -> dict[str, float]:
        """Where the diameter has grown most. The place is in the later scan."""
        (low, high), places = self.shared, self.later_along_first
        # A mask often tapers in its last radius, which is no change in the vessel.
        margin = min(float(np.median(self.first.radii)), (high - low) / 4)
        inner = (places >= low + margin) & (places <= high - margin)
        growth = self.later.diameters - np.interp(places, self.first.along, self.first.diameters)
        most = np.where(inner, growth, -np.inf).argmax()
        found = {"shared_length_mm": high - low, "max_growth_mm": growth[most]}
        if years:
            found["max_growth_mm_per_year"] = growth[most] / years
        found["max_growth_at_mm"] = self.later.along[most]
        place = zip("xyz", self.later.centres[most], strict=True)
        return found | {f"max_growth_{axis}": value for axis, value in place}

    @property
    def message(self) -> str:
        if self.match.doubt < 2 * np.median(self.first.radii):
            return ""
        return (
            "the vessel has too few bends and bulges to align the visits by: places may be "
            f"{self.match.doubt:.0f} mm off."
        )
