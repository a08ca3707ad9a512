from dataclasses import replace

import numpy as np

from asmfw import Volume
from asmfw_plugins.appearance.knn import KNN
from asmfw_plugins.appearance.mahalanobis import Mahalanobis
from asmfw_plugins.appearance.profile_net import ProfileNet
from asmfw_plugins.appearance.qda import QDA
from tests.conformance.broken.common import ForgetsOnTuning, NotTuned, breaks, common_faults


class Nudged(Mahalanobis):
    def score(self, state, scene, shape, reach):
        return super().score(state, scene, shape, reach).astype(float) + self.nudge()

    def nudge(self):
        return 0


common_faults("A", Nudged)


@breaks("A4")
class NormalisesInPlace(Mahalanobis):
    def sample(self, example, rng):
        example.scene.image.array[...] /= 100
        return super().sample(example, rng)


@breaks("A7")
class SearchesAlongX(Mahalanobis):
    def score(self, state, scene, shape, reach):
        offsets = scene.step * np.outer(np.arange(-reach, reach + 1), (1, 0, 0))
        return -np.abs(scene.image.sample(shape.points[:, None] + offsets) - 50)


@breaks("A8")
class RemembersWhereItWas(Mahalanobis):
    def score(self, state, scene, shape, reach):
        scores = super().score(state, scene, shape, reach)
        return scores - np.abs(shape.points[:, 2:]) / 100 * np.arange(2 * reach + 1)


@breaks("A9")
class BlursAnArrayAxis(Mahalanobis):
    def score(self, state, scene, shape, reach):
        voxels = (scene.image.array + np.roll(scene.image.array, 1, axis=0)) / 2
        blurred = replace(scene, image=Volume(voxels, scene.image.grid))
        return super().score(state, blurred, shape, reach)


class OneStepOff:
    def score(self, state, scene, shape, reach):
        return super().score(state, scene, shape, reach + 1)[:, 2:]


@breaks("A10", "mahalanobis-1", "mahalanobis-2", "mahalanobis-3")
class MahalanobisOneStepOff(OneStepOff, Mahalanobis):
    pass


@breaks("knn-1", "knn-2", "knn-3")
class KNNOneStepOff(OneStepOff, KNN):
    pass


@breaks("qda-1", "qda-2", "qda-3")
class QDAOneStepOff(OneStepOff, QDA):
    pass


@breaks("profile-net-1", "profile-net-2")
class ProfileNetOneStepOff(OneStepOff, ProfileNet):
    pass


@breaks("A11", error="NaN")
class DividesByContrast(Mahalanobis):
    def score(self, state, scene, shape, reach):
        with np.errstate(all="ignore"):
            return super().score(state, scene, shape, reach) / scene.image.array.std()


@breaks("A12", error="NaN")
class DividesByCasesLessOne(Mahalanobis):
    def fit(self, samples, rng):
        with np.errstate(all="ignore"):
            return {**super().fit(samples, rng), "spread": np.zeros(1) / (len(samples) - 1)}


@breaks("A13")
class UnnormalisedPosterior(Nudged):
    capabilities = frozenset({"posterior"})

    def nudge(self):
        return 5


@breaks("A14")
class VanishingPosterior(UnnormalisedPosterior):
    def nudge(self):
        return -20


@breaks("A15")
class ForgetsOnUpdate(QDA):
    def update(self, state, samples):
        return super().update({name: np.zeros(1) for name in state}, samples)


@breaks("A16")
class IgnoresTheStart(Mahalanobis):
    """Neither asking for copies nor keeping the start in a sample is learning from it."""

    capabilities = frozenset({"cascade"})

    def wanted_examples(self):
        return 10

    def sample(self, example, rng):
        return {**super().sample(example, rng), "start": example.start.points}


@breaks("A17")
class ClassifiesItsStart(Mahalanobis):
    capabilities = frozenset({"voxelwise"})

    def classify(self, state, scene, shape):
        return shape.mask(scene.image.grid)


@breaks("A18")
class ComparesRawGreys(QDA):
    capabilities = frozenset({"grey-invariant"})


@breaks("A19")
class QDANotTuned(NotTuned, QDA):
    capabilities = frozenset({"tunable"})


@breaks("A20")
class QDAForgetsOnTuning(ForgetsOnTuning, QDA):
    capabilities = frozenset({"tunable"})
