import base64
import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from asmfw import load_recipe
from asmfw.cli.app import main
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw.report import scenes
from asmfw.report.charts import Chart
from asmfw.report.model import write_model_report
from asmfw_datasets.known_correspondence import sphere
from tests.cli.running import contents
from tests.report.samples import MARKUP, ellipsoid_result, model_of, organs, tube


def imported():
    """An ellipsoid of half axes 24, 10 and 40 mm, whose modes add 4 mm to x and 2 mm to z."""
    directions, surface = sphere(600)
    modes = np.transpose([(directions * it).ravel() for it in ([4, 0, 0], [0, 0, 2])])
    lengths = np.linalg.norm(modes, axis=0)
    return Model(
        LinearModel(Shape(directions * (24, 10, 40), surface), modes / lengths, lengths**2)
    )


def pixels(page, canvas="#shape"):
    """The canvas once it is at rest, without the lettering along its lower edge."""
    address = page.locator(f"{canvas}[aria-busy=false]").evaluate("it => it.toDataURL()")
    image = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))
    shown = np.array(image.convert("RGB"), dtype=int)[:-96]
    shown[-60:, :150] = 255
    return shown


def extent(image):
    """The width and height of what is drawn."""
    return np.ptp(np.argwhere(image.min(axis=2) < 255), axis=0)[::-1]


def red(image):
    return image[..., 0] - image[..., 2] > 70


@pytest.fixture
def report(tmp_path):
    def write(model, **options):
        write_model_report(tmp_path / "model.html", model, **options)
        return tmp_path / "model.html"

    return write


def test_sliders_deform_the_shape_and_dragging_turns_it(report, visit):
    page = visit(report(imported()))
    assert "no training shapes" in page.inner_text("#curves")
    first = pixels(page)

    def drag(across, down):
        box = page.locator("#shape").bounding_box()
        page.mouse.move(box["x"] + 300, box["y"] + 200)
        page.mouse.down()
        page.mouse.move(box["x"] + 300 + across, box["y"] + 200 + down, steps=2)
        page.mouse.up()

    drag(0, -24)  # Back from the three-quarter view to the front.
    drag(42, 0)
    width, height = extent(pixels(page))
    assert width / height == pytest.approx(24 / 40, rel=0.03)
    page.get_by_label("Mode 1", exact=True).fill("3")
    swollen = pixels(page)
    np.testing.assert_allclose(extent(swollen), [width * 36 / 24, height], rtol=0.02)
    assert red(swollen).any() and not red(first).any()
    assert page.locator("#sliders output").all_text_contents() == ["3.0", "0.0"]
    drag(188, 0)  # A quarter turn.
    assert extent(pixels(page))[0] == pytest.approx(width * 10 / 24, rel=0.04)
    page.click("#reset")
    np.testing.assert_array_equal(pixels(page), first)
    page.click("#random")
    page.select_option("#paint", "variation")
    assert (pixels(page) != first).any()
    with page.expect_download() as saving:
        page.click("[data-saves=shape]")
    assert Image.open(saving.value.path()).width == 3000


def test_a_planted_bulge_is_painted_where_it_is_and_an_outlier_is_named(report, visit):
    shapes = organs(24, bulge=lambda n: 6.0 * (n % 2))
    shapes[4] = shapes[4].with_points(0.3 * shapes[4].points)
    model = model_of(
        shapes,
        replace(load_recipe("spiegel-cssd"), name=MARKUP, description=MARKUP),
        ids=[f"case_{n}" if n != 4 else "<img src=x>" for n in range(24)],
        covariates=lambda n: {MARKUP: [MARKUP, "<swollen>"][n % 2]},
        cleaning=lambda n: (MARKUP,) * (n == 2),
    )
    page = visit(report(model, by=MARKUP))
    painted = pixels(page, "#effect")[60:]
    # The bulge is at the upper left of the front: in the second group, "<swollen>", it is outward.
    front, _, back, _ = np.array_split(red(painted), 4, axis=1)
    row, column = np.argwhere(front).mean(axis=0)
    assert row < 0.4 * front.shape[0] and column > front.shape[1] / 2 and not back.any()
    assert (painted.max(axis=2) < 50).sum() > 200  # The outline of significance.
    assert set(page.locator("#training .name").all_text_contents()) == {"<img src=x>"}
    assert page.locator("#curves svg").count() == 3
    assert "beta = 0.3" in page.inner_text("#recipe")
    assert page.locator("#cleaning td").all_text_contents() == ["case_2", MARKUP]
    assert page.locator("#sliders input").count() == len(model.shape_model.variances)
    assert page.locator("img").count() == 0


