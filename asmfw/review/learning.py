"""The model of a review: learning it from the accepted masks, and segmenting with it."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from asmfw.api.training import train, update
from asmfw.batch.job import AnotherScan, Row, SegmentJob
from asmfw.batch.outputs import Formats
from asmfw.batch.reviewed import remember, remembered, seen_from
from asmfw.cohort.case import Case
from asmfw.errors import AsmfwError, InputError
from asmfw.io.folder import Folder
from asmfw.io.labelling import value_text
from asmfw.io.ownership import writing
from asmfw.io.sources import PathLike
from asmfw.model.model import Model
from asmfw.parallel.run import Observer
from asmfw.plugin.recipe_file import RecipeSource
from asmfw.review.keeping import KeptCase
from asmfw.review.sources import LEARNED, numbering


class Learner:
    """Each round starts again from the model that was given, so no case is learned twice."""

    def __init__(self, folder: Folder, formats: Formats, given: Model | PathLike | None) -> None:
        self._folder, self._formats, self._given = folder, formats, given
        self._path = Path(folder.url, LEARNED)
        if not isinstance(given, Model) and given and Path(given).resolve() == self._path.resolve():
            self._given = remembered(folder).get("learned_from")
            self._given = self._given and Path(folder.url, self._given)
        self._latest = given

    @property
    def has_model(self) -> bool:
        return self._latest is not None

    @cached_property
    def model(self) -> Model | None:
        return _loaded(self._latest)

    def measuring_model(self) -> Model | None:
        """Only a tube's measures need it, and a review goes on though its file has gone."""
        with suppress(AsmfwError):
            return None if self._formats.structures else self.model
        return None

    def learn(
        self,
        cases: Sequence[Case],
        recipe: RecipeSource | None,
        minutes: float | None,
        settings: Mapping[str, Any] | None,
        workers: Any,
        progress: Observer | None,
    ) -> Model:
        if not cases:
            raise InputError("there is nothing to learn from. Accept some masks first.")
        structures = self._formats.structures
        given = None if recipe or minutes or settings else _loaded(self._given)
        names = [LEARNED, f"{LEARNED}.cases.csv"]
        with writing(self._path, "review", names, is_file=True) as file:
            if given is None:
                model = train(
                    cases,
                    recipe,
                    structures={it.name: value_text(it.values) for it in structures} or None,
                    minutes=minutes,
                    settings=settings,
                    workers=workers,
                    progress=progress,
                )
            else:
                known = {case.id for it in given.members.values() for case in it.training}
                if not (new := [it for it in cases if it.id not in known]):
                    raise InputError("the model was trained on every accepted case already.")
                model = update(given, new, workers=workers, progress=progress)
            if structures and numbering(model.structures) != numbering(structures):
                raise InputError("the accepted masks do not nest as these structures do.")
            model.save(file)
        origin = None if isinstance(self._given, Model) else self._given
        remember(self._folder, None, self._path, learned_from=seen_from(self._folder, origin))
        self._latest = self.model = model
        vars(self).pop("_job", None)
        return model

    @cached_property
    def _job(self) -> SegmentJob:
        assert self.model is not None
        return SegmentJob.of(
            self.model, self._folder, self._formats, both_sides=False, overwrite=False
        )

    def segment(self, kept: KeptCase) -> Callable[[], Row] | None:
        """What puts the new result in place. None if the one that is there is to stay."""
        job, case, start = self._job, replace(kept.case, label=None), time.perf_counter()
        with kept.lock:
            rows = job.check(case)
        if isinstance(rows, AnotherScan):
            raise InputError("its id now names another scan than the one that its mask is of.")
        if row := rows[0]:
            return partial(dict, row) if row["status"] == "failed" else None
        (slot,), result = job.slots(case), job.model.segment_case(case)
        seconds = time.perf_counter() - start
        return partial(job.commit, slot, case, job.record(slot, case), result, seconds)


def _loaded(model: Model | PathLike | None) -> Model | None:
    return model if model is None or isinstance(model, Model) else Model.load(model)
