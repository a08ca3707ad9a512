"""The structures of a study: what they are called, and which label values they have."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, permutations
from typing import Any

import numpy as np

from asmfw.cohort.case import Case
from asmfw.errors import InputError, about
from asmfw.geometry.volume import Volume
from asmfw.io.labelling import Region, folded, value_text
from asmfw.io.labels import list_structures, open_label
from asmfw.io.segments import segment_format
from asmfw.io.sources import MESH_SUFFIXES, is_path, pass_over, suffix_of
from asmfw.limits import MAX_STRUCTURES, check_limit
from asmfw.parallel.run import Map

_WITHIN, _APART = 0.9, 0.1  # Of the smaller of two structures: how much of it the other covers.
_LABELS_LOOKED_AT = 12


@dataclass(frozen=True)
class Structure:
    """One of the things that a model segments.

    Examples
    --------
    >>> asmfw.Structure("wall and lumen", (2, 1), "1+2").file_name
    'wall_and_lumen'
    """

    name: str
    values: tuple[int, ...] = (1,)
    """In a result's label map: its own value, then those of any structures nested in it. One
    that is wholly made of others has only theirs."""
    source: str | None = None
    """What it is in the training labels, as a manifest's `value`. By default, each row's own."""
    around: tuple[str, ...] = ()
    """The structures that it lies round, as thrombus does a lumen. It is modelled with them."""

    @property
    def file_name(self) -> str:
        return re.sub(r"[^\w-]+", "_", self.name).strip("_")[:40] or str(self.values[0])

    def is_labelled_in(self, case: Case) -> bool:
        return case.labelled is None or any(map(self.is_called, _terms(case.labelled)))

    def is_called(self, term: str) -> bool:
        return folded(term) in (folded(self.name), folded(self.source or ""))

    def within(self, label_map: Volume) -> Volume:
        """Its trimmed mask in a result's label map."""
        return Volume(np.isin(label_map.array, self.values), label_map.grid).trimmed()


def with_own_value(structures: Sequence[Structure]) -> list[Structure]:
    """Those that a label map holds: all but the ones that are wholly made of others."""
    return [
        it
        for it in structures
        if not any(
            it.values[0] in other.values and {*other.values} < {*it.values} for other in structures
        )
    ]


def parse_structures(wanted: Any) -> dict[str, str] | None:
    """Each name's source, from "rv=1,lv=3", "liver,spleen", a list or a dict. None for "all"."""
    if isinstance(wanted, Mapping):
        pairs = [(str(name).strip(), value_text(it).strip()) for name, it in wanted.items()]
    elif isinstance(wanted, str) and wanted.strip().casefold() == "all":
        return None
    else:
        is_list = isinstance(wanted, Iterable) and not isinstance(wanted, str)
        items = map(str, wanted) if is_list else filter(str.strip, re.split("[,;]", str(wanted)))
        pairs = [(it.partition("=")[0].strip(), it.rpartition("=")[2].strip()) for it in items]
    if not pairs or not all(name and source for name, source in pairs):
        raise InputError("give the structures as `all`, or as in rv=1,myocardium=2,lv=3.")
    for texts in zip(*pairs, strict=True):
        seen = [folded(it) for it in texts]
        if twice := next((it for it in texts if seen.count(folded(it)) > 1), None):
            raise InputError(f"the structures list '{twice}' twice. Give each its own.")
    return dict(pairs)


def read_masks(case: Case, structures: Sequence[Structure]) -> tuple[list[Volume], Volume]:
    """Each structure's trimmed mask, which may be empty, and that of what nobody labelled.

    A label may also be a result, which has the structures' own names or values.
    """
    return read_parts(case, structures)[1:]


def read_parts(
    case: Case, structures: Sequence[Structure]
) -> tuple[list[str | None], list[Volume], Volume]:
    """As `read_masks`, after the `value` that picks each structure from this label."""
    with about(f"case {case.id}"):
        label = open_label(case.label, scan=case.image, series=case.series)
        if [it.source for it in structures] == [None]:
            return [case.value], [label.mask(case.value, allow_empty=True)], label.unknown()
        names = {folded(it.name) for it in label.named}
        words = {it for it in names if not _is_number(it)}
        has_segments = is_path(case.label) and segment_format(case.label)
        by_name = has_segments and words & {folded(it.name) for it in structures}

        def value_of(structure: Structure) -> str:
            source, name = str(structure.source), folded(structure.name)
            terms = {folded(source)} & names or set(map(folded, source.split("+")))
            if _is_number(source):
                source = structure.name if by_name else source
            elif name in names - terms and (by_name or not terms <= names):
                source = structure.name
            elif structure.values and not words:
                source = value_text(structure.values)
            if "+" not in source or folded(source) in names:
                return source
            return "+".join(it for it in source.split("+") if label.part(it).array.any()) or source

        values = list(map(value_of, structures))
        return [*values], list(map(label.part, values)), label.unknown()


def _is_number(text: str | None) -> bool:
    return not any(map(str.isalpha, text or ""))


