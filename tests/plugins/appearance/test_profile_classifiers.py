import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

from asmfw import Example, InputError, Scene, Shape, Surface, Volume, unit
from asmfw_datasets.tubes import straight_tube
from asmfw_plugins.appearance.knn import KNN
from asmfw_plugins.appearance.qda import QDA
from tests.geometry.tubes.known import tube

RNG = np.random.default_rng(0)
BOTH = pytest.mark.parametrize("plugin", [KNN(), QDA()], ids=["knn", "qda"])


def walks(rng, *shape):
    """Profiles whose samples are correlated, as an image's are."""
    return rng.normal(size=(*shape, 7)).cumsum(axis=-1).astype(np.float32)


def samples_of(rng, cases, landmarks):
    return [{"profiles": walks(rng, landmarks, 3) + np.c_[[0, 1, 0]]} for _ in range(cases)]


def reference_posterior(profiles, queries, k):
    points = np.reshape(profiles, (-1, 7))
    classifier = KNeighborsClassifier(k, algorithm="kd_tree")
    return classifier.fit(points, np.arange(len(points)) % 3 == 1).predict_proba(queries)[:, 1]


def cylinder(seed):
    shape = tube(8, length=40)
    shape = shape.with_points(shape.points - [0, 0, 20])
    case = straight_tube(seed)
    return Example(Scene(case.image, 1.0), shape, case.label)


def ball(seed):
    directions = unit(np.random.default_rng(1).normal(size=(300, 3)))
    hull = ConvexHull(directions)
    inward = np.linalg.det(directions[hull.simplices]) < 0
    faces = np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices)
    depth = 12 - np.linalg.norm(np.indices((45, 45, 45)) - 22, axis=0)
    grey = 100 * np.clip(0.5 + depth / 2, 0, 1) + np.random.default_rng(seed).normal(
        0, 5, depth.shape
    )
    image = Volume.from_array(grey.astype(np.float32), spacing=(1, 1, 1), origin=(-22, -22, -22))
    return Example(Scene(image, 1.0), Shape(12 * directions, Surface(faces)), image)


@given(st.integers(0, 9999), st.integers(1, 1500), st.integers(1, 120), st.floats(-6, 6))
def test_knn_agrees_with_scikit_learn_at_any_size_and_grey_scale(seed, landmarks, k, exponent):
    rng, knn, gain = np.random.default_rng(seed), KNN(k=k), np.float32(10**exponent)
    profiles = [gain * sample["profiles"] for sample in samples_of(rng, 2, landmarks)]
    queries = gain * walks(rng, 8, 5) * rng.choice([1, 1, 10], (8, 5, 1))
    found = knn.posterior(knn.fit([{"profiles": it} for it in profiles], rng), queries)
    expected = reference_posterior(profiles, queries.reshape(-1, 7), min(k, 2 * landmarks))
    assert found.ravel() == pytest.approx(expected, abs=1e-6)


def test_knn_for_each_landmark_hears_only_that_landmark():
    rng, knn = np.random.default_rng(2), KNN(k=9, shared=False)
    samples, queries = samples_of(rng, 20, 60), walks(rng, 60, 4)
    found = knn.posterior(knn.fit(samples, rng), queries)
    for landmark in (0, 31, 59):
        own = [sample["profiles"][landmark] for sample in samples]
        assert found[landmark] == pytest.approx(reference_posterior(own, queries[landmark], 9))


def test_knn_shares_the_last_places_among_tied_neighbours():
    profiles = np.zeros((900, 3, 7), np.float32)
    profiles[:20, 1] = 5
    state = KNN().fit([{"profiles": profiles}], RNG)
    found = KNN().posterior(state, np.array([[[0.0] * 7, [5.0] * 7]]))[0]
    tied = 880 / 2680
    assert found == pytest.approx([tied, (20 + 60 * tied) / 80])


def test_qda_agrees_with_scikit_learn():
    examples, qda = [cylinder(seed) for seed in range(3)], QDA(shrinkage=1e-9, shift=1)
    samples = [qda.sample(example, RNG) for example in examples[:2]]
    points = np.reshape([sample["profiles"] for sample in samples], (-1, 7)).astype(float)
    classifier = QuadraticDiscriminantAnalysis().fit(points, np.arange(len(points)) % 3)
    scene, shape = examples[2].scene, examples[2].shape.displaced(np.full(360, 0.5))
    expected = classifier.predict_proba(scene.profiles(shape, 7, 1).reshape(-1, 7))[:, 1]
    found = np.exp(qda.score(qda.fit(samples, RNG), scene, shape, 1)).ravel()
    assert ((expected > 0.1) & (expected < 0.9)).any()
    assert found == pytest.approx(expected, abs=0.01)


def test_the_examples_are_the_boundary_and_two_steps_either_way():
    example = cylinder(0)
    means = KNN().sample(example, RNG)["profiles"].mean(axis=0)
    expected = 100 * np.clip(0.5 - (np.arange(-3, 4) + np.c_[[-2, 0, 2]]) / 2, 0, 1)
    assert means == pytest.approx(expected, abs=9)


@BOTH
@pytest.mark.parametrize("make", [cylinder, ball])
def test_the_boundary_scores_best_on_tubes_and_on_surfaces(plugin, make):
    state = plugin.fit([plugin.sample(make(seed), RNG) for seed in (0, 1)], RNG)
    example = make(2)
    moved = example.shape.displaced(np.full(len(example.shape.points), 2.0))
    posterior = np.exp(plugin.score(state, example.scene, moved, 4))
    assert posterior.mean(axis=0).argmax() == 2
    assert posterior[:, 2].mean() > 0.95 > 0.05 > posterior[:, [0, 4]].mean()


@BOTH
@pytest.mark.parametrize("shared", [True, False])
def test_an_update_equals_training_on_everything(plugin, shared):
    plugin, samples = plugin.model_copy(update={"shared": shared}), samples_of(RNG, 12, 40)
    updated = plugin.update(plugin.fit(samples[:9], RNG), samples[9:])
    for name, expected in plugin.fit(samples, RNG).items():
        np.testing.assert_allclose(updated[name], expected, atol=1e-8)


@BOTH
@pytest.mark.parametrize("grey", [0, 1000])
def test_a_flat_image_gives_even_odds(plugin, grey):
    example = cylinder(0)
    flat = Volume(np.full_like(example.scene.image.array, grey), example.scene.image.grid)
    scene = Scene(flat, 1.0)
    state = plugin.fit([plugin.sample(Example(scene, example.shape, flat), RNG)], RNG)
    assert np.exp(plugin.score(state, scene, example.shape, 2)) == pytest.approx(1 / 3)


def test_an_even_profile_is_refused():
    with pytest.raises(InputError, match="length is odd"):
        KNN(length=8)
