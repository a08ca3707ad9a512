"""Whatever a user hands a public function, it gives the right result or one clear error."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import asmfw
from asmfw import Case, Cohort, InputError, Volume, io
from docs.reference import api as page

FORMS = {
    "str": str,
    "Path": Path,
    "Volume": asmfw.read_volume,
    "nibabel": lambda path: asmfw.read_volume(path).to_nibabel(),
    "itk": asmfw.to_itk,
    "SimpleITK": lambda path: asmfw.read_volume(path).to_sitk(),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, kidneys, classic_model):
    folder, case = tmp_path_factory.mktemp("types"), kidneys[7]
    io.write_volume(case.image, folder / "scan.nii.gz")
    label = case.read_label().mask_on(case.read_image().grid)
    io.write_volume(Volume(label.array * np.uint8(3), label.grid), folder / "label.nii.gz")
    classic_model.save(folder / "model.asm")
    return folder


@pytest.fixture(scope="module")
def result(classic_model, kidneys):
    return classic_model.segment_case(kidneys[7])


@pytest.mark.parametrize("form", FORMS)
def test_an_image_in_any_form(form, folder, kidneys, classic_model, result, tmp_path):
    scan, label = (FORMS[form](folder / f"{name}.nii.gz") for name in ("scan", "label"))
    truth, model, seed = kidneys[7].read_label(), classic_model, kidneys[7].seed
    case, prompt = Case("a", scan, label, value=3, seed=seed), asmfw.Prompt(seed=seed)

    io.write_volume(label, tmp_path / "a.nrrd")
    io.write_mask(label, tmp_path / "a.mha")
    io.write_segments([io.Segment("kidney", label, value=3)], tmp_path / "a.seg.nrrd", scan=scan)
    asmfw.ingest([case], tmp_path / "a.zarr", workers=1)
    labels = [
        *(io.read_label(label, value, scan=scan) for value in (None, 3, np.uint8(3), "3", [3])),
        *(tmp_path / f"a.{suffix}" for suffix in ("nrrd", "mha", "seg.nrrd")),
        *(label, io.to_itk(label), case.read_label(), Cohort.open(tmp_path / "a.zarr")[0].label),
    ]
    assert [asmfw.dice(truth, it) for it in labels] == [1] * len(labels)
    assert asmfw.compare_masks(label, truth)["distance_95_mm"] == 0
    assert io.list_structures(label) == ["3"]
    assert io.digest(scan) != io.digest(label)
    np.testing.assert_array_equal(asmfw.ReadImage(scan).update(), kidneys[7].read_image())

    asmfw.segment_cohort(model, [case], tmp_path / "out", workers=1)
    for found in (
        model.segment(scan, seed=seed),
        model.segment_with(scan, prompt),
        model.segment_case(case),
        asmfw.Session(model, scan).add(prompt),
        asmfw.Segment(scan, model, prompt).update(),
        tmp_path / "out/a.nii.gz",
    ):
        assert asmfw.dice(found, result) > 0.995
    for name, reference in (("a.png", label), ("b.png", truth)):
        asmfw.save_picture(result, tmp_path / name, reference)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


def test_a_model_is_trained_on_images_in_any_form(kidneys, classic_recipe, classic_model):
    forms = [Volume.to_nibabel, Volume.to_itk, Volume.to_sitk] * 2
    cases = [
        Case(it.id, form(it.read_image()), form(asmfw.read_volume(it.label)), seed=it.seed)
        for it, form in zip(kidneys, forms, strict=False)
    ]
    volume = asmfw.train(cases, classic_recipe, workers=1).shape_model.mean.volume
    assert volume == pytest.approx(classic_model.shape_model.mean.volume, rel=0.01)


def test_one_input_is_protected_like_a_list_of_them(folder):
    with pytest.raises(InputError, match="is the input"):
        io.check_output(folder / "scan.nii.gz", str(folder / "scan.nii.gz"))


def test_quality_is_the_predicted_dice(result):
    assert result.quality is None
    assert asmfw.Segmentation("ok", result.grid, measures={"quality": 0.9}).quality == 0.9


CALLS = {
    "train": "cohort recipe",
    "update": "model cohort",
    "evaluate": "cohort recipe",
    "load_recipe": "recipe nothing",
    "segment_cohort": "model cohort out",
    "segment_sides": "model scan prompt",
    "Session": "model scan",
    "Model.load": "file",
    "Model.save": "model out.asm",
    "Model.segment": "model scan",
    "Model.segment_case": "model case",
    "Model.segment_with": "model scan prompt",
    "Segmentation.save": "result out.nii",
    "Prompt": "seed polygons points",
    "dice": "label label",
    "compare_masks": "label label",
    "save_picture": "result out.png label",
    "write_model_report": "out.html model",
    **{f"stats.{name}": "model" for name in ("case_table", "compactness", "outliers", "scores")},
    "stats.complete": "model points",
    "stats.effect_of": "model age",
    "stats.generalisation": "model",
    "stats.sample": "model one",
    "stats.specificity": "model",
    "stats.surface_distance": "shape shape",
    "stats.with_covariates": "model file",
    "Volume": "array grid",
    "Volume.from_array": "array",
    "Case": "id scan label",
    "Cohort": "cohort",
    "Cohort.open": "cohort",
    "ingest": "cohort out.zarr",
    "open_mask": "out.zarr id",
    "io.check_mask_path": "out.nii",
    "io.check_mesh_path": "out.ply",
    "io.check_output": "out.nii polygons",
    "io.check_outputs": "polygons polygons",
    "io.digest": "scan",
    "io.list_structures": "label",
    "io.read_contours": "label",
    "io.read_label": "label nothing",
    "io.read_mesh": "file",
    "io.read_points": "points",
    "io.read_volume": "scan",
    "io.to_itk": "scan",
    "io.write_mask": "label out.nii",
    "io.write_mesh": "out.ply points faces",
    "io.write_segments": "segments out.seg.nrrd",
    "io.write_table": "out.csv polygons",
    "io.write_volume": "scan out.nii",
    "exchange.read_corresponded": "cohort",
    "exchange.read_statismo": "file",
    "exchange.write_particles": "model out",
    "exchange.write_statismo": "model out.h5",
}
"""Each function's leading arguments, of which one at a time is replaced."""


