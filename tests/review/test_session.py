import csv
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import asmfw
from asmfw import Case, InputError, Review, Volume, io
from asmfw.cohort.structures import find_structures
from asmfw.review.suggestions import suggest
from tests.cli.running import results
from tests.parallel.study import QUICK
from tests.review.drawing import CENTRE, ball, circle, scan_of

LEARNING = {"recipe": "spiegel-cssd", "settings": QUICK, "workers": 1}


def erase(review, study, number):
    editor = review.case(f"k{number}")
    editor.paint([study.cases[number].seed], radius=12, erase=True, follow=False)
    return np.array(editor.labels.array)


def saved(folder, id):
    return io.read_volume(folder / f"{id}.nii.gz").array


def test_a_correction_and_its_decision_reach_the_files_and_outlast_segment(segmented, study):
    rows = [it | {"my column": "mine"} for it in results(segmented).values()]
    io.write_table(segmented / "results.csv", rows)
    automatic = (segmented / "k1.nii.gz").read_bytes()
    with Review(segmented) as review:
        labels = erase(review, study, 1)
        review.decide("k1", "accepted")
        review.decide("k2", "rejected")
        review.note("k2", "=moved,\nbadly")
    assert "moved, badly" in (segmented / "report.html").read_text("utf-8")
    other = asmfw.train(study.cases[:3], "spiegel-cssd", settings=QUICK, workers=1)
    for _ in range(2):
        rows = results(segmented)
        np.testing.assert_array_equal(saved(segmented, "k1"), labels)
        assert (segmented / "automatic/k1.nii.gz").read_bytes() == automatic
        assert float(rows["k1"]["volume_ml"]) == pytest.approx(labels.sum() * 0.064)
        assert [it["decision"] for it in rows.values()] == ["", "accepted", "rejected", "", ""]
        assert rows["k2"]["review_note"] == "'=moved, badly"
        assert {it["my column"] for it in rows.values()} == {"mine"} and rows["k1"]["age"] == "41"
        asmfw.segment_cohort(other, study.manifest, segmented, overwrite=True, workers=1)
    (case,) = asmfw.Cohort.open(segmented / "accepted.csv")
    assert (case.id, case.covariates["age"]) == ("k1", "41")
    assert case.seed == pytest.approx(study.cases[1].seed)
    assert case.read_label().array.sum() == labels.sum()


def test_a_folder_that_score_wrote_is_corrected_and_its_labels_are_not(study, tmp_path):
    model = asmfw.train(study.cases[:4], **LEARNING | {"settings": QUICK | {"calibration_fits": 8}})
    model.save(tmp_path / "model.asm")
    folder, label = tmp_path / "scores", (study.folder / "label4.nii.gz").read_bytes()
    score = partial(asmfw.score_cohort, tmp_path / "model.asm", study.manifest, folder, workers=1)
    score()
    before = results(folder)["k4"]
    with Review(folder) as review:
        assert review.rows("k4")[0]["look"] == [float(before[f"look_{it}"]) for it in "xyz"]
        assert asmfw.dice(review.case("k4").mask(), study.cases[4].read_label()) == 1
        labels = erase(review, study, 4)
        review.decide("k4", "accepted")
        review.decide("k3", "accepted")
    score()
    after = results(folder)["k4"]
    assert (after["decision"], after["quality"], after["volume_low_ml"]) == ("accepted", "", "")
    np.testing.assert_array_equal(saved(folder, "k4"), labels)
    assert (study.folder / "label4.nii.gz").read_bytes() == label


def test_undo_after_reopening_gives_back_the_automatic_file_and_row(segmented, study):
    before = (segmented / "k1.nii.gz").read_bytes(), results(segmented)["k1"]
    with Review(segmented) as review:
        erase(review, study, 1)
        review.decide("k1", "accepted")
    with Review(segmented) as review:
        review.case("k1").undo()
        assert review.rows("k1")[0]["decision"] == "undecided"
    assert (segmented / "k1.nii.gz").read_bytes() == before[0]
    assert results(segmented)["k1"].items() >= before[1].items()
    assert not (segmented / "accepted.csv").exists()


def test_a_process_that_dies_straight_after_an_edit_loses_nothing(segmented, study):
    code = f"""import asmfw, os
review = asmfw.Review({str(segmented)!r})
review.decide("k0", "rejected")
review.case("k1").paint([{study.cases[1].seed}], radius=0, erase=True, follow=False)
os._exit(0)"""
    before = saved(segmented, "k1").sum()
    subprocess.run([sys.executable, "-c", code], check=True)
    with Review(segmented):
        assert saved(segmented, "k1").sum() == before - 1
        assert results(segmented)["k0"]["decision"] == "rejected"


