import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asmfw.cli import options


def command(
    source: Annotated[
        str,
        Argument(metavar="DIR|COHORT", help="The output of `segment` or `score`, or a cohort."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="The folder for a cohort's masks."),
    ] = None,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Segments the scans that have no label."),
    ] = None,
    structures: Annotated[
        str | None,
        Option(metavar="all|NAME=VALUE,...", help="Label several structures, as in rv=1,lv=3."),
    ] = None,
    value: options.Value = None,
    recipe: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="To learn with. By default, as for `train`."),
    ] = None,
    minutes: options.Minutes = None,
    settings: options.Settings = None,
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="By default, a free one.", show_default=False),
    ] = 0,
    browser: Annotated[bool, Option("--browser/--no-browser", help="Open the page.")] = True,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, help="Threads to learn with. By default, one a CPU.")
    ] = None,
) -> None:
    """Check, correct and label scans in the browser, and learn from them."""
    import webbrowser

    from asmfw.api.training import chosen_recipe
    from asmfw.plugin.recipe_file import parse_settings
    from asmfw.review.server import Server
    from asmfw.review.session import Review

    changes = parse_settings(settings or [])
    learning = {"recipe": recipe, "minutes": minutes, "settings": changes, "workers": workers}
    with Review(source, output, model=model, structures=structures, value=value) as review:
        if recipe or minutes or changes:  # A mistake is told now, and not after the labelling.
            chosen_recipe(recipe, changes, review.structures or None, minutes)
        server = Server(review, port, learning)
        signal.signal(signal.SIGTERM, lambda *_: server.stop())
        with suppress(KeyboardInterrupt):
            print(f"{server.address}\nOpen this address. Press Ctrl+C here to stop.", flush=True)
            if browser:
                threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
            server.serve()
    print(f"Wrote {review.folder / 'results.csv'}, and a report beside it.")
