import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from asmfw import IGNORED
from asmfw_plugins.segmenter import _kernels
from asmfw_plugins.segmenter._descent import _orthogonalised
from asmfw_plugins.segmenter._network import fold, softmax, unfold
from asmfw_plugins.segmenter._pose import angle_to, fitted_pose, turn

SEEDS = st.integers(0, 10**6)
SAME = np.eye(4, dtype=np.float32)[:3]


@given(SEEDS)
def test_greys_are_scipys_and_nan_outside(seed):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(-999, 999, (4, 5, 6), np.int16)
    points = rng.uniform(-1.5, 6, (3, 200)).astype(np.float32)
    expected = ndimage.map_coordinates(voxels.astype(float), points, order=1, mode="nearest")
    beyond = np.abs(points.T - [1.5, 2, 2.5]) - [2, 2.5, 3]
    expected[(beyond > 0).any(axis=1)] = np.nan
    clear = (np.abs(beyond) > 0.01).all(axis=1)
    found = _kernels.greys_at(voxels, SAME, points)
    np.testing.assert_allclose(found[clear], expected[clear], atol=0.01)


@given(SEEDS)
def test_a_class_wins_by_its_interpolated_mask(seed):
    rng = np.random.default_rng(seed)
    voxels = rng.integers(0, 3, (4, 5, 6), np.uint8)
    points = rng.uniform(0, 3, (3, 200)).astype(np.float32)
    shares = np.array(
        [ndimage.map_coordinates(1.0 * (voxels == n), points, order=1) for n in range(3)]
    )
    won = shares[_kernels.classes_at(voxels, SAME, points), range(200)]
    np.testing.assert_allclose(won, shares.max(axis=0), atol=1e-5)


@given(SEEDS)
def test_a_finer_lattice_gets_the_likeliest_class(seed):
    chances = np.random.default_rng(seed).dirichlet([1, 1], (4, 4, 4)).astype(np.float32)
    classes = chances.argmax(axis=-1).astype(np.uint8)
    found = _kernels.likeliest_on(chances, classes, SAME / 3, (10, 10, 10))
    share = ndimage.map_coordinates(chances[..., 1], np.indices(found.shape) / 3, order=1)
    clear = np.abs(share - 0.5) > 1e-4
    np.testing.assert_array_equal(found[clear], (share > 0.5)[clear])


@given(SEEDS)
def test_the_loss_gradient_is_autograds(seed):
    rng = np.random.default_rng(seed)
    logits = torch.tensor(rng.normal(0, 2, (2, 60, 4)), requires_grad=True)
    labelled = np.float32([[1, 1, 1, 1], [1, 1, 0, 1]])
    truth = np.uint8([rng.choice([0, 1, 2, 3, IGNORED], 60), rng.choice([0, 1, 3, IGNORED], 60)])
    known, covered = torch.tensor(truth != IGNORED), torch.tensor(labelled)[:, None]

    chances = logits.softmax(-1)
    merged = chances * covered
    merged[..., 0] += (chances * (1 - covered)).sum(-1)
    merged, hot = merged[known], torch.eye(4)[torch.tensor(truth).long()[known]]
    dice = 2 * (merged * hot).sum(0) / (merged.sum(0) + hot.sum(0) + 1e-4 * len(hot))
    (-(merged * hot).sum(1).log().mean() - dice[1:][hot.sum(0)[1:] > 0].mean()).backward()

    gradient = softmax(logits.detach()).numpy()
    _kernels.loss_gradient(gradient, truth, labelled)
    np.testing.assert_allclose(gradient, logits.grad, atol=1e-6)


def test_folding_is_pixel_unshuffle_and_can_be_undone():
    voxels, stride = torch.rand(2, 1, 6, 8, 1), np.array([1, 2, 2])
    expected = torch.nn.functional.pixel_unshuffle(voxels[..., 0], 2).movedim(1, -1)
    assert torch.equal(fold(voxels, stride)[:, 0], expected)
    voxels, stride = torch.rand(2, 4, 6, 8, 3), np.array([2, 1, 2])
    assert torch.equal(unfold(fold(voxels, stride), stride), voxels)


def test_an_update_keeps_its_singular_vectors_and_loses_their_scale():
    matrix = torch.tensor(np.random.default_rng(0).normal(size=(8, 40)) * np.c_[1:9]).float()
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    scales = left.T @ _orthogonalised(matrix) @ right.T
    np.testing.assert_allclose(scales, np.diag(scales.diag()), atol=1e-3)
    assert scales.diag() == pytest.approx(1, abs=0.35)


@given(st.floats(-3, 3), SEEDS)
def test_the_pose_is_found_whatever_is_missing(angle, seed):
    rng = np.random.default_rng(seed)
    layout, shift, weights = rng.normal(0, 30, (5, 3)), rng.normal(0, 99, 3), np.r_[0, 1:5] / 10
    centroids = layout @ turn(angle).T + shift
    centroids[0] = 0
    assert angle_to(layout, centroids, weights) == pytest.approx(angle, abs=1e-9)
    pose = fitted_pose(np.eye(3), layout, centroids, weights, turns=True)
    np.testing.assert_allclose(pose.to_model(centroids)[1:], layout[1:], atol=1e-8)
