"""docs/commands.md is true."""

import pytest

from asmfw.cli.app import main
from docs.reference import commands


def test_the_reference_gives_usage_and_options():
    section = commands.markdown().split("\n## train\n")[1].split("\n## ")[0]
    assert "`asmfw train COHORT -o MODEL`" in section
    assert "| `--recipe NAME\\|FILE` | By default organ" in section


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["train", "--help"], 0),
        (["train", "absent.csv", "-o", "model.asm"], 1),
        (["train", "absent.csv"], 2),
        (["train", "absent.csv", "-o", "model.asm", "--fast"], 2),
    ],
)
def test_exit_statuses_are_as_listed(arguments, status, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    assert exit_.value.code == status
