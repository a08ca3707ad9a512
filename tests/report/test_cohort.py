import subprocess
import sys
from xml.etree import ElementTree

import pytest

from asmfw.report.cohort import write_cohort_report
from asmfw.report.pictures import case_picture
from tests.report.samples import MARKUP, ellipsoid_result, tube_result

ORGAN, TUBE = case_picture(ellipsoid_result()), case_picture(tube_result())
ROWS = [
    {"id": "case10", "status": "ok", "volume_ml": 100.0, "quality": 0.95, "dose": "-2"},
    {"id": "case9", "status": "ok", "volume_ml": 9.0, "quality": 0.91, "dose": "007"},
    {"id": "gone", "status": "absent", "volume_ml": None, "message": "it was not found."},
    {"id": "odd", "status": "review", "volume_ml": 20.0, "quality": 0.6, "dose": "-10.5"},
    {"id": "bad", "status": "failed", "message": "case bad: /data/Roe/ct.nii: it is cut short."},
]
PICTURES = [ORGAN, ORGAN, None, TUBE, None]


@pytest.fixture
def report(tmp_path):
    def write(rows=ROWS, pictures=PICTURES):
        write_cohort_report(tmp_path / "report.html", rows, iter(pictures))
        return tmp_path / "report.html"

    return write


def ids(page):
    return page.locator("#cases td:first-child").all_text_contents()


def test_doubtful_cases_come_first_and_columns_sort(report, visit):
    page = visit(report())
    doubtful_first = ["bad", "odd", "gone", "case9", "case10"]
    assert ids(page) == doubtful_first
    for heading, expected in [
        ("Volume (ml)", ["case9", "odd", "case10", "bad", "gone"]),
        ("Volume (ml)", ["case10", "odd", "case9", "bad", "gone"]),
        ("Volume (ml)", doubtful_first),
        ("Case", ["bad", "case9", "case10", "gone", "odd"]),
        ("dose", ["odd", "case10", "case9", "bad", "gone"]),
    ]:
        page.locator("#cases th button", has_text=heading).click()
        assert ids(page) == expected
    assert page.locator("#cases td:last-child").all_text_contents()[:3] == ["-10.5", "-2", "007"]


def test_pictures_stay_with_their_cases_and_enlarge(report, visit):
    page = visit(report())
    pictured = page.locator("#cases tr", has=page.locator("svg"))
    assert ["Diameter" in text for text in pictured.all_text_contents()] == [True, False, False]
    pictured.first.locator("button").click()
    assert page.inner_text("dialog h3").startswith("odd · review")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("dialog h3").startswith("case9 · ok")
    page.keyboard.down("h")
    assert page.is_visible("dialog image") and page.is_hidden("dialog .result")
    page.keyboard.up("h")
    assert page.is_visible("dialog .result")


def test_of_2000_cases_few_are_drawn_but_all_can_be_reached(report, visit):
    volumes = [100.0 + n % 7 for n in range(1999)] + [10.0]
    rows = [{"id": f"c{n}", "status": "ok", "volume_ml": it} for n, it in enumerate(volumes)]
    page = visit(report(rows, [ORGAN] * 2000))
    assert len(ids(page)) == 40
    assert ids(page)[0] == "c1999"  # With no predicted Dice, the oddest volume.
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.locator("#cases tbody tr").nth(79).wait_for()
    page.fill("#search", "C1234")
    assert ids(page) == ["c1234"]
    with page.expect_download() as saving:
        page.click(".save")
    chart = ElementTree.parse(saving.value.path())
    assert "Volume (ml)" in [it.text for it in chart.iter("{http://www.w3.org/2000/svg}text")]


def test_users_text_stays_text(report, visit):
    row = {"id": MARKUP, "status": "review", "message": MARKUP, MARKUP: MARKUP, "quality": "good"}
    page = visit(report([row], [ORGAN]))
    assert page.text_content("#cases tbody tr").count(MARKUP) == 3
    assert page.locator("#cases th").all_text_contents()[-2:] == ["quality", MARKUP]
    assert page.locator("img").count() == 0


def test_no_path_reaches_the_page(report):
    text = report([row | {"report": "/data/Roe/notes.pdf"} for row in ROWS]).read_text("utf-8")
    assert "It is cut short." in text
    assert "/data/" not in text and "ct.nii" not in text


@pytest.mark.parametrize("rows", [[], ROWS[-1:]])
def test_a_cohort_without_any_result_has_a_page(report, visit, rows):
    assert ids(visit(report(rows, []))) == [row["id"] for row in rows]


def test_a_failure_while_writing_leaves_the_old_page(report):
    def failing():
        yield ORGAN
        raise RuntimeError

    path = report()
    old = path.read_bytes()
    with pytest.raises(RuntimeError):
        report(pictures=failing())
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == old


def test_writing_a_cohorts_page_imports_nothing_heavy():
    code = "import sys, asmfw.report.cohort; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "numba", "matplotlib", "PIL", "itk", "pydantic"} & set(loaded)


def test_a_status_matches_only_itself(report, visit):
    page = visit(report([*ROWS[:3], ROWS[3] | {"message": "Look at its top."}]))
    page.fill("#search", "ok")
    assert ids(page) == ["case9", "case10"]
    page.fill("#search", "")
    page.select_option("#status", label="review (1)")
    assert ids(page) == ["odd"]


def test_after_back_the_controls_agree_with_the_table(report, visit, tmp_path):
    page = visit(report())
    page.fill("#search", "case")
    page.select_option("#status", "ok")
    (tmp_path / "other.html").write_text("other")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    shown = page.input_value("#search"), page.input_value("#status"), len(ids(page))
    assert shown in [("", "", 5), ("case", "ok", 2)]


def test_the_headings_stay_in_view(report, visit):
    page = visit(report([ROWS[0] | {"id": f"c{n}"} for n in range(30)], [ORGAN] * 30))
    page.evaluate("scrollTo(0, 2500)")
    assert page.locator("#cases th").first.bounding_box()["y"] == pytest.approx(0, abs=2)


def test_an_enlarged_picture_has_its_key_and_reason_and_stays_open(report, visit):
    page = visit(report([ROWS[3] | {"message": "it is small."}], [ORGAN]))
    page.click("#cases .picture button")
    page.click("dialog svg")
    assert page.text_content("#reason") == "it is small." and page.is_visible("#reason")
    assert page.is_visible("#key-result") and page.is_hidden("#key-reference")
    page.mouse.click(2, 2)
    assert page.is_hidden("dialog")
