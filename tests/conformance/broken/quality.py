from dataclasses import replace

import numpy as np

from asmfw import QualityEstimator, Verdict
from asmfw_plugins.quality.calibrated import Calibrated
from tests.conformance.broken.common import NotTuned, breaks, common_faults


class Trusting(QualityEstimator):
    name = "trusting"
    topologies = ("surface",)

    def features(self, fit):
        return {}

    def fit(self, labels, fits):
        return {}

    def judge(self, state, fit):
        return Verdict()


class Nudged(Trusting):
    def judge(self, state, fit):
        return Verdict(score=1 + self.nudge())

    def nudge(self):
        return 0


common_faults("Q", Nudged)
breaks("Q10", "calibrated-1", "calibrated-2")(Trusting)


@breaks("Q4")
class DimsTheScene(Trusting):
    def features(self, fit):
        fit.scenes[-1].image.array[...] *= 0.5
        return {}


@breaks("Q7")
class MeasuresAlongAnArrayAxis(Trusting):
    def judge(self, state, fit):
        return Verdict(score=fit.mask.grid.shape[0] / 30)


@breaks("Q8", error="NaN")
class DividesByTheVolume(Trusting):
    def judge(self, state, fit):
        with np.errstate(all="ignore"):
            return Verdict(score=fit.shape.volume / np.sum(fit.mask.array, dtype=float))


@breaks("Q9")
class DoubtsEverything(Trusting):
    def judge(self, state, fit):
        return Verdict(["it may be wrong"])


class Altered(Calibrated):
    topologies = ("surface",)

    def judge(self, state, fit):
        verdict = super().judge(state, fit)
        return replace(verdict, **self.altered(verdict))


@breaks("Q11")
class ScoresInPercent(Altered):
    def altered(self, verdict):
        return {"score": 100 * verdict.score}


@breaks("Q12")
class ScoresTheError(Altered):
    def altered(self, verdict):
        return {"score": 2 - verdict.score}


@breaks("Q13")
class PredictsTheUsualDice(Altered):
    def altered(self, verdict):
        return {"dice": 0.9}


@breaks("Q14")
class Overconfident(Altered):
    def altered(self, verdict):
        return {"interval": (verdict.dice - 1e-4, verdict.dice)}


@breaks("Q15")
class Noncommittal(Altered):
    def altered(self, verdict):
        return {"interval": (0.0, 1.0)}


@breaks("Q16")
class UncertainInCentimetres(Altered):
    def altered(self, verdict):
        return {"uncertainty": verdict.uncertainty / 10}


@breaks("Q17")
class CalibratedNotTuned(NotTuned, Calibrated):
    topologies = ("surface",)


@breaks("Q18")
class TrustsAnyMask(Trusting):
    capabilities = frozenset({"masks"})
