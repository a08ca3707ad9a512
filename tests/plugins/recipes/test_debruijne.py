from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import InputError
from asmfw.geometry.overlap import dice
from asmfw_datasets.tubes import aneurysm, straight_tube

SMALL = {"correspondence.rings": 12, "correspondence.points": 24}


def tubes(seeds):
    draws = np.random.default_rng(0).uniform([6, 0, 0, 0], [9, 4, 25, 360], (10, 4))
    names = ("radius", "bulge", "tilt", "azimuth")
    return [straight_tube(n, **dict(zip(names, draws[n], strict=True))) for n in seeds]


@pytest.fixture(scope="module")
def model():
    return asmfw.train(tubes(range(6)), recipe="debruijne", settings=SMALL)


def test_a_saved_model_finds_a_new_tube_and_its_diameter(model, tmp_path):
    model.save(tmp_path / "tube.asm")
    case = straight_tube(9, radius=7, bulge=3, tilt=20, azimuth=100)
    result = asmfw.Model.load(tmp_path / "tube.asm").segment_case(case)
    assert np.array_equal(result.shape.points, model.segment_case(case).shape.points)
    assert dice(result.patch, case.read_label()) > 0.96
    assert result.measures["max_diameter_mm"] == pytest.approx(20, abs=1)
    assert np.array_equal(*(it.array.any(axis=(0, 1)) for it in (result.mask, case.label)))


def test_a_mirrored_case_comes_back_on_its_own_side(model):
    case = straight_tube(9, radius=7, bulge=3, tilt=20)
    assert dice(model.segment_case(replace(case, mirror=True)).patch, case.read_label()) > 0.96


def test_a_bad_prompt_names_the_case_and_the_slice(model):
    with pytest.raises(InputError, match=r"^case tube_009: the centre point is on slice 24 "):
        model.segment_case(replace(straight_tube(9), seed=(0, 0, 24)))


@pytest.mark.parametrize(
    ("recipe", "more"), [("debruijne-linear", {}), ("debruijne", {"appearance": "qda"})]
)
def test_other_appearance_models_mix_in_and_evaluate_reports_the_diameter(recipe, more):
    result = asmfw.evaluate(tubes(range(6)), recipe, test=tubes([7, 8]), settings=SMALL | more)
    assert result.summary[0]["dice"] > 0.93
    assert result.summary[0]["absolute_max_diameter_error_mm"] < 1


def test_knn_finds_the_thrombus_wall_and_not_the_lumen():
    cases = [aneurysm(seed) for seed in range(6)]
    result = asmfw.train(cases[:5], recipe="debruijne").segment_case(cases[5])
    assert dice(result.patch, cases[5].read_label()) > 0.93


def test_a_tubular_plugin_on_a_surface_is_refused_before_any_work():
    with pytest.raises(InputError, match="tpdm works only on rings"):
        asmfw.train(tubes([0, 1]), recipe="spiegel-mdl", settings={"shape": "tpdm"})


def test_real_aortas(data):
    cases = list(asmfw.Cohort.open(data / "abdomen-ct" / "aorta.csv"))
    result = asmfw.evaluate(cases[:10], "debruijne", test=cases[10:13])
    assert result.summary[0]["dice"] > 0.88
