import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from asmfw.cli.terminal import print_table
from asmfw.errors import InputError

if TYPE_CHECKING:
    from asmfw.conformance.running import Suite


def command(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="By default, every installed plugin.")
    ] = None,
    spec: Annotated[
        Path | None, Option(metavar="FILE", help="Use this spec instead of the plugin's own.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="ID", help="Run this requirement, with any traceback.")
    ] = None,
) -> None:
    """Check a plugin against its interface's spec and its own."""
    from asmfw.conformance.running import Suite
    from asmfw.plugin.registry import registry

    if name is not None:
        passed = _run(Suite(name, spec), only or [], table=True)
    elif spec or only:
        raise InputError("--spec and --only are for one plugin. Give its NAME too.")
    else:
        problems, passed = [f"{problem}." for problem in registry().problems], True
        for plugin in registry().plugins:
            try:
                passed &= _run(Suite(plugin), [], table=False)
            except InputError as error:
                problems.append(f"{plugin} was not checked: {error}")
        for problem in problems:
            print(f"asmfw: error: {problem}", file=sys.stderr)
        passed &= not problems
    if not passed:
        raise Exit(1)


def _run(suite: "Suite", only: list[str], *, table: bool) -> bool:
    if obstacle := suite.obstacle():
        print(obstacle, flush=True)
        return True
    began = time.perf_counter()
    outcomes = list(suite.outcomes(only))
    if table:
        print_table(
            [
                {
                    "": "ok" if it.passed else "FAILED",
                    "id": it.requirement.id,
                    "shapes": it.topology,
                    "measured": "an error" if it.error else it.finding,
                    "allowed": it.requirement.allowed,
                    "requirement": it.requirement.statement,
                }
                for it in outcomes
            ]
        )
        print()
    failed = [outcome for outcome in outcomes if not outcome.passed]
    told = set()
    for outcome in failed:
        # One error in fitting fails every requirement, and is told once.
        if outcome.error is None or outcome.finding not in told:
            if only and outcome.error:
                traceback.print_exception(outcome.error, file=sys.stdout)
            print(f"{outcome}\n")
        told.add(outcome.finding)
    ran = sum(outcome.measured is not None or not outcome.passed for outcome in outcomes)
    summary = f"{ran - len(failed)} of {ran} checks passed in {time.perf_counter() - began:.1f} s."
    note = "" if suite.spec_path else " It has no spec of its own."
    print(f"{suite.plugin.name}: {summary}{note}", flush=True)
    return not failed
