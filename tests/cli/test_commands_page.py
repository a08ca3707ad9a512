"""docs/commands.md is made from the commands themselves. Run this file to write it again."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from asmfw.cli.app import build_app, main

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
OPENING = """\
# Commands

<!-- Written by `python tests/cli/test_commands_page.py`. -->

`asmfw COMMAND --help` gives the same in a terminal. [Inputs](inputs.md) describes cohorts, scans
and coordinates, and [recipes](recipes.md) describes `--recipe` and `--set`.
[Results](results.md) says which files a command replaces.
An option that takes one value may be given only once.

| Exit status | Meaning |
|---|---|
| 0 | Done. A result of `review` or `absent` counts as done, so read its status. |
| 1 | An input was refused, a case of a cohort `failed`, or `check` found a fault. |
| 2 | The command line is wrong: an unknown option, say, or a missing argument. |
| 130 | Stopped by Ctrl-C. |
"""


def page():
    sections = [OPENING]
    for name, command in get_command(build_app()).commands.items():
        context = command.make_context(name, [], resilient_parsing=True)
        usage, rows = ["asmfw", name], []
        for parameter in command.params:
            spelling, meaning = parameter.get_help_record(context)
            if parameter.param_type_name == "argument":
                spelling = parameter.metavar or parameter.name.upper()
                usage.append(spelling if parameter.required else f"[{spelling.strip('[]')}]")
            elif parameter.required:
                usage.append(re.sub(r", --\S+", "", spelling))
            rows.append(f"| `{cell(spelling)}` | {cell(meaning.replace('[required]', ''))} |")
        heading = [f"## {name}", f"`{' '.join(usage)}`", " ".join(command.help.split())]
        table = ["| Argument or option | Meaning |", "|---|---|", *rows, ""]
        sections.append("\n\n".join([*heading, "\n".join(table)]))
    return "\n".join(sections)


def cell(text):
    return " ".join(text.split()).replace("|", r"\|")


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), f"Run python {__file__}"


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


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
