"""Commands run again, with no flag, into what release 0.1 wrote, and lose nothing of it."""

import shutil
from dataclasses import replace

import pytest

import asmfw
from tests.cli.running import SMALL, manifest, refusal, results, succeed
from tests.released.make import organ, tube
from tests.released.test_format_1 import FOLDER, assert_same_mask

MODEL = FOLDER / "spiegel-cssd.asm"


@pytest.fixture
def here(tmp_path):
    for name in ("study.zarr.zip", "results.zip"):
        shutil.unpack_archive(FOLDER / name, tmp_path)
    return tmp_path


@pytest.fixture
def cases(here):
    return asmfw.Cohort.open(here / "study.zarr")[:2]


@pytest.mark.parametrize(
    ("output", "folder"), [("results",) * 2, ("study.zarr", "study.zarr/masks")]
)
def test_segmenting_again(here, cases, output, folder):
    before = results(here / folder)
    noted = [row | {"comment": id} for id, row in before.items()]
    manifest(here / folder / "results.csv", noted)
    for some in (cases[:1], cases):
        asmfw.segment_cohort(MODEL, some, here / output, workers=1)
        for row, now in zip(noted, results(here / folder).values(), strict=True):
            assert now.keys() >= row.keys()
            assert [now[it] for it in ("status", "age", "comment")] == ["ok", row["age"], row["id"]]
            assert float(now["volume_ml"]) == pytest.approx(float(row["volume_ml"]), rel=0.002)


def test_a_corrected_mask_and_another_patients_are_kept(here, cases):
    corrected, other = (here / "results" / f"{case.id}.nii.gz" for case in cases)
    asmfw.write_mask(cases[0].read_label().mask_on(cases[0].read_image().grid), corrected)
    before = corrected.read_bytes(), other.read_bytes()
    mixed = [cases[0], replace(organ(8), id=cases[1].id)]
    rows = asmfw.segment_cohort(MODEL, mixed, here / "results", workers=1)
    assert [row["status"] for row in rows] == ["review", "failed"]
    assert rows[0]["volume_ml"] == pytest.approx(cases[0].read_label().array.sum() * 0.036)
    assert (corrected.read_bytes(), other.read_bytes()) == before


def test_ingesting_again(here, cases):
    store = here / "study.zarr"
    with pytest.raises(asmfw.InputError, match="another scan under the id kidney_006"):
        asmfw.ingest([replace(organ(8), id="kidney_006")], store, workers=1)
    asmfw.ingest([replace(tube(7), id="new")], store, workers=1)
    assert list(results(store)) == ["kidney_006", "kidney_007", "tube_006", "new"]
    assert_same_mask(asmfw.Cohort.open(store)[0].read_label().array, cases[0].read_label().array)


def test_training_again(here):
    rows = []
    for case in map(organ, range(6)):
        asmfw.write_mask(case.label, here / f"{case.id}.nii.gz")
        rows.append({"id": case.id, "label": f"{case.id}.nii.gz", "mirror": case.mirror})
    model = shutil.copy(MODEL, here)
    assert "--overwrite" in refusal("train", manifest(here / "a.csv", rows[:3]), "-o", model)
    succeed("train", manifest(here / "a.csv", rows), *SMALL, "-o", model)
