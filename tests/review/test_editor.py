import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from asmfw import Editor, InputError, Structure, Volume, dice
from asmfw.review.steps import Step
from tests.review.drawing import CENTRE, at, ball, circle, disc, scan_of

TRUTH = ball(24)
SCAN = scan_of(TRUTH)
RING = [Structure("wall", (2,)), Structure("lumen", (1,))]


def bitten():
    return Volume(TRUTH.array & ~ball(14, at(26, 0, 0)).array, TRUTH.grid)


def swollen():
    return Volume(TRUTH.array | ball(12, at(24, 0, 0)).array, TRUTH.grid)


@pytest.mark.parametrize("wrong", [bitten, swollen])
def test_one_click_mends_most_of_an_error_in_3d(wrong):
    editor = Editor(SCAN, wrong())
    editor.click(at(23.3, 0, 0), start=at(12 if wrong is bitten else 36, 0, 0))
    assert 1 - dice(editor.mask(), TRUTH) < 0.35 * (1 - dice(wrong(), TRUTH))
    assert editor.labels.array[47:49, 32, 16].tolist() == [1, 0]


def test_a_click_is_obeyed_even_against_the_scan_and_outlasts_the_next():
    editor = Editor(SCAN, TRUTH)
    editor.click(at(30.75, 0, 0))
    editor.click(at(23.3, 0, 3), start=at(30, 0, 3))
    assert editor.labels.array[52:54, 32, 16].tolist() == [1, 0]


def test_without_follow_only_the_slice_changes():
    editor = Editor(SCAN, bitten())
    editor.click(at(23.3, 0, 0), start=at(12, 0, 0), follow=False)
    assert set(np.nonzero(editor.labels.array != bitten().array)[2]) == {16}


def test_a_contour_is_kept_exactly_and_its_neighbours_follow():
    editor = Editor(SCAN, bitten())
    editor.contour(circle(23.6))
    assert 1 - dice(editor.mask(), TRUTH) < 0.5 * (1 - dice(bitten(), TRUTH))
    editor.contour(circle(12.2, offset=3))
    editor.click(at(10, 0, -3))
    np.testing.assert_array_equal(editor.labels.array[:, :, 16], disc(23.6))
    np.testing.assert_array_equal(editor.labels.array[:, :, 17], disc(12.2))


@pytest.mark.parametrize("contrast", [0, 100])
@pytest.mark.parametrize(
    "planes", [[(0, 0), (1, 0), (2, 0)], [(2, it) for it in (-21, -12, -3, 3, 12, 21)]]
)
def test_a_few_contours_become_a_closed_surface(planes, contrast):
    editor = Editor(scan_of(TRUTH, contrast))
    for axis, offset in planes:
        editor.contour(circle(np.sqrt(24**2 - offset**2), axis, offset))
    assert dice(editor.mask(), TRUTH) > (0.95 if contrast else 0.9)
    assert ndimage.label(editor.labels.array)[1] == ndimage.label(editor.labels.array == 0)[1] == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_contour_round_another_structure_leaves_it(order):
    editor = Editor(SCAN, None, RING)
    for name, radius in [("lumen", 14.2), ("wall", 24.0)][::order]:
        for offset in (-9, 9, 0):
            editor.contour(circle(np.sqrt(radius**2 - offset**2) - 0.1, offset=offset), name)
    np.testing.assert_array_equal(editor.labels.array[:, :, 16], 2 * disc(23.9) - disc(14.1))
    assert dice(editor.mask("lumen"), ball(14.2)) > 0.8


def test_what_an_inner_structure_gives_up_goes_to_the_one_round_it():
    editor = Editor(SCAN, Volume(2 * TRUTH.array - ball(16).array, TRUTH.grid), RING)
    editor.click(at(9.7, 0, 0), "lumen")
    assert editor.mask("lumen").millilitres < ball(16).millilitres
    np.testing.assert_array_equal(editor.labels.array > 0, TRUTH.array)


