import numpy as np
import pytest

from asmfw import InputError, LinearModel, Model, stats
from asmfw.geometry.probes import spread_points
from asmfw.stats.distances import probe_distances
from asmfw.stats.training import mean_and_interval
from tests.stats.models import ellipsoid, model_of, organs, tube


def test_concentric_spheres_are_their_radii_apart():
    inner, outer = ellipsoid(10, 10, 10, landmarks=900), ellipsoid(12, 12, 12, landmarks=700)
    assert stats.surface_distance(inner, outer) == pytest.approx(2, abs=0.03)


def test_several_shapes_are_each_probed_both_ways():
    balls = [ellipsoid(r, r, r, landmarks=900) for r in (11, 13, 7)]
    distances = probe_distances(balls, ellipsoid(10, 10, 10, landmarks=700), 50)
    assert distances == pytest.approx(np.outer([1, 3, 3], np.ones(100)), abs=0.08)


def test_sliding_landmarks_is_no_distance():
    ball = ellipsoid(10, 10, 10, landmarks=900)
    assert stats.surface_distance(ball, ball.with_points(ball.points[:, [1, 2, 0]])) < 0.03


def test_probes_follow_area_and_not_landmarks():
    ball = ellipsoid(1, 1, 1, landmarks=900)
    crowded = ball.points + np.array([0, 0, 0.7])
    crowded /= np.linalg.norm(crowded, axis=1, keepdims=True)
    assert crowded[:, 2].mean() > 0.4
    assert np.abs(spread_points(ball.with_points(crowded), 1000).mean(axis=0)).max() < 0.03


def test_compactness_is_the_share_of_variance():
    linear = LinearModel(ellipsoid(1, 1, 1), np.eye(900, 3), np.array([6.0, 3, 1]))
    assert stats.compactness(Model(linear)).mean == pytest.approx([0.6, 0.9, 1])


def test_interval_is_students():
    from scipy.stats import ttest_1samp

    values = np.array([1.0, 2, 4, 8, 9])
    assert mean_and_interval(values)[1:] == pytest.approx(
        ttest_1samp(values, 0).confidence_interval()
    )


def test_a_family_of_one_parameter_needs_one_mode():
    model = model_of([ellipsoid(10, 14, length) for length in np.linspace(18, 26, 9)])
    curve = stats.generalisation(model, modes=[0, 1])
    assert curve.mean[0] > 0.3 and curve.mean[1] < 0.02
    assert (curve.low < curve.mean).all() and (curve.mean < curve.high).all()


def test_a_subject_is_left_out_with_all_its_rows():
    shapes = organs(4) * 2
    apart = stats.generalisation(model_of(shapes), modes=[3])
    together = stats.generalisation(model_of(shapes, subjects=[0, 1, 2, 3] * 2), modes=[3])
    assert apart.mean[0] < 0.02 and together.mean[0] > 0.4


def test_specificity_agrees_with_trying_every_training_shape():
    model = model_of(organs(10))
    drawn = stats.sample(model, 12, modes=6)
    nearest = [
        min(stats.surface_distance(it, real, probes=600) for real in model.alignment[0])
        for it in drawn
    ]
    curve = stats.specificity(model, modes=[6], samples=12)
    assert curve.mean[0] == pytest.approx(np.mean(nearest), rel=0.03)


def test_tubes_have_curves():
    model = model_of([tube(seed) for seed in range(10)])
    curve = stats.generalisation(model, modes=[0, 5])
    assert curve.mean[1] < 0.1 * curve.mean[0]
    assert 0 < stats.specificity(model, modes=[3], samples=5).mean[0] < 1


def test_samples_have_the_models_variances():
    model = model_of(organs(6, landmarks=50))
    linear = model.shape_model
    drawn = np.array([linear.project(it.points) for it in stats.sample(model, 1500, modes=3)])
    assert drawn.var(axis=0)[:3] == pytest.approx(linear.variances[:3], rel=0.12)
    assert np.abs(drawn[:, 3:]).max() < 1e-3


@pytest.mark.parametrize(
    "function", [stats.generalisation, stats.specificity, stats.scores, stats.outliers]
)
def test_an_imported_model_says_what_it_lacks(function):
    with pytest.raises(InputError, match="needs the training shapes"):
        function(Model(model_of(organs(3)).shape_model))


def test_two_subjects_cannot_be_left_out():
    with pytest.raises(InputError, match="three or more"):
        stats.generalisation(model_of(organs(4), subjects=[0, 0, 1, 1]))
