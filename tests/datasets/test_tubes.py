import numpy as np
import pytest

from asmfw_datasets.tubes import aneurysm, straight_tube


@pytest.fixture(scope="module")
def case():
    return aneurysm(3)


def areas(case):
    return case.label.array.sum(axis=(0, 1)) * 0.25


def test_a_seed_gives_one_patient(case):
    assert np.array_equal(case.image.array, aneurysm(3).image.array)
    assert abs(areas(case).sum() / areas(aneurysm(4)).sum() - 1) > 0.01
    assert case.image.spacing == pytest.approx([0.5, 0.5, 2])


def test_the_sac_holds_a_bright_lumen_off_its_centre_in_dull_thrombus(case):
    widest = areas(case).argmax()
    grey, inside = case.image.array[..., widest], case.label.array[..., widest] > 0
    lumen = inside & (grey > 150)
    assert 25 < np.median(grey[inside]) < 80
    assert 0.05 < lumen.sum() / inside.sum() < 0.5
    assert np.linalg.norm(np.argwhere(lumen).mean(0) - np.argwhere(inside).mean(0)) * 0.5 > 2


def test_growth_widens_the_sac_and_leaves_the_necks(case):
    grown = aneurysm(3, growth=0.1)
    drawn = np.flatnonzero(areas(case))
    widening = np.sqrt(areas(grown)[drawn] / areas(case)[drawn])
    assert widening[areas(case)[drawn].argmax()] == pytest.approx(1.1, abs=0.003)
    assert widening[[0, -1]] == pytest.approx(1, abs=0.015)
    assert np.array_equal(grown.image.origin, case.image.origin)


def test_the_prompt_is_the_end_slices_and_the_middle_centre():
    case = straight_tube(radius=6, length=40, tilt=45)
    prompt = case.read_prompt()
    centres = [contour.mean(axis=0) for contour in prompt.contours]
    assert centres == pytest.approx(np.array([[-20, 0, -20], [20, 0, 20]]), abs=0.05)
    assert prompt.seed == pytest.approx([0, 0, 0], abs=0.05)
    assert case.label.array.sum() * 2 == pytest.approx(np.pi * 36 * 42 * 2**0.5, rel=0.05)
