"""The reference of the commands, made from their own help."""

import re

from typer.main import get_command

from asmfw.cli.app import build_app
from docs.reference.markup import table


def markdown():
    text = ""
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
            rows.append([f"`{spelling}`", meaning.replace("[required]", "")])
        heading = f"## {name}\n\n`{' '.join(usage)}`\n\n{' '.join(command.help.split())}"
        text += table(heading, ["Argument or option", "Meaning"], rows)
    return text