def test_the_table_has_every_function_for_files():
    names = (it for it in page.expanded("io exchange") if inspect.isfunction(page.named(it)))
    assert set(names) - set(CALLS) == {"io.atomic_path"}


@pytest.mark.parametrize("name", CALLS)
def test_a_mistaken_argument(name, folder, kidneys, classic_model, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = Volume.from_array(np.ones((4, 4, 4), np.uint8), spacing=2)
    right = {
        "model": classic_model,
        "result": result,
        "file": folder / "model.asm",
        "scan": small,
        "label": small,
        "array": small.array,
        "grid": small.grid,
        "case": Case("a", small, small),
        "cohort": [Case("a", small, small)],
        "recipe": "spiegel-cssd",
        "prompt": asmfw.Prompt(seed=(3, 3, 3)),
        "seed": (3, 3, 3),
        "points": np.eye(3),
        "faces": [[0, 1, 2]],
        "polygons": [],
        "segments": [io.Segment("a", small)],
        "nothing": None,
        "one": 1,
        "shape": result.shape,
    }
    mistakes = [None, 1, "missing", Path("missing.asm"), (1, 2, 3), {"a": 1}, small.array, small]
    mistakes += [small.to_nibabel(), small.to_sitk(), [small], right["case"]]
    keys, crashes = CALLS[name].split(), {}
    arguments = [right.get(key, key) for key in keys]
    is_method = name.startswith(("Model.s", "Segmentation."))
    for index in range(is_method, len(keys)):
        for mistake in mistakes:
            if keys[index] == "out.html" and isinstance(mistake, Path | str):
                continue  # These are right, and slow.
            try:
                page.named(name)(*arguments[:index], mistake, *arguments[index + 1 :])
            except InputError:
                pass
            except Exception as error:
                crashes[f"{keys[index]}={type(mistake).__name__}"] = repr(error)[:70]
    assert not crashes
