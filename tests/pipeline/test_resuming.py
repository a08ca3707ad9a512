"""A stopped `train`, `update` or `evaluate` goes on, and ends as an unbroken one does."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import Aborted
from asmfw.evaluation.scoring import Scorer
from asmfw.fingerprint import fingerprint
from asmfw.io.checkpoints import Checkpoints
from asmfw.model.model import Model
from tests.cli.running import SMALL, run, succeed
from tests.parallel.study import QUICK, plain_model, study  # noqa: F401


class Watch:
    """Notes the tasks that begin, and stops the work at the `at`-th that starts with `stop`."""

    def __init__(self, stop=None, at=1):
        self.stop, self.at, self.tasks = stop, at, []

    def __call__(self, progress):
        if progress.done == 0 or progress.task == "evaluating":
            self.tasks.append(progress.task)
        if self.stop and self.count(self.stop) == self.at:
            raise Aborted

    def count(self, task):
        return sum(it.startswith(task) for it in self.tasks)


def kept(folder):
    return sorted(folder.rglob("*.npz"))


def untimed(rows):
    return repr([{key: it for key, it in row.items() if "seconds" not in key} for row in rows])


def test_training_goes_on_to_the_same_model(study, plain_model, tmp_path):  # noqa: F811
    def train(watch, **options):
        options |= {"settings": QUICK, "workers": 1, "checkpoints": tmp_path / "work"}
        return asmfw.train(study.manifest, "spiegel-cssd", progress=watch, **options)

    with pytest.raises(Aborted):
        train(Watch("sampling stage 2"))
    assert len(kept(tmp_path)) == 2
    assert fingerprint(train(watch := Watch())) == fingerprint(plain_model)
    assert watch.count("placing landmarks") == watch.count("sampling stage 1") == 0
    assert not any((tmp_path / "work").iterdir())

    for change in ({"random_state": 1}, {}, None):
        if change is None:
            shutil.copy(study.cases[1].image, study.cases[0].image)
        with pytest.raises(Aborted):
            train(watch := Watch("sampling stage 2"), **change or {})
        assert watch.count("placing landmarks") and watch.count("sampling stage 1")
        assert len(kept(tmp_path)) == 2


def test_an_update_goes_on(study, plain_model, tmp_path):  # noqa: F811
    new = [replace(study.cases[0], id="new")]
    with pytest.raises(Aborted):
        asmfw.update(plain_model, new, workers=1, checkpoints=tmp_path, progress=Watch("sampling"))
    resumed = asmfw.update(
        plain_model, new, workers=1, checkpoints=tmp_path, progress=(it := Watch())
    )
    assert fingerprint(resumed) == fingerprint(asmfw.update(plain_model, new, workers=1))
    assert not it.count("placing landmarks")


@pytest.mark.parametrize("scoring", ["segmenting", "reconstructing"])
def test_evaluating_goes_on_to_the_same_tables(study, tmp_path, scoring):  # noqa: F811
    cases = [it if scoring == "segmenting" else replace(it, image=None) for it in study.cases]

    def evaluate(watch=None, checkpoints=tmp_path, **options):
        options |= {"folds": 2, "pictures": True, "workers": 1, "checkpoints": checkpoints}
        return asmfw.evaluate(cases, "spiegel-cssd", settings=QUICK, progress=watch, **options)

    with pytest.raises(Aborted):
        evaluate(Watch("evaluating", 2))
    assert len(kept(tmp_path)) == 1  # The first fold's scores, and no longer its model.
    with pytest.raises(Aborted):
        evaluate(Watch(scoring))
    resumed, whole = evaluate(watch := Watch()), evaluate(checkpoints=None)
    assert (watch.count(scoring), watch.count("placing landmarks")) == (1, 0)
    for name in ("cases", "summary", "curves"):
        assert untimed(getattr(resumed, name)) == untimed(getattr(whole, name))
    assert (resumed.pictures, kept(tmp_path)) == (whole.pictures, [])


def test_the_commands_keep_their_steps_until_the_output_is_written(study, monkeypatch):  # noqa: F811
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.chdir(study.folder)
    for line, step in (
        (["train", "cases.csv", *SMALL, "-o", "m.asm"], (Model, "save")),
        (["evaluate", "cases.csv", *SMALL, "--folds", "2", "-o", "out"], (Scorer, "__call__")),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(*step, stop)
            assert run(*line).code == 130
        assert kept(study.folder)
        succeed(*line)
        assert not list(study.folder.rglob("*.checkpoints"))


@pytest.mark.parametrize("damage", ["cut", "flipped", "pickled"])
def test_a_damaged_checkpoint_is_computed_again(tmp_path, damage):
    arrays = {"file": np.arange(500.0), "a/b": np.eye(2, order="F")}
    Checkpoints(tmp_path).resumed("key", lambda: arrays)
    assert fingerprint(Checkpoints(tmp_path).resumed("key", dict)) == fingerprint(arrays)
    (path,) = kept(tmp_path)
    content = path.read_bytes()
    if damage == "pickled":
        np.savez(path, np.array([{}]), names=["file"])
    else:
        path.write_bytes(content[:900] + (b"" if damage == "cut" else b"\7" + content[901:]))
    assert Checkpoints(tmp_path).resumed("key", dict) == {}
