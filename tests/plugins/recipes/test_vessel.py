"""The recipe vessel, briefly trained on arches with thrombus."""

from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw_datasets.pipes import arch

BRIEF = {
    "calibration_fits": 0,
    "correspondence.rings": 40,
    "correspondence.points": 16,
    "initializers.0.batches": 1200,
    **{
        f"stages.{n}.{key}": it
        for n in (0, 1)
        for key, it in (("examples", 8), ("samples", 30_000))
    },
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    cases = [arch(1, sac=0), *map(arch, (2, 3, 4))]
    path = tmp_path_factory.mktemp("vessel") / "arch.asm"
    options = {"structures": "lumen=1,thrombus=2", "settings": BRIEF, "workers": 1}
    asmfw.train(cases, "vessel", **options).save(path)
    return asmfw.Model.load(path)


def overlap(result, case, value):
    return asmfw.dice(result.patch, replace(case, value=value).read_label())


def test_thrombus_is_found_round_its_lumen(model):
    case = arch(7)
    lumen, thrombus = model.segment(case.image).members.values()
    assert (overlap(lumen, case, 1) > 0.9, overlap(thrombus, case, 2) > 0.8) == (True, True)
    true = asmfw.trace_vessel(case.read_label()).measures
    assert thrombus.measures["max_diameter_mm"] == pytest.approx(true["max_diameter_mm"], abs=1.5)
    assert lumen.measures["length_mm"] == pytest.approx(true["length_mm"], rel=0.06)
    assert [it.status for it in model.segment(arch(8, sac=0).image).members.values()][1] == "absent"


def test_a_given_thrombus_is_taken_with_its_lumen(model):
    case = arch(7)
    assert overlap(model.segment(case.image, mask=case.label)["thrombus"], case, 2) > 0.8
    assert overlap(model.score(case.image, case.label)["thrombus"], case, 2) == 1


def test_a_lumen_twice_as_wide_as_any_in_training(model):
    case = arch(9, sac=8, thrombus=False)
    assert overlap(model["lumen"].segment(case.image), case, 1) > 0.9


def test_a_seed_picks_among_vessels(model):
    case, shift = arch(7), np.array([74, 0, 0])
    grid = case.image.grid
    twins = asmfw.Volume(np.tile(case.image.array, (2, 1, 1)), grid.crop(np.s_[:74, :, :]))
    vessel = asmfw.trace_vessel(case.read_label())
    for n in (0, 1):
        found = model["lumen"].segment(twins, seed=vessel.centres[40] + n * shift)
        assert found.shape.centroid[0] == pytest.approx(vessel.centres[:, 0].mean() + 74 * n, abs=3)


def test_a_contour_carries_it_across_a_gap(model):
    case = arch(7, sac=0)
    vessel, greys = asmfw.trace_vessel(case.read_label()), case.image.array.copy()
    last = len(vessel.along) - 8
    greys[case.image.grid.box(vessel.centres[last - 50 :], margin=10)] = -70
    scan = asmfw.Volume(greys, case.image.grid)
    results = [model["lumen"].segment(scan, contours=it) for it in (None, [vessel.wall[last]])]
    short, long = (it.shape.distance_to(vessel.wall[last]).mean() for it in results)
    assert (short > 20, long < 1) == (True, True)


def test_a_scan_without_it_is_never_ok(model):
    case = arch(7)
    greys = case.image.array.copy()
    gone = case.read_label().padded(3).smoothed(2.0).resampled(case.image.grid).array > 0.02
    greys[gone] = np.random.default_rng(0).normal(-70, 15, gone.sum())
    assert model.segment(asmfw.Volume(greys, case.image.grid)).status != "ok"
