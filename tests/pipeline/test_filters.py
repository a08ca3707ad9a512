import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import Aborted, Correspond, InputError, Learn, Prompt, ReadImage, Segment, Volume
from asmfw.fingerprint import fingerprint
from asmfw.plugin.source import source_digest
from asmfw_plugins.appearance.mahalanobis import Mahalanobis


@pytest.fixture
def wired(kidneys, classic_recipe, tmp_path):
    asmfw.write_volume(kidneys[7].image, tmp_path / "scan.nii")
    shapes = Correspond(kidneys[:4], classic_recipe.correspondence)
    learn = Learn(shapes, classic_recipe.stages, classic_recipe.initializers)
    return Segment(ReadImage(tmp_path / "scan.nii"), learn, Prompt(seed=kidneys[7].seed))


def outputs(fit):
    fit.update()
    return [fit.image.output, fit.model.shapes.output, fit.model.output, fit.output]


def recomputed(fit, change):
    before = outputs(fit)
    change()
    return [old is not new for old, new in zip(before, outputs(fit), strict=True)]


def test_only_what_is_stale_is_recomputed(wired, kidneys, tmp_path):
    stages = [
        stage.model_copy(update={"appearance": Mahalanobis(length=5)})
        for stage in wired.model.stages
    ]
    assert recomputed(wired, lambda: None) == [False] * 4
    assert recomputed(wired, lambda: setattr(wired, "prompt", Prompt(seed=(1, 1, 1)))) == [
        0,
        0,
        0,
        1,
    ]
    assert recomputed(wired, lambda: setattr(wired.model, "stages", stages)) == [0, 0, 1, 1]
    assert recomputed(wired, lambda: setattr(wired.model.shapes, "cohort", kidneys[1:4])) == [
        0,
        1,
        1,
        1,
    ]
    assert recomputed(
        wired, lambda: asmfw.write_volume(kidneys[6].image, tmp_path / "scan.nii")
    ) == [1, 0, 0, 1]


def test_an_abort_keeps_finished_work_and_the_next_update_goes_on(wired):
    seen = []

    def stop_once(event):
        seen.append(event.task)
        if (
            event.task.startswith("sampling")
            and seen.count(event.task) == 1
            and "stopped" not in seen
        ):
            seen.append("stopped")
            wired.abort()

    with pytest.raises(Aborted):
        wired.observe(stop_once).update()
    with pytest.raises(RuntimeError, match="no output"):
        _ = wired.model.output
    assert wired.update().status == "ok"
    assert "placing landmarks" not in seen[seen.index("stopped") :]


def test_the_worker_count_does_not_change_the_model(kidneys, classic_recipe, tmp_path):
    for workers in (1, 3):
        asmfw.train(kidneys[:4], classic_recipe, workers=workers).save(tmp_path / f"{workers}.asm")
    assert (tmp_path / "1.asm").read_bytes() == (tmp_path / "3.asm").read_bytes()


def test_an_edited_plugin_has_another_fingerprint():
    def define(body):
        space = {"Mahalanobis": Mahalanobis, "__name__": "notebook"}
        exec(f"class Mine(Mahalanobis):\n def score(self, *a): return {body}", space)
        return space["Mine"]

    assert source_digest(define("1")) == source_digest(define("1"))
    assert fingerprint(define("1")()) != fingerprint(define("2")())


def test_updating_equals_training_at_once(kidneys, classic_recipe):
    settings = {"correspondence.reference_case": kidneys[0].id}
    at_once = asmfw.train(kidneys[:6], classic_recipe, settings=settings)
    updated = asmfw.update(
        asmfw.train(kidneys[:3], classic_recipe, settings=settings), kidneys[3:6]
    )
    assert updated.shape_model.variances == pytest.approx(at_once.shape_model.variances)
    assert asmfw.dice(*(it.segment_case(kidneys[7]).mask for it in (at_once, updated))) > 0.985


def test_updating_refuses_known_cases_and_unable_plugins(kidneys, classic_model):
    with pytest.raises(InputError, match="already has kidney_000"):
        asmfw.update(classic_model, kidneys[:1])
    mdl = replace(classic_model, recipe=asmfw.load_recipe("spiegel-mdl"))
    with pytest.raises(InputError, match="mdl-thodberg cannot add cases"):
        asmfw.update(mdl, kidneys[6:], progress=pytest.fail)


def bad_labels(case):
    label, away = case.label, np.eye(4)
    away[0, 3] = 900
    twice = np.concatenate([label.array] * 2)
    yield "empty", Volume(np.zeros_like(label.array), label.grid)
    yield "outside its image", label.transformed(away)
    yield "Give a seed.*parts=2", Volume(twice, asmfw.Grid(twice.shape, label.grid.affine))


def test_a_bad_case_stops_training_before_registration(kidneys, classic_recipe):
    for message, label in bad_labels(kidneys[2]):
        tasks = set()
        cases = [*kidneys[:2], replace(kidneys[2], label=label, seed=None)]
        with pytest.raises(InputError, match=f"case kidney_002: .*{message}"):
            asmfw.train(
                cases, classic_recipe, progress=lambda event, seen=tasks: seen.add(event.task)
            )
        assert "placing landmarks" not in tasks


def test_one_case_is_too_few(kidneys):
    with pytest.raises(InputError, match="kidney_000 is the only one"):
        asmfw.train(kidneys[:1])


@pytest.mark.parametrize("edited", ["mine/_network.py", "mine/weights.txt", "helper.py"])
def test_an_edit_anywhere_in_a_plugins_code_changes_its_fingerprint(edited, tmp_path):
    files = {
        "mine/__init__.py": "",
        "mine/_network.py": "def run():\n    import os, helper as it\n",
        "mine/weights.txt": "1",
        "mine/shape/__init__.py": "",
        "mine/shape/same.py": (
            "from asmfw_plugins.shape.pca import PCA\nclass Same(PCA):\n    name = 'same'\n"
        ),
        "helper.py": "",
        "unrelated.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    script = f"""
from pathlib import Path
from asmfw.fingerprint import fingerprint
from mine.shape.same import Same
for name in ("unrelated.py", {edited!r}):
    print(fingerprint(Same()))
    Path(name).write_text("# edited")
print(fingerprint(Same()))
"""
    runs = [subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) for _ in "12"]
    (before, unrelated, unloaded), (after, *_) = (it.split() for it in runs)
    assert before == unrelated
    assert len({before, unloaded, after}) == 3
