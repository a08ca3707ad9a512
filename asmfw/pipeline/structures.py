"""Training and updating a model of several structures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.cohort.structures import (
    Structure,
    check_labelled,
    find_structures,
    read_masks,
    read_parts,
    with_own_value,
)
from asmfw.errors import InputError, about
from asmfw.fingerprint import fingerprint
from asmfw.geometry.tubes.lining import lies_round
from asmfw.geometry.volume import Volume
from asmfw.io.sources import pass_over
from asmfw.model.cases import KEPT_BYTES
from asmfw.model.contents import CompositeContents
from asmfw.model.model import CompositeModel, Model
from asmfw.parallel.run import Run
from asmfw.pipeline.correspond import Correspond
from asmfw.pipeline.filter import Filter
from asmfw.pipeline.filters import training_pipeline
from asmfw.pipeline.segmenting import SegmenterLearning
from asmfw.pipeline.updating import Update
from asmfw.plugin.recipe import Recipe
from asmfw.training.scans import ABSENT, CUT, WHOLE, WholeScan


def pipeline_for(
    cohort: Cohort, recipe: Recipe, structures: Any, unlabelled: Sequence[Case], random_state: int
) -> Filter[Model]:
    if recipe.segmenter is None:
        further = [case.id for case in cohort if case.channels]
        pass_over(f"the recipe {recipe.name}", "it reads only the first channel", further)
        if structures is None:
            return training_pipeline(cohort, recipe, random_state)
    return LearnStructures(cohort, recipe, structures, unlabelled, random_state)


@dataclass(eq=False)
class LearnStructures(Filter[Model]):
    """Learns the recipe's segmenter, if it has one, and a model of each structure."""

    cohort: Cohort
    recipe: Recipe
    structures: Any
    """As `find_structures` takes them, or those that it gave."""
    unlabelled: Sequence[Case] = ()
    random_state: int = 0
    earlier: CompositeContents | None = None
    """A model to go on from."""

    def identity(self, run: Run) -> Any:
        cases = [*self.cohort, *self.unlabelled]
        keys = {"cohort": run.map("checking files")(Case.key, cases), "unlabelled": len(cases)}
        self._identity = super().identity(run) | keys
        return self._identity

    def generate(self, run: Run) -> Model:
        recipe, cases = self.recipe, self.cohort
        if recipe.segmenter and cases[0].image is not None:
            recipe.segmenter.check_installed()
        channels = self._channels()
        structures = (
            self.structures
            if isinstance(self.structures, tuple) and isinstance(self.structures[0], Structure)
            else find_structures(cases, self.structures, run.map("finding the structures"))
        )
        if len(structures) > 1 and not (self.earlier or recipe.segmenter or recipe.topology.closed):
            structures = _with_linings(structures, cases, run)
        classes = with_own_value(structures)
        scans = [WholeScan(case, classes) for case in cases]
        room = 0 if self.earlier else KEPT_BYTES / len(cases)
        labels = run.map("reading labels")(partial(_read_label, structures, room), cases)
        presence = np.array([it.presence for it in labels])
        if self.earlier:
            self._check_further(self.earlier, presence)
        members = {}
        for structure in structures:
            states = presence[:, [it.values[0] in structure.values for it in classes]].max(axis=1)
            has_it = self._whole(structure, states)
            values = [it.values[structure.name] for it in labels]
            if structure.around:  # Its outer wall is there even where it is not.
                parts = np.array([it.name in (structure.name, *structure.around) for it in classes])
                values = [
                    "+".join(str(label.values[it.name]) for it in compress(classes, is_there))
                    for label, is_there in zip(labels, parts & (presence != ABSENT), strict=True)
                ]
                has_it = np.array([structure.is_labelled_in(it) for it in cases]) & (
                    np.array(values) != ""
                )
            own = [
                replace(case, value=value, channels=(), labelled=None)
                for case, value in compress(zip(cases, values, strict=True), has_it)
            ]
            drawn = {
                case.id: label.masks.pop(structure.name)
                for case, label in zip(cases, labels, strict=True)
                if structure.name in label.masks
            }
            with about(f"structure {structure.name}"):
                if member := self._member(structure, own, drawn, run):
                    members[structure.name] = member
        model = CompositeContents(structures, members, recipe, {}, channels)
        if recipe.segmenter and cases[0].image is not None:
            learning = SegmenterLearning(
                model, scans, self.unlabelled, run, self.random_state, fingerprint(self._identity)
            )
            model = learning.updated(self.earlier) if self.earlier else learning.new(presence > 0)
        return CompositeModel(model)

    def _check_further(self, earlier: CompositeContents, presence: Array) -> None:
        known = {it.id for member in earlier.members.values() for it in member.training}
        if again := sorted(known & {case.id for case in self.cohort}):
            raise InputError(f"the model already has {', '.join(again)}. List only new cases.")
        source = earlier.structures[0].source
        is_only = len(earlier.structures) == 1
        for case in self.cohort if source else ():
            if case.value is not None and not (is_only and case.value == source):
                raise InputError(
                    f"case {case.id} has a `value`, but this model's structures are as in its "
                    "training labels. Number the new ones alike, and leave `value` out."
                )
        if self.recipe.segmenter and bool(earlier.segmenter) != (self.cohort[0].image is not None):
            kind = "with" if earlier.segmenter else "without"
            raise InputError(f"the model was trained {kind} scans. List the new cases {kind} them.")
        if not presence.any():
            wanted = ", ".join(str(it.source) for it in earlier.structures)
            raise InputError(f"none of these labels has the model's structures: {wanted}.")
        check_labelled(self.cohort, earlier.structures, each_needed=False)

    def _whole(self, structure: Structure, states: Array) -> Array:
        """The cases that show a structure's shape. One that scans often cut is modelled as cut."""
        is_labelled = np.array([structure.is_labelled_in(case) for case in self.cohort])
        whole, cut = (is_labelled & (states == it) for it in (WHOLE, CUT))
        needs_all = self.recipe.segmenter is None and self.cohort[0].image is not None
        if needs_all or 2 * cut.sum() > whole.sum():
            return whole | cut
        ids = [case.id for case in compress(self.cohort, cut)]
        pass_over(f"the shape model of {structure.name}", "cut by the scan's edge", ids)
        return whole

    def _channels(self) -> int:
        if self.recipe.segmenter is None:
            return 1
        usual = self.earlier.channels if self.earlier else 1 + len(self.cohort[0].channels)
        for case in (*self.cohort, *self.unlabelled):
            if 1 + len(case.channels) != usual:
                raise InputError(
                    f"case {case.id} has {1 + len(case.channels)} channels, and the others have "
                    f"{usual}. Give every case the same ones."
                )
        return usual

    def _member(
        self, structure: Structure, cases: list[Case], drawn: Mapping[str, Volume], run: Run
    ) -> Model | None:
        """Beside a segmenter, a structure needs no shape model, so none stops the training."""
        recipe, has_scans = self.recipe, self.cohort[0].image is not None
        lenient = structure.name if recipe.segmenter and has_scans else ""
        old = self.earlier and self.earlier.members.get(structure.name)
        try:
            if old and not cases:
                return Model(**old.fields())
            if old:
                step = Update(Model(**old.fields()), cases, self.random_state, lenient)
                return step.update_within(run)
            if len(cases) < 2:
                raise InputError(
                    f"it is whole in {len(cases)} labels, and a shape model needs two."
                )
            pipeline = training_pipeline(cases, recipe, self.random_state)
            assert isinstance(pipeline.shapes, Correspond)
            pipeline.shapes.lenient, pipeline.shapes.drawn = lenient, drawn
            return pipeline.update_within(run)
        except InputError as error:
            if not lenient:
                raise
            pass_over("the shape models", str(error).rstrip("."), [structure.name])
            return Model(**old.fields()) if old else None


