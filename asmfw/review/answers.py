"""What the page asks of a review, as plain values. Nothing here knows of HTTP."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, FiniteFloat, validate_call

from asmfw.arrays import Array
from asmfw.cohort.structures import with_own_value
from asmfw.errors import Aborted, InputError
from asmfw.parallel.failures import reason_for
from asmfw.parallel.run import Progress
from asmfw.review.editor import Editor
from asmfw.review.planes import pixels_of, planes_of, windows_of
from asmfw.review.session import Review
from asmfw.review.worklist import DECISIONS, UNDECIDED

Answer = dict[str, Any]
Point = tuple[FiniteFloat, FiniteFloat, FiniteFloat]
Tool = Literal["click", "contour", "cut", "paint", "erase", "remove", "clear", "undo", "redo"]


class Outdated(InputError):
    """The page has not seen the mask as it now is."""


class Answers:
    """`learning` holds the options of :meth:`Review.learn`."""

    def __init__(self, review: Review, learning: Mapping[str, Any]) -> None:
        self._review, self._learning = review, learning
        self._work: Answer = {"busy": False, "task": "", "done": 0, "total": 0, "error": ""}
        self._starting, self._is_stopping = threading.Lock(), False
        self._summary: Answer = {"version": None}

    def prepare(self) -> None:
        self._begin(partial(self._review.prepare, workers=self._learning.get("workers")), "")

    @validate_call
    def learn(self) -> Answer:
        done = "Learned from the accepted cases, and renewed the undecided."
        self._begin(partial(self._review.learn, **self._learning), done)
        return self.state()

    @validate_call
    def stop(self) -> Answer:
        self._is_stopping = True
        return self.state()

    @validate_call
    def state(self) -> Answer:
        review = self._review
        if (version := review.version) != self._summary["version"]:
            rows, decisions = review.worklist(), dict[str, set[str]]()
            for row in rows:
                decisions.setdefault(row["id"], set()).add(row["decision"])
            counts = Counter(map(_decision_of, decisions.values()))
            drawable = with_own_value(review.structures)
            self._summary = {
                "version": version,
                "folder": review.folder.name,
                "counts": {it: counts[it] for it in DECISIONS},
                "can_learn": any("accepted" in it for it in decisions.values()),
                "suggested": review.suggested(),
                "structures": [
                    {"name": it.name, "values": it.values, "drawable": it in drawable}
                    for it in review.structures
                ]
                or [{"name": "", "values": [1], "drawable": True}],
            }
        return self._summary | {"work": self._work, "problem": review.problem}

    @validate_call
    def worklist(
        self,
        count: Annotated[int, Field(ge=1)],
        status: str = "",
        structure: str = "",
        decision: str = "",
        search: str = "",
    ) -> Answer:
        """Each case's most doubtful row speaks for it."""
        rows: dict[str, Answer] = {}
        for row in self._review.worklist(
            status=status, structure=structure, decision=decision, search=search
        ):
            rows.setdefault(row["id"], row)
        return {"total": len(rows), "rows": list(rows.values())[:count]}

    @validate_call
    def case(self, id: str) -> Answer:
        """A case that cannot be opened can still be rejected, so it too has an answer."""
        self._review.rows(id)
        try:
            editor = self._review.case(id)
        except InputError as error:
            return {"id": id, "rows": self._review.rows(id), "error": str(error), "revision": None}
        grid = editor.scan.grid
        return self.progress(id) | {
            "shape": grid.shape,
            "affine": grid.affine.tolist(),
            "inverse": grid.inverse.tolist(),
            "planes": planes_of(grid),
            "windows": windows_of(editor.scan, editor.patch()),
        }

    @validate_call
    def progress(self, id: str) -> Answer:
        """What changes as a case is edited."""
        editor = self._review.case(id)
        with editor.lock:
            rows, patch = self._review.rows(id), editor.patch()
            for row, structure in zip(rows, editor.structures, strict=True):
                mask = structure.within(patch)
                is_there = bool(mask.array.any())
                row |= {"volume_ml": mask.millilitres, "centre": None, "box": None}
                if is_there:
                    row |= {"centre": mask.grid.centre.tolist(), "box": mask.grid.corners.tolist()}
            return {
                "id": id,
                "rows": rows,
                "revision": editor.revision,
                "can_undo": editor.position > 0,
                "can_redo": editor.position < len(editor.steps),
            }

    @validate_call
    def slice(
        self, id: str, plane: Annotated[int, Field(ge=0, le=2)], index: int, labels: bool = False
    ) -> Array:
        editor = self._review.case(id)
        hung = planes_of(editor.scan.grid)[plane]
        if not 0 <= index < editor.scan.grid.shape[hung["axis"]]:
            raise InputError("there is no such slice.")
        pixels = pixels_of(editor.labels if labels else editor.scan, hung, index)
        is_known = pixels.dtype in (np.uint8, np.uint16, np.int16)
        return pixels if is_known else pixels.astype(np.float32)

    @validate_call
    def edit(
        self,
        id: str,
        revision: int,
        tool: Tool,
        structure: str = "",
        points: tuple[Point, ...] = (),
        axis: int | None = None,
        radius: FiniteFloat = 0,
        follow: bool = True,
    ) -> Answer:
        """A click that was dragged has two points."""
        with self._as_seen(id, revision) as editor:
            on_slice: Answer = {"structure": structure, "axis": axis, "follow": follow}
            if tool in ("undo", "redo"):
                getattr(editor, tool)()
            elif tool == "clear":
                editor.clear(structure)
            elif not points:
                raise InputError("this tool needs a point.")
            elif tool == "click":
                editor.click(points[-1], start=points[0] if points[1:] else None, **on_slice)
            elif tool == "remove":
                editor.remove(points[0], **on_slice)
            elif tool in ("contour", "cut"):
                editor.contour(points, cut=tool == "cut", **on_slice)
            else:
                editor.paint(points, radius=radius, erase=tool == "erase", **on_slice)
            return self.progress(id)

    @validate_call
    def decide(
        self, id: str, decision: str, revision: int | None = None, structure: str | None = None
    ) -> Answer:
        if revision is None and decision != "accepted":
            self._review.decide(id, decision, structure)
            return {"id": id, "rows": self._review.rows(id)}
        with self._as_seen(id, revision):
            self._review.decide(id, decision, structure)
            return self.progress(id)

    @validate_call
    def note(self, id: str, text: str, structure: str | None = None) -> Answer:
        self._review.note(id, text, structure)
        return {}

    @contextmanager
    def _as_seen(self, id: str, revision: int | None) -> Iterator[Editor]:
        editor = self._review.case(id)
        with editor.lock:
            if revision != editor.revision:
                raise Outdated(
                    "this mask had just been changed, in another tab or by learning. It is now "
                    "shown as it is. Look again."
                )
            yield editor

    def _begin(self, work: Callable[..., object], done: str) -> None:
        def observe(event: Progress) -> None:
            if self._is_stopping:
                raise Aborted("It was stopped.")
            self._work = self._work | {"task": event.task, "done": event.done, "total": event.total}

        def run() -> None:
            try:
                work(progress=observe)
                outcome = {"task": done}
            except Exception as error:
                outcome = {"task": "", "error": reason_for(error)}
            self._work = self._work | outcome | {"busy": False}

        with self._starting:
            if self._work["busy"]:
                raise InputError("other work is running. Wait for it, or stop it.")
            self._work = {"busy": True, "task": "starting", "done": 0, "total": 0, "error": ""}
            self._is_stopping = False
            threading.Thread(target=run, daemon=True).start()


def _decision_of(decisions: set[str]) -> str:
    return UNDECIDED if UNDECIDED in decisions else max(decisions)
