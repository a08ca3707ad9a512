"""What a stage gets without writing it."""

import numpy as np
import pytest

from asmfw import FitState, Scene, Stage, Volume
from asmfw.model.fitting import TrainedStage
from tests.solids import ellipsoid, solid

BALL = solid(lambda x, y, z: x**2 + y**2 + z**2 < 100, half_width=16, spacing=0.5)
INSIDE = Volume(BALL.array.astype(np.float32), BALL.grid).smoothed(1.0)
SCENE = Scene(INSIDE, 1.0, INSIDE)


class Still(Stage):
    name = "still"

    def apply(self, state, scene, model, start):
        return FitState(start.shape)


@pytest.mark.parametrize("radius", [8.5, 10, 11])
def test_the_default_score_expects_the_boundary_at_the_half_level(radius):
    chances = np.exp(Still().score({}, SCENE, ellipsoid((radius,) * 3), 5))
    assert chances.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert radius + (chances @ np.arange(-5, 6)).mean() == pytest.approx(10, abs=0.2)


def test_a_stage_without_a_probability_keeps_the_earlier_one():
    end = TrainedStage(Still(), 1.0, None, {}).apply(SCENE, FitState(ellipsoid(), INSIDE))
    assert end.probability is INSIDE