@pytest.mark.parametrize("survivors", range(12))
def test_a_disk_that_fails_at_any_write_leaves_the_old_mask_or_the_new(
    tmp_path, monkeypatch, survivors
):
    cases = [Case("a", scan_of(ball(24)), ball(24))]
    review, real, count = Review(cases, tmp_path), io.atomic_path, iter(range(99))
    editor = review.case("a")
    review.save()
    monkeypatch.setattr(
        io, "atomic_path", lambda it: real(it) if next(count) < survivors else 1 / 0
    )
    with pytest.raises(ZeroDivisionError), review:
        editor.paint([CENTRE], radius=6, erase=True, follow=False)
    monkeypatch.undo()
    with Review(cases, tmp_path) as review:
        np.testing.assert_array_equal(review.case("a").labels.array, editor.labels.array)
    np.testing.assert_array_equal(saved(tmp_path, "a"), editor.labels.array)
    assert float(results(tmp_path)["a"]["volume_ml"]) == pytest.approx(editor.mask().millilitres)


def test_an_edit_in_another_program_becomes_a_step(segmented, study):
    with Review(segmented) as review:
        ours = erase(review, study, 1)
    io.write_mask(study.cases[1].label, segmented / "k1.nii.gz")
    theirs = saved(segmented, "k1")
    with Review(segmented) as review:
        editor = review.case("k1")
        np.testing.assert_array_equal(editor.labels.array, theirs)
        editor.undo()
    np.testing.assert_array_equal(saved(segmented, "k1"), ours)


def test_learning_renews_only_the_undecided(study, tmp_path):
    cases = [it if n < 3 else replace(it, label=None) for n, it in enumerate(study.cases)]
    with Review([*cases, replace(cases[4], id="k5")], tmp_path / "out") as review:
        review.prepare(workers=1)
        assert [it["id"] for it in review.worklist(status="pending")] == ["k3", "k4", "k5"]
        with pytest.raises(InputError, match="nothing to learn"):
            review.learn(**LEARNING)
        review.decide("k0", "accepted")
        review.decide("k1", "accepted")
        review.decide("k5", "rejected")
        assert set(review.suggested(9)) == {"k2", "k3", "k4"}
        opened, events = review.case("k3"), []
        review.case("k4").paint([cases[4].seed], radius=0)
        review.learn(**LEARNING, progress=events.append)
        assert asmfw.dice(opened.mask(), study.cases[3].read_label()) > 0.7
    assert "renewing the undecided cases" in {it.task for it in events}
    assert saved(tmp_path / "out", "k4").sum() == 1 and not (tmp_path / "out/k5.nii.gz").exists()
    np.testing.assert_array_equal(saved(tmp_path / "out", "k2"), io.read_volume(cases[2].label))
    assert len(asmfw.Model.load(tmp_path / "out/learned.asm").training) == 2


def test_a_given_model_segments_and_is_updated_once_with_each_case(study, tmp_path):
    asmfw.train(study.cases[:3], **LEARNING).save(tmp_path / "first.asm")
    cases = [replace(it, label=None) for it in study.cases[3:]]
    for model, id, count in [(tmp_path / "first.asm", "k3", 4), (None, "k4", 5)]:
        with Review(cases, tmp_path / "out", model=model) as review:
            review.decide(id, "accepted")
            assert len(review.learn(workers=1).training) == count


def test_structures_are_drawn_from_nothing_and_decided_one_by_one(tmp_path):
    io.write_volume(scan_of(ball(24)), tmp_path / "scan.nii.gz")
    io.write_table(tmp_path / "scans.csv", [{"id": "007", "image": "scan.nii.gz"}])
    with Review(tmp_path / "scans.csv", tmp_path / "out", structures="wall,lumen=1") as review:
        with pytest.raises(InputError, match="no mask to accept"):
            review.decide("007", "accepted")
        review.case("007").contour(circle(20), "wall")
    with Review(tmp_path / "out") as review:
        review.decide("007", "accepted", "wall")
        assert [it["structure"] for it in review.worklist(decision="undecided")] == ["lumen"]
    with (tmp_path / "out/results.csv").open() as file:
        rows = [(it["structure"], it["status"], it["decision"]) for it in csv.DictReader(file)]
    assert rows == [("wall", "ok", "accepted"), ("lumen", "pending", "")]
    (case,) = asmfw.Cohort.open(tmp_path / "out/accepted.csv")
    assert case.labelled == "wall"
    assert [(it.name, it.values) for it in find_structures([case], "all", asmfw.serial_map)] == [
        ("wall", (2,))
    ]
    assert np.unique(saved(tmp_path / "out", "007")).tolist() == [0, 2]
    measured = asmfw.measure_cohort(tmp_path / "out", tmp_path / "measures", workers=1).measures
    assert measured[0]["volume_ml"] > 3


