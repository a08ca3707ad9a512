from pathlib import Path

import numpy as np
import pytest

import asmfw
from asmfw.model.fitting import TrainedStage
from tests.released.make import organ, tube

RELEASED = Path(__file__).parents[1] / "released/format-1"


@pytest.fixture
def ran(monkeypatch):
    """Each stage that runs."""
    stages, apply = [], TrainedStage.apply
    monkeypatch.setattr(
        TrainedStage, "apply", lambda it, *rest: stages.append(it) or apply(it, *rest)
    )
    return stages


def beside(result, landmark, mm):
    return result.shape.points[landmark] + mm * result.shape.normals[landmark]


@pytest.mark.parametrize(
    ("recipe", "case"),
    [("organ", organ(6)), ("organ", organ(7)), ("spiegel-cssd", organ(7)), ("tube", tube(6))],
)
def test_a_correction_runs_only_the_last_stage(recipe, case, ran):
    model, prompt = asmfw.Model.load(RELEASED / f"{recipe}.asm"), case.read_prompt()
    session = model.session(case.image, mirror=case.mirror)
    first = session.add(prompt)
    clicks = [beside(first, landmark, 0.2 * first.shape.radius) for landmark in (50, 75)]
    ran.clear()
    for click in clicks:
        result = session.fit(points=[click])
    assert ran == [model.stages[-1]] * 2
    assert result.shape.distance_to(np.array(clicks)).max() < 0.3
    at_once = model.segment_with(
        case.image, asmfw.Prompt(prompt.seed, prompt.contours, clicks), mirror=case.mirror
    )
    assert asmfw.dice(result.mask, at_once.mask) > 0.97
    assert not np.array_equal(result.mask.array, first.mask.array)


def test_a_far_correction_or_a_new_seed_fits_afresh(ran):
    model, case = asmfw.Model.load(RELEASED / "organ.asm"), organ(6)
    session = model.session(case.image)
    far = beside(session.fit(seed=case.seed), 50, 20)
    expected = model.segment(case.image, seed=case.seed, points=[far])
    assert np.array_equal(session.fit(points=[far]).mask.array, expected.mask.array)
    ran.clear()
    session.fit(seed=np.add(case.seed, 2))
    assert ran[0] is model.stages[0]


def test_a_contour_beyond_a_tubes_end_lengthens_it():
    model, case = asmfw.Model.load(RELEASED / "tube.asm"), tube(6)
    session, (low, high) = model.session(case.image), case.read_prompt().contours
    before = session.fit(contours=[low, high])
    after = session.fit(contours=[high + np.array([0, 0, 2.5])])
    assert np.ptp(after.shape.points[:, 2]) == pytest.approx(
        np.ptp(before.shape.points[:, 2]) + 2.5
    )


def test_undo_forgets_a_step_and_redo_restores_it(ran):
    case = organ(6)
    session = asmfw.Model.load(RELEASED / "organ.asm").session(case.image)
    first = session.fit(seed=case.seed)
    regretted = beside(first, 50, 6)
    second = session.fit(points=[regretted])
    ran.clear()
    assert (session.undo(), session.redo(), session.undo(), ran) == (first, second, first, [])
    with pytest.raises(asmfw.InputError, match="outside the image"):
        session.fit(points=[(900, 0, 0)])
    assert session.fit(points=[beside(first, 120, 3)]).shape.distance_to(regretted[None]) > 3
    with pytest.raises(asmfw.InputError, match="no step to redo"):
        session.redo()
