"""What a worker does to measure one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure, read_masks
from asmfw.errors import InputError
from asmfw.geometry.overlap import union
from asmfw.geometry.tubes.diameters import Diameters
from asmfw.geometry.tubes.lining import lies_round
from asmfw.geometry.tubes.tracing import trace_vessel
from asmfw.geometry.volume import Volume
from asmfw.io.labels import list_structures
from asmfw.measure.masks import measure_mask
from asmfw.measure.profiles import Profile
from asmfw.model.structures import result_of
from asmfw.parallel.failures import reason_for
from asmfw.report.drawing import Picture


@dataclass(frozen=True, eq=False)
class Measured:
    """One structure of one case. Each of its `measures` is a column, and has its changes."""

    structure: str
    status: str = "ok"
    message: str = ""
    measures: dict[str, float] = field(default_factory=dict)
    picture: Picture | None = None
    profile: Profile | None = None


@dataclass(frozen=True)
class MeasureJob:
    structures: Sequence[Structure] | None
    """None for all that each label holds. Empty for the one that a case's `value` names."""
    pictures: bool = False
    vessel: bool = False

    def __call__(self, case: Case) -> list[Measured]:
        try:
            return self._case(case)
        except Exception as error:
            return self.fail(case, reason_for(error))

    def fail(self, case: Case, reason: str) -> list[Measured]:
        reason = reason.removeprefix(f"case {case.id}: ")
        return [Measured(it.name, "failed", reason) for it in self._named(case)]

    def _named(self, case: Case) -> Sequence[Structure]:
        return self.structures or [Structure(case.value or "structure")]

    def _case(self, case: Case) -> list[Measured]:
        structures = self._named(case)
        if case.label is None:
            return [Measured(it.name, "absent", "it has no mask.") for it in structures]
        if self.structures is None and (names := list_structures(case.label)):
            structures = [Structure(it, (), it) for it in names]
        masks = read_masks(case, structures)[0]
        if self.structures is not None and not self.structures:
            masks = [_seeded(case, *masks)]
        scan = None if case.image is None else case.read_image()
        named = {it.name: mask for it, mask in zip(structures, masks, strict=True)}
        return [
            self._structure(case, it.name, mask, scan, named)
            if it.source is None or it.is_labelled_in(case)
            else Measured(it.name, "absent", "it is not labelled in this case.")
            for it, mask in zip(structures, masks, strict=True)
        ]

    def _structure(
        self, case: Case, name: str, mask: Volume, scan: Volume | None, every: Mapping[str, Volume]
    ) -> Measured:
        if not mask.array.any():
            return Measured(name, "absent", "the label does not have it.")
        try:
            found = Measured(name, measures=measure_mask(mask, scan))
        except InputError as error:
            return Measured(name, "failed", str(error))
        curve = None
        if self.vessel:
            found = _as_a_vessel(found, every)
            if it := found.profile:
                curve = Diameters(it.centres, it.along, it.diameters)
        if self.pictures and scan is not None:
            from asmfw.report.pictures import case_picture

            picture = case_picture(result_of(mask, scan.grid, scan, ()), curve=curve)
            found = replace(found, picture=picture)
        return found


def _as_a_vessel(found: Measured, masks: Mapping[str, Volume]) -> Measured:
    """A structure that lies round others, as thrombus does, has their outer wall."""
    own = masks[found.structure]
    within = [name for name, it in masks.items() if it is not own and lies_round(own, it)]
    try:
        vessel = trace_vessel(union([own, *(masks[name] for name in within)]))
    except InputError as error:
        return replace(found, status="failed", message=str(error))
    notes, measures = [*vessel.notes], vessel.measures
    if measures["max_diameter_at_end"]:
        notes.append("its widest point lies at an end, so it may be wider beyond")
    if within:
        notes.append(f"its sections include {' and '.join(within)}")
    return replace(
        found,
        status="review" if vessel.notes else "ok",
        message=f"{'; '.join(notes)}." if notes else "",
        measures=found.measures | measures,
        profile=Profile.of(vessel, own if within else None),
    )


def _seeded(case: Case, mask: Volume) -> Volume:
    """A seed picks one of several large components, as it does in training."""
    from asmfw.geometry.meshing.cleaning import select_parts

    if case.seed is None or not mask.array.any():
        return mask
    return select_parts(mask, parts=1, seed=np.array(case.seed))[1]
