import numpy as np

from asmfw import FitState, Prompt
from asmfw_plugins.initializer.auto import Auto
from asmfw_plugins.initializer.end_contours import EndContours
from asmfw_plugins.initializer.follow import Follow
from asmfw_plugins.initializer.seed import Seed
from tests.conformance.broken.common import ForgetsOnTuning, NotTuned, breaks, common_faults


class Nudged(Seed):
    def start(self, state, scan, model, prompt):
        shape = super().start(state, scan, model, prompt).shape
        return FitState(shape.with_points(shape.points + self.offset(scan)))

    def offset(self, scan):
        return self.nudge()

    def nudge(self):
        return 0


common_faults("I", Nudged)


@breaks("I4")
class ClipsTheScan(Nudged):
    def offset(self, scan):
        np.clip(scan.array, 0, None, out=scan.array)
        return 0


@breaks("I7")
class IgnoresTheModelsOrientation(Seed):
    def start(self, state, scan, model, prompt):
        points = model.mean.points - model.mean.centroid
        along_own_axes = points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]
        return FitState(model.mean.with_points(along_own_axes + prompt.seed))


@breaks("I8")
class LeansLeft(EndContours):
    def start(self, state, scan, model, prompt):
        shape = super().start(state, scan, model, prompt).shape
        return FitState(shape.with_points(shape.points + np.array([6.0, 0, 0])))


@breaks("I9")
class DriftsWithTheOrigin(Nudged):
    def offset(self, scan):
        return 0.001 * scan.grid.centre


@breaks("I10")
class StepsAlongAnArrayAxis(Nudged):
    def offset(self, scan):
        return scan.grid.affine[:3, 0]


@breaks("I11", "seed-1", "seed-2")
class BesideTheSeed(Nudged):
    def nudge(self):
        return 7.0


@breaks("I12", error="AttributeError")
class NeedsNumPy(Nudged):
    def offset(self, scan):
        return 0 * scan.array.max()


@breaks("I13")
class AlwaysFinds(Seed):
    def accepts(self, prompt):
        return True

    def start(self, state, scan, model, prompt):
        return super().start(state, scan, model, Prompt(scan.grid.centre))


class NeverFinds(AlwaysFinds):
    def start(self, state, scan, model, prompt):
        return None


class NeverBelieves(AlwaysFinds):
    def start(self, state, scan, model, prompt):
        shape = super().start(state, scan, model, prompt).shape
        return FitState(shape, confidence=np.zeros(len(shape.points)))


class FindsAtSecondSight(AlwaysFinds):
    def start(self, state, scan, model, prompt):
        kind = AlwaysFinds if np.max(scan.array) > 60 else NeverBelieves
        return kind().start(state, scan, model, prompt)

    def alternatives(self, state, scan, model, prompt):
        yield super().start(state, scan, model, prompt)


@breaks("I14")
class LearnsNothing(Seed):
    capabilities = frozenset({"trained"})

    def sample(self, scan, shape, radius, rng):
        return {}

    def fit(self, samples, rng):
        return {"threshold": np.array([50.0])}


@breaks("end-contours-1", "end-contours-2")
class TooNarrow(EndContours):
    def start(self, state, scan, model, prompt):
        shape = super().start(state, scan, model, prompt).shape
        return FitState(shape.displaced(np.full(len(shape.points), -1.5)))


@breaks("auto-1", "auto-2")
class GuessesACorner(Auto):
    capabilities = frozenset()

    def start(self, state, scan, model, prompt):
        return Seed().start(state, scan, model, Prompt((scan.origin + scan.grid.centre) / 2))


@breaks("I15")
class AutoNotTuned(NotTuned, Auto):
    batches: int = 500


@breaks("I16")
class AutoForgetsOnTuning(ForgetsOnTuning, Auto):
    batches: int = 500


@breaks("follow-1")
class StaysAtTheOrigin(Follow):
    capabilities = frozenset()

    def start(self, state, scan, model, prompt):
        return FitState(model.mean)
