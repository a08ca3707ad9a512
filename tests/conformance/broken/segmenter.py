"""Thresholds on the last channel. The first structure is bright, and the second dark."""

from dataclasses import replace

import numpy as np

from asmfw import IGNORED, Grid, Prediction, Segmenter, Volume
from asmfw.geometry.overlap import values_on
from tests.conformance.broken.common import breaks, common_faults


class Thresholds(Segmenter):
    """Each of three bands of grey gets the class that is commonest in it."""

    name = "thresholds"
    capabilities = frozenset({"incremental", "semi-supervised"})

    def fit(self, training):
        votes = sum(map(self.votes, training.scans))
        seen = sum(self.bands(it.channels()).sum() for it in training.unlabelled)
        steps = [training.resumed(name, lambda: {"one": np.ones(1)}) for name in "abc"]
        return {"votes": votes, "others": np.array([seen, len(steps), self.nudge()])}

    def update(self, state, training):
        return {**state, "votes": state["votes"] + sum(map(self.votes, training.scans))}

    def apply(self, state, channels):
        classes = state["votes"].argmax(axis=1).astype(np.uint8)[self.bands(channels)]
        reasons = [f"it is {self.nudge()} off"] if self.nudge() else []
        return Prediction(Volume(classes, channels[0].grid), [reasons, []])

    def bands(self, channels):
        return np.digitize(channels[-1].resampled(channels[0].grid).array, [-50, 50])

    def votes(self, scan):
        bands, truth = self.bands(scan.channels()), self.truth(scan)
        counts = np.array([np.bincount(truth[bands == n], minlength=3)[:3] for n in range(3)])
        return counts * [scan.labelled.all(), 1, 1]

    def truth(self, scan):
        return values_on(scan.classes(), scan.channels()[0].grid).array

    def nudge(self):
        return 0


common_faults("SG", Thresholds)


@breaks("SG4")
class ClipsInPlace(Thresholds):
    def bands(self, channels):
        np.clip(channels[0].array, -60, 60, out=channels[0].array)
        return super().bands(channels)


@breaks("SG7", "aligned-unet-1")
class SwapsTheStructures(Thresholds):
    minutes: float = 1.0
    width: int = 8

    def votes(self, scan):
        return super().votes(scan)[:, [0, 2, 1]]


@breaks("SG8")
class LooksNearTheOrigin(Thresholds):
    def bands(self, channels):
        return np.where(np.abs(channels[0].origin).max() < 500, super().bands(channels), 1)


@breaks("SG9")
class SlipsAlongTheFirstAxis(Thresholds):
    def bands(self, channels):
        return np.roll(super().bands(channels), 1, axis=0)


@breaks("SG10", error="_Stored")
class NeedsNumPy(Thresholds):
    def bands(self, channels):
        return np.digitize(channels[0].array.astype(float), [-50, 50])


@breaks("SG11")
class TakesTheFirstGridForAll(Thresholds):
    def bands(self, channels):
        last = Volume(channels[-1].array, Grid(channels[-1].grid.shape, channels[0].grid.affine))
        return super().bands([channels[0], last])


@breaks("SG12")
class TrustsEveryLabel(Thresholds):
    def votes(self, scan):
        return super().votes(replace(scan, covered=(True, True)))


@breaks("SG13")
class IgnoredIsBackground(Thresholds):
    def truth(self, scan):
        return super().truth(scan) % IGNORED


@breaks("SG14")
class AlwaysFindsSomething(Thresholds):
    def bands(self, channels):
        greys = channels[0].array
        return super().bands([Volume(100 * greys / greys.max(), channels[0].grid)])


@breaks("SG15")
class LearnsBesideItsSteps(Thresholds):
    def fit(self, training):
        done = []
        for name in "abc":
            training.resumed(name, lambda: done.append(1) or {"one": np.ones(1)})
        return {"votes": len(done) * sum(map(self.votes, training.scans))}


@breaks("SG16")
class NeverUpdates(Thresholds):
    def update(self, state, training):
        return state


@breaks("SG17")
class Forgets(Thresholds):
    def update(self, state, training):
        return self.fit(training)


@breaks("SG18")
class PassesOverTheUnlabelled(Thresholds):
    def fit(self, training):
        return super().fit(replace(training, unlabelled=()))
