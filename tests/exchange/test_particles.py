from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import Case, InputError, Model, exchange, io, stats
from asmfw_datasets.known_correspondence import phantom
from tests.stats.models import model_of, organs, run, tube


def test_local_files_lie_on_the_cases_own_label(tmp_path):
    cases = [phantom(seed).case(3.0) for seed in range(2)]
    cases[1] = replace(cases[1], label=cases[1].label.mirrored(), mirror=True)
    model = asmfw.train(cases, "spiegel-ssd", settings={"correspondence.landmarks": 300})
    exchange.write_particles(model, tmp_path)
    for case in cases:
        text = (tmp_path / f"{case.id}_local.particles").read_text()
        local = np.array([line.split(" ") for line in text.splitlines()], dtype=float)
        label = asmfw.isosurface(asmfw.smooth_field(case.read_label()))
        assert text.endswith("\n") and label.distance_to(local).mean() < 0.5
        vertices, faces = io.read_mesh(tmp_path / f"{case.id}_local.ply")
        assert vertices == pytest.approx(local, abs=1e-5) and len(faces) == 596
    world = [np.loadtxt(tmp_path / f"{case.id}_world.particles") for case in cases]
    mean = np.loadtxt(tmp_path / "mean.particles")
    assert np.mean(world, axis=0) == pytest.approx(mean, abs=1e-5)


@pytest.mark.parametrize("mesh", ["ply", "vtk"])
@pytest.mark.parametrize(
    "shapes", [organs(4, 50), list(map(tube, range(4)))], ids=["organ", "tube"]
)
def test_exported_meshes_come_back_with_their_landmarks(shapes, mesh, tmp_path):
    model = model_of(shapes, subjects=[0, 0, 1, 2], mirror=[True, False] * 2, age=[1, 2, 3, 4])
    model.save(tmp_path / "a")
    assert not run("export", tmp_path / "a", "--mesh", mesh, "-o", tmp_path / "out")
    assert not run("import", tmp_path / "out/meshes.csv", "-o", tmp_path / "b")
    back = Model.load(tmp_path / "b")
    assert back.shape_model.mean.topology.kind == shapes[0].topology.kind
    for ours, theirs in zip(stats.case_table(model), stats.case_table(back), strict=True):
        assert theirs == pytest.approx(ours)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("b.ply", phantom(1).shape(60), "do not correspond"),
        ("b.ply", phantom(1).shape(50).mirrored(), "Set `mirror`"),
        ("b.stl", phantom(1).shape(50), "STL does not number"),
    ],
)
def test_meshes_that_do_not_correspond(name, shape, message, tmp_path):
    io.write_mesh(tmp_path / "a.ply", *phantom(0).shape(50).mesh)
    io.write_mesh(tmp_path / name, *shape.mesh)
    cases = [Case("a", label=tmp_path / "a.ply"), Case("b", label=tmp_path / name)]
    with pytest.raises(InputError, match=f"case b: .*{message}"):
        exchange.read_corresponded(cases)


def test_an_open_mesh_is_refused(tmp_path):
    vertices, faces = phantom(0).shape(50).mesh
    io.write_mesh(tmp_path / "a.ply", vertices, faces[1:])
    with pytest.raises(InputError, match=r"case a: .*open.*Fill"):
        exchange.read_corresponded([Case(it, label=tmp_path / "a.ply") for it in "ab"])


def test_an_id_cannot_write_elsewhere(tmp_path):
    model = model_of(organs(2, 50))
    model = replace(model, training=(replace(model.training[0], id="../x"), model.training[1]))
    with pytest.raises(InputError, match="cannot name a file"):
        exchange.write_particles(model, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_model_is_never_replaced(tmp_path):
    model_of(organs(2, 50)).save(path := tmp_path / "model.h5")
    assert run("export", path, "-o", path) == 1
    assert len(Model.load(path).training) == 2
