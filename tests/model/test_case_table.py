"""A model file names nobody. The table beside it does."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import InputError, Model, exchange, stats
from tests.stats.models import model_of, organs

SECRETS = ["Surname", "1961-02-03", "/home/scans", "MRN77", "record_"]


@pytest.fixture
def saved(tmp_path):
    model = model_of(organs(6), mirror=[0, 1] * 3, born=["1961-02-03"] * 6, sex="ffmmmf")
    extra = {"name": '=Surname, "A"', "path": "/home/scans/a", "id": "another"}
    cases = [
        replace(it, id=f"record_{n}", subject=f"MRN77{n // 2}", covariates=it.covariates | extra)
        for n, it in enumerate(model.training)
    ]
    model = replace(model, training=tuple(cases))
    model.save(tmp_path / "m.asm")
    return model, tmp_path / "m.asm", tmp_path / "m.asm.cases.csv"


def edit(table, change):
    with table.open() as file:
        rows = change(list(csv.DictReader(file)))
    with table.open("w", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


def test_only_the_table_identifies_anyone(saved):
    model, path, _ = saved
    assert not any(secret.encode() in path.read_bytes() for secret in SECRETS)
    for ours, loaded in zip(model.training, Model.load(path).training, strict=True):
        assert (loaded.id, loaded.subject, loaded.mirror) == (ours.id, ours.subject, ours.mirror)
        assert loaded.covariates["name"] == '=Surname, "A"'
        assert loaded.covariates["covariate_id"] == "another"


def test_without_the_table_cases_are_numbered_and_subjects_stay_together(saved, tmp_path):
    model, path, table = saved
    table.unlink()
    alone = Model.load(path)
    assert [(it.id, it.subject) for it in alone.training[1:3]] == [
        ("case_002", "subject_001"),
        ("case_003", "subject_002"),
    ]
    assert stats.generalisation(alone).mean == pytest.approx(stats.generalisation(model).mean)
    assert tmp_path / "out/case_006_local.ply" in exchange.write_particles(alone, tmp_path / "out")
    with pytest.raises(InputError, match=r"cases\.csv beside it"):
        stats.effect_of(alone, "sex")


def test_a_table_that_a_spreadsheet_sorted_and_widened_is_read_and_kept(saved):
    model, path, table = saved
    edit(table, lambda rows: [row | {"age": row["id"][-1]} for row in rows[::-1]])
    loaded, before = Model.load(path), (path.read_bytes(), table.read_bytes())
    assert [it.covariates["age"] for it in loaded.training] == list("012345")
    with pytest.raises(InputError, match="has been changed"):
        replace(model, training=model.training[1:]).save(path)
    assert (path.read_bytes(), table.read_bytes()) == before
    loaded.save(path)  # It holds the new column, so nothing is lost.
    model.save(path, overwrite=True)
    assert "age" not in Model.load(path).training[0].covariates


def test_another_models_table_is_never_used(saved, tmp_path):
    _, path, _ = saved
    model_of(organs(6, first=20)).save(tmp_path / "other.asm")
    shutil.copy(tmp_path / "other.asm", path)
    with pytest.raises(InputError, match="belongs to another model"):
        Model.load(path)


def test_a_mirrored_cases_shape_lies_on_its_own_label(kidneys, classic_recipe, tmp_path):
    shift = np.eye(4)
    shift[0, 3] = 80
    labels = [case.label.transformed(shift) for case in kidneys[:3]]
    labels[1] = labels[1].mirrored()
    cases = [asmfw.Case(str(n), label=it, mirror=n == 1) for n, it in enumerate(labels)]
    trained = asmfw.train(cases, classic_recipe)
    trained.save(tmp_path / "m.asm")
    for model in (trained, Model.load(tmp_path / "m.asm")):
        for case, label in zip(model.training, labels, strict=True):
            assert asmfw.dice(case.shape.mask(label.grid), label) > 0.95
