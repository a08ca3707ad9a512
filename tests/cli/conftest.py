import pytest

from tests.cli.odd_files import saved


@pytest.fixture(scope="session")
def model_file(classic_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "kidney.asm"
    classic_model.save(path)
    return path


@pytest.fixture(scope="session")
def good_rows(kidneys, tmp_path_factory):
    """Manifest rows of three kidneys, saved plainly."""
    folder = tmp_path_factory.mktemp("good")
    return [saved(case, folder, name=f"good_{n}") for n, case in enumerate(kidneys[:3])]
