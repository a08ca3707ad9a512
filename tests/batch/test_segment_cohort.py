import json
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from asmfw import Aborted, Cohort, InputError, Volume, dice, io
from asmfw.batch import outputs, segment_cohort
from tests.parallel.study import CASES, masks, table, with_trap


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(study, out):
    def segment(cohort=study.manifest, model=study.model, **options):
        study.started()
        return segment_cohort(model, cohort, out, workers=1, **options)

    return segment


def recomputed(study):
    return [number for number, _ in study.started()]


def edit(path):
    image = nibabel.load(path)
    voxels = np.asarray(image.dataobj).copy()
    voxels[0, 0, 0] = 1
    nibabel.save(nibabel.Nifti1Image(voxels, image.affine), path)
    return path.read_bytes()


def test_masks_table_and_report(study, out):
    for label in study.folder.glob("label*"):
        shutil.move(label, label.with_name(f"kept-{label.name}"))
    segment_cohort(study.model, study.manifest, out, workers=2)
    rows = table(out / "results.csv")
    assert list(rows[0])[:5] == ["id", "status", "volume_ml", "seconds", "message"]
    assert [row["age"] for row in rows] == [str(40 + n) for n in range(CASES)]
    for n, row in enumerate(rows):
        mask = nibabel.load(out / f"k{n}.nii.gz")
        assert float(row["volume_ml"]) == pytest.approx(mask.get_fdata().sum() * 0.064)
        label = io.read_label(study.folder / f"kept-label{n}.nii.gz")
        assert dice(io.read_label(out / f"k{n}.nii.gz"), label) > 0.85
    assert masks(out) == study.expected
    assert "k4" in (out / "report.html").read_text(encoding="utf-8")


def test_bad_cases_fail_alone_and_keep_their_masks_and_an_absent_one_has_none(study, run, out):
    run()
    cases = list(study.cases)
    cases[0].image.write_bytes(cases[0].image.read_bytes()[:2000])
    cases[1].image.unlink()
    cases[2] = replace(cases[2], seed=(900, 0, 0))
    scan = cases[3].read_image()
    io.write_volume(Volume(np.zeros_like(scan.array), scan.grid), cases[3].image)
    rows = run(cases)
    assert [row["status"] for row in rows] == ["failed"] * 3 + ["absent", "ok"]
    for row, cause in zip(rows, ("truncated", "no such file", "outside the image"), strict=False):
        assert cause in row["message"]
    assert masks(out) == {name: it for name, it in study.expected.items() if name != "k3.nii.gz"}
    assert run(cases)[3]["status"] == "absent"
    assert recomputed(study) == []


def test_only_what_changed_is_recomputed(study, run, out):
    first = run()
    assert run() == first
    assert recomputed(study) == []

    cases = list(study.cases)
    shutil.copy(cases[4].image, cases[0].image)
    cases[1] = replace(cases[1], seed=np.add(cases[1].seed, (0, 1, 0)))
    (out / "k2.nii.gz").unlink()
    cases[3] = replace(cases[3], covariates={"age": "99", "status": "alive"})
    rows = run(cases)
    assert recomputed(study) == [0, 1, 2]
    assert masks(out)["k0.nii.gz"] != study.expected["k0.nii.gz"]
    assert [rows[3][name] for name in ("age", "status", "manifest_status")] == ["99", "ok", "alive"]

    run(cases, replace(study.model, stages=study.model.stages[:1]))
    assert recomputed(study) == list(range(CASES))


def test_a_stopped_run_goes_on(study, run, out):
    def stop(progress):
        if progress.done == 2:
            raise Aborted

    with pytest.raises(Aborted):
        run(progress=stop)
    assert not (out / "results.csv").exists()
    run()
    assert recomputed(study) == [2, 3, 4]
    assert masks(out) == study.expected


def test_a_crash_between_record_and_mask_leaves_nothing_stale(study, run, out, monkeypatch):
    run(study.cases[:1], replace(study.model, stages=study.model.stages[:1]))
    assert masks(out)["k0.nii.gz"] != study.expected["k0.nii.gz"]

    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write", crash)
        with pytest.raises(KeyboardInterrupt):
            run(study.cases[:1])
    assert run(study.cases[:1])[0]["status"] == "ok"
    assert masks(out)["k0.nii.gz"] == study.expected["k0.nii.gz"]