def test_a_click_thins_a_wall_without_breaking_it():
    wall = Volume(TRUTH.array & ~ball(19).array | ball(6, at(16, 0, 0)).array, TRUTH.grid)
    editor = Editor(scan_of(wall, contrast=0), wall)
    editor.click(at(18.7, 0, 0), start=at(10, 0, 0))
    assert editor.labels.array[43:46, 32, 16].tolist() == [0, 0, 1]
    assert {ndimage.label(editor.labels.array[:, :, n] == 0)[1] for n in range(13, 20)} == {2}


def test_a_brush_paints_and_erases_its_own_voxels():
    editor = Editor(SCAN)
    editor.paint([CENTRE], radius=10)
    editor.paint([CENTRE], radius=4, erase=True, follow=False)
    np.testing.assert_array_equal(editor.labels.array[:, :, 16], disc(10) & ~disc(4))
    assert editor.mask().grid.shape[2] == 1


def test_removing_a_piece_takes_a_stray_island_but_never_half_the_structure():
    island = ball(7, np.array([12.0, 12, 48]))
    editor = Editor(SCAN, Volume(TRUTH.array | island.array, TRUTH.grid))
    editor.remove([12, 12, 48])
    np.testing.assert_array_equal(editor.labels.array, TRUTH.array)
    editor.remove(CENTRE)
    assert set(np.nonzero(editor.labels.array != TRUTH.array)[2]) == {16}


def test_a_cleared_structure_is_drawn_anew():
    editor = Editor(SCAN, swollen())
    editor.contour(circle(5.0))
    editor.clear()
    for axis in range(3):
        editor.contour(circle(24, axis))
    assert dice(editor.mask(), TRUTH) > 0.95


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda it: it.click([500, 0, 0], "wall"), "outside the scan"),
        (lambda it: it.click([np.nan, 0, 0], "wall"), "finite"),
        (lambda it: it.click(CENTRE, "wall"), "Draw a contour first"),
        (lambda it: it.click(CENTRE, "wal"), "Did you mean 'wall'"),
        (lambda it: it.click(CENTRE, "both"), "made of other structures"),
        (lambda it: it.contour([CENTRE, CENTRE + 9, CENTRE - (9, 0, 4)], "wall"), "one slice"),
        (lambda it: it.contour([CENTRE], "wall"), "encloses no voxel"),
        (lambda it: it.paint([CENTRE], "wall", radius=-1), "radius"),
        (lambda it: it.undo(), "no step"),
    ],
)
def test_a_bad_edit_is_refused(edit, words):
    editor = Editor(SCAN, None, [*RING, Structure("both", (2, 1))])
    with pytest.raises(InputError, match=words):
        edit(editor)
    assert not editor.steps


PLACES = st.tuples(st.floats(0, 94), st.floats(0, 94), st.floats(0, 93)).map(np.array)
EDITS = st.tuples(
    st.sampled_from(["click", "contour", "paint"]), PLACES, st.integers(0, 2), st.booleans()
)


@settings(max_examples=12)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_any_edits_are_undone_and_redone_from_their_bytes(edits):
    start = Volume(2 * TRUTH.array - ball(16).array, TRUTH.grid)
    editor = Editor(SCAN, start, RING)
    for tool, place, axis, is_wall in edits:
        points = {"click": place, "paint": [place], "contour": circle(9, axis, centre=place)}[tool]
        options = {"radius": 5} if tool == "paint" else {}
        getattr(editor, tool)(points, RING[not is_wall].name, axis=axis, **options)
    other = Editor(SCAN, None, RING)
    steps = [Step.from_bytes(it.to_bytes(), SCAN.grid) for it in editor.steps]
    other.restart(start, steps, len(steps))
    np.testing.assert_array_equal(other.labels.array, editor.labels.array)
    while other.position:
        other.undo()
    np.testing.assert_array_equal(other.labels.array, start.array)
