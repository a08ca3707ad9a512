import json

import h5py
import numpy as np
import pytest

from asmfw import InputError, LinearModel, Model, exchange, stats
from tests.stats.models import ellipsoid, model_of, organs, run, tube


@pytest.fixture
def path(tmp_path):
    exchange.write_statismo(model_of(organs(5, 50)), tmp_path / "model.h5")
    return tmp_path / "model.h5"


@pytest.mark.parametrize(
    "shapes", [organs(5, 50), list(map(tube, range(5)))], ids=["organ", "tube"]
)
def test_there_and_back_gives_the_same_shapes(shapes, tmp_path):
    (model := model_of(shapes)).save(tmp_path / "a")
    assert not run("export", tmp_path / "a", "-o", tmp_path / "a.h5")
    assert not run("import", tmp_path / "a.h5", "-o", tmp_path / "b")
    back = Model.load(tmp_path / "b")
    for ours, theirs in zip(stats.sample(model, 3), stats.sample(back, 3), strict=True):
        assert theirs.points == pytest.approx(ours.points, abs=1e-4)
        assert theirs.topology.kind == ours.topology.kind
        assert np.array_equal(theirs.topology.faces, ours.topology.faces)


def test_modes_of_equal_variance_are_not_mixed(tmp_path):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(900, 3)))[0]
    model = Model(LinearModel(ellipsoid(1, 2, 3), basis, np.ones(3)))
    exchange.write_statismo(model, tmp_path / "a.h5")
    back = exchange.read_statismo(tmp_path / "a.h5")
    assert back.shape_model.basis == pytest.approx(basis, abs=1e-6)


def test_scalismos_model_keeps_its_covariance_and_layout(data, path):
    source = data / "formats/scalismo-model.h5"
    linear = exchange.read_statismo(source).shape_model
    with h5py.File(source) as theirs, h5py.File(path) as ours:
        modes = theirs["model/pcaBasis"][()] * np.sqrt(theirs["model/pcaVariance"][()])
        assert linear.mean.points.ravel() == pytest.approx(theirs["model/mean"][()])
        for group in ("model", "representer", "version"):
            layouts = [{k: (v.dtype, v.ndim) for k, v in f[group].items()} for f in (ours, theirs)]
            assert layouts[0] == layouts[1]
        for name, value in ours["representer"].attrs.items():
            assert value == theirs["representer"].attrs[name]
    expected = modes[::20] @ modes[::20].T
    assert np.allclose(
        linear.modes[::20] @ linear.modes[::20].T, expected, atol=1e-4 * expected.max()
    )
    assert linear.basis.T @ linear.basis == pytest.approx(np.eye(len(linear.variances)), abs=1e-4)


def test_without_a_version_the_basis_is_scaled_and_inward_faces_are_turned(path):
    before = exchange.read_statismo(path).shape_model
    with h5py.File(path, "r+") as file:
        del file["version"]
        file["model/pcaBasis"][...] = before.modes
        file["representer/cells"][...] = file["representer/cells"][()][::-1]
    after = exchange.read_statismo(path).shape_model
    assert after.variances == pytest.approx(before.variances, rel=1e-4)
    assert after.mean.volume == pytest.approx(before.mean.volume)


def external_link(file, other):
    del file["model"]
    file["model"] = h5py.ExternalLink(str(other), "/model")


def soft_link(file, other):
    del file["model/mean"]
    file["door"], file["model/mean"] = h5py.ExternalLink(str(other), "/"), h5py.SoftLink("/door/x")


def external_storage(file, other):
    del file["model/mean"]
    file.create_dataset("model/mean", (150,), "f4", external=[(str(other), 0, 600)])


def virtual(file, other):
    del file["model/mean"]
    layout = h5py.VirtualLayout((150,), "f4")
    layout[:] = h5py.VirtualSource(str(other), "model/mean", (150,))
    file.create_virtual_dataset("model/mean", layout)


def replaced(name, **options):
    def change(file, other):
        del file[name]
        if options:
            file.create_dataset(name, **options)

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (external_link, "is a link"),
        (soft_link, "is a link"),
        (external_storage, "in other files"),
        (virtual, "in other files"),
        (replaced("model/mean", shape=(3 * 10**9,), dtype="f4"), "landmarks is past the limit"),
        (replaced("model/pcaBasis", shape=(10**6, 10**6), dtype="f4"), "past the limit"),
        (replaced("model/pcaBasis", shape=(150, 4), dtype="f4"), "is missing"),
        (replaced("model/pcaBasis", shape=(150, 4), dtype="f4", chunks=(9, 4)), "is missing"),
        (replaced("model/mean", data=np.ones(150), compression="lzf"), "other than gzip"),
        (replaced("model/mean", data=np.full(150, np.nan)), "not numbers"),
        (replaced("model/mean", data="text"), "does not hold numbers"),
        (replaced("model/pcaVariance", data=np.ones(3)), "differ in size"),
        (replaced("model/pcaVariance", data=-np.ones(4)), "negative"),
        (replaced("representer/cells", data=[[0], [1], [50]]), "not there"),
        (replaced("representer/cells", data=np.zeros((4, 9), int)), "not triangles"),
        (replaced("representer/cells"), "no representer/cells"),
    ],
)
def test_bad_files_are_refused_by_name(path, change, message):
    (other := path.with_name("other.h5")).write_bytes(path.read_bytes())
    with h5py.File(path, "r+") as file:
        change(file, other)
    with pytest.raises(InputError, match=rf"model\.h5: .*{message}"):
        exchange.read_statismo(path)


def test_gzip_is_read(path):
    with h5py.File(path, "r+") as file:
        mean = file["model/mean"][()]
        replaced("model/mean", data=mean, compression="gzip", shuffle=True)(file, None)
    assert exchange.read_statismo(path).shape_model.mean.points.ravel() == pytest.approx(mean)


@pytest.mark.parametrize(("size", "message"), [(5, "not an HDF5"), (3000, "truncated")])
def test_truncated_files(path, size, message):
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match=message):
        exchange.read_statismo(path)


def as_json(path):
    """In the HDF5/JSON layout, in which Scalismo saves from 0.92."""
    document = {"apiVersion": "1.0.0", "root": "id/", "groups": {}, "datasets": {}}

    def add(node):
        if isinstance(node, h5py.Group):
            links = [{"class": "H5L_TYPE_HARD", "title": k, "id": add(v)} for k, v in node.items()]
            document["groups"][f"id{node.name}"] = {"links": links}
        else:
            kind = {"f": "H5T_FLOAT", "i": "H5T_INTEGER"}.get(node.dtype.kind, "H5T_STRING")
            value = "text" if kind == "H5T_STRING" else node[()].tolist()
            document["datasets"][f"id{node.name}"] = {"type": {"class": kind}, "value": value}
        return f"id{node.name}"

    with h5py.File(path) as file:
        add(file)
    return json.dumps(document)


def test_scalismos_json_is_the_same_model(path, tmp_path):
    source, text = tmp_path / "model.h5.json", as_json(path)
    source.write_text(text)
    assert not run("import", source, "-o", tmp_path / "a.asm")
    ours, theirs = (
        Model.load(tmp_path / "a.asm").shape_model,
        exchange.read_statismo(path).shape_model,
    )
    assert ours.modes == pytest.approx(theirs.modes, abs=1e-5)
    assert np.array_equal(ours.mean.topology.faces, theirs.mean.topology.faces)
    for broken in (text[:-99], "[]", "{}", text.replace("pcaBasis", "other")):
        source.write_text(broken)
        with pytest.raises(InputError, match=source.name):
            exchange.read_statismo(source)
