"""Progress bars and tables. Text from users is shown as it is, never as markup."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asmfw.parallel.run import Observer, Progress


@contextmanager
def progress_bars(first: str = "starting") -> Iterator["Observer"]:
    """A bar, on a terminal only. It shows `first` until work reports."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as shown:
        overall, current = shown.add_task("", visible=False), shown.add_task(first, total=None)

        def observe(event: "Progress") -> None:
            bar = overall if event.task == "evaluating" else current
            # A finished bar would stop its clock while the next step is still being prepared.
            done = min(event.done, 0.999 * event.total)
            shown.update(
                bar, description=event.task, completed=done, total=event.total, visible=True
            )

        yield observe


def print_table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Aligned columns. Those of `columns` that no row has are left out."""
    present = list(dict.fromkeys(key for row in rows for key in row))
    chosen = [name for name in columns or present if name in present]
    lines = [chosen, *([_cell(row.get(name, "")) for name in chosen] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:#.3g}"
    return str(value)
