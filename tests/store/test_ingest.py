import shutil
import subprocess
import sys
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import zarr

import asmfw
from asmfw import Aborted, Case, Cohort, InputError, Volume, io
from asmfw.batch import segment_cohort
from asmfw.cli.app import main
from asmfw.fingerprint import fingerprint
from asmfw.store import ingest, open_mask
from tests.parallel.study import CASES, QUICK, table


@pytest.fixture
def store(tmp_path):
    return tmp_path / "study.zarr"


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("c/*/*/*")}


def same_volume(first, second):
    is_placed = np.array_equal(first.grid.affine, second.grid.affine)
    return is_placed and np.array_equal(first.array, second.array)


def test_a_store_trains_the_same_model(study, store, plain_model):
    ingest(study.manifest, store, workers=2)
    shutil.rmtree(study.folder)
    model = asmfw.train(store, "spiegel-cssd", settings=QUICK, workers=1)
    # A label's copy in a store has a digest of its own.
    pairs = zip(model.training, plain_model.training, strict=True)
    training = tuple(replace(case, label_digest=it.label_digest) for case, it in pairs)
    assert fingerprint(replace(model, training=training)) == fingerprint(plain_model)


def test_store_to_store_without_itk(study, store, plain_model, tmp_path):
    ingest(study.manifest, store, workers=1)
    plain_model.save(tmp_path / "m.asm")
    script = (
        "import sys; from asmfw.batch import segment_cohort\n"
        "segment_cohort(*sys.argv[1:], workers=1); assert 'itk' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "m.asm", store, store], check=True)
    for name, expected in study.expected.items():
        io.write_mask(open_mask(store, name[:2]), tmp_path / name)
        assert (tmp_path / name).read_bytes() == expected
    assert table(store / "masks" / "results.csv")[1]["age"] == "41"


def test_a_stored_mask_is_resumed_but_never_overwritten(study, store):
    cases = study.cases[:3]
    segment_cohort(study.model, cases, store, workers=1)
    zarr.open_array(store / "masks/k0.ome.zarr/0", mode="r+")[0, 0, 0] = 1
    (store / "masks/k1.ome.zarr/zarr.json").unlink()
    study.started()
    rows = segment_cohort(study.model, cases, store, workers=1)
    assert [row["status"] for row in rows] == ["review", "ok", "ok"]
    assert [number for number, _ in study.started()] == [1]
    assert zarr.open_array(store / "masks/k0.ome.zarr/0", mode="r")[0, 0, 0] == 1


def test_ingesting_again_adds_only_what_is_new_or_changed(study, store):
    cases = list(study.cases)
    ingest(cases[:3], store, workers=1)
    before = files(store)
    twin = replace(cases[1], id="twin", mirror=True)
    assert [row["message"] for row in ingest([cases[0], twin], store)] == ["unchanged", ""]
    assert files(store) == before

    shutil.copy(cases[4].image, cases[0].image)
    ingest([cases[0], cases[3]], store, workers=1)
    opened = Cohort.open(store)
    assert [case.id for case in opened] == ["k0", "k1", "k2", "twin", "k3"]
    assert same_volume(opened[0].read_image(), cases[4].read_image())
    assert len(list(store.glob("volumes/*/"))) == 8


def test_an_unfinished_ingest_is_no_cohort_until_it_goes_on(study, store):
    def stop(progress):
        if progress.task == "copying volumes" and progress.done == 4:
            raise Aborted

    with pytest.raises(Aborted):
        ingest(study.manifest, store, workers=1, progress=stop)
    with pytest.raises(InputError, match="to its end"):
        Cohort.open(store)
    first, second, *whole = store.glob("volumes/*/")
    (first / "zarr.json").unlink()
    next(iter(files(second))).unlink()
    kept = files(whole[0])
    ingest(study.manifest, store, workers=1)
    assert files(whole[0]) == kept
    for case, original in zip(Cohort.open(store), study.cases, strict=True):
        assert same_volume(case.read_image(), original.read_image())
        assert same_volume(case.read_label(), original.read_label())


def test_a_bad_case_fails_alone_and_is_never_served_stale(study, store, capsys):
    ingest(study.manifest, store, workers=1)
    broken, gone = (case.image for case in study.cases[:2])
    broken.write_bytes(broken.read_bytes()[:3000])
    gone.unlink()
    with pytest.raises(SystemExit) as ended:
        main(["ingest", str(study.manifest), "-o", str(store), "--workers", "1"])
    assert ended.value.code == 1
    assert "2 of 5 cases failed" in capsys.readouterr().err
    rows = table(store / "results.csv")
    assert "truncated" in rows[0]["message"]
    assert "keeps its earlier copy" in rows[1]["message"]
    assert [case.id for case in Cohort.open(store)] == [f"k{n}" for n in range(1, CASES)]


def test_labels_and_prompts_of_every_kind(tmp_path, store, plain_model):
    voxels = np.zeros((60, 30, 20), np.uint8)
    voxels[3:9, 4:12, 2], voxels[50:55, 4:12, 2:9] = 1, 2
    label = Volume.from_array(voxels, spacing=(1.1, 1.2, 3), origin=(0.1, 7, 9))
    io.write_volume(label, tmp_path / "l.nii.gz")
    named = sitk.GetImageFromArray(voxels.T)
    for key, text in {"Name": "Kidney", "Layer": "0", "LabelValue": "2"}.items():
        named.SetMetaData(f"Segment0_{key}", text)
    sitk.WriteImage(named, tmp_path / "l.seg.nrrd")
    io.write_mesh(tmp_path / "l.ply", *plain_model.shape_model.mean.mesh)
    square = np.array([[0, 0, 1], [9, 0, 1], [9, 9, 1], [0, 9.1, 1]])
    cases = [
        Case("map", label=tmp_path / "l.nii.gz", value="2", contours=[square], points=square),
        Case("all", label=tmp_path / "l.nii.gz", contours=label.crop(np.s_[:20, :, :])),
        Case("named", label=tmp_path / "l.seg.nrrd", value="kidney"),
        Case("segments", label=tmp_path / "l.seg.nrrd"),
        Case("mesh", label=tmp_path / "l.ply"),
        Case("memory", label=label, value="1"),
    ]
    assert {row["message"] for row in ingest(cases, store, workers=1)} == {""}
    ingest(store, tmp_path / "copy.zarr", workers=1)
    for place, value in ((store, None), (store, 1), (tmp_path / "copy.zarr", None)):
        pairs = (Cohort.open(it, value=value, needs=("label",)) for it in (place, cases))
        for case, original in zip(*pairs, strict=True):
            assert same_volume(case.read_label(), original.read_label())
            assert fingerprint(case.read_prompt()) == fingerprint(original.read_prompt())


def test_no_header_text_or_path_reaches_a_store(study, store):
    case = study.cases[0]
    image = nibabel.load(case.image)
    image.header["descrip"] = image.header["aux_file"] = b"SECRET"
    nibabel.save(image, study.folder / "SECRET.nii.gz")
    ingest([replace(case, image=study.folder / "SECRET.nii.gz")], store, workers=1)
    segment_cohort(study.model, store, store, workers=1)
    assert not any(b"SECRET" in path.read_bytes() for path in store.rglob("*") if path.is_file())


def test_someone_elses_zarr_is_left_alone(study, store):
    zarr.create_group(store, attributes={"mine": 1})
    with pytest.raises(InputError, match="holds other data"):
        ingest(study.manifest, store)
    assert [path.name for path in store.iterdir()] == ["zarr.json"]


def test_another_study_with_the_same_ids_replaces_nothing(study, store):
    ingest(study.cases[:2], store, workers=1)
    before, other = files(store), replace(study.cases[3], id="k0")
    with pytest.raises(InputError, match="another scan under the id k0"):
        ingest([other], store, workers=1)
    assert (
        ingest([replace(other, image=store.with_name("gone.nii"))], store)[0]["status"] == "failed"
    )
    assert files(store).items() >= before.items()
    assert same_volume(Cohort.open(store)[0].read_image(), study.cases[0].read_image())
    ingest([other], store, overwrite=True, workers=1)
    assert same_volume(Cohort.open(store)[0].read_image(), other.read_image())
    assert [row["id"] for row in table(store / "results.csv")] == ["k0", "k1"]


def test_what_was_edited_in_a_store_is_kept(study, store):
    (row,) = ingest(study.cases[:1], store, workers=1)
    label = zarr.open_array(store / row["label"] / "0", mode="r+")
    label[:, :, 15] = 2
    io.write_table(store / "results.csv", [row | {"comment": "mine"}])
    assert "has been changed" in ingest(study.cases[:1], store, workers=1)[0]["message"]
    assert (label[:, :, 15] == 2).all() and len(Cohort.open(store)) == 1
    assert table(store / "results.csv")[0]["comment"] == "mine"

    listed = store / "manifest.json"
    listed.write_text(listed.read_text().replace('"40"', '"04"'))
    with pytest.raises(InputError, match=r"manifest\.json: it has been changed"):
        ingest(study.cases[:1], store, workers=1)
    ingest(study.cases[:1], store, overwrite=True, workers=1)
    assert not (label[:, :, 15] == 2).any()
