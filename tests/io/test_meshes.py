import itertools

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asmfw import InputError, io

BOX = np.array(list(itertools.product([10.0, 12.0], [20.0, 23.0], [30.0, 34.0])))
QUADS = np.array(
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
)
TRIANGLES = np.concatenate([QUADS[:, :3], QUADS[:, [0, 2, 3]]])


def volume(vertices, faces):
    return np.linalg.det(vertices[faces]).sum() / 6


@pytest.mark.parametrize("suffix", [".ply", ".stl", ".vtk"])
def test_a_written_mesh_is_read_back(tmp_path, capfd, suffix):
    path = tmp_path / f"box{suffix}"
    io.write_mesh(path, BOX, TRIANGLES, {"p value": np.arange(8), "shift": BOX})
    vertices, faces = io.read_mesh(path)
    np.testing.assert_array_equal(vertices[faces], BOX[TRIANGLES])
    assert len(vertices) == 8
    if suffix != ".stl":
        np.testing.assert_array_equal(vertices, BOX)
    if suffix == ".ply":
        np.testing.assert_array_equal(meshio.read(path).point_data["p_value"], np.arange(8))
    assert capfd.readouterr() == ("", "")


@given(flipped=st.lists(st.booleans(), min_size=36, max_size=36))
def test_faces_point_out_of_the_solid_however_they_were_wound(tmp_path_factory, flipped):
    cavity = (BOX + BOX.mean(axis=0)) / 2
    faces = np.concatenate([TRIANGLES, TRIANGLES + 8, TRIANGLES + 16])
    faces[flipped] = faces[flipped, ::-1]
    path = tmp_path_factory.mktemp("mesh") / "boxes.ply"
    io.write_mesh(path, np.concatenate([BOX, cavity, BOX + 9]), faces)
    assert volume(*io.read_mesh(path)) == pytest.approx(24 - 3 + 24)


@pytest.mark.parametrize("encoding", ["ASCII", "BINARY"])
@pytest.mark.parametrize("version", ["4.2", "5.1"])
def test_slicers_polydata_in_ras(tmp_path, encoding, version):
    def block(title, values, dtype):
        text = " ".join(map(str, values.ravel())).encode()
        packed = text if encoding == "ASCII" else values.astype(dtype).tobytes()
        return f"{title}\n".encode() + packed + b"\n"

    def cells(name, corners):
        if version == "4.2":
            return block(f"{name} 3 15", np.insert(corners, 0, 4, axis=1), ">i4")
        offsets = block(f"{name} 4 12\nOFFSETS vtktypeint64", np.arange(4) * 4, ">i8")
        return offsets + block("CONNECTIVITY vtktypeint64", corners, ">i8")

    start = f"# vtk DataFile Version {version}\n3D Slicer output. SPACE=RAS\n{encoding}\n"
    (tmp_path / "box.vtk").write_bytes(
        block(f"{start}DATASET POLYDATA\nPOINTS 8 float", BOX * [-1, -1, 1], ">f4")
        + b"METADATA\nINFORMATION 0\n\n"
        + cells("POLYGONS", QUADS[:3])
        + cells("TRIANGLE_STRIPS", QUADS[3:, [0, 1, 3, 2]])
        + block("POINT_DATA 8\nNORMALS Normals float", BOX, ">f4")
    )
    vertices, faces = io.read_mesh(tmp_path / "box.vtk")
    np.testing.assert_array_equal(vertices, BOX)
    assert volume(vertices, faces) == pytest.approx(24)


@pytest.mark.parametrize("suffix", [".ply", ".stl", ".vtk", ".obj"])
def test_a_truncated_mesh_is_refused(tmp_path, suffix):
    path = tmp_path / f"box{suffix}"
    meshio.write_points_cells(path, BOX, [("triangle", TRIANGLES.astype("int32"))])
    assert volume(*io.read_mesh(path)) == pytest.approx(24)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 40, 11):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            io.read_mesh(path)


def test_an_open_mesh_is_refused(tmp_path):
    io.write_mesh(tmp_path / "box.ply", BOX, TRIANGLES[1:])
    with pytest.raises(InputError, match="open along 3 edges"):
        io.read_label(tmp_path / "box.ply")


def test_a_mesh_is_a_label(tmp_path):
    io.write_mesh(tmp_path / "box.stl", BOX, TRIANGLES)
    mask = io.read_label(tmp_path / "box.stl")
    assert mask.array.sum() * mask.grid.voxel_volume == pytest.approx(24, rel=0.02)
    np.testing.assert_allclose(mask.grid.corners, BOX, atol=0.03)


def test_vtk_files_are_polydata_with_their_point_data(tmp_path):
    io.write_mesh(tmp_path / "box.vtk", BOX, TRIANGLES, {"p value": np.arange(8), "shift": BOX})
    content = (tmp_path / "box.vtk").read_bytes()
    assert content.split(b"\n")[1:4] == [b"asmfw SPACE=LPS", b"BINARY", b"DATASET POLYDATA"]
    values = content.partition(b"POINT_DATA 8\nFIELD FieldData 2\np_value 1 8 double\n")[2]
    np.testing.assert_array_equal(np.frombuffer(values, ">f8", 8), np.arange(8))


@pytest.mark.parametrize("corner", ["{}//{}", "{}/{}", "{0}/{1}/{1}"])
@pytest.mark.parametrize("first", [1, -8])
def test_obj_with_normals_textures_and_colours(tmp_path, corner, first):
    lines = ["mtllib box.mtl", *(f"v {x} {y} {z} 1 0 0 # red" for x, y, z in BOX)]
    lines += ["vn 0 0 1", "vt 0.5 0.5"] * 6 + ["g box", "usemtl bone"]
    for number, quad in enumerate(QUADS + first, start=1):
        lines.append("f " + " ".join(corner.format(it, number) for it in quad))
    (tmp_path / "box.obj").write_text("\r\n".join(lines))
    vertices, faces = io.read_mesh(tmp_path / "box.obj")
    np.testing.assert_array_equal(vertices, BOX)
    assert volume(vertices, faces) == pytest.approx(24)


@pytest.mark.parametrize(
    "extra",
    [
        TRIANGLES[:1],
        TRIANGLES[:2, ::-1],
        TRIANGLES[:, ::-1],
        [[0, 0, 1], [2, 2, 2]],
        [[0, 8, 1]],
        [[0, 1, 9], [1, 0, 9]],
    ],
    ids=["repeated", "turned", "double-sided", "collapsed", "flat", "fin"],
)
def test_faces_that_bound_nothing_are_dropped(tmp_path, extra):
    points = np.r_[BOX, [BOX[:2].mean(axis=0), [0, 0, 0]]]
    io.write_mesh(tmp_path / "box.ply", points, np.r_[TRIANGLES, extra])
    vertices, faces = io.read_mesh(tmp_path / "box.ply")
    assert (len(vertices), len(faces), volume(vertices, faces)) == (8, 12, pytest.approx(24))
