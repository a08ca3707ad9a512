import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asmfw import Grid, InputError, Volume, io
from tests.io.scans import OBLIQUE, affine

POINTS = np.array([[1.5, -2.0, 30.0], [4.0, 5.25, -6.0]])


def ring(count=8, z=0.0):
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([20 + 10 * np.cos(angles), 5 + 10 * np.sin(angles), np.full(count, z)])


def markup(points, kind="ClosedCurve", **fields):
    return {"type": kind, "controlPoints": [{"position": list(p)} for p in points], **fields}


def save(folder, *markups):
    (folder / "drawn.mrk.json").write_text(json.dumps({"markups": markups}))
    return folder / "drawn.mrk.json"


def area(polygon):
    return np.linalg.norm(np.cross(polygon, np.roll(polygon, -1, axis=0)).sum(axis=0)) / 2


def test_closed_curves_are_splines_in_lps_millimetres_from_feet_to_head(tmp_path):
    in_microns = ring(z=-7) * [-1000, -1000, 1000]
    units = {"coordinateSystem": "RAS", "coordinateUnits": ["um", "UCUM", "micrometer"]}
    low, high = io.read_contours(save(tmp_path, markup(ring(z=9)), markup(in_microns, **units)))
    np.testing.assert_allclose(low[::10], ring(z=-7), atol=1e-9)
    # The octagon itself comes within 9.24 mm of the centre.
    np.testing.assert_allclose(np.linalg.norm(high - [20, 5, 9], axis=1), 10, atol=0.02)


@pytest.mark.parametrize(
    ("drawn", "complaint"),
    [
        (markup(ring(z=12), "Curve"), "is open"),
        (markup(ring(z=12)[[0, 1, 2, 3, 7, 6, 5, 4]]), "crosses itself"),
        (markup(ring(z=12) + np.outer([1, -1] * 4, [0, 0, 1])), "not planar"),
        (markup(ring(z=12)[:2]), "encloses nothing"),
    ],
)
def test_a_bad_curve_is_named_with_its_slice(tmp_path, drawn, complaint):
    with pytest.raises(InputError, match=f"mrk.json: curve 2 at z = 12.0 mm: it .*{complaint}"):
        io.read_contours(save(tmp_path, markup(ring()), drawn))


@given(st.permutations(range(6)))
def test_points_on_a_circle_cross_unless_they_are_in_order(order):
    polygon = ring(6)[order] @ OBLIQUE
    if set(np.diff(order) % 6) in ({1}, {5}):
        np.testing.assert_array_equal(io.read_contours([*polygon, polygon[0]])[0], polygon)
    else:
        with pytest.raises(InputError, match="crosses itself"):
            io.read_contours([polygon])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_drawn_slices_give_outer_outlines_whichever_axis_is_axial(order):
    voxels = np.zeros((12, 12, 9), "uint8")
    voxels[:6, 2:7, 1], voxels[2, 4, 1] = 3, 0
    voxels[1:4, 1:4, 7] = voxels[7:10, 7:10, 7] = 3
    matrix = affine(np.diag([1.0, 1.0, -1.0]))[:, [*order, 3]]
    turned = voxels.transpose(order)
    outlines = io.read_contours(Volume(turned, Grid(turned.shape, matrix)))
    assert [set(outline[:, 2].round(3)) for outline in outlines] == [{895.6}, {895.6}, {910.6}]
    np.testing.assert_allclose([area(o) / 0.77 for o in outlines], [9, 9, 30], atol=2.5)


def test_slices_drawn_in_another_view_stay_in_it_and_a_mixture_is_refused():
    voxels = np.zeros((12, 12, 12), bool)
    voxels[2:9, 4, 2:9] = True
    (outline,) = io.read_contours(Volume.from_array(voxels, spacing=1))
    assert set(outline[:, 1]) == {4}
    voxels[2:9, 2:9, 5] = True
    with pytest.raises(InputError, match="several views"):
        io.read_contours(Volume.from_array(voxels, spacing=1))


def test_points_not_yet_placed_are_left_out(tmp_path):
    drawn = markup(POINTS * [-1, -1, 1], "Fiducial", coordinateSystem="RAS")
    drawn["controlPoints"].append({"position": "", "positionStatus": "undefined"})
    np.testing.assert_array_equal(io.read_points(save(tmp_path, drawn)), POINTS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "x,y,z\n1.5,-2,30\n4,5.25,-6\n"),
        ("a.csv", "1.5,-2,30\n4,5.25,-6\n"),
        ("a.csv", "1,5;-2;30\n4;5,25;-6\n"),
        ("a.csv", "\ufeffCorrections\r\nZ (mm);X (mm);Y (mm)\r\n30;1,5;-2\r\n;;\r\n-6;4;5,25"),
        ("a.csv", "label,r,a,s,defined\nF-1,-1.5,2,30,1\nF-2,-4,-5.25,-6,1\n"),
        ("a.fcsv", "# CoordinateSystem = LPS\nn1,1.5,-2,30,0\nn2,4,5.25,-6,0\n"),
        ("a.fcsv", "# CoordinateSystem = 0\nn1,-1.5,2,30,0\nn2,-4,-5.25,-6,0\n"),
    ],
)
def test_tables_of_points(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    np.testing.assert_array_equal(io.read_points(tmp_path / name), POINTS)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.csv", "x,y,z\n1,2,3\n1,two,3\n", "line 3: 'two' is not a number"),
        ("a.csv", "x,y,z\n1,5,2,5,3,5\n", "line 2 has more cells"),
        ("a.csv", "i,j,k\n1,2,3\n", "no row names the columns"),
        ("a.csv", "x,y,z\n", "no points"),
        ("a.fcsv", "# CoordinateSystem = 2\nn1,1,2,3\n", "coordinate system '2'"),
        ("a.mrk.json", '{"markups": [{"contr', "truncated"),
        ("a.mrk.json", "[1]", "not Slicer markups"),
        ("a.mrk.json", '{"markups": [{"controlPoints": [{"position": [1, 2]}]}]}', "three finite"),
    ],
)
def test_bad_points_are_refused(tmp_path, name, text, complaint):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{complaint}"):
        io.read_points(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "label,l,p,s,defined\nF-1,1,2,3,1\nF-2,0,0,0,0\nF-3,,,,0\n"),
        ("a.tsv", "label\tr\ta\ts\tDefined\nF-1\t-1\t-2\t3\tTRUE\nF-2\t0\t0\t0\tFALSE\n"),
        (
            "a.fcsv",
            "# CoordinateSystem = LPS\n1,1,2,3,0,0,0,1,1,1,0,F-1,,,2,0\n"
            "2,0,0,0,0,0,0,1,1,1,0,F-2,,,0,0\n",
        ),
    ],
)
def test_points_that_were_never_placed_are_left_out(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert io.read_points(tmp_path / name).tolist() == [[1, 2, 3]]
