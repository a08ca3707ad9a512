import pytest

from asmfw import InputError
from asmfw.cli.commands.manifest import command
from asmfw.cohort import Cohort
from tests.io.scans import noise, save_dicom


def add_series(folder, uid, step, **fields):
    study = uid.rpartition(".")[0]
    identity = {"StudyInstanceUID": study, "SeriesInstanceUID": uid}
    return save_dicom(folder / uid, noise(), step=step, **identity, **fields)


def test_each_study_gets_its_thinnest_whole_axial_series_and_no_name(tmp_path, capsys):
    named = tmp_path / "export" / "site" / "PHANTOM_WATER"
    add_series(named, "1.1.1", (0, 0, 5))
    add_series(named, "1.1.2", (0, 0, 1), ImageType=["DERIVED", "SECONDARY"])
    add_series(named, "1.1.3", (0, 0, 1))
    add_series(named, "1.1.4", (0, 0.5, 0), ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    add_series(named, "1.1.5", (0, 0, 0.5), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    add_series(named, "1.1.6", (0, 0, 0.5), Modality="SR")
    add_series(named, "1.1.7", (0, 0, 0.5))[3].unlink()
    add_series(tmp_path / "export" / "QA-1234", "1.2.1", (0, 0, 3))
    add_series(tmp_path / "export", "1.3.1", (0, 0, 2), PatientID="QA-9", PatientName="Phantom^Air")
    add_series(tmp_path / "export", "1.4.1", (0, 0, 2))[3].unlink()

    manifest = tmp_path / "lists" / "cohort.csv"
    command(tmp_path / "export", manifest)
    assert "study 1.4: series 1.4.1: slices are missing" in capsys.readouterr().err
    assert not any(word in manifest.read_text().lower() for word in ("phantom", "water", "qa-"))
    cohort = Cohort.open(manifest, needs=["image"])
    assert [(case.series, case.subject, case.read_image().spacing[2]) for case in cohort] == [
        ("1.1.3", "subject_0001", pytest.approx(1)),
        ("1.2.1", "subject_0001", pytest.approx(3)),
        ("1.3.1", "subject_0002", pytest.approx(2)),
    ]
    command(tmp_path / "export", manifest)
    manifest.write_text(manifest.read_text().replace("study_0001", "first"))
    with pytest.raises(InputError, match="has been changed"):
        command(tmp_path / "export", manifest)


def test_a_tree_without_scans_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="no whole axial DICOM series"):
        command(tmp_path, tmp_path / "cohort.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("sharp", "soft"),
    [("BONE", "STANDARD"), ("B70f", "B30f"), (["Br59d", "3"], ["Br40d", "3"]), ("FC30", "FC08")],
)
def test_of_two_equally_thin_series_the_soft_one_is_taken_and_both_named(
    tmp_path, capsys, sharp, soft
):
    add_series(tmp_path / "export", "1.1.1", (0, 0, 1), ConvolutionKernel=sharp)
    add_series(tmp_path / "export", "1.1.2", (0, 0, 1), ConvolutionKernel=soft)
    command(tmp_path / "export", tmp_path / "cohort.csv")
    assert Cohort.open(tmp_path / "cohort.csv", needs=["image"])[0].series == "1.1.2"
    assert "took series 1.1.2. As thin, and passed over: 1.1.1" in capsys.readouterr().err
