"""Named landmarks, on ellipsoids and balls whose answers are known."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asmfw
from asmfw import Case, InputError, io
from asmfw.geometry.anchors import FineMesh, space_weights
from asmfw.io.marks import Mark
from asmfw.model.named_landmarks import named_case
from asmfw_datasets.known_correspondence import sphere
from tests.stats.models import ellipsoid, run

DIRECTIONS = {"top": (0, 0, 1), "bottom": (0, 0, -1), "side": (1, 0, 0), "centre": (0, 0, 0)}


def bent(points, size):
    """An ellipsoid with a twist, so that it is not its own mirror image."""
    x, y, z = (np.array(points, dtype=float, ndmin=2) * (24, 12, 40)).T
    turn = z / 50
    return size * np.c_[x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn), z]


def truth(number, points):
    """In the coordinates of case `number`. Odd ones are of the other side."""
    placed = bent(points, 0.9 + 0.06 * number) * (1 + 0.03 * (number % 3), 1, 1)
    return (placed + np.array([30 + 20 * number, 50, 0])) * (-1 if number % 2 else 1, 1, 1)


@pytest.fixture(scope="module")
def cases():
    directions, surface = sphere(1000)
    found = []
    for n in range(5):
        shape = asmfw.Shape(truth(n, directions), surface.reflected() if n % 2 else surface)
        label = shape.mask(asmfw.Grid.around(shape.points, 1.5, margin=4))
        found.append(Case(f"c{n}", label=label, mirror=n % 2))
    return found


@pytest.fixture(scope="module")
def model(cases):
    settings = {"correspondence": {"plugin": "group-template", "landmarks": 300, "functions": 40}}
    return asmfw.train(cases[:3], "organ", settings=settings, workers=1)


def marked(path, *numbers, axes="xyz", factor=1):
    rows = [
        {"id": f"c{n}", "name": name} | dict(zip(axes, factor * truth(n, it)[0], strict=True))
        for n in numbers
        for name, it in DIRECTIONS.items()
    ]
    io.write_table(path, rows)
    return path


def test_points_reach_new_and_mirrored_cases(cases, model, tmp_path):
    found = asmfw.measure_cohort(
        cases[2:],
        model=model,
        landmarks=marked(tmp_path / "marks.csv", 0, 1),
        distances="length=Top, bottom",
        angles={"right": ("top", "centre", "side"), "flat": "top,centre,centre,bottom"},
        workers=1,
    )
    assert len(found.landmarks) == 12
    for row in found.landmarks:
        true = truth(int(row["id"][1]), DIRECTIONS[row["name"]])[0]
        assert [row[it] for it in "xyz"] == pytest.approx(true, abs=1.5)
    for n, row in enumerate(found.measures, 2):
        assert row["status"] == "ok"
        assert row["length"] == pytest.approx(80 * (0.9 + 0.06 * n), abs=1.5)
        assert (row["right"], row["flat"]) == pytest.approx((90, 0), abs=3)
    assert all(0 < it["mean_mm"] < 2 for it in found.landmark_errors) and found.landmark_errors


def test_a_case_of_the_wrong_side_is_not_ok(cases, model, tmp_path):
    wrong, marks = replace(cases[3], mirror=False), marked(tmp_path / "marks.csv", 0)
    (row,) = asmfw.measure_cohort([wrong], model=model, landmarks=marks, workers=1).measures
    assert row["status"] != "ok" and "`mirror`" in row["message"]


def test_a_visit_that_the_model_does_not_fit_is_not_called_no_tube(cases, model, tmp_path):
    first, marks = replace(cases[0], subject="s", covariates={"visit": 1}), tmp_path / "m.csv"
    later = replace(first, id="gap", covariates={"visit": 2})
    voxels = np.array(first.label.array)
    voxels[..., 20:24] = 0
    later = replace(later, label=asmfw.Volume(voxels, first.label.grid))
    found = asmfw.measure_cohort([first, later], model=model, landmarks=marked(marks, 0), workers=1)
    assert (found.measures[1]["status"], found.changes[0]["message"]) == ("failed", "")


def test_slicer_markups_find_their_case_and_come_back(cases, model, tmp_path):
    def markup(kind, points, **more):
        placed = [{"label": k, "position": (it * (-1, -1, 1)).tolist()} for k, it in points.items()]
        return {"type": kind, "coordinateSystem": "RAS", "controlPoints": placed, **more}

    around = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    cap = truth(1, np.c_[0.8 * np.cos(around), 0.8 * np.sin(around), np.full(12, 0.6)])
    points = {name: truth(1, it)[0] for name, it in DIRECTIONS.items()}
    markups = [markup("Fiducial", points), markup("ClosedCurve", dict(enumerate(cap)), name="cap")]
    (tmp_path / "F.mrk.json").write_text(json.dumps({"markups": markups}))
    model.save(tmp_path / "model")
    io.write_volume(cases[4].label, tmp_path / "c4.nii")
    io.write_table(tmp_path / "cohort.csv", [{"id": "c4", "label": "c4.nii"}])
    options = "--model", tmp_path / "model", "--landmarks", tmp_path / "F.mrk.json", "--workers", 1
    assert not run("measure", tmp_path / "cohort.csv", *options, "-o", tmp_path / "out")
    written = io.read_points(tmp_path / "out/markups/c4.mrk.json")
    assert written == pytest.approx(truth(4, list(DIRECTIONS.values())), abs=1.5)
    assert io.read_points(tmp_path / "out/landmarks.csv") == pytest.approx(written, abs=1e-3)
    directions, surface = sphere(20_000)
    a, b, c = truth(4, directions)[surface.faces[directions[surface.faces, 2].mean(1) > 0.6].T]
    (row,) = csv.DictReader((tmp_path / "out/measures.csv").read_text().splitlines())
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2
    assert float(row["cap_area_mm2"]) == pytest.approx(area, rel=0.05)


@pytest.mark.parametrize(
    ("marks", "options", "message"),
    [
        ({"factor": np.array([-1, -1, 1])}, {}, "only as RAS"),
        ({"factor": 1.5}, {}, "lie outside it"),
        ({"axes": "xyw"}, {}, "no row names the columns"),
        ({}, {"distances": ["a=top,botom"]}, "Did you mean 'bottom'"),
        ({}, {"angles": ["a=top,side"]}, "NAME=A,B,C"),
        ({}, {"distances": ["volume_ml=top,side"]}, "has a column 'volume_ml'"),
        ({}, {"model": None}, "need both"),
    ],
)
def test_mistakes(cases, model, tmp_path, marks, options, message):
    options = {"model": model, "landmarks": marked(tmp_path / "m.csv", 1, **marks)} | options
    with pytest.raises(InputError, match=message):
        asmfw.measure_cohort(cases[:1], tmp_path / "out", workers=1, **options)
    assert not (tmp_path / "out/measures.csv").exists()


@pytest.mark.parametrize(
    ("name", "id"), [("F_12", "12"), ("1_left_points", "1_left"), ("1_rater_12", None), ("F", None)]
)
def test_a_file_names_one_case_or_none(name, id):
    assert named_case(Mark("top", np.zeros((1, 3)), name, False), ["1", "12", "1_left"]) == id


def test_the_marked_file_is_never_replaced(cases, model, tmp_path):
    marks = marked(tmp_path / "landmarks.csv", 0)
    with pytest.raises(InputError, match="is the input"):
        asmfw.measure_cohort(cases[:1], tmp_path, model=model, landmarks=marks, overwrite=True)


def test_a_spherical_triangle_has_its_area_either_way_round_and_a_bow_tie_has_none():
    ball = ellipsoid(20, 20, 20, landmarks=2000)
    fine = FineMesh.of(ball)
    for corners in (20 * np.eye(3), 20 * np.eye(3)[::-1]):
        area = fine.area(fine.on(ball).points, fine.level(ball, corners))
        assert area == pytest.approx(4 * np.pi * 20**2 / 8, rel=0.02)
    with pytest.raises(InputError, match="crosses itself"):
        fine.level(ball, np.array([[9, 9, 15], [-9, -9, 15], [9, -9, 15], [-9, 9, 15.0]]))


@given(st.integers(0, 1000))
def test_a_point_in_space_follows_any_affine_map(seed):
    rng, shape = np.random.default_rng(seed), ellipsoid(20, 10, 30, landmarks=60)
    point, matrix = rng.normal(0, 15, 3), rng.normal(size=(3, 3))
    carried = space_weights(shape, point) @ (shape.points @ matrix + 7)
    assert carried == pytest.approx(point @ matrix + 7, abs=1e-5)
