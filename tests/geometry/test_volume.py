import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from asmfw import Grid, InputError, Prompt, Volume, sample_frames
from tests.solids import reordered, voxel_centres

seeds = st.integers(0, 10_000)


def random_volume(seed, shape=(9, 12, 7)):
    rng = np.random.default_rng(seed)
    direction = Rotation.random(random_state=seed).as_matrix() * rng.choice([-1, 1], 3)
    spacing, origin = rng.uniform(0.5, 3, 3), rng.normal(0, 300, 3)
    return Volume.from_array(
        rng.normal(size=shape), spacing=spacing, origin=origin, direction=direction
    )


@given(seeds, st.tuples(*[st.integers(1, 6)] * 3))
def test_sampling_agrees_with_scipy_also_beyond_the_edge(seed, shape):
    volume = random_volume(seed, shape)
    indices = np.random.default_rng(seed).uniform(-3, 8, (50, 3))
    expected = ndimage.map_coordinates(volume.array, indices.T, order=1, mode="nearest")
    assert volume.sample(volume.grid.to_world(indices)) == pytest.approx(expected, abs=1e-4)


def test_frames_sample_a_ramp_exactly():
    grid = Grid.around(np.zeros((1, 3)), 1.5, margin=12)
    ramp = Volume(voxel_centres(grid) @ (1.0, 2.0, 3.0), grid)
    axes = np.array([[[0, 0, 1.0], [1.0, 0, 0]]])
    values = sample_frames(ramp, np.array([[1.0, 1, 1]]), axes, np.array([[0, 0], [2, 0], [1, -4]]))
    assert values[0] == pytest.approx([6, 12, 5], abs=1e-4)


def test_a_nan_position_reads_inside_the_array():
    assert np.isfinite(random_volume(0).sample([[np.nan, 0, np.inf]])).all()


def test_smoothing_agrees_with_scipy_away_from_the_edge():
    volume = random_volume(3, (80, 30, 30))
    expected = ndimage.gaussian_filter(volume.array, 2.0 / volume.spacing, truncate=3)
    points = voxel_centres(volume.grid)[13:-13, 13:-13, 13:-13]
    assert volume.smoothed(2.0).sample(points) == pytest.approx(
        expected[13:-13, 13:-13, 13:-13], abs=1e-4
    )


@given(seeds, st.permutations([0, 1, 2]), st.sets(st.integers(0, 2)))
def test_thinning_does_not_depend_on_voxel_order(seed, axes, flips):
    volume = random_volume(seed)
    first, second = (
        it.smoothed(1.5, spacing=2.7) for it in (volume, reordered(volume, axes, tuple(flips)))
    )
    assert second.sample(voxel_centres(first.grid)) == pytest.approx(first.array, abs=1e-3)


@given(seeds)
def test_a_trimmed_mask_goes_back_where_it_was(seed):
    volume = random_volume(seed)
    mask = Volume(volume.array > 2.3, volume.grid)
    assert np.array_equal(mask.trimmed().mask_on(mask.grid).array, mask.array)
    assert np.array_equal(reordered(mask).mask_on(mask.grid).array, mask.array)


def test_a_block_remembers_its_first_slice():
    grid = random_volume(0).grid.crop((slice(2, 8), slice(1, 5), slice(3, 6)))
    assert grid.crop((slice(1, 2),) * 3).first_index == (3, 2, 4)


@pytest.mark.parametrize("spacing", [(1, 0, 1), (1, np.nan, 1)])
def test_a_degenerate_grid_is_refused(spacing):
    with pytest.raises(InputError, match="spacings"):
        Volume.from_array(np.zeros((2, 2, 2)), spacing=spacing)


@pytest.mark.parametrize("seed", [(1, 2), (1, 2, np.inf)])
def test_a_seed_is_three_finite_numbers(seed):
    with pytest.raises(InputError, match="the seed"):
        Prompt(seed=seed)
