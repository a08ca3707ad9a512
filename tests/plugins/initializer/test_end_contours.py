import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from asmfw import Grid, InputError, Prompt, Volume, align, transform
from asmfw_plugins.initializer.end_contours import EndContours
from asmfw_plugins.shape.pca import PCA
from asmfw_plugins.shape.tpdm import TPDM
from tests.geometry.tubes.known import circle, radii, random_tubes, rings_of

GRID = Grid((80, 80, 60), [[1, 0, 0, -40], [0, 1, 0, -40], [0, 0, 2, 0], [0, 0, 0, 1]])
BOTTOM, TOP = circle(9, (-4, 2, 20), 240), circle(10, (6, 0, 90), 240)


class Unreadable:
    shape = GRID.shape


def start(contours=(BOTTOM, TOP), seed=(8, -5, 56), grid=GRID, plugin=None, **more):
    model = (plugin or TPDM()).fit(align(random_tubes(8))[0])
    prompt = Prompt(seed, tuple(contours), **more)
    return EndContours().start({}, Volume(Unreadable(), grid), model, prompt).shape


def centre_at(shape, z):
    centres = rings_of(shape).mean(axis=1)
    return [np.interp(z, centres[:, 2], centres[:, axis]) for axis in range(3)]


@pytest.mark.parametrize("plugin", [TPDM(), PCA()], ids=["tpdm", "pca"])
@pytest.mark.parametrize("seed", [(8, -5, 55), (-9, 3, 43)])
def test_the_start_has_the_drawn_ends_the_clicked_centre_and_the_models_sac(plugin, seed):
    shape = start((TOP[::-1], BOTTOM), seed, plugin=plugin)
    assert rings_of(shape)[[0, -1]] == pytest.approx(np.array([BOTTOM[::10], TOP[::10]]), abs=1e-6)
    assert rings_of(shape)[:, 5, 2] == pytest.approx(np.linspace(20, 90, 15))
    assert centre_at(shape, seed[2]) == pytest.approx(seed)
    assert radii(shape)[7].min() > 11
    assert np.linalg.norm(np.diff(rings_of(shape), axis=0)[..., :2], axis=2).max() < 4


def test_the_centre_point_may_be_left_out_and_further_contours_are_met():
    middle = circle(15, (0, 9, 62), 24)
    assert start((BOTTOM, middle, TOP), None).distance_to(middle).max() < 0.05


@pytest.mark.parametrize("scan_too", [True, False])
def test_oblique_contours_give_oblique_rings(scan_too):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("x", 25, True).as_matrix()
    contours = [transform(affine, line) for line in (BOTTOM, TOP)]
    grid = GRID.transformed(affine) if scan_too else GRID
    shape = start(contours, transform(affine, (8, -5, 56)), grid)
    assert shape.points == pytest.approx(transform(affine, start().points), abs=1e-4)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({"contours": [TOP]}, r"only one contour, on slice 45 \(z = 90.0 mm\)"),
        ({"contours": [TOP, circle(4, (-20, 0, 90.4))]}, "two contours lie on slice 45 "),
        ({"contours": [BOTTOM, TOP, circle(0.5, (30, 0, 100))]}, "slice 50 .* only a speck"),
        ({"contours": [BOTTOM, TOP + 0.2 * TOP[:, [1]] * [0, 0, 1]]}, "slice 45 .* not parallel"),
        ({"contours": [BOTTOM[:, ::-1], TOP[:, ::-1]]}, "runs along the body's axis"),
        ({"seed": (0, 0, 92)}, "centre point is on slice 46 .* slice 10 .* slice 45 "),
        ({"seed": (0, 0, 4)}, "centre point is on slice 2 "),
        ({"points": [[9, 0, 100]]}, "boundary point is on slice 50 "),
    ],
)
def test_bad_prompts_are_refused_with_the_slice(prompt, message):
    with pytest.raises(InputError, match=message):
        start(**prompt)


def test_only_a_prompt_with_contours_is_accepted():
    assert EndContours().accepts(Prompt(contours=(TOP,)))
    assert not EndContours().accepts(Prompt(seed=(0, 0, 0)))


def test_bent_starts_move_one_half_within_its_slices_and_keep_the_ends_and_the_middle():
    task = {}, Volume(Unreadable(), GRID), TPDM().fit(align(random_tubes(8))[0])
    prompt = Prompt((8, -5, 55), (BOTTOM, TOP))
    assert not list(EndContours().alternatives(*task, prompt))
    first = EndContours().start(*task, prompt).shape
    others = EndContours(bend=1.5).alternatives(*task, prompt)
    moves = np.array([rings_of(it.shape) - rings_of(first) for it in others])
    assert moves[:, [0, 7, -1]] == pytest.approx(0, abs=1e-9)
    assert moves[..., 2] == pytest.approx(0, abs=1e-9)
    assert np.abs(moves).max(axis=(1, 2, 3)) == pytest.approx(1.5 * first.radius, rel=0.03)
    assert len(np.unique(moves.round(3), axis=0)) == 8
