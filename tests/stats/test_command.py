import csv

import meshio
import numpy as np
import pytest

from asmfw import Model, Structure, io, load_recipe
from asmfw.model.contents import CompositeContents
from asmfw.model.model import CompositeModel
from tests.stats.models import ellipsoid, model_of, organs, run, tube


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


def test_several_terms_are_tested_and_missing_values_are_said(tmp_path, capsys):
    age = [*np.random.default_rng(0).normal(60, 9, 11), "NA"]
    model_of(organs(12, 60), site="abc" * 4, age=age, sex="fm" * 6).save(tmp_path / "model")
    options = "--by", "site", "--by", "AGE", "--adjust", "sex", "--keep-size", "--permutations", 99
    out = tmp_path / "out"
    assert not run("stats", tmp_path / "model", *options, "-o", out)
    assert "having no age (1): c11" in capsys.readouterr().out
    found = [(it["term"], it["df"], it["cases"], it["size"]) for it in rows(out / "tests.csv")]
    assert found == [("site", "2", "11", "kept"), ("age", "1", "11", "kept")]
    assert sum(float(it["share"]) for it in rows(out / "variance.csv")) == pytest.approx(1)
    slopes = [float(it["t"]) for it in rows(out / "effect_landmarks.csv") if it["column"] == "age"]
    assert meshio.read(out / "effect.ply").point_data["t_4"] == pytest.approx(slopes)
    methods = (out / "methods.txt").read_text()
    assert "99 Freedman-Lane" in methods and "size was kept" in methods and "out 1 with" in methods


def test_named_measures_are_tested_in_millimetres(tmp_path):
    lengths = 40 + np.array([0, 1, -1, 3, 4, 2])
    shapes = [ellipsoid(20, 10, it) for it in lengths]
    model_of(shapes, group="aaabbb", mirror=[0, 1] * 3).save(tmp_path / "model")
    (marks := tmp_path / "marks.csv").write_text("id,name,x,y,z\nc0,top,0,0,40\nc0,foot,0,0,-40\n")
    options = "--by", "group", "--landmarks", marks, "--distance", "length=top,foot"
    assert not run("stats", tmp_path / "model", *options, "-o", tmp_path / "out")
    row = rows(tmp_path / "out/measure_effects.csv")[1]
    assert (row["measure"], row["unit"]) == ("length", "mm")
    assert float(row["estimate"]) == pytest.approx(6, abs=0.1)


def test_structures_together_differ_by_their_pose_unless_it_is_removed(tmp_path):
    group, firsts, seconds = np.arange(16) % 2, organs(8, 60), organs(8, 50, first=8)

    def placed(shape, x):
        return shape.with_points(shape.points - shape.centroid + (x, 0, 0))

    members = {
        "a": [placed(firsts[n // 2], 0) for n in range(16)],
        "b": [placed(seconds[n // 2], 90 + 30 * it) for n, it in enumerate(group)],
    }
    members = {k: model_of(it, group=group, mirror=[0, 0, 1, 1] * 4) for k, it in members.items()}
    structures = [Structure(name, (n,), name) for n, name in enumerate(members, 1)]
    CompositeModel(CompositeContents(structures, members, load_recipe("organ"))).save(
        tmp_path / "model"
    )

    def effect(*options):
        options = "--by", "group", "--together", *options, "--permutations", 199
        assert not run("stats", tmp_path / "model", *options, "-o", tmp_path / "out")
        return rows(tmp_path / "out/effect.csv")[0]

    kept, removed = effect("--keep-size"), effect("--remove-pose")
    assert float(kept["p"]) < 0.01 and float(kept["rms_mm"]) == pytest.approx(15, rel=0.1)
    assert float(removed["rms_mm"]) < 0.01
    assert "relative pose removed" in (tmp_path / "out/methods.txt").read_text()
