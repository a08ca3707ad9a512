from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from asmfw import Case, InputError, Volume, serial_map, train
from asmfw.model.cases import TrainingCase
from asmfw_datasets.tubes import straight_tube
from asmfw_plugins.correspondence.slice_landmarks import SliceLandmarks
from tests.geometry.tubes.known import circle, radii, rings_of

X, Y = np.indices((64, 48)) - np.array([32, 24])[:, None, None]


def disc(radius, x=0, y=0):
    return (np.hypot(X - x - 0.1, Y - y - 0.2) < radius)[..., None]


def pipe():
    """Radius 8, on slices 4 to 28 of 33. Slice k is at z = 2 k."""
    voxels = np.zeros((64, 48, 33), bool)
    voxels[..., 4:29] = disc(8)
    return voxels


def placed(voxels):
    return Volume.from_array(voxels, spacing=(1, 1, 2), origin=(-32, -24, 0))


def landmarks(label, **columns):
    case = label if isinstance(label, Case) else Case(id="t1", label=placed(label), **columns)
    return SliceLandmarks().extend({}, [TrainingCase(case)], serial_map)[0]


def ends(*slices):
    return [circle(8, (0, 0, 2 * k)) for k in slices]


def test_a_cylinder_gets_thirty_rings_of_fifty_from_the_posterior_point():
    expected = [circle(8, (0.1, 0.2, z), 50) for z in np.linspace(8, 56, 30)]
    assert rings_of(landmarks(pipe())) == pytest.approx(np.array(expected), abs=0.4)


@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 0), (1, 0, 2)])
@pytest.mark.parametrize("flips", [(1, 1, -1), (-1, 1, 1)])
def test_the_order_and_sense_of_the_array_axes_change_nothing(order, flips):
    label = straight_tube(bulge=4, tilt=20, azimuth=30).label
    first = np.where(np.array(flips) < 0, np.array(label.grid.shape) - 1, 0)
    stored = Volume.from_array(
        label.array[tuple(slice(None, None, flip) for flip in flips)].transpose(order),
        spacing=label.spacing[list(order)],
        origin=label.grid.to_world(first),
        direction=np.diag(flips)[:, order],
    )
    found, expected = (landmarks(Case(id="t1", label=it)) for it in (stored, label))
    assert found.points == pytest.approx(expected.points, abs=1e-6)


def test_rings_lie_in_oblique_and_sheared_slices():
    affine = np.eye(4)
    shear = np.array([[1, 0, 0], [0, 1, 0.3], [0, 0, 1]])
    affine[:3, :3] = Rotation.from_euler("xy", (20, -15), True).as_matrix() @ shear
    label = placed(pipe()).transformed(affine)
    shape = landmarks(Case(id="t1", label=label))
    slices = label.grid.to_index(rings_of(shape))[..., 2]
    assert slices == pytest.approx(np.repeat(np.linspace(4, 28, 30)[:, None], 50, 1))
    assert np.array_equal(shape.mask(label.grid).array, label.array)


@pytest.mark.parametrize("every", [2, 3, 6])
def test_contours_on_some_slices_give_the_whole_sac(every):
    case = straight_tube(radius=5, bulge=14, length=48, tilt=15)
    sparse = case.label.array * (np.arange(case.label.grid.shape[2]) % every == 2 % every)
    shape = landmarks(Case(id="t1", label=Volume(sparse, case.label.grid)))
    assert shape.volume == pytest.approx(landmarks(case).volume, rel=0.03)


def test_a_narrow_neck_drawn_apart_from_its_sac_is_no_island():
    voxels = np.zeros_like(pipe())
    voxels[..., [4, 28]], voxels[..., [16]] = disc(5), disc(20)
    voxels[2:6, 2:6, 10] = True
    assert radii(landmarks(voxels))[[0, 14, -1]].mean(1) == pytest.approx([5, 20, 5], abs=0.3)


def test_what_the_outlines_leave_out_or_fill_is_said():
    def cleaning(voxels):
        return SliceLandmarks().cleaning(TrainingCase(Case(id="t1", label=placed(voxels))))

    voxels = pipe()
    assert cleaning(voxels) == []
    voxels[2:4, 2:4, 10:12] = True
    voxels[40:43, 24, 20] = voxels[42, 24, 21] = True  # A spur, which is an island on slice 21.
    voxels[31:33, 24, 15] = False
    assert cleaning(voxels) == [
        "removed separate pieces of 0.018 ml on 3 slice(s)",
        "filled holes of 0.004 ml on 1 slice(s)",
    ]


