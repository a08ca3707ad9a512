"""An appearance model may classify voxels itself, without being a stage."""

import numpy as np
import pytest

import asmfw
from asmfw.conformance import as_test, phantom
from asmfw.plugin.registry import registry


class Brighter(asmfw.AppearanceModel):
    """What is brighter than the earlier stages' boundary is inside."""

    name = "brighter"
    capabilities = frozenset({"cascade", "voxelwise"})

    def sample(self, example, rng):
        return {"greys": example.scene.along_normals(example.start, 0).ravel()}

    def fit(self, samples, rng):
        return {"edge": np.mean([it["greys"] for it in samples])}

    def classify(self, state, scene, shape):
        inside = 0.5 + 0.5 * np.tanh((scene.image.array - state["edge"]) / 20)
        return asmfw.Volume(inside, scene.image.grid)

    def score(self, state, scene, shape, reach):
        inside = scene.along_normals(shape, reach + 1, volume=scene.probability)
        return 5 * (inside[:, :-2] - inside[:, 2:])


test_it_conforms = as_test(Brighter)


@pytest.fixture
def registered():
    asmfw.register(Brighter)
    yield
    registry.cache_clear()


def test_its_probability_gives_the_mask_of_a_stored_model(registered, tmp_path):
    test, *training = map(phantom, range(5))
    settings = {"stages.2.appearance": "brighter", "mask": "probability", "calibration_fits": 0}
    settings |= {"correspondence.landmarks": 200, "correspondence.iterations": 5}
    cases = [asmfw.Case(it.id, it.image, it.label) for it in training]
    asmfw.train(cases, "spiegel-cssd", settings=settings, workers=1).save(tmp_path / "model")
    result = asmfw.Model.load(tmp_path / "model").segment(test.image, seed=test.prompt().seed)
    of_the_shape = asmfw.dice(result.shape.mask(test.image.grid), test.label)
    assert asmfw.dice(result.mask, test.label) > max(0.97, of_the_shape)
