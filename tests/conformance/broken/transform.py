from dataclasses import replace

import numpy as np

from asmfw import Transform, Volume
from asmfw_plugins.transform.random_appearance import RandomAppearance
from asmfw_plugins.transform.random_outline import RandomOutline
from asmfw_plugins.transform.random_pose import RandomPose
from tests.conformance.broken.common import breaks, common_faults


def shift(millimetres):
    affine = np.eye(4)
    affine[:3, 3] = millimetres
    return affine


class Nudged(Transform):
    name = "nudged"

    def apply(self, case, rng):
        return replace(case, shape=case.shape.with_points(case.shape.points + self.nudge()))

    def nudge(self):
        return 0


common_faults("TR", Nudged)


@breaks("TR4")
class BrightensInPlace(Nudged):
    def apply(self, case, rng):
        case.image.array[...] += rng.uniform(1, 10)
        return case


@breaks("TR7")
class ScalesAboutTheOrigin(Nudged):
    def apply(self, case, rng):
        return case.transformed(np.diag([*rng.uniform(1.05, 1.1, 3), 1]))


@breaks("TR8")
class LeavesTheMask(Nudged):
    def apply(self, case, rng):
        return replace(case.transformed(shift(3)), mask=case.mask)


@breaks("TR9")
class LeavesTheImage(Nudged):
    def apply(self, case, rng):
        return replace(case.transformed(shift(3)), image=case.image)


@breaks("TR10")
class MirrorsOnlyThePoints(Nudged):
    def apply(self, case, rng):
        mirrored = case.transformed(np.diag([-1.0, 1, 1, 1]))
        return replace(mirrored, shape=case.shape.with_points(mirrored.shape.points))


@breaks("TR11", "random-appearance-2")
class HasItsOwnSeed(RandomAppearance):
    def apply(self, case, rng):
        return super().apply(case, np.random.default_rng(0))


@breaks("TR12")
class WrapsRound(Nudged):
    def apply(self, case, rng):
        return replace(case, image=Volume(case.image.array - 1050, case.image.grid))


@breaks("random-appearance-1")
class AlsoShifts(RandomAppearance):
    def apply(self, case, rng):
        return super().apply(case, rng).transformed(shift(0.1))


@breaks("random-outline-1")
class SpreadsInMillimetres(RandomOutline):
    def apply(self, case, rng):
        return RandomOutline(spread=self.spread / case.shape.radius).apply(case, rng)


@breaks("random-pose-1", "random-pose-2")
class IgnoresItsParameters(RandomPose):
    def apply(self, case, rng):
        return RandomPose().apply(case, rng)


@breaks("random-pose-3")
class NeverTurns(RandomPose):
    def apply(self, case, rng):
        return RandomPose(**dict(self) | {"turn": 0}).apply(case, rng)
