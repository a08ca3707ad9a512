import numpy as np
import pytest

import asmfw
from asmfw.api.evaluation import Evaluation
from asmfw.evaluation.summary import paired_tests, summarise
from asmfw.report.evaluation import write_evaluation_report
from asmfw.report.evaluation_charts import agreements, learning_curve
from asmfw.report.pictures import case_picture
from asmfw_datasets.known_correspondence import phantom
from tests.report.samples import MARKUP, ellipsoid_result

# Bland and Altman (Lancet 1986), table 1: peak flow by the large and the mini Wright meter.
LARGE = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]


def rows_of(recipe, size="all", dice=0.9):
    return [
        {"id": f"c{n}", "subject": f"s{n}", "recipe": recipe, "train_size": size, "fold": n % 2}
        | {"status": "ok", "dice": dice + n / 1000, "mean_distance_mm": 1.0, "message": ""}
        | {"volume_ml": float(found), "volume_error_ml": float(found - true)}
        for n, (found, true) in enumerate(zip(LARGE, MINI, strict=True))
    ]


def page_of(rows, tmp_path, pictures=()):
    evaluation = Evaluation(rows, summarise(rows), paired_tests(rows, ["dice"]), pictures)
    write_evaluation_report(tmp_path / "report.html", evaluation)
    return tmp_path / "report.html"


def marks(chart, kind):
    return [mark for mark in chart.marks if mark["kind"] == kind]


def test_bland_altman_gives_the_papers_bias_and_deviation():
    (chart,) = agreements({"r": rows_of("r")})
    levels = sorted(mark["points"][0, 1] for mark in marks(chart, "level"))
    np.testing.assert_allclose(levels, -2.1 + 1.96 * 38.8 * np.array([-1, 0, 1]), atol=0.1)
    np.testing.assert_allclose(marks(chart, "dots")[0]["points"][0], [503, -18])
    assert marks(chart, "names")[0]["texts"] == ["c14"]


def test_recipes_share_their_axes_and_tubes_get_diameters_too():
    wide = [row | {"volume_error_ml": 3 * row["volume_error_ml"]} for row in rows_of("b")]
    tubes = [row | {"max_diameter_mm": 50.0, "max_diameter_error_mm": 2.0} for row in wide]
    first, second, diameter = agreements({"a": rows_of("a"), "b": tubes})
    assert first.placed()["y_ticks"] == second.placed()["y_ticks"]
    assert marks(diameter, "dots")[0]["points"][0].tolist() == [49, 2]


def test_training_sizes_are_drawn_in_order_with_subjects_counted_once():
    rows = rows_of("a", 20, dice=0.9) + rows_of("a", 5, dice=0.8)
    chart = learning_curve(rows + rows, "dice")
    np.testing.assert_allclose(marks(chart, "dots")[0]["points"], [[5, 0.808], [20, 0.908]])
    half = 2.120 * np.std(np.arange(17) / 1000, ddof=1) / np.sqrt(17)
    assert np.ptp(marks(chart, "line")[0]["points"][:, 1]) == pytest.approx(2 * half, rel=1e-3)


def test_the_page_compares_recipes_and_shows_the_worst_first(tmp_path, visit):
    rows = [row for size in (5, 10) for row in rows_of("a", size) + rows_of(MARKUP, size, dice=0.8)]
    rows[14] |= {"id": MARKUP, "status": "absent", "dice": 0.0, "mean_distance_mm": np.nan}
    rows[48] |= {"id": MARKUP}
    result = ellipsoid_result()
    picture = case_picture(result, result.patch)
    page = visit(page_of(rows, tmp_path, [picture if row["dice"] else None for row in rows]))
    dice = page.locator("#summary tr", has=page.get_by_text("Dice", exact=True))
    assert dice.locator("td").all_text_contents() == ["0.854", "0.808", "0.908", "0.808"]
    test = page.locator("#comparisons tr").last.locator("td").all_text_contents()
    assert test[:6] == ["a", MARKUP, "Dice", "10", "17", "0.1000"]
    assert page.locator("#agreement svg").count() == 2
    assert page.locator("#agreement circle title", has_text=MARKUP).count() == 1
    assert page.get_by_role("heading", name="Training size").is_visible()
    assert page.text_content("#cases td") == MARKUP
    assert page.locator("#cases tbody tr").nth(1).locator(".reference").count() == 1
    assert page.locator("img").count() == 0


def test_one_case_that_was_not_found_has_a_page(tmp_path, visit):
    row = rows_of("a", 3)[0] | {"status": "absent", "dice": 0.0, "mean_distance_mm": np.nan}
    del row["volume_ml"]
    text = visit(page_of([row], tmp_path)).inner_text("body")
    assert "absent" in text and "nan" not in text.lower()


def test_labels_alone_get_the_three_curves(tmp_path, visit):
    cases = asmfw.Cohort(phantom(n).case(spacing=4.0) for n in range(6))
    settings = {"correspondence.landmarks": 200, "correspondence.iterations": 3}
    evaluation = asmfw.evaluate(cases, "spiegel-ssd", settings=settings, folds=2, workers=1)
    evaluation.save(tmp_path)
    page = visit(tmp_path / "report.html")
    titles = page.locator("#curves figcaption span").all_text_contents()
    assert titles == ["Compactness", "Generalisation", "Specificity"]
    worst = max(evaluation.cases, key=lambda row: row["generalisation_mm"])
    assert page.text_content("#cases td") == worst["id"]
    assert "Dice" not in page.inner_text("body")


@pytest.mark.parametrize(
    ("gain", "sentence"),
    [
        (0.05, "b is better than a: its mean Dice is 0.0500 higher (95% interval 0.0"),
        (-0.05, "a is better than b: its mean Dice is 0.0500 higher (95% interval 0.0"),
        (0.001, "Neither b nor a is clearly better."),
    ],
)
def test_a_sentence_says_which_recipe_is_better(tmp_path, gain, sentence):
    scatter = np.linspace(0.02, -0.02, 17)
    second = [
        it | {"dice": it["dice"] + gain + by} for it, by in zip(rows_of("b"), scatter, strict=True)
    ]
    assert sentence in page_of(rows_of("a") + second, tmp_path).read_text("utf-8")


def test_one_wild_volume_is_named_beside_the_median(tmp_path, visit):
    rows = [row | {"volume_error_percent": -4.0} for row in rows_of("a")]
    rows[3]["volume_error_percent"] = 1700.0
    page = visit(page_of(rows, tmp_path))
    median = page.locator("#summary tr", has_text="Absolute volume error (%), median")
    assert median.locator("td").text_content() == "4.00"
    assert "c3, which is off by 1,700%. Without it, the mean is 4.00%." in page.inner_text("main")
    assert "_" not in page.inner_text("#summary")
