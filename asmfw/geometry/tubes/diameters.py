"""A tube's diameter, taken perpendicular to its centre line as a vascular study takes it."""

from typing import NamedTuple

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.tubes.curves import distance_along
from asmfw.geometry.tubes.outlines import area_and_centroid

_STATIONS_A_GAP = 3
_REFINEMENTS = 2


class Diameters(NamedTuple):
    centres: Array
    """(stations, 3): the centre line, from the first ring to the last."""
    along: Array
    """(stations,): millimetres along it."""
    diameters: Array
    """(stations,): the longest chord of the perpendicular section, in mm."""


def measure(rings: Array) -> Diameters:
    """The diameter curve of a stack of rings (rings, points, 3)."""
    _, ring_centres = area_and_centroid(rings)
    radius = float(np.linalg.norm(rings - ring_centres[:, None], axis=2).mean())
    stations = np.linspace(0, len(rings) - 1, _STATIONS_A_GAP * (len(rings) - 1) + 1)
    centres = np.stack([np.interp(stations, range(len(rings)), x) for x in ring_centres.T], axis=1)
    # The centres of slanting cuts through a sac are off its axis, so cut again across the line.
    for _ in range(1 + _REFINEMENTS):
        sections = sections_of(rings, centres, _tangents(centres, radius), stations)
        centres = area_and_centroid(sections)[1]
    return Diameters(centres, distance_along(centres), longest_chords(sections))


def longest_chords(sections: Array) -> Array:
    """(n,), of polygons (n, points, 3)."""
    spokes = (sections - sections.mean(axis=1, keepdims=True)).astype(np.float32)
    squares = (spokes * spokes).sum(axis=2)
    chords = squares[:, :, None] + squares[:, None] - 2 * spokes @ spokes.transpose(0, 2, 1)
    return np.sqrt(chords.max(axis=(1, 2)), dtype=float)


def _tangents(line: Array, scale: float) -> Array:
    """Directions of straight lines fitted to `line` over about `scale` mm round each point."""
    along = distance_along(line)
    scale = max(scale, float(np.diff(along).max()))
    weights = np.exp(-0.5 * ((along - along[:, None]) / scale) ** 2)
    middle = weights @ along / weights.sum(axis=1)
    return unit((weights * (along - middle[:, None])) @ line)


def sections_of(rings: Array, centres: Array, tangents: Array, stations: Array) -> Array:
    """Where each column of landmarks meets each plane: (stations, points, 3).

    Past its end rings, the tube is taken to run straight on.
    """
    heights = np.tensordot(tangents, rings, (1, 2))
    heights -= (tangents * centres).sum(axis=1)[:, None, None]
    beyond = heights > 0
    meets = beyond[:, :-1] != beyond[:, 1:]
    meets[:, 0] |= beyond[:, 0]
    meets[:, -1] |= ~beyond[:, -1]
    # A winding tube meets a plane more than once: take the crossing nearest to the station.
    far_to_near = np.argsort(-np.abs(np.arange(len(rings) - 1) + 0.5 - stations[:, None]), axis=1)
    nearness = far_to_near.argsort(axis=1).astype(np.int16)
    station, column = np.indices((len(stations), rings.shape[1]), sparse=True)
    gap = far_to_near[station, (meets * nearness[..., None]).max(axis=1)]
    low, high = heights[station, gap, column], heights[station, gap + 1, column]
    share = np.where((low > 0) != (high > 0), low / np.where(low == high, 1, low - high), low <= 0)
    points = rings[gap, column] + share[..., None] * (rings[gap + 1, column] - rings[gap, column])
    return points - (low + share * (high - low))[..., None] * tangents[:, None]
