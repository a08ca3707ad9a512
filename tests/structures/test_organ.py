"""Several structures without a network: a cascade for each."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import Case, InputError, Volume, io
from asmfw.io import labels

BRIEF = {
    "correspondence.landmarks": 200,
    "appearance.examples": 8,
    "appearance.samples": 20_000,
    "calibration_fits": 0,
}


def nested(seed):
    """A bright core, 5, in a grey ball, 2."""
    rng = np.random.default_rng(seed)
    points = np.moveaxis(np.indices((40, 40, 40)), 0, -1) - rng.uniform(18, 22, 3)
    radius = np.linalg.norm(points / rng.uniform(0.9, 1.1, 3) / (1, 0.85, 1.15), axis=-1)
    label = np.select([radius < 6, radius < 11], [5, 2]).astype(np.uint8)
    image = 50.0 * label + rng.normal(0, 8, label.shape)
    return Case(f"ball_{seed}", *(Volume.from_array(it, spacing=2) for it in (image, label)))


def test_organ_gives_one_label_map_without_overlaps(tmp_path):
    cases = [nested(n) for n in range(4)]
    asmfw.train(cases, "organ", structures="ball=2+5,core=5", settings=BRIEF).save(tmp_path / "m")
    case = nested(9)
    result = asmfw.Model.load(tmp_path / "m").segment_case(case)
    assert (
        np.mean(result.mask.array[case.label.array > 0] == case.label.array[case.label.array > 0])
        > 0.93
    )
    assert asmfw.dice(result["ball"], case.label) > 0.93
    assert result["ball"].measures["volume_ml"] == pytest.approx(
        np.count_nonzero(result.mask) * 0.008
    )
    assert "overlaps" not in result.message
    with pytest.raises(InputError, match="`value` picks one structure"):
        asmfw.Model.load(tmp_path / "m").score(case.image, case.label, value=5)


def test_merging_values_is_said(caplog, classic_recipe):
    cases = [replace(nested(n), image=None) for n in range(2)]
    with caplog.at_level(logging.WARNING, "asmfw"):
        model = asmfw.train(cases, classic_recipe, value=5)
        assert not caplog.text
        asmfw.update(model, [replace(nested(2), image=None)])
        assert "Merged 2, 5 into one structure. To take one" in caplog.text
        caplog.clear()
        asmfw.train(cases, classic_recipe)
    assert "Merged 2, 5 into one structure" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "organ", "minutes": 1}, "takes no minutes"),
        ({"recipe": "organ", "unlabelled": [nested(3)]}, "use anatomy"),
        ({"structures": "all", "value": 2}, "not both"),
        ({"structures": "all", "minutes": 0}, "minutes"),
    ],
)
def test_options_that_would_be_ignored_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        asmfw.train([nested(0), nested(1)], **options)


def test_a_label_is_not_read_for_each_structure_and_a_plain_map_updates_named_ones(
    tmp_path, monkeypatch, classic_recipe
):
    (tmp_path / "dataset.json").write_text('{"labels": {"ball": [2, 5], "core": 5}}')
    cases = [Case(f"c{n}", label=tmp_path / f"labelsTr/{n}.nii.gz") for n in range(2)]
    for n, case in enumerate(cases):
        io.write_volume(nested(n).label, case.label)
    reads, real = [], labels.read_volume
    monkeypatch.setattr(labels, "read_volume", lambda it: reads.append(it) or real(it))
    model = asmfw.train(cases, classic_recipe, structures="all", workers=1)
    assert reads.count(cases[0].label) == 3  # For its names, its overlaps and its masks.
    with pytest.raises(InputError, match="ball_2 has a `value`"):
        asmfw.update(model, [replace(nested(2), image=None)], value=5)
    model = asmfw.update(model, [replace(nested(2), image=None)], workers=1)
    for name, radius in {"ball": 22, "core": 12}.items():
        radii = [it.shape.radius for it in model[name].training]
        assert radii == pytest.approx([radius] * 3, rel=0.15)


def test_one_named_structure_takes_prompts_and_a_value(classic_recipe):
    cases = [nested(n) for n in range(3)]
    model, case = asmfw.train(cases, classic_recipe, structures="core=5", workers=1), nested(9)
    core = Volume(case.label.array == 5, case.label.grid)
    seed = core.grid.to_world(np.argwhere(core.array).mean(axis=0))
    assert asmfw.dice(model.segment(case.image, seed=seed), core) > 0.8
    point = seed + np.array([15.0, 0, 0])
    assert model.segment(case.image, seed=seed, points=[point]).shape.distance_to(point[None]) < 1
    renumbered = Volume(np.choose(case.label.array, [0, 0, 5, 0, 0, 7]), core.grid)
    assert asmfw.dice(model.score(case.image, renumbered, value=7), core) == 1


@pytest.mark.parametrize("structures", [None, "all"])
def test_ignored_voxels_count_against_no_result(tmp_path, classic_recipe, structures):
    (tmp_path / "dataset.json").write_text('{"labels": {"core": 5, "ignore": 9}}')
    cases = []
    for n in range(3):
        case, path = nested(n), tmp_path / f"labelsTr/{n}.nii.gz"
        voxels = np.where(case.label.array == 5, 5, 0).astype(np.uint8)
        seed = case.label.grid.to_world(np.argwhere(voxels).mean(axis=0))
        voxels[20:] = 9 if n == 2 else voxels[20:]
        io.write_volume(Volume(voxels, case.label.grid), path)
        cases.append(replace(case, label=path, seed=seed))
    scores = asmfw.evaluate(cases[:2], classic_recipe, test=cases[2:], structures=structures)
    assert scores.cases[0]["dice"] > 0.88
