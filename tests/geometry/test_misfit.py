import numpy as np
import pytest

from asmfw import Grid, misfit
from tests.solids import ellipsoid

BALL = ellipsoid((30, 30, 30), landmarks=2000)


def with_spike(height):
    return BALL.displaced(height * (BALL.points[:, 2] > 29))


def test_a_coarse_mesh_of_the_surface_fits():
    assert misfit(ellipsoid((30, 30, 30), landmarks=60), BALL).faults == []


def test_one_stray_landmark_is_a_fault():
    stray = BALL.displaced(2.5 * (np.arange(2000) == 7))
    assert misfit(stray, BALL).faults == ["landmarks lie up to 2.5 mm off its surface"]


def test_half_a_voxel_is_not_counted():
    found = misfit(with_spike(3), BALL, Grid((9, 9, 9), np.diag([1, 1, 5, 1.0])))
    assert found.off == pytest.approx(0.5, abs=0.1)


def test_a_missed_process_is_a_fault():
    found = misfit(BALL, with_spike(25))
    assert found.far_out > 0.05 and any("bare" in fault for fault in found.faults)


def test_a_plate_of_twice_the_thickness_has_the_wrong_volume():
    thick, thin = (ellipsoid((30, 30, it), landmarks=2000) for it in (3, 1.5))
    assert misfit(thick, thin).faults == ["its volume is off by +100%"]
