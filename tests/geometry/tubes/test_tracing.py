"""Against tubes whose size is known in closed form."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import asmfw
from asmfw.geometry.overlap import union
from asmfw.geometry.tubes.curves import rotation_minimising_frames
from asmfw.geometry.tubes.lining import lies_round
from asmfw.geometry.tubes.matching import match_axes
from asmfw_datasets.pipes import course, pipe, pipe_on


@pytest.mark.parametrize(("form", "curvature"), [("tilted", 0), ("helical", 25 / 850)])
def test_a_known_tube(form, curvature):
    vessel = asmfw.trace_vessel(pipe(course(form), 10, (1, 1, 2)))
    assert vessel.length == pytest.approx(200, rel=0.01)
    assert vessel.measures["max_diameter_mm"] == pytest.approx(20, abs=0.5)
    assert np.median(vessel.curvatures) == pytest.approx(curvature, abs=0.001)


def test_a_side_branch_is_left_out_and_a_sac_is_not():
    axis = course("U-shaped")
    main = pipe(axis, 9 + 6 * np.exp(-(((np.arange(801) - 640) / 60) ** 2)), 1.5).padded(20)
    branch = pipe_on(main.grid, axis[400] + np.outer(np.linspace(0, 35, 99), [0, 0, 1]), 4.5)
    vessel = asmfw.trace_vessel(union([main, branch]))
    assert vessel.length == pytest.approx(200, rel=0.01)
    assert np.interp(100, vessel.along, vessel.diameters.diameters) == pytest.approx(18, abs=1)
    found = vessel.measures
    assert (round(found["max_diameter_mm"]), found["max_diameter_at_end"]) == (30, 0)
    assert found["max_diameter_at_mm"] == pytest.approx(160, abs=3)
    assert found["tortuosity"] == pytest.approx(4, rel=0.02)


def test_frames_twist_round_a_helix_by_its_torsion():
    helix = course("helical")
    frames, inward = rotation_minimising_frames(helix), -helix * (1, 1, 0)
    angles = np.unwrap(np.arctan2(*(np.vecdot(frames[:, n], inward) for n in (1, 0))))
    assert angles[-1] - angles[0] == pytest.approx(200 * 15 / 850, rel=0.01)


@settings(max_examples=8)
@given(st.integers(0, 200), st.integers(600, 801), st.floats(-0.4, 0.4), st.sampled_from([1, -1]))
def test_a_piece_of_an_arch_is_matched_to_its_place(first, stop, turn, order):
    radii = np.linspace(15, 10, 801)
    piece = slice(first, stop)
    other = (course("U-shaped", turn=(turn, 0.1, 0))[piece][::order], radii[piece][::order])
    found = match_axes((course("U-shaped"), radii), other, stretch=0.04)
    assert found.shared(200, (stop - first - 1) / 4) == pytest.approx([first / 4, stop / 4], abs=2)


def test_thrombus_lies_round_a_lumen_and_a_vein_does_not():
    x, y, _ = np.indices((50, 40, 30))
    lumen = np.hypot(x - 15, y - 20) < 8
    crescent, vein = (np.hypot(x - at, y - 20) < r for at, r in ((21, 14), (30, 8)))
    lumen, crescent, vein = (
        asmfw.Volume.from_array(it, spacing=1) for it in (lumen, crescent & ~lumen, vein & ~lumen)
    )
    assert lies_round(crescent, lumen)
    assert not any([lies_round(lumen, crescent), lies_round(vein, lumen), lies_round(lumen, vein)])
