import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import euler_number

from asmfw import Cohort, Grid, InputError, Volume, isosurface, pieces_of, smooth_field
from asmfw.geometry.meshing.cleaning import clean, select_parts
from asmfw.geometry.meshing.handles_kernel import depth_of, spread

X, Y, Z = np.indices((61, 61, 45)) - np.array([30, 30, 22])[:, None, None, None]
BALL = X**2 + Y**2 + Z**2 < 15**2


def volume(voxels):
    return Volume.from_array(voxels, spacing=(1, 1, 1))


def torus(radius, thickness, x=0):
    return np.hypot(np.hypot(X - x, Y) - radius, Z) < thickness


def topology(mask):
    """The smooth surface's pieces and handles."""
    pieces, euler = pieces_of(isosurface(smooth_field(mask)))
    return pieces.max() + 1, pieces.max() + 1 - euler


def cleaned(voxels, **options):
    mask, notes = clean(volume(voxels), **options)
    return mask.mask_on(volume(voxels).grid).array, notes


def test_a_clean_label_is_left_alone():
    mask, notes = cleaned(BALL)
    assert np.array_equal(mask, BALL) and notes == []


def test_islands_and_cavities_go_and_are_said():
    voxels = BALL.copy()
    voxels[29:31, 29:31, 21:23], voxels[1, 1, 1:3] = False, True
    mask, notes = cleaned(voxels)
    assert np.array_equal(mask, BALL)
    assert notes == ["removed stray islands of 0.002 ml", "filled cavities of 0.008 ml"]


def test_a_tunnel_gets_one_thin_plug():
    tunnel = np.hypot(X, Y) < 2.1
    assert topology(volume(BALL & ~tunnel)) == (1, 1)
    mask, notes = cleaned(BALL & ~tunnel)
    changed = mask != BALL & ~tunnel
    assert topology(volume(mask)) == (1, 0)
    assert 0 < changed.sum() <= 3 * 13 and tunnel[changed].all()
    assert notes == [f"closed small handles by changing {changed.sum() / 1000:.3g} ml"]


def test_a_thin_bridge_is_cut_however_wide_its_hole():
    voxels = BALL | torus(10, 1.6, x=17)
    assert topology(volume(voxels)) == (1, 1)
    mask, _ = cleaned(voxels)
    assert topology(volume(mask)) == (1, 0)
    assert not (mask & ~voxels).any() and (voxels & ~mask).sum() < 40


@pytest.mark.parametrize("ring", [torus(20, 6), torus(22, 1.6), torus(13, 8)])
def test_a_ring_keeps_its_hole(ring):
    mask, notes = cleaned(ring)
    assert np.array_equal(mask, ring) and notes == []


def test_a_ring_loses_only_its_small_handle():
    voxels = torus(19, 9) & (np.hypot(X - 19, Y) > 1.5)
    assert topology(volume(voxels)) == (1, 2)
    mask, _ = cleaned(voxels)
    assert topology(volume(mask)) == (1, 1) and (mask != voxels).sum() < 40


@pytest.mark.parametrize("top", [30, 8], ids=["shell", "cup"])
@pytest.mark.parametrize("pierced", [False, True])
def test_a_hollow_label_keeps_its_volume(top, pierced):
    wall = (np.abs(np.sqrt(X**2 + Y**2 + Z**2) - 18) < 2) & (top > Z)
    voxels = wall & (np.hypot(Y, Z) > 1.5) if pierced else wall
    mask, _ = cleaned(voxels)
    assert (mask != voxels).sum() < 0.02 * voxels.sum()


def test_a_piece_too_large_to_lose_is_joined_or_refused():
    near, far = ((X - x) ** 2 + Y**2 + Z**2 < 7**2 for x in (23, -23))
    mask, _ = cleaned(BALL | near)
    assert mask[BALL | near].all() and topology(volume(mask)) == (1, 0)
    with pytest.raises(InputError, match="9% of the label lies apart"):
        clean(volume(np.concatenate([BALL, far])))


def test_each_part_is_cleaned_and_stays_apart():
    pierced = BALL & (np.hypot(X, Y) > 2.1)
    mask, _ = clean(volume(np.concatenate([pierced, pierced])), parts=2)
    assert topology(mask) == (2, 0)


def sponge(seed, level=-0.1):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=X.shape), 1.0)
    return (X**2 + Y**2 + Z**2 < 17**2) & (noise > level)


@given(st.integers(0, 10**6))
def test_any_porous_ball_becomes_a_sphere(seed):
    label = volume(sponge(seed, -0.25)[10:50, 10:50, 18:42])
    mask, _ = clean(label)
    assert topology(mask) == (1, 0)
    assert ndimage.label(~mask.array)[1] == 1


def test_a_sponge_changes_by_a_twentieth_at_most():
    voxels = sponge(0)
    assert 0 < (cleaned(voxels)[0] != voxels).sum() <= 0.05 * voxels.sum()


def test_the_voxel_order_does_not_matter():
    label = Volume.from_array(sponge(0), spacing=(1, 1.2, 2))
    turn = np.array([[0, -1, 0, 60], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    voxels = label.array[::-1].transpose(2, 0, 1)
    other = Volume(voxels, Grid(voxels.shape, label.grid.affine @ turn))
    first, second = (clean(it)[0].mask_on(label.grid).array for it in (label, other))
    assert np.array_equal(first, second)


@given(st.integers(0, 10**6), st.booleans())
def test_a_front_keeps_its_topology(seed, diagonal):
    region = np.pad(np.random.default_rng(seed).random((9, 9, 9)) < 0.7, 1)
    region[4:7, 4:7, 4:7] = True
    start = np.zeros_like(region)
    start[5, 5, 5] = True
    reached = spread(start, depth_of(region, np.ones((3, 3, 3), np.int32)), diagonal)
    connectivity = 3 if diagonal else 1
    assert euler_number(reached, connectivity) == 1
    assert ndimage.label(reached, ndimage.generate_binary_structure(3, connectivity))[1] == 1
    assert reached.sum() > 0.6 * region.sum() and region[reached].all()


def test_two_large_components_need_a_seed_or_parts():
    label = volume(np.concatenate([BALL, BALL]))
    with pytest.raises(InputError, match=r"2 large components.*seed.*parts=2"):
        clean(label)
    structure, _ = select_parts(label, parts=1, seed=np.array([100.0, 30, 22]))
    assert structure.grid.centre == pytest.approx([91, 30, 22])
    with pytest.raises(InputError, match="fewer than 3 separate parts"):
        clean(label, parts=3)


def test_the_most_ragged_real_kidneys_become_spheres(data):
    for case in Cohort.open(data / "abdomen-ct/kidneys.csv"):
        if case.id.startswith("btcv_0008"):
            label = case.read_label()
            assert topology(label) != (1, 0) and topology(clean(label)[0]) == (1, 0)
