import csv
from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw.batch.segmented import segmented_cases
from tests.cli.running import contents, manifest, refusal, run, succeed


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def boxes(path, first, second=0):
    """Of so many millilitres, with the values 1 and 3."""
    voxels = np.zeros((24, 12, 30), np.uint8)
    voxels[1:11, 1:11, 1 : 1 + first], voxels[12:22, 1:11, 1 : 1 + second] = 1, 3
    asmfw.write_volume(asmfw.Volume.from_array(voxels, spacing=(1, 1, 10)), path)
    return path.name


@pytest.fixture
def visits(tmp_path):
    rows = [
        {"id": "late", "label": boxes(tmp_path / "b.nii", 15), "date": "31/12/2023"},
        {"id": "early", "label": boxes(tmp_path / "a.nii", 10, 4), "date": "31/12/2019"},
    ]
    return [it | {"subject": "s", "volume_ml": "=1+1"} for it in rows]


def test_measures_and_changes(tmp_path, visits):
    cohort, out = manifest(tmp_path / "c.csv", visits), tmp_path / "out"
    succeed("measure", cohort, "--structures", "a=1,b=3,both=1+3", "-o", out)
    rows = table(out / "measures.csv")
    assert [it["volume_ml"] for it in rows] == ["15.0", "", "15.0", "10.0", "4.0", "14.0"]
    assert (rows[1]["status"], rows[1]["manifest_volume_ml"]) == ("absent", "'=1+1")
    change, both = table(out / "changes.csv")
    assert (change["id"], change["first_id"], both["structure"]) == ("late", "early", "both")
    found = [float(change[f"volume_ml_change{it}"]) for it in ("", "_percent", "_per_year")]
    assert found == [5, 50, 1.25]
    assert str(tmp_path) not in (out / "report.html").read_text()

    succeed("measure", manifest(cohort, visits[:1]), "-o", out)
    assert not (out / "changes.csv").exists()
    (out / "measures.csv").write_text("mine")
    assert "has been changed" in refusal("measure", cohort, "-o", out)


def test_a_bad_case_fails_alone(tmp_path, visits):
    cohort = manifest(tmp_path / "c.csv", [{"id": "gone", "label": "gone.nii"}, *visits])
    outcome = run("measure", cohort, "--structures", "all", "-o", tmp_path / "out")
    assert outcome.code == 1
    assert "1 of 3 cases failed" in outcome.err
    found = [(it["structure"], it["status"]) for it in table(tmp_path / "out/measures.csv")]
    assert found == [*zip("131313", ["failed", "failed", "ok", "absent", "ok", "ok"], strict=True)]


def test_the_ejection_fraction(tmp_path):
    cases = [
        asmfw.Case(it, None, tmp_path / boxes(tmp_path / f"{it}.nii", ml), subject="s")
        for it, ml in (("ES", 8), ("ED", 20))
    ]
    cases = [replace(it, covariates={"visit": it.id}) for it in cases]
    assert asmfw.measure_cohort(cases).changes[0]["ejection_fraction_percent"] == 60


@pytest.mark.parametrize("place", ["out", "out.zarr"])
def test_the_folder_that_segment_wrote(tmp_path, classic_model, kidneys, place):
    cases = [
        replace(it, subject="s", covariates={"visit": n}) for n, it in enumerate(kidneys[6:], 1)
    ]
    results = asmfw.segment_cohort(classic_model, cases, tmp_path / place, workers=1)
    folder = tmp_path / place / ("masks" if place.endswith("zarr") else "")
    before = contents(folder)
    tables = asmfw.measure_cohort(folder, folder, scans=cases, workers=1)
    assert [it["volume_ml"] for it in tables.measures] == [it["volume_ml"] for it in results]
    assert "grey_mean" in tables.measures[0]
    assert before.items() <= contents(folder).items()
    (change,) = asmfw.measure_cohort(folder, workers=1).changes
    assert change["volume_ml_change"] == pytest.approx(
        results[1]["volume_ml"] - results[0]["volume_ml"], abs=1e-3
    )


def test_a_results_side_is_the_manifests_and_not_its_names(tmp_path, classic_model, kidneys):
    cases = [replace(kidneys[6], id="a_left"), replace(kidneys[7], id="b", mirror=True)]
    asmfw.segment_cohort(classic_model, cases, tmp_path, workers=1)
    for scans in (None, asmfw.Cohort(cases)):
        assert [it.mirror for it in segmented_cases(tmp_path, scans)[0]] == [False, True]


def test_a_change_names_a_visit_that_was_flagged(tmp_path, visits):
    visits[1]["segment_status"] = "review"
    (change,) = asmfw.measure_cohort(manifest(tmp_path / "c.csv", visits[::-1])).changes
    assert change["message"] == "early is marked for review."


def test_each_date_has_its_own_ejection_fraction(tmp_path):
    beats = [("ED", 2020, 20), ("ES", 2020, 8), ("ED", 2021, 25), ("ES", 2021, 20), ("ES", 2022, 9)]
    cases = [
        asmfw.Case(
            f"{phase}{year}",
            label=tmp_path / boxes(tmp_path / f"{ml}.nii", ml),
            subject="s",
            covariates={"visit": phase, "date": f"{year}-01-01"},
        )
        for phase, year, ml in beats
    ]
    found = [it["ejection_fraction_percent"] for it in asmfw.measure_cohort(cases).changes]
    assert found == [60, None, 20, None]


def test_a_label_off_its_scan_fails_though_no_other_has_its_structure(tmp_path):
    label, other = (tmp_path / boxes(tmp_path / f"{it}.nii", it, 4 - it) for it in (4, 0))
    scan = asmfw.Volume.from_array(np.ones((5, 5, 5)), spacing=1, origin=(500, 0, 0))
    cases = [asmfw.Case("off", scan, label), asmfw.Case("other", label=other)]
    rows = asmfw.measure_cohort(cases, structures="all").measures
    assert [it["status"] for it in rows] == ["failed", "absent", "absent", "ok"]