@pytest.mark.parametrize("size", [0, 100])
def test_a_mask_cut_short_is_written_again(study, run, out, size):
    run(study.cases[:1])
    (out / "k0.nii.gz").write_bytes(study.expected["k0.nii.gz"][:size])
    assert run(study.cases[:1])[0]["status"] == "ok"
    assert masks(out)["k0.nii.gz"] == study.expected["k0.nii.gz"]


def test_an_edited_mask_survives_every_rerun(study, run, out):
    case = study.cases[0]
    run([case])
    edited = edit(out / "k0.nii.gz")
    for cases, options, status in [
        ([case], {}, "review"),
        ([case], {"mesh": "ply"}, "review"),
        ([replace(case, seed=(1, 2, 3))], {}, "review"),
        ([replace(case, image=out / "gone.nii.gz")], {}, "failed"),
        ([case], {}, "review"),
    ]:
        assert run(cases, **options)[0]["status"] == status
        assert masks(out)["k0.nii.gz"] == edited
    shutil.rmtree(out / ".asmfw")
    assert "Move it away" in run([case])[0]["message"]
    assert masks(out)["k0.nii.gz"] == edited


def test_masks_whose_records_are_lost_are_recognised(run, out):
    run()
    shutil.rmtree(out / ".asmfw")
    assert {row["status"] for row in run()} == {"ok"}


def test_a_record_cannot_remove_a_file_elsewhere(study, run, out):
    other = out.parent / "other.txt"
    other.write_bytes(b"mine")
    run(study.cases[:1])
    record = {"key": "old", "files": {"../other.txt": outputs.digest(b"mine")}}
    (out / ".asmfw" / "k0.record").write_text(json.dumps(record))
    run(study.cases[:1])
    assert other.exists()


def test_an_output_that_is_an_input_is_refused(study):
    case = replace(study.cases[0], id="label0")
    with pytest.raises(InputError, match="is the input"):
        segment_cohort(study.model, [case], study.folder)


def test_meshes_keep_the_landmarks(study, run, out):
    run(study.cases[:2])
    run(study.cases[:2], mesh="ply")
    run(study.cases[:2])
    listed = Cohort.open(out / "meshes.csv", needs=("label",))
    expected = study.model.segment_case(study.cases[1]).shape.mesh
    np.testing.assert_allclose(io.read_mesh(listed[1].label)[0], expected[0])
    assert listed[1].covariates == {"age": "41"}


@pytest.fixture
def pair(study):
    """A patient with a kidney at x = -64 mm and its mirror image."""
    scan = study.cases[0].read_image()
    origin = (-126, *scan.origin[1:])
    both = Volume.from_array(
        np.concatenate([scan.array, scan.array[::-1]]), spacing=scan.spacing, origin=origin
    )
    return replace(study.cases[0], image=both, seed=None)


def test_both_sides(study, run, out, pair):
    model = with_trap(study.model, folder=str(study.folder), guess=(-64, 0, 0))
    rows = run([pair], model, sides="both")
    assert [(it["id"], it["status"]) for it in rows] == [("k0_left", "ok"), ("k0_right", "ok")]
    left, right = (io.read_volume(out / f"{row['id']}.nii.gz").array for row in rows)
    assert np.array_equal(left[::-1], right)
    assert not left[: len(left) // 2].any()

    run([replace(pair, seed=(61, 0, 5))], model, sides="both")
    starts = [line.split()[0] for line in (study.folder / "started").read_text().splitlines()]
    assert starts == ["-64.000", "-64.000", "-61.000"]

    rows = run([replace(pair, seed=(0, 0, 0))], model, sides="both")
    assert all(row["status"] == "review" and "not used" in row["message"] for row in rows)


def test_overlapping_sides_are_for_review(study, run):
    rows = run([replace(study.cases[0], seed=None)], sides="both")
    assert all(row["status"] == "review" and "overlap" in row["message"] for row in rows)


def test_both_sides_need_a_model_that_searches(run, plain_model, out):
    with pytest.raises(InputError, match="without a prompt"):
        run(model=plain_model, sides="both")
    assert not out.exists()
