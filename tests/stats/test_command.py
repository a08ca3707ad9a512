import csv

import meshio
import numpy as np
import pytest

from asmfw import Model, io
from tests.stats.models import model_of, organs, run, tube


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    "shapes", [organs(6, 60), list(map(tube, range(6)))], ids=["organ", "tube"]
)
def test_a_study_is_written(shapes, tmp_path, capsys):
    model_of(shapes, group="aaabbb", note=["=1+1"] * 6).save(tmp_path / "model")
    out = tmp_path / "out"
    assert not run("stats", tmp_path / "model", "--by", "group", "--samples", 2, "-o", out)
    assert "b minus a" in capsys.readouterr().out
    first = rows(out / "scores.csv")[0]
    assert float(first["volume_ml"]) == pytest.approx(shapes[0].volume / 1000)
    assert first["note"] == "'=1+1"
    assert len(rows(out / "outliers.csv")) == 6
    assert float(rows(out / "curves.csv")[0]["generalisation_mm"]) > 0
    listed = [float(row["t"]) for row in rows(out / "effect_landmarks.csv")]
    assert meshio.read(out / "effect.ply").point_data["t"][: len(listed)] == pytest.approx(listed)
    assert b"DATASET POLYDATA" in (vtk := (out / "effect.vtk").read_bytes())
    assert meshio.read(out / "effect.ply").point_data["t"].astype(">f8").tobytes() in vtk
    assert len(io.read_mesh(out / "samples/0002.ply")[0]) == len(shapes[0].mesh[0])


def test_a_group_of_one_writes_nothing(tmp_path, capsys):
    model_of(organs(4, 60), group="aaab").save(tmp_path / "model")
    assert run("stats", tmp_path / "model", "--by", "group", "-o", tmp_path / "out") == 1
    assert "case c3" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_the_covariates_file_is_never_replaced(tmp_path, capsys):
    model_of(organs(3, 60)).save(tmp_path / "model")
    (table := tmp_path / "scores.csv").write_text("id,age\nc0,1\n")
    assert run("stats", tmp_path / "model", "--covariates", table, "-o", tmp_path) == 1
    assert table.read_text() == "id,age\nc0,1\n" and "is the input" in capsys.readouterr().err


def test_an_imported_model_gives_what_it_can(tmp_path, capsys):
    shapes = organs(12, 100)
    Model(model_of(shapes).shape_model).save(path := tmp_path / "model")
    assert not run("stats", path, "-o", tmp_path / "out")
    assert "no training shapes" in capsys.readouterr().out
    np.savetxt(tmp_path / "points.csv", shapes[0].points[::2], delimiter=",")
    options = "--complete", tmp_path / "points.csv", "--noise", 0.2
    assert not run("stats", path, *options, "-o", tmp_path / "out")
    assert shapes[0].distance_to(io.read_mesh(tmp_path / "out/completed.ply")[0]).mean() < 0.3
