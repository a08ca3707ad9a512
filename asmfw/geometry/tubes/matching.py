"""Which places along two vessels are the same, wherever each happens to be cut off."""

from typing import NamedTuple

import numpy as np

from asmfw.arrays import Array, unit
from asmfw.geometry.tubes import curves

_PROBES, _TABLE = 64, 2000
_WIDTH_WEIGHT = 2.0  # A tenth more width counts like a turn of a fifth of a radian.
_GAIN = 0.35  # How much higher or lower all its bulges may be, as a share.
_NOISE = 0.002  # The variance of directions and widths that two masks of one vessel show.
_EVIDENCE = 8.0  # Half the number of independent stretches in a vessel.
_UNSHARED = 1.5  # A prior: scans cover about the same.
_LEAST_SHARED = 0.4  # Of the shorter.


Axis = tuple[Array, Array]


class Match(NamedTuple):
    """The place `s` mm along the first vessel lies ``shift + scale * s`` mm along the second."""

    shift: float
    scale: float
    """Negative if they run in opposite directions."""
    turn: Array
    """(3, 3): the rotation from the first to the second."""
    doubt: float
    """The standard deviation of the shift, in mm."""

    def places(self, along: Array) -> Array:
        return self.shift + self.scale * along

    def shared(self, first: float, second: float) -> Array:
        """The ends (2,) along the first of what both cover, given their lengths."""
        return np.sort((np.array([0, second]) - self.shift) / self.scale).clip(0, first)


def match_axes(
    first: Axis, second: Axis, *, stretch: float, turn: float = 0.5, same_ends: float = 0.0
) -> Match:
    """Which places along two vessels are the same, by their bends and widths.

    Parameters
    ----------
    first, second : ((n, 3) ndarray, (n,) ndarray)
        Each one's centres and radii.
    stretch : float
        How much true lengths differ, as a share.
    turn : float
        How much their poses differ, in radians.
    same_ends : float
        The log-odds in favour of each pair of ends being one place, as where a vessel forks.

    Examples
    --------
    >>> line = np.outer(range(100), [0, 0, 1.0])
    >>> radii = 5 + 4 * np.exp(-((line[:, 2] - 60) ** 2) / 50)
    >>> round(asmfw.match_axes((line, radii), (line[20:], radii[20:]), stretch=0.01).shift)
    -20
    """
    (length, probes), (other, table) = _features(first, _PROBES), _features(second, _TABLE)
    along = np.linspace(-length / 2, length / 2, _PROBES)
    unrelated = (probes.var(axis=0).sum() + table.var(axis=0).sum()) / 2

    def costs(middles: Array, scales: Array) -> tuple[Array, Array]:
        places = middles[:, None] + scales[:, None] * along
        inward = np.minimum(places, other - places) / (along[1] - along[0])
        weights = np.clip(inward + 1, 1e-9, 1)
        own = weights.mean(axis=1)
        shares = np.array([own, np.minimum(own * np.abs(scales) * length / other, 1)])
        weights /= weights.sum(axis=1, keepdims=True)
        seen = table[np.rint(places * (_TABLE - 1) / other).astype(int).clip(0, _TABLE - 1)]
        tangents = seen[..., :3] * (weights * np.sign(scales)[:, None])[..., None]
        products = tangents.swapaxes(1, 2) @ probes[:, :3]
        # The identity settles the roll about a straight vessel.
        u, _, vt = np.linalg.svd(products + 0.02 * np.eye(3))
        u[..., 2] *= np.linalg.det(u @ vt)[:, None]
        turns, widths = u @ vt, seen[..., 3] - probes[:, 3]
        widths -= np.vecdot(weights, widths)[:, None]
        # Without this, a sac that has grown wider is matched by stretching the vessel.
        bulges = probes[:, 3] - (weights @ probes[:, 3])[:, None]
        gain = np.vecdot(weights, widths * bulges) / (np.vecdot(weights, bulges**2) + _NOISE)
        widths -= gain.clip(-_GAIN, _GAIN)[:, None] * bulges
        misfit = 2 - 2 * (turns * products).sum(axis=(1, 2)) + np.vecdot(weights, widths**2)
        total = _EVIDENCE * shares.max(axis=0) * np.log((misfit + _NOISE) / (unrelated + _NOISE))
        total += (3 - np.trace(turns, axis1=1, axis2=2)) / (2 * turn**2)
        total -= _UNSHARED * shares.sum(axis=0)
        total += (np.log(np.abs(scales)) / stretch) ** 2 / 2
        gaps = np.abs(np.sort(places[:, [0, -1]]) - [0, other]) / np.median(second[1])
        total -= same_ends * np.exp(-(gaps**2) / 2).sum(axis=1)
        return np.where(shares.max(axis=0) < _LEAST_SHARED, np.inf, total), turns

    reach = (max(length, other) + 0.2 * min(length, other)) / 2
    steps = np.array([reach / 40, stretch / 2])
    middles, scales = _lattice(other / 2, 1, steps, (40, 5))
    middles, scales = np.tile(middles, 2), np.r_[scales, -scales]
    total, turns = costs(middles, scales)
    belief = np.exp(total.min() - total)
    doubt = np.sqrt(belief @ (middles - middles[total.argmin()]) ** 2 / belief.sum())
    for _ in range(2):
        steps /= 4
        middles, scales = _lattice(middles[total.argmin()], scales[total.argmin()], steps, (6, 6))
        total, turns = costs(middles, scales)
    best = total.argmin()
    shift = middles[best] - scales[best] * length / 2
    return Match(float(shift), float(scales[best]), turns[best], float(doubt))


def _lattice(middle: float, scale: float, steps: Array, counts: tuple[int, int]) -> list[Array]:
    shifts, growths = (it * np.arange(-n, n + 1) for it, n in zip(steps, counts, strict=True))
    return [it.ravel() for it in np.meshgrid(middle + shifts, scale * np.exp(growths))]


def _features(axis: Axis, count: int) -> tuple[float, Array]:
    """Its length, and its direction and width (count, 4) at even steps."""
    centres, radii = axis
    along = curves.distance_along(centres)
    places, half = np.linspace(0, along[-1], count), float(np.median(radii)) / 2
    behind, ahead = (curves.interpolated(places + it, along, centres) for it in (-half, half))
    widths = _WIDTH_WEIGHT * np.log(np.interp(places, along, radii))
    return float(along[-1]), np.c_[unit(ahead - behind), widths]
