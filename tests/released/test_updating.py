"""The released cascades learn from further cases, and still know the old kind."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import asmfw
from asmfw_datasets.tubes import aneurysm
from asmfw_plugins.initializer.auto import Auto
from tests.released.make import organ, tube

FOLDER = Path(__file__).parent / "format-1"


def dice(model, case):
    return asmfw.dice(model.segment_case(case).mask, case.read_label())


def small_and_faint(seed):
    case, scale = organ(2 * seed), np.diag([0.7, 0.7, 0.7, 1])
    image = asmfw.Volume(np.minimum(case.image.array, 120), case.image.grid).transformed(scale)
    seed = tuple(0.7 * np.array(case.seed))
    return replace(case, image=image, label=case.label.transformed(scale), seed=seed)


def test_an_organ_of_a_new_kind_is_no_longer_flagged(tmp_path):
    old, unseen = asmfw.Model.load(FOLDER / "organ.asm"), small_and_faint(9)
    assert old.segment_case(unseen).status == "review"
    asmfw.update(old, [small_and_faint(n) for n in (4, 5, 6)], workers=1).save(tmp_path / "m.asm")
    new = asmfw.Model.load(tmp_path / "m.asm")
    for case in (unseen, organ(6)):
        for asked in (case, replace(case, seed=None)):
            result = new.segment_case(asked)
            assert result.status == "ok"
            assert asmfw.dice(result.mask, case.read_label()) > 0.93


def test_a_tube_of_a_new_kind_is_learned():
    old = asmfw.Model.load(FOLDER / "tube.asm")
    new, unseen = asmfw.update(old, [aneurysm(n) for n in (7, 8, 9)], workers=1), aneurysm(11)
    assert dice(new, unseen) > dice(old, unseen) + 0.1
    assert dice(new, tube(6)) > 0.9


def test_an_initializer_that_cannot_be_tuned_is_refused(monkeypatch):
    monkeypatch.setattr(Auto, "capabilities", frozenset({"trained"}))
    with pytest.raises(asmfw.InputError, match=r"^auto cannot add cases"):
        asmfw.update(asmfw.Model.load(FOLDER / "organ.asm"), [organ(8)], progress=pytest.fail)