def test_labels_of_several_structures_stay_apart(tmp_path):
    labels = Volume((2 * ball(24).array - ball(9).array).astype(np.uint8), ball(9).grid)
    cases = [Case("first", scan_of(ball(24)), ball(9)), Case("a", scan_of(ball(24)), labels)]
    with Review(cases, tmp_path) as review:
        np.testing.assert_array_equal(review.case("a").labels.array, labels.array)
        assert [it.name for it in review.structures] == ["1", "2"]


@pytest.mark.parametrize(("name", "format"), [("out", "seg.nrrd"), ("out.zarr", None)])
def test_other_formats_are_corrected_in_their_own(study, plain_model, tmp_path, name, format):
    asmfw.segment_cohort(plain_model, study.manifest, tmp_path / name, format=format, workers=1)
    with Review(tmp_path / name) as review:
        labels = erase(review, study, 1)
        review.decide("k1", "accepted")
    with Review(tmp_path / name) as review:
        assert len(review.case("k1").steps) == 1
    (case,) = asmfw.Cohort.open(review.folder / "accepted.csv")
    assert case.read_label().array.sum() == labels.sum()


def test_what_cannot_be_reviewed_is_refused(segmented, study):
    with pytest.raises(InputError, match="with -o"):
        Review(study.manifest)
    with pytest.raises(InputError, match="other structures"):
        Review(study.manifest, segmented, structures="a,b")
    (study.folder / "scan1.nii.gz").unlink()
    with Review(segmented) as review:
        with pytest.raises(InputError, match="another run"):
            Review(segmented)
        with pytest.raises(InputError, match=r"case k1: .*scan1"):
            review.case("k1")
        review.decide("k1", "rejected")
    assert results(segmented)["k1"]["decision"] == "rejected"


def test_suggestions_go_to_the_kinds_of_scan_that_have_no_label():
    kinds = np.repeat([0, 1, 2], [6, 5, 2])
    looks = kinds[:, None] + np.random.default_rng(0).normal(0, 0.05, (13, 20))
    chosen = suggest(
        looks, np.zeros((13, 1)), np.ones(13), list("abcdefghijklm"), np.arange(13) < 1, 2
    )
    assert kinds[chosen].tolist() == [1, 2]


def two_balls(folder, count=1):
    """A wall, 2, round a lumen, 1."""
    labels = Volume((2 * ball(24).array - ball(9).array).astype(np.uint8), ball(9).grid)
    io.write_volume(scan_of(ball(24)), folder / "scan.nii.gz")
    io.write_volume(labels, folder / "label.nii.gz")
    rows = [{"id": it, "image": "scan.nii.gz", "label": "label.nii.gz"} for it in "abc"[:count]]
    io.write_table(folder / "cases.csv", rows)
    return folder / "cases.csv"


def test_results_that_a_person_has_rearranged_keep_each_structures_row(tmp_path):
    out = tmp_path / "out"
    with Review(two_balls(tmp_path, 3), out, structures="lumen=1,wall=2") as review:
        review.prepare(workers=1)
        before = [review.rows(id) for id in "abc"]
    with (out / "results.csv").open() as file:
        rows = [{"id": it["id"], "mine": "x"} | it for it in csv.DictReader(file)]
    for row in rows[4:]:
        row["status"] = "accepted"
    del rows[2]
    io.write_table(out / "results.csv", rows[::-1])
    with Review(out) as review:
        assert [review.rows(id) for id in "abc"] == before and len(review.worklist()) == 6
    assert (out / "results.csv").read_text().count("accepted") == 2


def test_the_case_that_was_used_last_stays_open(tmp_path):
    with Review([Case(it, scan_of(ball(24))) for it in "abcd"], tmp_path) as review:
        revisions = [review.case(id).revision for id in "abcada"]
    assert revisions[0] == revisions[-1]