def test_the_model_records_what_was_left_out():
    stray = pipe()
    stray[2:4, 2:4, 10] = True
    cases = [Case(f"t{n}", label=placed(it)) for n, it in enumerate([pipe() | disc(9), stray])]
    notes = [case.cleaning for case in train(cases, "debruijne").training]
    assert notes == [(), ("removed separate pieces of 0.008 ml on 1 slice(s)",)]


def test_islands_and_cavities_are_not_branches_or_gaps():
    voxels = pipe()
    voxels[2:6, 2:6, 10:16] = voxels[30:34, 22:26, 31] = voxels[50, 40, 0] = True
    voxels[29:35, 21:27, 8:20] = False
    voxels[31:33, 23:25, 12] = True
    assert landmarks(voxels).points == pytest.approx(landmarks(pipe()).points)


def forked():
    voxels = pipe()
    for k in range(4, 12):
        voxels[..., [k]] = disc(5, x=2 * (12 - k)) | disc(5, x=-2 * (12 - k))
    return voxels


def test_a_label_is_clipped_to_the_end_contours():
    shape = landmarks(forked(), contours=ends(12, 26))
    assert rings_of(shape)[[0, -1], 0, 2] == pytest.approx([24, 52])
    assert radii(shape) == pytest.approx(8, abs=0.3)


def test_the_seed_picks_one_of_two_tubes():
    voxels = pipe() | (np.roll(pipe(), 20, axis=0) & disc(6, x=20))
    assert landmarks(voxels, seed=(19, 0, 30)).centroid == pytest.approx([20, 0, 32], abs=0.4)
    with pytest.raises(InputError, match="two outlines on slice 4 "):
        landmarks(voxels)


def test_a_fork_is_refused_by_case_and_slice():
    with pytest.raises(InputError, match=r"^case t1: .*slice 4 \(z = 8.0 mm\).*branches"):
        landmarks(forked())


def test_a_thin_side_branch_is_refused():
    voxels = pipe()
    for k in range(14, 22):
        voxels[..., [k]] |= disc(2.5, x=7 + 2 * (k - 14))
    with pytest.raises(InputError, match=r"slice 1[67] .*branches"):
        landmarks(voxels)


@pytest.mark.parametrize("empty", [slice(15, 16), slice(8, 24), slice(27, 28)])
def test_a_gap_is_refused_by_case_and_slice(empty):
    voxels = pipe()
    voxels[..., empty] = False
    with pytest.raises(InputError, match=rf"^case t1: .*gap .*slice {empty.start} "):
        landmarks(voxels)


@pytest.mark.parametrize(
    ("drawn", "contours", "message"),
    [
        (slice(4, 20), ends(4, 28), "gap of 8 .*slice 20 "),
        (slice(4, 9), ends(15, 28), "empty between slice 15 .* slice 28 "),
        (slice(4, 29), ends(28), "only one contour, on slice 28 "),
        (slice(9, 10), None, "only on slice 9 "),
    ],
)
def test_labels_that_do_not_span_two_ends_are_refused(drawn, contours, message):
    voxels = np.zeros_like(pipe())
    voxels[..., drawn] = disc(8)
    with pytest.raises(InputError, match=f"^case t1: .*{message}"):
        landmarks(voxels, contours=contours)


def test_a_mirrored_row_has_the_same_landmark_order():
    case = straight_tube(tilt=20)
    expected = landmarks(straight_tube(tilt=20, azimuth=180))
    assert landmarks(replace(case, mirror=True)).points == pytest.approx(expected.points, abs=1e-6)


@pytest.mark.parametrize("tilt", [0, 15, 30, 45])
@pytest.mark.parametrize("bulge", [0, 12])
def test_the_diameter_of_a_tilted_tube_is_right_to_a_millimetre(tilt, bulge):
    shape = landmarks(straight_tube(radius=9, bulge=bulge, length=80, tilt=tilt, azimuth=25))
    measures = shape.topology.measures(shape.points)
    assert measures["max_diameter_mm"] == pytest.approx(2 * (9 + bulge), abs=1)
    assert not bulge or abs(measures["max_diameter_z"]) < 4
