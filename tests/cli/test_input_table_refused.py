"""Bad input gets one message from every command, and nothing is lost or half-written."""

import errno
import json

import pytest

import asmfw
from tests.cli.odd_files import saved
from tests.cli.running import SMALL, contents, manifest, refusal, results, run, seed_option, succeed

BAD_SCANS = {
    "several_series": "1.2.3.2",
    "missing_slice": "slices are missing",
    "uneven_slices": "uneven spacing",
    "rgb": "colour",
    "true_4d": "4D",
    "unstated_metres": "metres",
    "truncated_image": "truncated",
}
BAD_LABELS = {
    "truncated_label": "truncated",
    "empty_label": "empty",
    "swapped": "not a label map",
    "absent_value": "value '7'",
    "label_elsewhere": "outside its image",
    "two_components": "--set parts=2",
}
BAD_SEEDS = {"ras_seed": "x and y negated"}
LEARNING = ["train", "update", "evaluate"]
COHORT_COMMANDS = [*LEARNING, "segment", "ingest"]


@pytest.fixture(scope="module")
def bad_rows(kidneys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    return {way: saved(kidneys[7], folder, way) for way in BAD_SCANS | BAD_LABELS | BAD_SEEDS}


@pytest.fixture
def line(model_file, tmp_path):
    """A command's arguments, for a cohort of these rows."""

    def arguments(command, rows, output=None):
        cohort = manifest(tmp_path / "cohort.csv", rows)
        middle = {
            "train": [cohort, *SMALL],
            "evaluate": [cohort, *SMALL, "--folds", "loo"],
            "ingest": [cohort],
        }.get(command, [model_file, cohort])
        name = "out.zarr" if command == "ingest" else "out"
        return [command, *middle, "-o", output or tmp_path / name]

    return arguments


@pytest.mark.parametrize("command", LEARNING)
@pytest.mark.parametrize(("way", "cause"), (BAD_SCANS | BAD_LABELS).items())
def test_a_bad_case_stops_learning(command, way, cause, line, good_rows, bad_rows, tmp_path):
    message = refusal(*line(command, [*good_rows, bad_rows[way] | {"id": "odd"}]))
    assert message.count("case odd: ") == 1
    assert cause in message.replace(way, "")
    assert [path.name for path in tmp_path.iterdir()] == ["cohort.csv"]


@pytest.mark.parametrize(("way", "cause"), (BAD_SCANS | BAD_SEEDS).items())
def test_one_bad_scan_is_refused(way, cause, model_file, bad_rows, tmp_path):
    row = bad_rows[way]
    message = refusal(
        "segment", model_file, row["image"], *seed_option(row), "-o", tmp_path / "m.nii"
    )
    assert cause in message.partition(str(row["image"]))[2]
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("command", "failing"),
    [
        ("segment", [*BAD_SCANS, *BAD_SEEDS, "two_components"]),
        ("ingest", [*BAD_SCANS, "truncated_label"]),
    ],
)
def test_a_bad_case_fails_alone(command, failing, line, good_rows, bad_rows):
    arguments = line(command, [*(bad_rows[way] for way in failing), good_rows[0]])
    outcome, rows = run(*arguments), results(arguments[-1])
    assert outcome.code == 1
    assert rows.pop(good_rows[0]["id"])["status"] == "ok"
    causes = BAD_SCANS | BAD_LABELS | BAD_SEEDS | {"two_components": "seed"}
    for way in failing:
        assert rows[way]["status"] == "failed"
        assert causes[way] in rows[way]["message"].rpartition(way)[2]
        assert f"case {way}: " in outcome.err
    assert {path.name for path in arguments[-1].glob("*.nii.gz")} <= {"good_0.nii.gz"}


def test_a_scan_is_not_taken_for_contours(model_file, good_rows, tmp_path):
    scan = good_rows[0]["image"]
    options = [*seed_option(good_rows[0]), "--contours", scan, "-o", tmp_path / "m.nii"]
    assert "not a label map" in refusal("segment", model_file, scan, *options)


def test_segment_never_opens_a_label(line, bad_rows):
    assert "2 ok" in succeed(
        *line("segment", [bad_rows["truncated_label"], bad_rows["empty_label"]])
    )


@pytest.mark.parametrize(
    ("command", "cause"), [("train", "good_0"), ("evaluate", "one for each subject")]
)
def test_one_case_is_too_few(command, cause, line, good_rows):
    assert cause in refusal(*line(command, good_rows[:1]))


@pytest.mark.parametrize("command", COHORT_COMMANDS)
def test_an_id_cannot_leave_the_folder(command, line, good_rows, tmp_path):
    assert "'../x'" in refusal(*line(command, [good_rows[0] | {"id": "../x"}, *good_rows[1:]]))
    assert [path.name for path in tmp_path.iterdir()] == ["cohort.csv"]


@pytest.mark.parametrize("command", ["segment", "ingest"])
def test_an_id_is_never_a_formula(command, line, good_rows):
    arguments = line(command, [good_rows[0] | {"id": "=1+1"}])
    succeed(*arguments)
    assert list(results(arguments[-1])) == ["'=1+1"]


@pytest.mark.parametrize("command", COHORT_COMMANDS)
@pytest.mark.parametrize("column", ["image", "label"])
def test_an_input_is_never_an_output(command, column, line, good_rows):
    target = good_rows[0][column]
    before = contents(target.parent)
    assert str(target) in refusal(*line(command, good_rows, target))
    assert contents(target.parent) == before


def test_masks_never_replace_the_labels_they_are_named_like(line, kidneys, good_rows, tmp_path):
    label = tmp_path / "labels" / "good_0.nii.gz"
    asmfw.write_volume(kidneys[0].label, label)
    before = contents(label.parent)
    assert "input" in refusal(*line("segment", [good_rows[0] | {"label": label}], label.parent))
    assert contents(label.parent) == before


@pytest.mark.parametrize("command", COHORT_COMMANDS)
@pytest.mark.parametrize(
    ("stop", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "Disk full"), 1)]
)
def test_a_stop_while_writing_leaves_no_part_and_a_rerun_works(
    command, stop, status, line, good_rows, tmp_path, monkeypatch
):
    def interrupted(*_):
        raise stop

    arguments = line(command, good_rows)
    with monkeypatch.context() as patch:
        patch.setattr("os.replace", interrupted)
        outcome = run(*arguments)
    assert outcome.code == status
    assert ("Disk full" in outcome.err) == (status == 1)
    assert [path.name for path, data in contents(tmp_path).items() if data] == ["cohort.csv"]
    if command not in LEARNING:
        assert "3 ok" in succeed(*arguments)


def test_slicers_ras_points_are_converted(model_file, kidneys, tmp_path):
    row = saved(kidneys[7], tmp_path, "far_origin")
    x, y, z = (row[f"seed_{axis}"] for axis in "xyz")

    def arguments(name, system, position):
        markup = {"type": "Fiducial", "coordinateSystem": system}
        markup["controlPoints"] = [{"position": position}]
        points = tmp_path / f"{name}.mrk.json"
        points.write_text(json.dumps({"markups": [markup]}))
        options = [*seed_option(row), "--points", points, "-o", tmp_path / f"{name}.nii"]
        return ["segment", model_file, row["image"], *options]

    succeed(*arguments("lps", "LPS", [x, y + 30, z]))
    succeed(*arguments("ras", "RAS", [-x, -y - 30, z]))
    assert (tmp_path / "lps.nii").read_bytes() == (tmp_path / "ras.nii").read_bytes()
    assert "x and y negated" in refusal(*arguments("wrong", "LPS", [-x, -y - 30, z]))
