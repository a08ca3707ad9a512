import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import procrustes
from scipy.spatial.transform import Rotation
from sklearn.decomposition import PCA

from asmfw import LinearModel, align, similarity, transform
from tests.solids import ellipsoid


def random_pose(seed):
    rng, pose = np.random.default_rng(seed), np.eye(4)
    pose[:3, :3] = Rotation.random(random_state=seed).as_matrix() * rng.uniform(0.5, 2)
    pose[:3, 3] = rng.normal(0, 100, 3)
    return pose


@pytest.fixture(scope="module")
def shapes():
    rng, base = np.random.default_rng(0), ellipsoid((10, 15, 25), landmarks=40)
    return [base.with_points(base.points + rng.normal(0, 1, (40, 3))) for _ in range(9)]


@pytest.fixture(scope="module")
def model(shapes):
    return LinearModel.from_shapes(align(shapes)[0])


@given(st.integers(0, 1000))
def test_a_similarity_is_recovered_despite_ignored_outliers(seed):
    source, pose = np.random.default_rng(seed).normal(size=(12, 3)), random_pose(seed)
    target = transform(pose, source)
    target[0] += 50
    assert similarity(source, target, np.r_[0.0, np.ones(11)]) == pytest.approx(pose, abs=1e-8)


def test_a_similarity_never_reflects():
    source = np.random.default_rng(0).normal(size=(12, 3))
    assert np.linalg.det(similarity(source, source * (-1, 1, 1))) > 0


def test_alignment_matches_scipy_and_ends_in_tangent_space(shapes):
    moved = [shape.transformed(random_pose(n)) for n, shape in enumerate(shapes)]
    aligned, poses = align(moved)
    mean = np.mean([shape.points for shape in aligned], axis=0)
    for shape, pose, original in zip(aligned, poses, moved, strict=True):
        assert transform(pose, shape.points) == pytest.approx(original.points)
        assert np.vdot(shape.points - mean, mean) / np.vdot(mean, mean) == pytest.approx(
            0, abs=1e-6
        )
        cosine = np.vdot(shape.points, mean) / np.linalg.norm(shape.points) / np.linalg.norm(mean)
        assert 1 - cosine**2 == pytest.approx(procrustes(mean, original.points)[2], abs=1e-8)


def test_components_match_scikit_learn(shapes):
    theirs = PCA(0.8).fit([shape.points.ravel() for shape in shapes])
    ours = LinearModel.from_shapes(shapes, variance=0.8)
    assert ours.variances == pytest.approx(theirs.explained_variance_)
    assert np.abs(theirs.components_ @ ours.basis) == pytest.approx(
        np.eye(len(ours.variances)), abs=1e-5
    )


def test_weighted_projection_matches_least_squares(model):
    rng = np.random.default_rng(2)
    change, weights = rng.normal(size=(40, 3)), rng.uniform(0, 1, 40)
    root = np.repeat(np.sqrt(weights), 3)
    design = np.vstack([model.basis * root[:, None], np.diag(0.7 / np.sqrt(model.variances))])
    expected = np.linalg.lstsq(design, np.r_[root * change.ravel(), np.zeros(8)])[0]
    assert model.project(model.mean.points + change, weights, noise=0.7) == pytest.approx(
        expected, abs=1e-3
    )


def test_projection_is_limited_and_survives_zero_weights(model):
    far = model.instance(10 * np.sqrt(model.variances)).points
    assert model.project(far, limit=3) == pytest.approx(3 * np.sqrt(model.variances))
    assert model.project(far, np.zeros(40)) == pytest.approx(np.zeros(8))


@given(st.integers(0, 1000))
def test_a_posed_instance_is_fitted_exactly(model, seed):
    shape = model.sample(np.random.default_rng(seed)).transformed(random_pose(seed))
    assert model.fit(shape).points == pytest.approx(shape.points, abs=0.01)


def test_the_posterior_is_the_conditional_gaussian(model):
    covariance = model.modes.astype(float) @ model.modes.T
    seen, change = np.r_[9:12, 60:63], np.array([[1.0, 0, -1], [0.5, 2, 0]])
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)] + 0.25 * np.eye(6))
    posterior = model.posterior(np.array([3, 20]), model.mean.points[[3, 20]] + change, noise=0.5)
    assert (posterior.mean.points - model.mean.points).ravel() == pytest.approx(
        gain @ change.ravel(), abs=1e-4
    )
    assert posterior.modes @ posterior.modes.T == pytest.approx(
        covariance - gain @ covariance[seen], abs=1e-4
    )


def test_identical_shapes_give_no_modes_and_still_fit(shapes):
    model = LinearModel.from_shapes([shapes[0]] * 3)
    target = shapes[0].transformed(random_pose(1))
    assert len(model.variances) == 0
    assert model.fit(target, np.ones(40)).points == pytest.approx(target.points)
