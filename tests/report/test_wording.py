import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asmfw.report.charts import Chart
from asmfw.report.ticks import ticks
from asmfw.report.wording import is_path, number, p_value, reason


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.91234, "0.912"),
        (-12.345, "−12.3"),
        (1234.5, "1,234"),
        (7, "7"),
        (np.nan, "–"),
        ("a", "a"),
    ],
)
def test_numbers_have_three_digits(value, text):
    assert number(value) == text


def test_nothing_small_is_shown_as_minus_zero_or_as_certain():
    assert (number(-0.001, 1), p_value(1e-4), p_value(0.0312)) == ("0.0", "< 0.001", "0.031")


@pytest.mark.parametrize(
    ("error", "gist"),
    [
        ("case a b c: /home/Ann Roe/ct.nii: it is cut short. Copy it.", "It is cut short."),
        (r"case 1: C:\Roe and others\ct: it holds 2 series: 1.2 (Roe)", "It holds 2 series."),
        ("/x/ann: roe and co/ct.nii: it has no segment 'Roe'.", "It has no segment."),
        ("case 1: the file roe.raw is missing.", None),
        ("OSError: [Errno 2] No such file: '/data/Roe'", None),
        ("", None),
    ],
)
def test_a_reason_keeps_the_gist_but_no_file_or_quotation(error, gist):
    assert reason(error) == (
        f"{gist} See results.csv." if gist else "See results.csv for the reason."
    )


def test_paths_are_told_from_other_values():
    assert all(map(is_path, ["/a/b", "C:\\a", "../a", "s3://a", "a/b.nii.gz", "\\\\host\\a", "/é"]))
    assert not any(map(is_path, ["n/a", "12/03/2020", "mg/dl", "1.5", "T1: pre", 3]))


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e4))
def test_ticks_are_few_even_and_inside(low, span):
    values = np.array(ticks(low, low + span))
    assert 2 <= len(values) <= 8
    assert low - 1e-6 * span <= values[0] < values[-1] <= low + span * (1 + 1e-6)
    np.testing.assert_allclose(np.diff(values), values[1] - values[0], rtol=1e-6)


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6) | st.just(np.nan))))
def test_every_finite_point_of_a_chart_lies_in_its_frame(points):
    x, y = np.reshape(points, (-1, 2)).T
    chart = Chart("", "", "")
    chart.dots(x, y)
    placed = chart.placed()
    left, top, right, bottom = placed["frame"]
    drawn = [point for mark in placed["marks"] for point in mark["points"]]
    assert len(drawn) == np.isfinite(y).sum()
    assert all(left <= a <= right and top <= b <= bottom for a, b in drawn)
