import numpy as np
import pytest

from asmfw import InputError, Rings, align
from asmfw_plugins.shape.pca import PCA
from asmfw_plugins.shape.tpdm import TPDM
from asmfw_plugins.shape.tpdm_smooth import TPDMSmooth, choose_smoothness, reconstruction_error
from tests.geometry.tubes.known import HUMP, random_tubes, tube


def test_figure_1_two_shapes_give_one_plain_mode_and_two_tubular_ones():
    aligned, _ = align([tube(10 + 4 * HUMP), tube(x=9 * HUMP)])
    assert len(PCA().fit(aligned).variances) == 1
    bending, swelling = TPDM().fit(aligned).basis.T.reshape(2, 15, 24, 3)
    assert np.ptp(bending, axis=1) == pytest.approx(0, abs=1e-7)
    assert abs(np.corrcoef(bending[:, 0, 0], HUMP)[0, 1]) == pytest.approx(1)
    assert swelling.mean(axis=1) == pytest.approx(0, abs=1e-7)
    assert abs(np.corrcoef(swelling[:, 0, 1], HUMP)[0, 1]) == pytest.approx(1)


def test_only_the_tubular_model_makes_a_tube_both_fat_and_curved():
    aligned, _ = align([tube(10 + 4 * HUMP), tube(x=9 * HUMP)])
    both = tube(10 + 4 * HUMP, x=9 * HUMP)
    assert TPDM().fit(aligned).fit(both, rounds=20).points == pytest.approx(both.points, abs=1e-3)
    assert np.abs(PCA().fit(aligned).fit(both, rounds=20).points - both.points).max() > 1


def test_the_variance_stays_in_square_millimetres():
    shapes = [
        tube().points + np.random.default_rng(n).normal(0, [1, 1, 0], (360, 3)) for n in range(6)
    ]
    model = TPDM(variance=1).fit([tube().with_points(points) for points in shapes])
    assert len(model.variances) == 2 * (6 - 1)
    assert model.variances.sum() == pytest.approx(np.var(shapes, axis=0, ddof=1).sum())


def test_the_papers_settings_give_312_smooth_modes_in_the_rings_planes():
    modes = TPDMSmooth().smooth_modes(Rings(30, 50))
    assert modes.shape == (4500, 26 * 12)
    assert not modes[2::3].any()


def test_all_smooth_modes_together_are_the_kernel_that_is_never_formed():
    i, j = np.divmod(np.arange(6 * 15), 15)
    round_ring = np.minimum(np.abs(j - j[:, None]), 15 - np.abs(j - j[:, None]))
    kernel = np.exp(-((round_ring / 1.6) ** 2) - ((i - i[:, None]) / 1.6) ** 2)
    modes = TPDMSmooth(sigma=0.8, harmonics=7, z_modes=6).smooth_modes(Rings(6, 15))
    # Centring changes only the modes that move whole rings, so compare all the others.
    within = np.kron(np.eye(6), np.eye(15) - 1 / 15)
    covariance = within @ modes[::3] @ modes[::3].T @ within
    assert covariance == pytest.approx(within @ kernel @ within / (2 * np.trace(kernel)), abs=1e-12)
    assert modes.sum(axis=0) == pytest.approx(0, abs=1e-12)


def test_alpha_is_the_smooth_modes_share_of_the_variance():
    aligned, _ = align(random_tubes(6))
    statistical, model = TPDM().fit(aligned), TPDMSmooth(alpha=0.25).fit(aligned)
    assert model.variances.sum() == pytest.approx(1.25 * statistical.variances.sum())
    assert model.basis.T @ model.basis == pytest.approx(np.eye(len(model.variances)), abs=1e-4)


def test_each_extension_reconstructs_unseen_tubes_better():
    shapes = random_tubes(4)
    plain, tubular, smooth = (
        np.mean([reconstruction_error(plugin, shapes, n) for n in range(4)])
        for plugin in (PCA(), TPDM(), TPDMSmooth())
    )
    assert plain > tubular > smooth


def test_the_chosen_model_meets_the_bound_and_a_looser_bound_is_stiffer():
    shapes = random_tubes(5)
    tight, loose = choose_smoothness(shapes, 0.3), choose_smoothness(shapes, 5.0)
    assert max(reconstruction_error(tight, shapes, n) for n in range(5)) <= 0.3
    assert max(reconstruction_error(loose, shapes, n) for n in range(5)) > 0.3
    assert loose.alpha < tight.alpha


def test_a_bound_out_of_reach_is_refused_with_the_error_reached():
    with pytest.raises(InputError, match=r"misses tube \d by \d\.\d\d mm"):
        choose_smoothness(random_tubes(3), 1e-6)
