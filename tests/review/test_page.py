"""The page, driven in Chromium by pointer and keys."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import asmfw
from asmfw import Case, Review, Volume, io
from tests.cli.running import results
from tests.parallel.study import QUICK
from tests.report.samples import MARKUP
from tests.review.drawing import at, ball, circle, scan_of

TRUTH = ball(24)
expect.set_options(timeout=30_000)


@pytest.fixture
def tab(browser):
    """Opens a server's page. The test fails if the page errs, or asks anywhere else."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 720}), []

    def open_page(server):
        page, own = context.new_page(), f"http://127.0.0.1:{server.port}/"
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(own) or faults.append(it.url))
        page.goto(server.address)
        return settled(page)

    yield open_page
    context.close()
    assert not faults


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    return page


def pixels(page, plane, points):
    return page.evaluate(
        """([n, points]) => points.map((it) => {
          const plane = viewer.planes[n], { x, y } = plane.pixelOf(viewer.toIndex(it));
          const { left, top } = plane.canvas.getBoundingClientRect();
          return [x + left, y + top];
        })""",
        [plane, np.asarray(points).tolist()],
    )


def drag(page, plane, points):
    first, *rest = pixels(page, plane, points)
    page.mouse.move(*first)
    page.mouse.down()
    for pixel in rest:
        page.mouse.move(*pixel)
    page.mouse.up()
    settled(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def test_a_label_is_drawn_from_nothing_and_accepted(serve, tab, tmp_path):
    review = Review([Case(it, scan_of(TRUTH)) for it in "ab"], tmp_path)
    page = tab(serve(review))
    for plane, axis in enumerate((2, 1, 0)):
        drag(page, plane, circle(24, axis)[::3])
    assert asmfw.dice(review.case("a").mask(), TRUTH) > 0.93
    press(page, "n")
    page.keyboard.type(MARKUP)
    press(page, "Escape", "a")
    expect(page.locator("#case")).to_have_text("b")
    assert asmfw.dice(io.read_label(tmp_path / "a.nii.gz"), TRUTH) > 0.93
    page.select_option("#decision", "accepted")
    page.click("#worklist button:has-text('accepted')")
    expect(page.locator("#note")).to_have_value(MARKUP)
    review.save()
    assert results(tmp_path)["a"]["decision"] == "accepted"


def test_the_patients_left_is_on_the_right_in_true_proportions(serve, tab, tmp_path):
    left = scan_of(ball(9, at(30, 0, 0)))
    flip = np.array([[0, -1, 0, 63], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    voxels = left.array[::-1].transpose(2, 0, 1)
    scan = Volume(voxels, asmfw.Grid(voxels.shape, left.grid.affine @ flip))
    page = tab(serve(Review([Case("a", scan)], tmp_path)))
    press(page, "2", "w")
    page.wait_for_timeout(200)
    x, y, width = page.evaluate("""() => {
      const { canvas } = viewer.planes[1], x = [], y = [];
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      for (let n = 0; n < data.length / 4; n++) {
        const [column, row] = [n % canvas.width, Math.floor(n / canvas.width)];
        const inset = Math.min(column, canvas.width - column, row - 20, canvas.height - row - 20);
        if (inset > 25 && data[4 * n] > 160) x.push(column), y.push(row);
      }
      return [x, y, canvas.width];
    }""")
    assert np.mean(x) > 0.75 * width
    assert np.std(x) == pytest.approx(np.std(y), rel=0.12)


def test_the_keys_alone_correct_undo_and_step_and_a_second_tab_follows(serve, tab, tmp_path):
    review = Review([Case("a", scan_of(TRUTH), TRUTH)], tmp_path)
    server = serve(review)
    other, page, labels = tab(server), tab(server), review.case("a").labels.array
    press(page, "ArrowUp", "Shift+ArrowRight", "e", "Space")
    expect(page.locator("canvas").first).to_have_attribute("data-slice", "17")
    assert not labels[33, 32, 17]
    expect(other.locator("#undo")).to_be_enabled()
    press(other, "Control+z")
    np.testing.assert_array_equal(labels, TRUTH.array)
    expect(page.locator("#redo")).to_be_enabled()
    press(page, "Control+Shift+z")
    page.reload()
    expect(page.locator("#undo")).to_be_enabled()
    assert not labels[33, 32, 17]


def test_a_drag_moves_the_outline_that_was_grabbed(serve, tab, tmp_path):
    labels = Volume((2 * ball(18).array - ball(8).array).astype(np.uint8), TRUTH.grid)
    review = Review([Case("a", scan_of(TRUTH), labels)], tmp_path)
    page = tab(serve(review))
    page.click("#structures b:text-is('1')")
    press(page, "b")
    drag(page, 0, [at(x, 0, 0) for x in (17.5, 21, 23.3)])
    assert [it.touched for it in review.case("a").steps] == [("2",)]


def test_the_worst_comes_first_with_a_jump_to_its_doubt_and_a_drag_mends_it(serve, tab, segmented):
    rows = results(segmented)
    look = dict(zip(("look_x", "look_y", "look_z"), (8.0, 12.0, 16.0), strict=True))
    rows["k3"] |= {"status": "review", "message": MARKUP, "quality": 0.1} | look
    io.write_table(segmented / "results.csv", list(rows.values()))
    review = Review(segmented)
    page = tab(serve(review))
    assert page.text_content("#worklist li") == f"k3review{MARKUP}"
    editor = review.case("k3")
    before, centre = editor.mask().millilitres, page.evaluate("viewer.toWorld(viewer.cursor)")
    press(page, "b")
    drag(page, 0, [np.add(centre, (x, 0, 0)) for x in (25, 35, 45)])
    assert editor.mask().millilitres != before and editor.steps[0].tool == "click"
    press(page, "j")
    nearest = np.clip(
        np.rint(editor.scan.grid.to_index([8, 12, 16])), 0, np.subtract(editor.scan.grid.shape, 1)
    )
    assert page.evaluate("viewer.cursor") == nearest.tolist()
    page.fill("#search", "K4")
    expect(page.locator("#worklist b")).to_have_text(["k4"])


def test_learning_runs_behind_the_page_and_renews_the_open_case(serve, tab, study, tmp_path):
    cases = [it if n < 3 else replace(it, label=None) for n, it in enumerate(study.cases[:4])]
    review = Review(cases, tmp_path / "out")
    for case in cases[:3]:
        review.decide(case.id, "accepted")
    page = tab(serve(review, recipe="spiegel-cssd", settings=QUICK))
    expect(page.locator("#suggested")).to_have_text("k3")
    expect(page.locator("#structures")).to_contain_text("empty")
    page.click("#learn")
    expect(page.locator("#work")).to_contain_text("Learned", timeout=120_000)
    expect(page.locator("#structures")).to_contain_text(" ml")
