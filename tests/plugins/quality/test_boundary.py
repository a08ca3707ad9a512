import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asmfw import CalibrationFit, Fit, Verdict, Volume
from asmfw_plugins.quality._boundary import Boundary
from asmfw_plugins.quality._masses import allowing_for, round_masses, unusual_shares
from asmfw_plugins.quality.calibrated import Calibrated
from tests.solids import reordered, solid, voxel_centres


def ball(radius, centre=(0, 0, 0)):
    a, b, c = centre
    return solid(lambda x, y, z: (x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2 < radius**2, 60, 1.5)


ORGAN = ball(18)
GRID, NOISE = ORGAN.grid, np.random.default_rng(0).normal(0, 4, ORGAN.grid.shape)
SCAN = Volume(100 * ORGAN.array + NOISE, GRID)


def boundary(mask=ORGAN, scan=SCAN):
    return Boundary(Fit(mask.trimmed(), scan.grid, scan))


def test_a_ball_has_its_known_sizes():
    found = boundary()
    assert found.area == pytest.approx(4 * np.pi * 18**2, rel=0.04)
    assert found.thickness == pytest.approx(18, rel=0.04)
    assert np.linalg.norm(found.points, axis=1) == pytest.approx(18, abs=1)
    assert np.einsum("nx,nx->n", found.normals, found.points / 18).min() > 0.95


def test_an_ellipsoid_has_its_axes_and_its_height():
    mask = solid(lambda x, y, z: (x / 30) ** 2 + (y / 12) ** 2 + (z / 20) ** 2 < 1, 60, 1.5)
    assert boundary(mask).lengths == pytest.approx([60, 40, 24, 40], rel=0.04)


def test_a_mask_that_follows_no_edge_is_weak():
    assert boundary().weakness < -1
    assert abs(boundary(ball(14, (35, 35, 35))).weakness) < 0.2


def test_padding_is_found_where_it_cuts():
    is_seen = voxel_centres(GRID)[..., 1] < 9
    padded = Volume(np.where(is_seen, SCAN, -500), GRID)
    found = boundary(Volume(ORGAN.array & is_seen, GRID), padded)
    # The cut is a disc of 243 pi, and the rest of the sphere has 972 pi.
    assert found.on_fill.mean() == pytest.approx(0.2, abs=0.05)
    assert found.middle_of(found.on_fill)[1] == pytest.approx(9, abs=2)
    assert not boundary().on_fill.any()


@settings(max_examples=5)
@given(gain=st.floats(1e-3, 1e3), level=st.floats(-100, 100), axes=st.permutations(range(3)))
def test_neither_the_grey_scale_nor_the_voxel_order_matters(gain, level, axes):
    scan = reordered(Volume(gain * (SCAN.array + level), GRID), axes)
    found = boundary(reordered(ORGAN, axes), scan)
    assert found.weakness == pytest.approx(boundary().weakness, abs=0.03)


def roundest(scan):
    masses = round_masses(boundary(scan=scan))
    return masses[masses[:, 4].argmax()]


@pytest.mark.parametrize("grey", [-40, 45])
def test_a_mass_is_found_at_its_place_and_size(grey):
    mass = ball(22, (20, 22, 0)).array & ~ORGAN.array
    *sphere, share = roundest(Volume(SCAN.array + grey * mass, GRID))
    assert sphere == pytest.approx([20, 22, 0, 22], abs=2)
    assert share > 1.5 * roundest(SCAN)[4]


def test_a_cyst_is_flagged_with_its_size_and_place_though_training_had_none():
    def fit(radius, cyst=0):
        mask = ball(radius)
        grey = 100 * mask.array + cyst * (ball(22, (20, 22, 0)).array & ~mask.array)
        return Fit(mask.trimmed(), GRID, Volume(grey + NOISE, GRID))

    plugin = Calibrated()
    labels = [
        CalibrationFit(plugin.features(fit(n)), 0, 1, np.empty(0), subject=n) for n in range(16, 21)
    ]
    state = plugin.fit(labels, [])
    assert plugin.judge(state, fit(18.5)).reasons == []
    verdict = plugin.judge(state, fit(18.5, cyst=40))
    assert re.match("a round mass of 4[2-6] mm", verdict.reasons[0])
    assert verdict.place == pytest.approx([20, 22, 0], abs=2)


def test_a_round_neighbour_that_most_cases_have_does_not_hide_a_mass():
    neighbour, mass = [1.5, 0, 0, 0.6], [0, 1.5, 0, 0.4]
    usual = np.array([*[[neighbour]] * 4, [mass]])
    assert unusual_shares(np.array([neighbour, mass]), usual) == pytest.approx([0.1, 0.4])


def test_the_intervals_allow_for_a_mass_being_part_of_the_structure():
    verdict = allowing_for(Verdict(dice=1.0, interval=(1.0, 1.0), volume_ratios=(1.0, 1.0)), 2)
    assert verdict.interval == pytest.approx((2 / 3, 1))
    assert verdict.volume_ratios == pytest.approx((1, 2))