def test_a_tube_stands_head_up_whichever_way_its_rings_run(report, visit):
    shapes = [tube(bulge=6 + n, bend=n % 3, upward=False) for n in range(4)]
    widths = (pixels(visit(report(model_of(shapes)))).min(axis=2) < 255).sum(axis=1)
    rows = np.flatnonzero(widths)
    assert 0.15 < (widths.argmax() - rows[0]) / len(rows) < 0.4


@pytest.mark.parametrize("shapes", [organs(2), organs(1) * 3], ids=["two", "alike"])
def test_the_smallest_models_have_a_page(report, visit, shapes):
    page = visit(report(model_of(shapes)))
    assert extent(pixels(page)).min() > 200
    assert "nan" not in page.inner_text("body").lower()


def test_a_huge_model_shows_its_leading_modes_and_says_so(report, monkeypatch):
    monkeypatch.setattr(scenes, "MOST_VALUES", 2000)
    assert "Only modes 1 to 1 " in report(imported()).read_text("utf-8")


def test_models_and_results_show_themselves_in_a_notebook(tmp_path, visit):
    result = replace(ellipsoid_result(), status="review", message=MARKUP)
    absent = Segmentation("absent", result.grid, "it was not found.")
    cells = [imported(), model_of(organs(3)), result, absent]
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8>" + "".join(it._repr_html_() for it in cells), "utf-8")
    page = visit(notebook)
    frame = page.frames[1]
    before = extent(pixels(frame))
    frame.get_by_label("Mode 1", exact=True).fill("3")
    assert extent(pixels(frame))[0] > 1.3 * before[0]
    assert page.frames[2].locator("#sliders input").count() == 2
    text = page.inner_text("body")
    assert MARKUP in text and "Volume (ml) 100" in text and "it was not found." in text
    assert page.locator("svg .result").count() == 1


@pytest.fixture
def saved(tmp_path):
    model = model_of(organs(6), load_recipe("spiegel-ssd"), covariates=lambda n: {"age": f"{n}"})
    model.save(tmp_path / "study.html")
    return tmp_path / "study.html"


