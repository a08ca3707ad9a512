import numpy as np
import pytest

from asmfw import Scene, Volume
from asmfw_plugins import _network
from asmfw_plugins.stage.voxel_net import VoxelNet
from tests.solids import ellipsoid, solid


@pytest.mark.parametrize(("earlier", "expected"), [(None, 0.5), (0.9, 0.5 + 0.25 * 0.4)])
def test_an_earlier_probability_has_the_weight_of_the_memory(monkeypatch, earlier, expected):
    monkeypatch.setattr(_network, "predict", lambda state, rows: np.zeros((len(rows), 1)))
    shape, image = ellipsoid(), solid(lambda x, y, z: x.astype(np.float32))
    probability = earlier and Volume(np.full(image.grid.shape, earlier, np.float32), image.grid)
    found = VoxelNet(memory=0.25).classify({}, Scene(image, 1.0, probability), shape)
    assert found.sample(shape.points) == pytest.approx(expected, abs=1e-3)
