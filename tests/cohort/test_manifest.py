import pytest

from asmfw import InputError
from asmfw.cohort import Case, Cohort

CLEAN = (
    "id,image,label,mirror,seed_x,seed_y,seed_z,age\n"
    "007,scans/a.nii,scans/b.nii,true,1.5,-2,30,61.5\n"
    "=1+1,scans/b.nii,scans/a.nii,false,,,,\n"
)
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".5", ",5"),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "headers": CLEAN.replace("id,image", " ID , Image").replace("seed_x", "Seed X"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "title": "Kidney study; spring, 2nd reading\n\n" + CLEAN,
    "spelt": CLEAN.replace("true", "Yes").replace("false,,,,", "FALSE,NA,NA,NA,"),
    "windows": CLEAN.replace("/", "\\"),
    "short row": CLEAN.replace(",false,,,,", ""),
    "padded": CLEAN.replace(",", ", "),
}


@pytest.fixture
def opened(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in "ab":
        (tmp_path / "scans" / f"{name}.nii").touch()

    def opened(text, encoding="utf-8", **options):
        (tmp_path / "study.csv").write_bytes(text.encode(encoding))
        return Cohort.open(tmp_path / "study.csv", **options)

    return opened


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_manifests_as_spreadsheets_save_them(tmp_path, opened, text):
    a, b = tmp_path / "scans/a.nii", tmp_path / "scans/b.nii"
    cohort = opened(text)
    assert list(cohort) == [
        Case("007", a, b, mirror=True, seed=(1.5, -2, 30), covariates={"age": "61.5"}),
        Case("=1+1", b, a, covariates={"age": ""}),
    ]
    assert cohort[:1].files() == [tmp_path / "study.csv", a, b]


def test_all_problems_are_reported_together(opened):
    with pytest.raises(InputError) as error:
        opened(
            "id,image,lable,mirror,seed_x,seed_y,seed_z\n"
            "a,scans/a.nii,scans/gone.nii,maybe,1,2,3\n"
            "A,scans/a.nii,scans/a.nii,,1,,three\n"
            "../x,scans/a.nii,,,,,\n"
            ",scans/a.nii,scans/a.nii,,,,\n"
            "b,scans/a.nii,scans/a.nii,,1,5,2,5,3,5\n"
        )
    for part in [
        "study.csv: 10 problems",
        "'lable' is not known. Did you mean 'label'?",
        "line 2: mirror is 'maybe'",
        "line 3: seed_y is missing",
        "line 3: seed_z is 'three'",
        "line 5: the id is empty",
        "line 6 has more cells",
        "'A' is used twice",
        "'../x' cannot name a file",
        "case ../x: it has no label",
        "gone.nii does not exist",
    ]:
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "is empty"),
        ("id,image,label\n", "lists no cases"),
        ("a,scans/a.nii\n", "no row names the columns"),
        ("image,label\nscans/a.nii,scans/a.nii\n", "no `id` column"),
        ("id,label\na,scans/a.nii\n", "no case has its image"),
        (CLEAN.replace(",age", ",Image"), "'image' appears twice"),
        (CLEAN.replace(",age", ",subjct"), "Did you mean 'subject'"),
        (CLEAN.replace(",age", ",patient_id"), "Did you mean 'subject'"),
        (CLEAN.replace("61.5", '"61.5'), "quote on line 2 is never closed"),
        (CLEAN.replace("1.5,-2", '"1,234",-2'), "seed_x is '1,234'"),
    ],
)
def test_a_bad_manifest_is_explained(opened, text, complaint):
    with pytest.raises(InputError, match=complaint):
        opened(text)


def test_another_encoding_is_named_as_the_cause(opened):
    with pytest.raises(InputError, match="CSV UTF-8"):
        opened(CLEAN.replace("007", "Müller"), "cp1252")


def test_ordinary_covariates_are_not_taken_for_misspellings(opened):
    names = ["age", "sex", "side", "site", "stage", "volume", "group", "Weight", "severity"]
    (case,) = opened(f"id,label,{','.join(names)}\na,scans/a.nii\n", needs=["label"])
    assert list(case.covariates) == names


def test_each_command_checks_only_what_it_needs(opened):
    text = "id,image,label,value\na,scans/a.nii,gone.nii,3\nb,gone.nii,,\n"
    cohort = opened(text, needs=["image"], check_files=False, value=2)
    assert [case.value for case in cohort] == ["3", "2"]
    with pytest.raises(InputError, match=r"csv: case b: its image .* does not exist"):
        opened(text, needs=["image"])
    with pytest.raises(InputError, match=r"case b: it has no image\. Give every case one, or none"):
        opened("id,image,label\na,scans/a.nii,scans/a.nii\nb,,scans/a.nii\n", needs=["label"])


@pytest.mark.parametrize("typed", ["-1,301.25", "-1.301,25", "-1\xa0301,25", "-1'301.25"])
def test_thousands_are_set_apart_in_any_way(tmp_path, typed):
    text = f'id,image,seed_x,seed_y,seed_z,load,code\na,a.nii,0,0,"{typed}","{typed}",1.301.25'
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    (case,) = Cohort.open(tmp_path / "a.csv", needs=(), check_files=False)
    assert case.seed == (0, 0, -1301.25)
    assert case.covariates == {"load": "-1301.25", "code": "1.301.25"}
