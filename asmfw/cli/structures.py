"""Commands that work on one structure, run for each that a model has."""

from collections.abc import Callable
from pathlib import Path

from asmfw.errors import InputError, about
from asmfw.io.sources import pass_over
from asmfw.model.model import Model


def for_each_structure(
    model: Model,
    name: str | None,
    output: Path,
    work: Callable[[Model, Path], None],
    *,
    is_file: bool,
) -> dict[str, Path]:
    """Of several, each gets a folder in `output`, or a file beside it. Returns those, by name."""
    if name is not None or len(model.structures) == 1:
        work(model[model.structures[0].name if name is None else name], output)
        return {}
    written = {}
    for structure in model.structures:
        own = structure.file_name
        path = output.with_stem(f"{output.stem}.{own}") if is_file else output / own
        if structure.name in model.members:
            with about(f"structure {structure.name}"):
                work(model[structure.name], path)
            written[structure.name] = path
        else:
            pass_over("the model", "it has no shape model", [structure.name])
    if not written:
        raise InputError("none of the model's structures has a shape model.")
    return written
