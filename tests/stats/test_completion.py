import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from asmfw import InputError, Model, stats
from asmfw_datasets.known_correspondence import phantom
from tests.stats.models import model_of, organs, tube


@pytest.fixture(scope="module")
def model():
    return model_of(organs(30, 300))


@pytest.fixture(scope="module")
def truth():
    return phantom(100).shape(300)


def upper(shape):
    return np.flatnonzero(shape.points[:, 2] > shape.centroid[2] - 10)


def test_numbered_points_may_have_any_pose(model, truth):
    turned = truth.with_points(
        Rotation.from_rotvec([2, 1, 0]).apply(truth.points.copy()) * 1.2 + 500
    )
    seen = upper(truth)[::4]
    whole = stats.complete(model, turned.points[seen], landmarks=seen, noise=0.05)
    assert np.linalg.norm(whole.mean.points - turned.points, axis=1).mean() < 0.25


def test_points_anywhere_on_a_part_give_the_rest(model, truth):
    other_mesh = phantom(100).shape(700)
    whole = stats.complete(model, other_mesh.points[upper(other_mesh)][::3], noise=0.3)
    best_placed_mean = model.shape_model.truncated(0).fit(truth)
    error = stats.surface_distance(whole.mean, truth)
    assert error < 0.5 * stats.surface_distance(best_placed_mean, truth)
    spread = np.linalg.norm(whole.modes.reshape(300, -1), axis=1)
    assert spread[upper(truth)].mean() < np.delete(spread, upper(truth)).mean()


def test_uncertainty_is_calibrated(model):
    rng, errors = np.random.default_rng(0), []
    for shape in stats.sample(model, 40):
        seen = rng.choice(300, 8, replace=False)
        whole = stats.complete(model, shape.points[seen] + rng.normal(0, 1, (8, 3)), landmarks=seen)
        errors.append(np.sum((whole.mean.points - shape.points) ** 2) / whole.variances.sum())
    assert np.mean(errors) == pytest.approx(1, abs=0.25)


def test_the_mirrored_side_comes_back_on_that_side(model, truth):
    other, seen = truth.mirrored(), np.arange(0, 300, 7)
    imported = Model(model.shape_model)
    whole = stats.complete(imported, other.points[seen], landmarks=seen, noise=0.05, mirror=True)
    assert whole.mean.points == pytest.approx(other.points, abs=0.3)
    assert whole.mean.volume == pytest.approx(truth.volume, rel=0.01)


@pytest.mark.parametrize("numbered", [True, False])
def test_a_tube_from_three_rings(numbered):
    model, truth = model_of([tube(seed) for seed in range(15)]), tube(50, sac=0.1)
    seen = np.arange(128).reshape(8, 16)[[0, 3, 7]].ravel()
    whole = stats.complete(
        model, truth.points[seen], landmarks=seen if numbered else None, noise=0.1
    )
    assert stats.surface_distance(whole.mean, truth) < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": np.eye(3)[:2]}, "three or more"),
        ({"landmarks": [0, 1, 300]}, "from 0 to 299"),
        ({"landmarks": [0, 1]}, "each of the 3"),
        ({"noise": 0}, "above zero"),
    ],
)
def test_bad_input(model, options, message):
    with pytest.raises(InputError, match=message):
        stats.complete(model, **{"points": np.eye(3)} | options)
