"""What `stats` and `report` share: which shapes a study is about."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from asmfw.cli.structures import for_each_structure
from asmfw.errors import InputError
from asmfw.model.model import Model
from asmfw.stats.covariates import with_covariates
from asmfw.stats.inquiry import Answer, Question
from asmfw.stats.joining import joined

Work = Callable[[Callable[[], Answer], Path], None]
"""Takes a function that computes the answer, so that the output can be checked first."""


def size_of(keep_size: bool, adjust_size: bool) -> str:
    if keep_size and adjust_size:
        raise InputError("give --keep-size or --adjust-size, not both.")
    return "keep" if keep_size else "adjust" if adjust_size else "remove"


def for_each_study(
    whole: Model,
    question: Question,
    output: Path,
    work: Work,
    *,
    covariates: Path | None,
    structure: str | None,
    together: bool,
    remove_pose: bool,
    is_file: bool,
) -> dict[str, Path]:
    """One study of the structures together, or one of each. Returns the outputs of several."""

    def completed(model: Model) -> Model:
        return model if covariates is None else with_covariates(model, covariates)

    if together:
        names = [it.strip() for it in structure.split(",")] if structure else list(whole.members)
        pose = "removed" if remove_pose else "kept"
        said = f"{' and '.join(names)} were analysed as one shape, with their relative pose {pose}."

        def answer() -> Answer:
            placed = joined(whole, names)
            model = joined(whole, names, keep_pose=False) if remove_pose else placed
            asked = replace(question, joining=f"The structures {said}")
            return asked.put_to(completed(model), placed)

        work(answer, output)
        return {}
    if remove_pose:
        raise InputError("--remove-pose applies to several structures. Add --together.")
    if question.landmarks and structure is None and whole.structures[1:]:
        raise InputError("--landmarks applies to one shape. Add --structure NAME, or --together.")

    def each(model: Model, path: Path) -> None:
        work(lambda: question.put_to(completed(model)), path)

    return for_each_structure(whole, structure, output, each, is_file=is_file)