def merged_names(cases: Sequence[Case]) -> list[str]:
    """What the first of some labels holds that has several structures, and no `value` for one."""
    unset = [case for case in cases if case.value is None]
    for case in unset[:: len(unset) // _LABELS_LOOKED_AT + 1]:
        if not (is_path(case.label) and suffix_of(case.label) in MESH_SUFFIXES):
            with suppress(InputError):  # Reading the case names a bad file better.
                if len(names := list_structures(case.label)) > 1:
                    return names
    return []


def find_structures(cases: Sequence[Case], wanted: Any, map: Map) -> tuple[Structure, ...]:
    """The structures that `wanted` names, with values and nesting as the labels have them."""
    if wanted is None:
        return (Structure("structure"),)
    if own := next((case for case in cases if case.value is not None), None):
        raise InputError(
            f"case {own.id} has a `value`, which picks one structure. With several structures, "
            "list each scan once and leave `value` out."
        )
    sources, regions = parse_structures(wanted), dict[str, Region]()
    for found in map(_regions, cases):
        regions = {folded(it.name): it for it in found} | regions
    if sources is None:
        ordered = sorted(regions.values(), key=lambda it: (it.number or np.inf, it.name))
        sources = {it.name: it.name for it in ordered}
    check_limit("structures", len(sources), MAX_STRUCTURES, "Name the ones that you need.")
    overlaps = np.sum(map(_Overlaps(sources), cases), axis=0)
    missing = [name for name, size in zip(sources, np.diagonal(overlaps), strict=True) if not size]
    if parse_structures(wanted) is None and len(missing) < len(sources):
        pass_over("the structures", "in no label", missing)
        kept = np.diagonal(overlaps) > 0
        sources = {name: it for name, it in sources.items() if name not in missing}
        overlaps = overlaps[kept][:, kept]
    elif missing or not sources:
        known = ", ".join(sorted(it.name for it in regions.values())) or "nothing"
        raise InputError(f"no label has {', '.join(missing) or 'anything'}. They hold {known}.")
    structures = _numbered(sources, regions, overlaps)
    check_labelled(cases, structures)
    return structures


def check_labelled(
    cases: Sequence[Case], structures: Sequence[Structure], *, each_needed: bool = True
) -> None:
    for case in cases:
        terms = _terms(case.labelled or "")
        if terms and not any(it.is_labelled_in(case) for it in structures):
            pass_over(f"case {case.id}", "`labelled` names no structure", terms)
        elif unknown := [it for it in terms if not any(s.is_called(it) for s in structures)]:
            pass_over(f"case {case.id}", "`labelled`, but not a structure", unknown)
    for structure in structures if each_needed else ():
        if not any(map(structure.is_labelled_in, cases)):
            raise InputError(
                f"no row's `labelled` lists {structure.name}. Add it, or leave it out."
            )


def _terms(labelled: str) -> list[str]:
    return [it.strip() for it in re.split("[+,;]", labelled) if it.strip()]


def _regions(case: Case) -> list[Region]:
    with about(f"case {case.id}"):
        return open_label(case.label, scan=case.image, series=case.series).regions()


@dataclass(frozen=True)
class _Overlaps:
    sources: Mapping[str, str]

    def __call__(self, case: Case) -> np.ndarray:
        """(structures, structures): the voxels that each pair shares."""
        masks = read_masks(case, [Structure(name, (), it) for name, it in self.sources.items()])[0]
        shared = np.diag([np.count_nonzero(it.array) for it in masks])
        for a, b in zip(*np.triu_indices(len(masks), 1), strict=True):
            small, large = sorted((masks[a], masks[b]), key=lambda it: it.array.size)
            shared[a, b] = shared[b, a] = np.count_nonzero(
                large.mask_on(small.grid).array & small.array
            )
        return shared


def _numbered(
    sources: Mapping[str, str], regions: Mapping[str, Region], overlaps: np.ndarray
) -> tuple[Structure, ...]:
    """Each keeps its training value, where it has one to itself."""
    names, sizes = list(sources), np.diagonal(overlaps)
    nested: dict[int, list[int]] = {n: [] for n in range(len(names))}
    for outer, inner in permutations(nested, 2):
        share = overlaps[outer, inner] / sizes[inner]
        if (sizes[inner], inner) < (sizes[outer], outer) and share > _APART:
            if share < _WITHIN or sizes[inner] == sizes[outer]:
                raise InputError(
                    f"{names[outer]} and {names[inner]} overlap, and a label map has room only "
                    "for structures that lie apart or one within the other. Leave one out."
                )
            nested[outer].append(inner)
    own: dict[int, int] = {}
    options = [_values_of(it, regions) for it in sources.values()]
    for n in np.argsort(sizes, kind="stable").tolist():
        largest = [it for it in nested[n] if not any(it in nested[other] for other in nested[n])]
        if largest[1:] and overlaps[n, largest].sum() >= sizes[n]:
            continue
        unused = (it for it in count(1) if not any(it in values for values in options))
        own[n] = next(it for pool in (options[n], unused) for it in pool if it not in own.values())
    structures = tuple(
        Structure(name, tuple(own[it] for it in (n, *nested[n]) if it in own), sources[name])
        for n, name in enumerate(names)
    )
    if len({it.file_name.casefold() for it in structures}) < len(structures):
        raise InputError(
            "two structures' names differ only in punctuation. Rename one, as in NAME=VALUE."
        )
    return structures


def _values_of(source: str, regions: Mapping[str, Region]) -> list[int]:
    values: list[int] = []
    for term in [source] if folded(source) in regions else source.split("+"):
        if region := regions.get(folded(term)):
            values += [region.number] if region.number else region.values or ()
        elif term.strip().isdecimal():
            values.append(int(term))
    return [it for it in values if 0 < it < 2**16]
