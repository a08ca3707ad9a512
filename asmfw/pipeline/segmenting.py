"""Training a recipe's segmenter, and calibrating its quality for each structure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from asmfw.arrays import Array, Arrays, group, joined
from asmfw.cohort.case import Case
from asmfw.fingerprint import fingerprint
from asmfw.model.contents import CompositeContents
from asmfw.parallel.executor import own_threads
from asmfw.parallel.run import Run
from asmfw.plugin import guard
from asmfw.plugin.segmenter import Segmenter, TrainingSet
from asmfw.plugin.values import CalibrationFit
from asmfw.training.alterations import ALTERATIONS
from asmfw.training.calibration import calibration_of, dealt
from asmfw.training.findings import without_suspects
from asmfw.training.folds import subject_numbers
from asmfw.training.scans import WholeScan
from asmfw.training.validation import Validator, held_out_rows


@dataclass(frozen=True, eq=False)
class SegmenterLearning:
    model: CompositeContents
    """With all but the segmenter's state and the calibrations."""
    scans: Sequence[WholeScan]
    unlabelled: Sequence[Case]
    run: Run
    random_state: int
    key: str
    """A digest of all that the learning depends on."""

    @property
    def _segmenter(self) -> Segmenter:
        assert self.model.recipe.segmenter is not None
        return self.model.recipe.segmenter

    def new(self, presence: Array) -> CompositeContents:
        """`presence` (cases, structures) is whether each label has each structure."""
        recipe, training = self.model.recipe, self._training()
        subjects = subject_numbers([it.case for it in self.scans])
        held = held_out_rows(subjects, presence, self.random_state) * bool(recipe.calibration_fits)

        def learn() -> Arrays:
            fit = self._segmenter.fit_holding_out
            states = fit(training, held) if held else ({}, self._segmenter.fit(training))
            checked = map(partial(guard.checked_state, self._segmenter), states)
            return joined(dict(zip(("interim", "final"), checked, strict=True)))

        states = training.resumed("", learn)
        kinds = {row: [""] for row in range(len(self.scans))} if held else {}
        if held:
            count = max(recipe.calibration_fits - len(held), 0)
            kinds |= dealt(list(ALTERATIONS), held, count, self.random_state)
        calibrations = {}
        for name, by_row in self._validated(group(states, "interim"), subjects, kinds).items():
            unseen = [own[1:] for row, own in by_row.items() if row in held]
            state = calibration_of(
                recipe.quality,
                [own[0] for own in by_row.values()],
                [fit for own in unseen for fit in own],
                [own[0].dice for own in unseen],
            )
            calibrations[name] = without_suspects(state, [self.scans[n].id for n in by_row], name)
        return replace(self.model, segmenter=group(states, "final"), calibrations=calibrations)

    def updated(self, earlier: CompositeContents) -> CompositeContents:
        training, quality = self._training(), self.model.recipe.quality
        state = training.resumed("", partial(self._segmenter.update, earlier.segmenter, training))
        calibrations = dict(earlier.calibrations)
        if quality.can("tunable"):
            for name, by_row in self._validated({}, np.arange(len(self.scans)), {}).items():
                if old := calibrations.get(name):
                    new = quality.tune(old, [own[0] for own in by_row.values()])
                    calibrations[name] = {**old, **guard.checked_state(quality, new)}
        state = guard.checked_state(self._segmenter, state)
        return replace(self.model, segmenter=state, calibrations=calibrations)

    def _training(self) -> TrainingSet:
        classes, run = self.scans[0].structures, self.run
        return TrainingSet(
            self.scans,
            len(classes),
            [WholeScan(case, classes) for case in self.unlabelled],
            self.random_state,
            run.map("reading scans"),
            run.report,
            lambda name, compute: run.resumed(fingerprint([self.key, name]), compute),
            own_threads(),
        )

    def _validated(
        self, state: Arrays, subjects: Array, kinds: Mapping[int, list[str]]
    ) -> dict[str, dict[int, list[CalibrationFit]]]:
        """For each structure and each row that has it whole: its label, and then its fits."""
        validator = Validator(self.model.recipe, self.model.structures, state, self.random_state)
        items = [(it, int(subjects[n]), kinds.get(n, [])) for n, it in enumerate(self.scans)]
        by_name: dict[str, dict[int, list[CalibrationFit]]] = {}
        for row, found in enumerate(self.run.map("calibrating")(validator, items)):
            for name, own in found.items():
                by_name.setdefault(name, {})[row] = own
        return by_name
