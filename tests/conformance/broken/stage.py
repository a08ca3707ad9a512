from dataclasses import replace

import numpy as np

from asmfw import ASMStage, Constraints, FitState, Stage, Volume
from asmfw_plugins.optimizer.asm_search import ASMSearch
from asmfw_plugins.stage.voxel_net import VoxelNet
from tests.conformance.broken.common import ForgetsOnTuning, NotTuned, breaks, common_faults


class Threshold(Stage):
    """Sound: what is bright is inside."""

    name = "threshold"
    topologies = ("surface",)
    capabilities = frozenset({"voxelwise"})

    def apply(self, state, scene, model, start):
        inside = Volume(np.clip(self.greys(state, scene) / 100, 0, 1), scene.image.grid)
        return replace(start, probability=inside)

    def greys(self, state, scene):
        return scene.image.array


class Nudged(Threshold):
    def score(self, state, scene, shape, reach):
        return super().score(state, scene, shape, reach).astype(float) + self.nudge()

    def nudge(self):
        return 0


common_faults("ST", Nudged)


@breaks("ST4")
class ClipsInPlace(Threshold):
    def greys(self, state, scene):
        return np.clip(scene.image.array, 0, 100, out=scene.image.array)


class Slides(Threshold):
    def apply(self, state, scene, model, start):
        return FitState(start.shape.with_points(start.shape.points + self.offset(scene)))


@breaks("ST7")
class SlidesLeft(Slides):
    def offset(self, scene):
        return np.array([3.0, 0, 0])


@breaks("ST8")
class DriftsWithTheOrigin(Slides):
    def offset(self, scene):
        return 0.001 * scene.image.grid.centre


@breaks("ST9")
class StepsAlongAnArrayAxis(Slides):
    def offset(self, scene):
        return scene.image.grid.affine[:3, 0]


@breaks("ST10")
class DoesNothing(Threshold):
    def apply(self, state, scene, model, start):
        return start


@breaks("ST11", error="NaN")
class DividesByContrast(Threshold):
    def greys(self, state, scene):
        with np.errstate(all="ignore"):
            return 30 * scene.image.array / scene.image.array.std()


@breaks("ST12", error="NaN")
class DividesByCasesLessOne(Threshold):
    def fit(self, samples, rng):
        with np.errstate(all="ignore"):
            return {"spread": np.zeros(1) / (len(samples) - 1)}


@breaks("ST13")
class SubtractsTheEarlierStage(Threshold):
    def greys(self, state, scene):
        if scene.probability is None:
            return scene.image.array
        return scene.image.array - 100 * scene.probability.resampled(scene.image.grid).array


@breaks("ST14", "ST15")
class IgnoresTheUser(Threshold):
    def apply(self, state, scene, model, start):
        scene = replace(scene, probability=super().apply(state, scene, model, start).probability)
        start = replace(start, constraints=Constraints())
        return self.search(ASMSearch(), state, scene, model, start)


@breaks("ST16")
class GivesTheOutside(Threshold):
    def greys(self, state, scene):
        return 100 - scene.image.array


class LearnsItsGrey(Threshold):
    def sample(self, example, rng):
        return {"greys": example.scene.along_normals(example.shape, 0).ravel()}

    def fit(self, samples, rng):
        return {"edge": np.mean([it["greys"] for it in samples])}

    def greys(self, state, scene):
        return 50 * scene.image.array / state["edge"]


@breaks("ST17")
class IgnoresTheStart(LearnsItsGrey):
    capabilities = frozenset({"out-of-fold"})


@breaks("ST18")
class ForgetsOnUpdate(LearnsItsGrey):
    capabilities = frozenset({"incremental"})

    def update(self, state, samples):
        return self.fit(samples, None)


@breaks("ST19")
class ComparesRawGreys(Threshold):
    capabilities = frozenset({"grey-invariant"})


@breaks("asm-1", "asm-2")
class SearchOneStepOff(ASMStage):
    def score(self, state, scene, shape, reach):
        return super().score(state, scene, shape, reach + 1)[:, 2:]


@breaks("voxel-net-1", "voxel-net-2")
class LearnsAShiftedLabel(VoxelNet):
    def sample(self, example, rng):
        shape = example.shape.displaced(np.full(len(example.shape.points), -2 * example.scene.step))
        return super().sample(replace(example, mask=shape.mask(example.scene.image.grid)), rng)


@breaks("ST20")
class GreyNotTuned(NotTuned, LearnsItsGrey):
    capabilities = frozenset({"tunable"})


@breaks("ST21")
class GreyForgetsOnTuning(ForgetsOnTuning, LearnsItsGrey):
    capabilities = frozenset({"tunable"})
