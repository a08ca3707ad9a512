import numpy as np

import asmfw
from asmfw_plugins.optimizer.smooth_wall import SmoothWall


def test_a_wall_never_crosses_its_axis():
    topology = asmfw.Centreline(30, 16)
    pipe = asmfw.Vessel(np.outer(range(61), [0, 0, -1.0]), np.full((61, 16), 4.0))
    shape = asmfw.Shape(topology.landmarks(pipe), topology)

    def far_inside(shape, reach):
        return np.tile(-20.0 * np.arange(2 * reach + 1), (len(shape.points), 1))

    problem = asmfw.Problem(asmfw.LinearModel.from_shapes([shape]), far_inside, 2.0)
    *_, end = SmoothWall().iterate(problem, asmfw.FitState(shape))
    assert np.vecdot(end.shape.points[:, :2], shape.points[:, :2]).min() > 0
    assert end.shape.radius < shape.radius
