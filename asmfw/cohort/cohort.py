"""An ordered set of cases, from wherever they are listed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import overload

from asmfw.cohort.case import SOURCES, Case
from asmfw.cohort.catalogue import read_cases
from asmfw.cohort.checks import file_problems, id_problems, report
from asmfw.cohort.folders import holds_cases, read_folder
from asmfw.cohort.manifest import read_manifest
from asmfw.errors import InputError
from asmfw.io.labelling import value_text
from asmfw.io.sources import (
    VOLUME_SUFFIXES,
    WORKBOOK_SUFFIXES,
    PathLike,
    Source,
    is_path,
    is_store,
    reading,
    suffix_of,
)

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


class Cohort(Sequence[Case]):
    """Cases whose ids are distinct, and safe as file names.

    Parameters
    ----------
    cases : list of Case
    manifest : path, optional
        The file that listed them, which no output may replace.

    Examples
    --------
    >>> asmfw.write_volume(label, "a.nii.gz")
    >>> asmfw.io.write_table("cohort.csv", [{"id": "a", "label": "a.nii.gz", "age": 61}])
    >>> asmfw.Cohort.open("cohort.csv", needs="label")[0].covariates
    {'age': '61'}
    >>> asmfw.Cohort(cases)[:2]
    <Cohort of 2 cases>
    """

    def __init__(self, cases: Iterable[Case], *, manifest: PathLike | None = None) -> None:
        self._cases = tuple(cases) if isinstance(cases, Iterable) else (cases,)
        if not all(isinstance(case, Case) for case in self._cases):
            raise InputError("Cohort takes a list of Case. Cohort.open reads a manifest or folder.")
        self._manifest = None if manifest is None else Path(manifest).absolute()
        self.source: PathLike | None = self._manifest
        """The manifest, folder or store that lists them, if one does."""
        report(list(id_problems(self._cases)))

    @classmethod
    def open(
        cls,
        source: Source,
        *,
        value: str | int | None = None,
        needs: Sequence[str] = ("image", "label"),
        check_files: bool = True,
    ) -> "Cohort":
        """The cases of a manifest, a folder, a store or a sequence, with one error for all.

        `value` serves the cases that have none. Every case must have the sources in `needs`;
        where only labels are needed, all or none must have images. With `check_files` off, a
        case whose file is missing fails only when it is read.
        """
        listed = source if is_path(source) else getattr(source, "source", None)
        if is_store(source):
            source = read_cases(source)
        needs = (needs,) if isinstance(needs, str) else needs
        if not set(needs) <= set(SOURCES):
            raise InputError(f"`needs` may hold only {', '.join(SOURCES)}.")
        default = None if value is None else value_text(value)

        def checked(cases: Sequence[Case], problems: list[str], manifest: Path | None) -> Cohort:
            if not cases and not problems:
                raise InputError("it lists no cases. Add at least one.")
            report([*problems, *id_problems(cases), *file_problems(cases, needs, check_files)])
            if default is not None:
                cases = [replace(case, value=case.value or default) for case in cases]
            cohort = cls(cases, manifest=manifest)
            cohort.source = listed
            return cohort

        if not is_path(source):
            cases = list(source) if isinstance(source, Iterable) else [source]
            if not all(isinstance(case, Case) for case in cases):
                raise InputError("a cohort is a manifest, a folder, a store or a list of Case.")
            return checked(cases, [], source._manifest if isinstance(source, Cohort) else None)
        with reading(source) as path:
            if path.is_dir():
                return checked(*read_folder(path, needs, default), None)
            if suffix_of(path) in VOLUME_SUFFIXES:
                raise InputError("it is one scan. Give a CSV manifest or a folder of cases.")
            return checked(*read_manifest(path), path)

    @overload
    def __getitem__(self, index: int) -> Case: ...

    @overload
    def __getitem__(self, index: slice) -> "Cohort": ...

    def __getitem__(self, index: int | slice) -> "Case | Cohort":
        if isinstance(index, slice):
            return Cohort(self._cases[index], manifest=self._manifest)
        return self._cases[index]

    def __len__(self) -> int:
        return len(self._cases)

    def __repr__(self) -> str:
        return f"<Cohort of {len(self)} cases>"

    def select(self, indices: Iterable[int]) -> "Cohort":
        return Cohort((self._cases[index] for index in indices), manifest=self._manifest)

    def files(self) -> list[Path]:
        """The manifest and all that the cases name, each once: what no output may replace."""
        listed = [] if self._manifest is None else [self._manifest]
        return list(dict.fromkeys(listed + [path for case in self for path in case.files()]))


def is_cohort(source: Source) -> bool:
    """Whether `source` lists cases, rather than being one scan. A DICOM folder is a scan."""
    if not is_path(source):
        return isinstance(source, Sequence) and all(isinstance(case, Case) for case in source)
    if is_store(source):
        return True
    if Path(source).is_dir():
        with reading(source) as folder:
            return holds_cases(folder)
    return suffix_of(source) in _TABLE_SUFFIXES + WORKBOOK_SUFFIXES
