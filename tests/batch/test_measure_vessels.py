import numpy as np
import pytest

import asmfw
from asmfw.io.markups import read_markups
from asmfw_datasets.pipes import course, pipe, pipe_on
from tests.batch.test_measure_command import table
from tests.cli.running import manifest, run, succeed

ALONG = np.linspace(0, 200, 801)


def sac(height):
    return 8 + height * np.exp(-(((ALONG - 70) / 15) ** 2))


def visit(id, mask, date):
    return asmfw.Case(id, label=mask, subject="s", covariates={"date": date})


@pytest.mark.parametrize("form", ["tilted", "U-shaped"])
def test_visits_are_compared_over_what_both_cover(form):
    first = pipe(course(form)[:680], sac(6)[:680], 1.5)
    later = pipe(course(form, turn=(0.1, 0, 0.2))[100:] + 40, sac(8)[100:], 1.5)
    cases = [visit("a", first, "2020-01-01"), visit("b", later, "2022-01-01")]
    (row,) = asmfw.measure_cohort(cases, vessel=True).changes
    assert row["shared_length_mm"] == pytest.approx(145, abs=3)
    assert row["max_growth_mm_per_year"] == pytest.approx(2, abs=0.3)
    place = [row[f"max_growth_{axis}"] for axis in "xyz"]
    assert place == pytest.approx(course(form, turn=(0.1, 0, 0.2))[280] + 40, abs=4)
    grown = np.pi * np.trapezoid(sac(8) ** 2 - sac(6) ** 2, ALONG) / 1000
    assert row["volume_ml_change"] == pytest.approx(grown, abs=0.8)
    assert (row["message"], abs(row["length_mm_change_percent"]) < 1.5) == ("", True)


def test_thrombus_does_not_grow_because_less_is_scanned():
    cases = []
    for id, kept in (("1", slice(None)), ("2", slice(80, 500))):
        axis = course("tilted")[kept]
        outer = pipe(axis, sac(8)[kept], 1.5)
        labels = 2 * np.uint8(outer.array) - pipe_on(outer.grid, axis, 8).array
        cases.append(visit(id, asmfw.Volume(labels, outer.grid), f"202{id}-01-01"))
    _, row = asmfw.measure_cohort(cases, structures="lumen=1,thrombus=2", vessel=True).changes
    assert row["volume_ml_change_percent"] == pytest.approx(0, abs=3)
    assert row["surface_area_mm2_change_percent"] == pytest.approx(0, abs=5)


def test_a_plain_pipe_cannot_be_aligned():
    masks = [pipe(course("tilted", length), 6, 1.5) for length in (200, 120)]
    cases = [visit(id, it, f"202{id}-01-01") for id, it in zip("12", masks, strict=True)]
    assert "too few bends" in asmfw.measure_cohort(cases, vessel=True).changes[0]["message"]


def test_the_files_and_a_mask_that_is_no_tube(tmp_path):
    axis = course("tilted")
    outer = pipe(axis, sac(8), 1.5)
    labels = 2 * np.uint8(outer.array) - pipe_on(outer.grid, axis, 8).array
    ball = np.linalg.norm(np.indices((30, 30, 30)) - 15, axis=0) < 12
    asmfw.write_volume(asmfw.Volume(labels, outer.grid), tmp_path / "a.nii")
    asmfw.write_volume(asmfw.Volume.from_array(np.uint8(ball), spacing=1), tmp_path / "b.nii")
    rows = [{"id": "a", "image": "a.nii", "label": "a.nii"}]
    cohort = manifest(tmp_path / "c.csv", [*rows, {"id": "b", "image": "b.nii", "label": "b.nii"}])
    out, options = tmp_path / "out", ("--vessel", "--structures", "lumen=1,thrombus=2")
    assert "case b: it is no tube" in run("measure", cohort, *options, "-o", out).err
    lumen, thrombus, failed, _ = table(out / "measures.csv")
    assert [round(float(it["max_area_diameter_mm"])) for it in (lumen, thrombus)] == [16, 32]
    assert ("include lumen" in thrombus["message"], failed["status"]) == (True, "failed")
    sections = [it for it in table(out / "profiles/a.csv") if it["structure"] == "lumen"]
    assert float(sections[50]["area_mm2"]) == pytest.approx(64 * np.pi, rel=0.04)
    curve, _ = read_markups(out / "centrelines/a.mrk.json")
    assert curve.kind == "Curve"
    assert curve.points[[0, -1]] == pytest.approx(axis[[-1, 0]], abs=1)
    assert "Diameter along each vessel" in (out / "report.html").read_text()

    succeed("measure", manifest(cohort, rows), "-o", out)
    assert not (out / "profiles/a.csv").exists()
