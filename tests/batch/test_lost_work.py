"""Nothing that a person made, or that cannot be made again, is lost by running again."""

import csv
import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import Aborted, InputError, Volume, io
from asmfw.batch import segment_cohort
from asmfw.batch.measuring import as_result
from asmfw.batch.records import Slot
from asmfw.io import locks
from asmfw.io.folder import Folder
from asmfw_datasets.tubes import straight_tube
from tests.cli.running import contents, results
from tests.parallel.study import QUICK, masks, table, with_trap


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(study, out):
    def segment(cohort=study.cases[:2], model=study.model, **options):
        study.started()
        return segment_cohort(model, cohort, out, workers=1, **options)

    return segment


@pytest.fixture
def retrained(study):
    return replace(study.model, stages=study.model.stages[:1])


def halve(path):
    """Correct a mask. Returns its volume in ml."""
    mask = io.read_volume(path)
    voxels = mask.array.copy()
    voxels[: len(voxels) // 2] = 0
    io.write_volume(Volume(voxels, mask.grid), path)
    return voxels.sum() * 0.064


def save(path, rows, delimiter=","):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def note(out, id, **cells):
    rows = [dict.fromkeys(cells, "") | row for row in table(out / "results.csv")]
    save(out / "results.csv", [row | cells if row["id"] == id else row for row in rows])


def test_scans_that_are_away_cost_nothing(study, run, out):
    cases, first = study.cases[:2], run(mesh="ply")
    note(out, "k1", comment="cyst")
    before, meshes = masks(out), table(out / "meshes.csv")
    study.folder.rename(away := study.folder.with_name("away"))
    rows = segment_cohort(study.model, cases, out, mesh="ply", workers=1)
    assert {row["status"] for row in rows} == {"failed"}
    assert (masks(out), table(out / "meshes.csv")) == (before, meshes)
    row = results(out)["k1"]
    assert (float(row["volume_ml"]), row["age"]) == (first[1]["volume_ml"], "41")

    away.rename(study.folder)
    assert run(mesh="ply") == first
    assert study.started() == []
    assert list(results(out)["k1"]) == [*first[1], "comment"]


def test_a_reviewers_cells_outlive_a_spreadsheet_and_retraining(study, run, out, retrained):
    cases = [replace(case, id=f"00{n}") for n, case in enumerate(study.cases[:3])]
    run(cases)
    rows = [
        {"who": f"a;b {row['id']}"}
        | row
        | {"id": int(row["id"]), "volume_ml": row["volume_ml"].replace(".", ","), "empty": ""}
        for row in reversed(table(out / "results.csv"))
    ]
    rows[0]["message"], rows[1]["volume_ml"] = "seen twice", "about 100"
    save(out / "results.csv", [*rows, {"id": "total", "who": "all"}], ";")
    run(cases)
    assert results(out)["001"]["volume_ml"] == "about 100"

    cases[0] = replace(cases[0], covariates={"age": "99"})
    new = run(cases, retrained)
    found = results(out)
    assert [found[it]["who"] for it in sorted(found)] == ["a;b 000", "a;b 001", "a;b 002", "all"]
    assert [float(found[row["id"]]["volume_ml"]) for row in new] == [it["volume_ml"] for it in new]
    assert found["001"]["volume_ml_edited"] == "about 100"
    assert found["002"]["message_edited"] == "seen twice"
    assert found["000"]["age"] == "99"
    added = found["000"].keys() - new[0].keys()
    assert added == {"who", "empty", "volume_ml_edited", "message_edited"}


def test_a_covariate_that_leaves_the_manifest_leaves_the_folder(study, run, out):
    run([replace(study.cases[0], covariates={"patient_name": "SECRET"})])
    records = b"".join(path.read_bytes() for path in (out / ".asmfw").iterdir())
    assert not any(text in records for text in (b"SECRET", b"patient_name", b"scan0", b"study"))
    run(study.cases[:1])
    assert not any(b"SECRET" in (content or b"") for content in contents(out).values())


@pytest.mark.parametrize("name", ["results.csv", "report.html", "meshes.csv"])
def test_anothers_file_is_refused_before_any_work(study, run, out, name):
    out.mkdir()
    (out / name).write_text("id,label,subject,mirror,status\nk0,mine.ply,s,false,alive\n")
    before = contents(out)
    with pytest.raises(InputError, match=f"{name}: .*--overwrite"):
        run(mesh="ply")
    assert (contents(out), study.started()) == (before, [])
    run(mesh="ply", overwrite=True)
    assert "alive" not in (out / name).read_text(encoding="utf-8")


def test_a_smaller_manifest_keeps_the_other_rows_true(study, run, out):
    run([*study.cases[:4], replace(study.cases[4], image=out / "typo.nii")], mesh="ply")
    save(out / "meshes.csv", table(out / "meshes.csv")[1:])
    volume, before = halve(out / "k2.nii.gz"), results(out)
    (out / "k3.nii.gz").unlink()
    assert [row["id"] for row in run(study.cases[:1], mesh="ply")] == ["k0"]
    after = results(out)
    assert (list(after), after["k1"]) == (["k0", "k1", "k2"], before["k1"])
    assert float(after["k2"]["volume_ml"]) == pytest.approx(volume)
    assert [row["id"] for row in table(out / "meshes.csv")] == ["k1"]
    assert '"k1"' in (out / "report.html").read_text(encoding="utf-8")


def test_another_study_with_the_same_ids_is_refused(study, run, out, tmp_path):
    run()
    note(out, "k0", comment="cyst")
    before = contents(out)
    others = [study.cases[4], replace(study.cases[3], id="k0")]
    with pytest.raises(InputError, match=r"k0\.nii\.gz: it is the result of another scan"):
        run(others)
    assert (contents(out), study.started()) == (before, [])

    moved = shutil.copy(study.cases[0].image, tmp_path / "moved.nii.gz")
    assert run([replace(study.cases[0], image=moved)])[0]["status"] == "ok"
    run(others, overwrite=True)
    assert masks(out)["k0.nii.gz"] == study.expected["k3.nii.gz"]
    assert "cyst" not in (out / "results.csv").read_text()


def test_a_model_that_finds_nothing_there_deletes_nothing(study, run, out):
    cases = [replace(study.cases[0], seed=None)]
    assert run(cases)[0]["status"] == "ok"
    before, other = masks(out), with_trap(study.model, guess=(62, 62, 62))
    (row,) = run(cases, other)
    assert (row["status"], masks(out)) == ("failed", before)
    assert "does not find" in row["message"]


def test_a_second_run_is_refused_and_a_killed_one_blocks_none(study, run, out):
    trap = study.trap("hang", 1)
    process = study.command("-o", out, "--workers", "1")
    try:
        study.process_at(1)
        with pytest.raises(InputError, match="another run is writing"):
            run()
        process.kill()
        process.wait()
    finally:
        trap.unlink()
        process.kill()
        process.communicate()
    assert {row["status"] for row in run()} == {"ok"}


def test_a_lease_on_an_object_store(monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "_RENEWAL_SECONDS", 0.02)
    folder = Folder.at(f"memory:/{tmp_path}")
    leases = folder / ".asmfw/folder.lock"
    leases.write("of-a-killed-run", b"0")
    with locks.locked(folder) as require_held:
        with pytest.raises(InputError, match="another run"), locks.locked(folder):
            pass
        require_held()
        with pytest.raises(InputError, match="another run"):
            for _ in range(500):  # As a run does that takes this one for dead.
                leases.clear()
                time.sleep(0.02)
                require_held()
    assert not leases.sizes()


def test_of_runs_that_start_together_at_most_one_gets_the_lease(monkeypatch, tmp_path):
    monkeypatch.setattr(locks, "_RENEWAL_SECONDS", 0.05)
    folder, holders, tried = Folder.at(f"memory:/{tmp_path}"), [], threading.Barrier(3)

    def contend():
        try:
            with locks.locked(folder):
                holders.append(1)
                tried.wait()
        except InputError:
            tried.wait()

    threads = [threading.Thread(target=contend) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(holders) <= 1


def test_a_stopped_run_leaves_no_row_of_an_earlier_mask(run, out, retrained):
    def stop(progress):
        if progress.task == "segmenting" and progress.done:
            raise Aborted

    run()
    note(out, "k0", comment="cyst")
    with pytest.raises(Aborted):
        run(model=retrained, progress=stop)
    row = results(out)["k0"]
    assert (row["status"], row["volume_ml"], row["comment"]) == ("pending", "", "cyst")
    assert not (out / "report.html").exists()


def test_a_corrected_mask_is_measured_and_drawn_as_it_is(study, run, out, retrained):
    run()
    slot = Slot(Folder.at(out), "k0")
    picture, volume = slot.load()[1], halve(out / "k0.nii.gz")
    corrected = masks(out)["k0.nii.gz"]
    for model in (study.model, retrained):
        row = run(model=model)[0]
        assert (row["status"], row["volume_ml"]) == ("review", pytest.approx(volume))
        assert masks(out)["k0.nii.gz"] == corrected
    assert slot.load()[1] not in (picture, b"")

    (out / "k0.nii.gz").write_bytes(study.expected["k0.nii.gz"])
    whole = io.read_volume(out / "k0.nii.gz").array.sum() * 0.064
    assert run()[0]["volume_ml"] == pytest.approx(whole)
    halve(out / "k0.nii.gz")
    assert run(overwrite=True)[0]["status"] == "ok"
    assert masks(out)["k0.nii.gz"] == study.expected["k0.nii.gz"]


def test_a_mask_drawn_for_an_absent_case_is_a_correction(study, run, out):
    cases, model = [replace(study.cases[0], seed=None)], with_trap(study.model, guess=(62, 62, 62))
    assert run(cases, model)[0]["status"] == "absent"
    shutil.copy(cases[0].label, out / "k0.nii.gz")
    drawn = cases[0].read_label().array.sum() * 0.064
    for it in (model, study.model):
        (row,) = run(cases, it)
        assert (row["status"], row["volume_ml"]) == ("review", pytest.approx(drawn))


def test_a_corrected_tube_has_its_own_diameter():
    cases = [replace(straight_tube(n, radius=7 + n), image=None) for n in range(3)]
    model = asmfw.train(cases, "debruijne-linear", workers=1)
    wide = straight_tube(4, radius=13, bulge=0)
    result = as_result(wide.read_label(), wide.read_image(), wide, model, ())
    assert result.measures["max_diameter_mm"] == pytest.approx(26, abs=1)


@pytest.mark.parametrize("way", ["trained on", "copied and trained on", "named by the manifest"])
def test_a_training_label_is_never_replaced(study, run, out, retrained, tmp_path, way):
    first, cases, label = run(), study.cases[:2], out / "k0.nii.gz"
    if way == "copied and trained on":
        label = shutil.copy(label, tmp_path)
    labelled = [replace(cases[0], label=label), cases[1]]
    if way == "named by the manifest":
        cases = labelled
    else:
        model = asmfw.train(labelled, "spiegel-cssd", settings=QUICK, workers=1)
        if way == "copied and trained on":
            retrained = replace(retrained, training=model.training)
    for overwrite in (False, True):
        row = run(cases, retrained, overwrite=overwrite)[0]
        assert (row["status"], row["volume_ml"]) == ("ok", first[0]["volume_ml"])
        assert "training label" in row["message"]
        assert masks(out)["k0.nii.gz"] == study.expected["k0.nii.gz"]
        assert masks(out)["k1.nii.gz"] != study.expected["k1.nii.gz"]


@pytest.mark.parametrize("cells", [{"accepted": "yes"}, {"status": "Accepted"}])
def test_an_accepted_mask_outlives_retraining(study, run, out, retrained, cells):
    run()
    note(out, "k0", **cells)
    for _ in range(2):
        run(model=retrained)
        assert masks(out)["k0.nii.gz"] == study.expected["k0.nii.gz"]
        assert masks(out)["k1.nii.gz"] != study.expected["k1.nii.gz"]
        assert cells.items() <= results(out)["k0"].items()


def test_a_stored_mask_is_measured_as_it_is(study, tmp_path):
    import zarr

    store = tmp_path / "masks.zarr"
    segment_cohort(study.model, study.cases[:1], store, workers=1)
    array = zarr.open_array(store / "masks/k0.ome.zarr/0", mode="r+")
    array[:, :, : array.shape[2] // 2] = 0
    (row,) = segment_cohort(study.model, study.cases[:1], store, workers=1)
    assert row["volume_ml"] == pytest.approx(np.sum(array[...]) * 0.064)