@dataclass(frozen=True)
class _Label:
    """What one reading of a case's label tells of all the structures."""

    presence: Array
    values: dict[str, str | None]
    """By name, the `value` that picks each from this label."""
    masks: dict[str, Volume]
    """By name, those that there is room to keep."""


def _read_label(structures: Sequence[Structure], room: float, case: Case) -> _Label:
    """`room` is in bytes."""
    values, masks, unknown = read_parts(case, structures)
    every = dict(zip(structures, masks, strict=True))
    wanted = [(it.name, mask) for it, mask in every.items() if mask.array.any() and not it.around]
    wanted.sort(key=lambda it: it[1].array.nbytes)
    fits = np.cumsum([mask.array.nbytes for _, mask in wanted]) <= room
    return _Label(
        WholeScan.of_masks(case, every, unknown).presence(),
        {it.name: value for it, value in zip(structures, values, strict=True)},
        dict(compress(wanted, fits)),
    )


def _with_linings(
    structures: tuple[Structure, ...], cases: Cohort, run: Run
) -> tuple[Structure, ...]:
    """Each with those that it lies round, in most of the labels that have it."""
    votes = np.sum(
        run.map("finding what lies within")(partial(_linings, structures), cases), axis=0
    )
    names = [it.name for it in structures]
    return tuple(
        replace(it, around=tuple(compress(names, own > 0)))
        for it, own in zip(structures, votes, strict=True)
    )


def _linings(structures: Sequence[Structure], case: Case) -> list[list[int]]:
    masks = read_masks(case, structures)[0]
    return [
        [int(outer.array.any()) * (2 * lies_round(outer, inner) - 1) for inner in masks]
        for outer in masks
    ]