def test_the_command_writes_a_page_without_paths(saved, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(saved), "--by", "Age", "-o", str(tmp_path / "page.html")])
    text = (tmp_path / "page.html").read_text("utf-8")
    assert "Change with age" in text and tmp_path.name not in text


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("study.html", [], "is the input"),
        ("page.csv", [], "ends in .html"),
        ("page.html", ["--by", "aeg"], "'age'"),
        ("page.html", ["--keep-size"], "Add --by"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(saved, capsys, output, options, message):
    before = contents(saved.parent)
    with pytest.raises(SystemExit, match="1"):
        main(["report", str(saved), *options, "-o", str(saved.with_name(output))])
    assert message in capsys.readouterr().err
    assert contents(saved.parent) == before


def saved_rows(page, selector):
    with page.expect_download() as saving:
        page.click(selector)
    return list(csv.DictReader(saving.value.path().read_text("utf-8-sig").splitlines()))


def test_a_study_shows_adjusted_means_a_slider_and_named_points(report, visit, tmp_path):
    directions, surface = sphere(300)
    group, age = np.arange(12) % 2, np.array([20, 40, 30, 60, 25, 55, 45, 80, 35, 50, 50, 70])
    sizes = np.c_[20 + 4 * group, 10 + np.sin(age) / 9, 20 + age / 2]
    model = model_of(
        [Shape(directions * it, surface) for it in sizes],
        ids=list("abcdefghijkl"),
        covariates=lambda n: {"group": ["=a", "b"][group[n]], "age": str(age[n])},
    )
    marks = tmp_path / "marks.csv"
    marks.write_text("id,name,x,y,z\na,<img src=x>,0,0,30\na,foot,0,0,-30\n")
    options = {"landmarks": marks, "distances": "length=<img src=x>,foot", "permutations": 99}
    page = visit(report(model, by=["group", "age"], keep_size=True, **options))
    assert "Size is kept" in page.inner_text("#tests") and page.locator("img").count() == 0
    assert page.locator(".named li").all_text_contents() == ["<img src=x>", "foot"]

    def spans(canvas, axis):
        found = {}
        for row in saved_rows(page, f"[data-numbers={canvas}]"):
            found.setdefault(row["shape"], []).append(float(row[axis]))
        return {name: np.ptp(it) for name, it in found.items()}

    # The second group is older, and so longer, but not once age is allowed for.
    assert spans("means", "x") == pytest.approx({"'=a": 40, "b": 48}, rel=0.02)
    assert np.ptp(list(spans("means", "z").values())) < 0.1
    before = pixels(page, "#means-2")
    page.fill("#value-2", "70")
    assert spans("means-2", "z")["age = 70"] == pytest.approx(110, rel=0.02)
    page.locator("#means-2").press("ArrowLeft")
    assert (pixels(page, "#means-2") != before).any()
    page.click("#reset")
    np.testing.assert_array_equal(pixels(page, "#means-2"), before)
    foot = saved_rows(page, "[data-numbers=named]")[-1]
    assert float(foot["z"]) == pytest.approx(-sizes[:, 2].mean(), rel=0.03)
    charted = saved_rows(page, "figure:has-text('length (mm) by age') .numbers")
    assert [float(it["length (mm)"]) for it in charted] == pytest.approx(40 + age, rel=0.02)


def test_the_most_unusual_case_is_shown_and_a_mirrored_one_is_explained(report, visit):
    shapes = organs(12, bulge=lambda n: 15.0 * (n == 5))
    model = model_of(shapes, ids=list("abcdefghijkl"))
    odd = replace(model.training[5], shape=shapes[5].mirrored(), mirror=True)
    page = visit(report(replace(model, training=(*model.training[:5], odd, *model.training[6:]))))
    assert "1 of 12 cases are marked mirror" in page.inner_text("#sides")

    def peak():
        rows = [it for it in saved_rows(page, "[data-numbers=case]") if it["shape"][0] != "M"]
        top = max(rows, key=lambda it: float(it["Outward from the mean (mm)"]))
        return top["shape"], float(top["x"])

    name, x = peak()
    assert name == "f, reflected to match" and x > 5 and red(pixels(page, "#case")).any()
    page.check("#own-side")
    assert peak() == ("f", -x)
    other = page.locator("[data-case]").nth(1)
    other.click()
    assert peak()[0] == other.inner_text() != "f"


def test_names_leave_a_crowd_of_outliers_and_each_other_clear():
    x, y = np.r_[np.linspace(0.9, 1, 8), 0], np.r_[1 - np.arange(8) % 3 / 30, 0]
    chart = Chart("", "", "")
    chart.dots(x, y)
    chart.names(x[:8], y[:8], ["a_long_case_name"] * 8)
    dots, names = chart.placed()["marks"]
    places = np.array(names["places"])[:, None, :2]
    assert (np.abs(places - dots["points"]) > (56, 9)).any(axis=2).all()
    assert (np.abs(places - places[:, 0]) > (105, 11)).any(axis=2).sum() == 8 * 7
