"""From a rough path to a vessel: centred section by section, and followed to its ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from asmfw import Array, Arrays, Grid, Vessel, Volume, smoothed_line, unit
from asmfw_plugins._network import sigmoid
from asmfw_plugins.initializer._following import sections
from asmfw_plugins.initializer._following.view import View

_STEP, _STRIDE, _PATIENCE = 0.4, 1.2, 3.0  # Between sections; an advance; a gap that is crossed.
_MOST_ADVANCES, _RAYS = 60, 24
_SURE = 4.0  # Log-odds. No section counts for more than this, either way.
_BELIEF = 0.6  # The first network's share in the evidence for a section.
_SIZES = (0.25, 6.0)
_KINK, _KINK_COST = 0.5, 60.0  # Curvature times radius: at one, the inner wall folds.
_BACK = 4  # Sections before a doubtful stretch, from which it is followed again.


@dataclass(frozen=True, eq=False)
class Follower:
    network: Arrays
    main: Array
    view: View
    scan: Grid
    belief: Volume | None
    """The first network's log-odds, unless the user chose a vessel that it does not know."""
    anchors: Array = field(default_factory=lambda: np.empty((0, 3)))
    """Places that the vessel is known to reach."""
    pins: Sequence[tuple[Array, float]] = ()
    """The centres and radii of sections that were drawn."""

    def follow(self, centres: Array, radii: Array) -> tuple[Vessel, float] | None:
        """The vessel, and the mean probability of its sections."""
        lumen = float(np.median(self.view.greys.sample(centres)))
        course, reading = self._grown(centres, radii, lumen)
        # The rough path may have turned off into a neighbour. Following straight on tells.
        first, last = self._stretch(course, reading)
        surplus = np.minimum(reading.odds - _SURE, 2 * _SURE)
        kinks = self._kinks(course) > 0
        low, high = _best_run(np.where(kinks, -10 * _SURE, surplus))
        if (kinks.any() or max(low - first, last - high) > _BACK) and high - low > 3 * _BACK:
            core = slice(low + _BACK, high + 1 - _BACK)
            again = self._grown(course.centres[core], course.area_radii[core], lumen)
            course, reading = max((course, reading), again, key=lambda it: self._worth(*it))
            first, last = self._stretch(course, reading)
        if last - first < 3:
            return None
        kept = slice(first, last + 1)
        chance = float(sigmoid(self._evidence(course, reading)[kept]).mean())
        return self._walled(course, reading, first, last), chance

    def _grown(self, centres: Array, radii: Array, lumen: float) -> tuple[Vessel, sections.Reading]:
        course = self._evened(centres, radii, np.ones(len(radii)))
        for anchor in self.anchors:
            course = self._evened(*_reaching(course, anchor))
        course, reading = self._settled(course, lumen, 5)
        growing = np.ones(2, bool)
        for _ in range(_MOST_ADVANCES):
            first, last = self._stretch(course, reading)
            spare = np.array([course.along[first], course.length - course.along[last]])
            growing &= (
                spare < _PATIENCE * np.maximum(course.area_radii[[first, last]], self.view.radius)
            ) & self._is_free(course)
            if not growing.any():
                break
            low, high = _STRIDE * self.view.radius * growing
            longer = course.between(-low, course.length + high, _STEP * self.view.radius)
            course, reading = self._settled(longer, lumen, 2)
        return course, reading

    def _worth(self, course: Vessel, reading: sections.Reading) -> float:
        first, last = self._stretch(course, reading)
        return float(self._evidence(course, reading)[first : last + 1].sum())

    def _kinks(self, course: Vessel) -> Array:
        """(sections,): by how much each bends more than a vessel does."""
        return np.maximum(
            course.curvatures * np.minimum(course.calibres, self.view.radius) - _KINK, 0
        )

    def beyond(self, centres: Array, radii: Array) -> list[Array]:
        """The walls (sections, rays, 3) of what it would follow past each end of a true vessel."""
        lumen, found = float(np.median(self.view.greys.sample(centres))), []
        for order in (-1, 1):
            course = Vessel(centres[::order][-12:], radii[::order][-12:, None])
            for _ in range(5):
                longer = course.between(
                    0, course.length + self.view.radius, _STEP * self.view.radius
                )
                course = self._settled(longer, lumen, 2)[0]
            nearest = np.linalg.norm(course.centres - centres[::order][-1], axis=1).argmin()
            found.append(course.wall[nearest + 2 :])
        return [it for it in found if len(it) > 3 and self.scan.contains(it[1].mean(axis=0))]

    def _settled(
        self, course: Vessel, lumen: float, rounds: int
    ) -> tuple[Vessel, sections.Reading]:
        def read() -> sections.Reading:
            return sections.read(
                self.network, self.view, self.main, course.centres, course.area_radii, lumen
            )

        for _ in range(rounds):
            reading = read()
            trust = sigmoid(reading.odds) * self.scan.contains(course.centres)
            # A section in which it sees no vessel stays about where it is.
            share = np.minimum(0.2 + trust, 1) * self.scan.contains(course.centres)
            centres = course.centres + share[:, None] * (reading.centres - course.centres)
            radii = course.area_radii * (reading.radii / course.area_radii) ** share
            weights = 0.05 + 0.95 * trust
            for centre, radius in self.pins:
                distances = np.linalg.norm(course.centres - centre, axis=1)
                near = np.exp(
                    -((course.along - course.along[distances.argmin()]) ** 2) / (2 * radius**2)
                )
                centres += near[:, None] * (centre - centres[distances.argmin()])
                radii *= (radius / radii[distances.argmin()]) ** near
                weights = np.maximum(weights, near)
            course = self._evened(centres, radii, weights)
        return course, read()

    def _evened(self, centres: Array, radii: Array, weights: Array) -> Vessel:
        from scipy.ndimage import gaussian_filter1d

        step = _STEP * self.view.radius
        radii = np.exp(gaussian_filter1d(np.log(radii), 0.8)).clip(
            *self.view.radius * np.array(_SIZES)
        )
        # In a round sac any line through the middle is central, so the straightest is taken.
        weights = weights * np.minimum(1.3 * self.view.radius / radii, 1) ** 2
        line = smoothed_line(centres, 0.5 * np.maximum(radii, self.view.radius) / step, weights)
        rough = Vessel(line, radii[:, None].repeat(_RAYS, axis=1))
        return rough.between(0, rough.length, step)

    def _evidence(self, course: Vessel, reading: sections.Reading) -> Array:
        odds = reading.odds
        if self.belief is not None:
            # Off the axis, since a course that has swollen into an organ is likely only along it.
            ring = 0.4 * course.centres[:, None] + 0.6 * course.wall[:, ::4]
            odds = odds + _BELIEF * (self.belief.sample(ring).mean(axis=1) - odds)
        odds = odds.clip(-_SURE, _SURE)
        # A kink that is also in doubt is where it has turned into something else.
        odds = odds - _KINK_COST * self._kinks(course) * (_SURE - odds)
        return np.where(self.scan.contains(course.centres), odds, -_SURE)

    def _stretch(self, course: Vessel, reading: sections.Reading) -> tuple[int, int]:
        """The first and last sections of the run with most evidence that holds every anchor."""
        evidence = self._evidence(course, reading)
        for anchor in self.anchors:
            evidence[np.linalg.norm(course.centres - anchor, axis=1).argmin()] = 1e6
        return _best_run(evidence)

    def _is_free(self, course: Vessel) -> Array:
        """(2,): whether each end is still in the scan, and has not run into the vessel itself."""
        ends, radii = course.centres[[0, -1]], course.area_radii
        touching = np.linalg.norm(course.centres - ends[:, None], axis=2) < radii
        elsewhere = np.abs(course.along - course.along[[0, -1], None]) > 2 * radii
        return self.scan.contains(ends) & ~(touching & elsewhere).any(axis=1)

    def _walled(self, course: Vessel, reading: sections.Reading, first: int, last: int) -> Vessel:
        """An end that leaves the scan is cut by the scan's own face."""
        step, ends, cuts = course.along[1], [], []
        for end, sign in ((first, -1), (last, 1)):
            place, normal = course.along[end] + sign * step / 2, sign * course.frames[end, 2]
            index, slope = (
                self.scan.to_index(course.centres[end]),
                self.scan.inverse[:3, :3] @ normal,
            )
            faces = np.where(slope > 0, np.array(self.scan.shape) - 0.5, -0.5)
            reach = np.abs(faces - index) / np.maximum(np.abs(slope), 1e-9)
            face = np.sign(slope[reach.argmin()]) * unit(self.scan.inverse[reach.argmin(), :3])
            if reach.min() < step + course.area_radii[end] / 2 and face @ normal > 0.4:
                place, normal = course.along[end] + sign * reach.min(), face
            ends.append(place)
            cuts.append(normal)
        own = course.between(ends[0], ends[1], step)
        rows = np.rint(np.linspace(first, last, len(own.along))).astype(int)
        bulges = np.vecdot(own.rays @ reading.ellipses[rows], own.rays)
        return Vessel(own.centres, own.radii * np.exp(bulges), np.array(cuts))


def _best_run(gains: Array) -> tuple[int, int]:
    """The first and last of the run with the greatest sum."""
    totals = np.r_[0, np.cumsum(gains)]
    stop = max(int((totals - np.minimum.accumulate(totals)).argmax()), 1)
    return int(totals[:stop].argmin()), stop - 1


def _reaching(course: Vessel, place: Array) -> tuple[Array, Array, Array]:
    """Its centres, radii and weights, lengthened to a place that lies past an end."""
    centres, radii = course.centres, course.area_radii
    distances = np.linalg.norm(centres - place, axis=1)
    nearest = int(distances.argmin())
    if (
        min(course.along[nearest], course.length - course.along[nearest])
        < radii[nearest]
        < distances[nearest]
    ):
        end = 0 if nearest < len(radii) / 2 else -1
        more = np.linspace(centres[end], place, int(distances[end] / course.along[1]) + 2)[1:]
        centres = np.r_[centres, more] if end else np.r_[more[::-1], centres]
        radii = np.pad(radii, (0, len(more)) if end else (len(more), 0), mode="edge")
    return centres, radii, np.ones(len(radii))
