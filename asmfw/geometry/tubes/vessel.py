"""A vessel as its centreline, and the sections that are perpendicular to it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.tubes import curves
from asmfw.geometry.tubes.diameters import Diameters, longest_chords, sections_of
from asmfw.geometry.tubes.outlines import area_and_centroid

_STIFFNESS = 0.7  # In local radii: the centreline follows no finer detail.
_TAPER = 0.5  # How fast the radius that counts as local may fall along the axis.
_FEWEST_SECTIONS = 5
_AS_WIDE = 0.005  # An end that is narrower than the widest section by less is as wide.


@dataclass(frozen=True, eq=False)
class Vessel:
    """Sections at even steps along a centreline, each given by its radius on evenly spread rays.

    Examples
    --------
    >>> pipe = asmfw.Vessel(np.outer(range(41), [0, 0, -1.0]), np.full((41, 24), 5.0))
    >>> [round(pipe.measures[name], 1) for name in ("length_mm", "tortuosity", "max_diameter_mm")]
    [40.0, 1.0, 10.0]
    """

    centres: Array
    """(sections, 3), in LPS mm."""
    radii: Array
    """(sections, rays), in mm. The first ray is the first axis of the section's frame."""
    cuts: Array | None = None
    """(2, 3): the outward normals of the planes in which it ends. By default it ends square."""
    notes: tuple[str, ...] = ()
    """What of its mask it leaves out, each as a clause."""

    @classmethod
    def through(cls, rings: Array, cuts: Array | None = None) -> "Vessel":
        """With its wall through a stack of rings (rings, points, 3), which may slant."""
        centres = area_and_centroid(rings)[1]
        along = curves.distance_along(centres)
        places = np.linspace(0, along[-1], 2 * len(rings) - 1)
        stations = np.interp(places, along, np.arange(len(rings)))
        radii = np.linalg.norm(rings - centres[:, None], axis=2).mean(axis=1, keepdims=True)
        centres, radii = (curves.interpolated(places, along, it) for it in (centres, radii))
        scales = _STIFFNESS * cls(centres, radii).calibres / places[1]
        own = curves.interpolated(places, along, rings)
        # Near an end a section is partly made up, so the axis runs straight on there.
        weights = np.clip(np.minimum(places, along[-1] - places) / radii[:, 0], 0.3, 1)
        for _ in range(2):
            line = curves.smoothed_line(centres, scales, weights)
            frames = curves.rotation_minimising_frames(line)
            sections = sections_of(rings, line, frames[:, 2], stations)
            # In a kink, a plane may miss the wall nearby and meet another stretch.
            astray = np.linalg.norm(sections - own, axis=2) > 1.5 * radii
            sections[astray] = own[astray]
            centres = area_and_centroid(sections)[1]
        spokes = (sections - line[:, None]) @ frames[:, :2].swapaxes(1, 2) @ [1, 1j]
        angles = np.linspace(0, 2 * np.pi, 2 * rings.shape[1], endpoint=False)
        radii = [np.interp(angles, np.angle(it), np.abs(it), period=2 * np.pi) for it in spokes]
        return cls(line, np.array(radii), cuts)

    @cached_property
    def along(self) -> Array:
        """(sections,): millimetres from the first."""
        return curves.distance_along(self.centres)

    @property
    def length(self) -> float:
        return float(self.along[-1])

    @cached_property
    def frames(self) -> Array:
        """(sections, 3, 3): rotation-minimising rows. The last is the tangent."""
        return curves.rotation_minimising_frames(self.centres)

    @cached_property
    def rays(self) -> Array:
        """(sections, rays, 3): unit vectors."""
        angles = np.linspace(0, 2 * np.pi, self.radii.shape[1], endpoint=False)
        return np.c_[np.cos(angles), np.sin(angles)] @ self.frames[:, :2]

    @cached_property
    def wall(self) -> Array:
        """(sections, rays, 3): where the rays meet the wall."""
        return self.centres[:, None] + self.radii[..., None] * self.rays

    @cached_property
    def area_radii(self) -> Array:
        """(sections,): the radius of the circle with each section's area."""
        return np.sqrt(np.mean(self.radii**2, axis=1))

    @cached_property
    def calibres(self) -> Array:
        """(sections,): as `area_radii`, but not falling steeply into a waist or a rounded end."""
        slope = _TAPER * self.along
        ahead = np.maximum.accumulate(self.area_radii + slope) - slope
        return np.maximum(
            ahead, np.maximum.accumulate((self.area_radii - slope)[::-1])[::-1] + slope
        )

    @cached_property
    def diameters(self) -> Diameters:
        """The longest chord of each section."""
        return Diameters(self.centres, self.along, longest_chords(self.wall))

    @property
    def curvatures(self) -> Array:
        """(sections,): of the centreline, in 1/mm."""
        bends = np.linalg.norm(np.gradient(self.frames[:, 2], self.along, axis=0), axis=1)
        return np.pad(bends[2:-2], 2, mode="edge") if len(bends) > 4 else bends

    @property
    def measures(self) -> dict[str, float]:
        """Its columns of measures.csv."""
        chords, along = self.diameters.diameters, self.along
        widest = int(chords.argmax())
        near = np.minimum(along, self.length - along)[widest] < self.area_radii[widest] / 2
        return {
            "length_mm": self.length,
            "tortuosity": self.length / float(np.linalg.norm(self.centres[-1] - self.centres[0])),
            "max_diameter_mm": float(chords[widest]),
            "max_area_diameter_mm": 2 * float(self.area_radii.max()),
            "max_diameter_at_mm": float(along[widest]),
            "max_diameter_at_end": int(
                near or chords[[0, -1]].max() > (1 - _AS_WIDE) * chords.max()
            ),
            **{
                f"max_diameter_{x}": float(it)
                for x, it in zip("xyz", self.centres[widest], strict=True)
            },
        }

    def between(self, first: float, last: float, step: float) -> "Vessel":
        """With round sections about `step` mm apart. Past an end, it runs straight on."""
        count = max(round((last - first) / step) + 1, _FEWEST_SECTIONS)
        places = np.linspace(first, last, count)
        radii = np.interp(places, self.along, self.area_radii)
        return Vessel(self.centres_at(places), radii[:, None].repeat(self.radii.shape[1], axis=1))

    def centres_at(self, places: Array) -> Array:
        """The points (..., 3) of the centreline at so many mm along it, or beyond it."""
        from scipy.interpolate import CubicHermiteSpline

        within = np.clip(places, 0, self.length)
        tangents = self.frames[:, 2]
        curve = CubicHermiteSpline(self.along, self.centres, tangents)
        return curve(within) + (places - within)[..., None] * tangents[np.where(places < 0, 0, -1)]

    def wall_at(self, places: Array, angles: Array) -> Array:
        """The wall's points (..., 3) at mm along the axis, and at radians from the first ray."""
        from scipy.ndimage import map_coordinates

        places, angles = np.broadcast_arrays(places, angles)
        rows = np.interp(places, self.along, np.arange(len(self.along)))
        columns = angles / (2 * np.pi) % 1 * self.radii.shape[1]
        radii = map_coordinates(
            np.c_[self.radii, self.radii[:, :1]], [rows, columns], order=1, mode="nearest"
        )
        u, v = np.moveaxis(curves.interpolated(places, self.along, self.frames[:, :2]), -2, 0)
        rays = unit(np.cos(angles)[..., None] * u + np.sin(angles)[..., None] * v)
        return self.centres_at(places) + radii[..., None] * rays

    def with_radii(self, radii: Array, weights: Array, detail: float) -> "Vessel":
        """With a wall fitted to `radii`, smooth over `detail` mm where their weight is one."""
        step = self.length / (len(radii) - 1)
        arc = 2 * np.pi * float(np.median(radii)) / radii.shape[1]
        smooth = curves.smoothed_wall(
            radii, weights, detail / step, min(detail / arc, radii.shape[1] / 16)
        )
        return replace(self, radii=np.maximum(smooth, 0.05 * np.median(radii)))

    def recentred(self, weights: Array) -> "Vessel":
        """Along a smooth line through the sections' centroids, which count by their `weights`."""
        scales = _STIFFNESS * self.calibres * (len(weights) - 1) / self.length
        weights = weights * (self.area_radii / self.calibres) ** 4
        line = curves.smoothed_line(area_and_centroid(self.wall)[1], scales, weights)
        return Vessel(line, self.radii)
