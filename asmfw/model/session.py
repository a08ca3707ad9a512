"""One scan's fit, as a person prompts and corrects it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asmfw import io
from asmfw.errors import InputError, expect
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import MIRROR
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.io.volumes import as_volume
from asmfw.model.attempts import Attempt, corrected, search
from asmfw.model.contents import ModelContents
from asmfw.model.segmentation import Segmentation
from asmfw.parallel.blas import one_blas_thread


def prompt_of(seed: ArrayLike | None, contours: Any, points: Any) -> Prompt:
    return Prompt(
        None if seed is None else np.asarray(seed),
        () if contours is None else io.read_contours(contours),
        np.empty((0, 3)) if points is None else io.read_points(points),
    )


@dataclass(frozen=True, eq=False)
class _Step:
    prompt: Prompt
    """All that was given so far, mirrored if the scan is."""
    attempt: Attempt | None
    result: Segmentation


class Session:
    """Holds a scan, its crop and the stages' work, takes prompts, and can undo them.

    :meth:`Model.session` opens one. A correction near the surface runs only the last stage
    again. A new seed, or a correction far from the surface, fits the scan afresh.

    Notes
    -----
    Corrections steer every stage only if the fit had gone astray, since a click on a detail would
    mislead the coarse ones. The mask's boundary is moved through each point by a bump about as wide
    as the miss, in which the voxels that the network was least sure of change first. A drawn slice
    replaces the piece of the mask that it overlaps.

    Examples
    --------
    >>> session = model.session(scan)
    >>> first = session.fit(seed=case.seed)
    >>> click = first.shape.points[0] + 3 * first.shape.normals[0]
    >>> print(session.fit(points=[click]).shape.distance_to(click[None]).round(1))
    [0.]
    >>> session.undo() is first
    True
    """

    def __init__(self, model: ModelContents, scan: Volume, *, mirror: bool = False) -> None:
        expect(model, ModelContents)
        scan = as_volume(scan)
        model.require_appearance()
        self._model, self._scan, self._mirror = model, scan, mirror
        self._done: list[_Step] = []
        self._undone: list[_Step] = []

    @property
    def result(self) -> Segmentation | None:
        """After the latest step that has not been undone. None before the first."""
        return self._done[-1].result if self._done else None

    def fit(
        self, *, seed: ArrayLike | None = None, contours: Any = None, points: Any = None
    ) -> Segmentation:
        """Take one step. The arguments are those of :meth:`Model.segment`.

        Contours and points are added to the earlier ones, and a seed replaces the earlier seed.
        """
        return self.add(prompt_of(seed, contours, points))

    def add(self, prompt: Prompt, *, start: Shape | None = None) -> Segmentation:
        """As :meth:`fit`, for a prompt that is already read. A fresh fit tries `start` first."""
        expect(prompt, Prompt)
        prompt.check_inside(self._scan.grid)
        scan, new = (
            (self._scan.mirrored(), prompt.mirrored()) if self._mirror else (self._scan, prompt)
        )
        old = self._done[-1].prompt if self._done else Prompt()
        every = Prompt(
            old.seed if new.seed is None else new.seed,
            (*old.contours, *new.contours),
            np.r_[old.points, new.points],
        )
        with one_blas_thread():
            start = start.mirrored() if start and self._mirror else start
            attempt = self._corrected(scan, new, every) or search(self._model, scan, every, start)
            self._done.append(_Step(every, attempt, self._result_of(attempt)))
        self._undone.clear()
        return self._done[-1].result

    def undo(self) -> Segmentation | None:
        """Take back the latest step, and return the result before it. Nothing is computed."""
        if not self._done:
            raise InputError("there is no step to undo.")
        self._undone.append(self._done.pop())
        return self.result

    def redo(self) -> Segmentation:
        """Take the step that was undone last."""
        if not self._undone:
            raise InputError("there is no step to redo.")
        self._done.append(self._undone.pop())
        return self._done[-1].result

    def _corrected(self, scan: Volume, new: Prompt, every: Prompt) -> Attempt | None:
        earlier = self._done[-1].attempt if self._done else None
        added, drawn = (Constraints(it.contours, it.points) for it in (new, every))
        if earlier is None or new.seed is not None or not added:
            return None
        # A contour beyond a tube's end makes it another tube.
        defining = earlier.fitting.state.shape.topology.split(drawn)[0].contours
        if any(np.array_equal(one, other) for one in defining for other in new.contours):
            return None
        return corrected(self._model, scan.grid, earlier, added, drawn)

    def _result_of(self, attempt: Attempt | None) -> Segmentation:
        grid = self._scan.grid
        if attempt is None:
            return Segmentation("absent", grid, "the structure was not found in this scan.")
        fitting, patch, verdict = attempt.fitting, attempt.patch, attempt.verdict
        shape, crop = fitting.state.shape, fitting.crop
        if self._mirror:
            shape, patch, crop = shape.mirrored(), patch.mirrored(), crop.mirrored()
        measures = {"volume_ml": patch.millilitres}
        return Segmentation(
            status="ok",
            grid=grid,
            shape=shape,
            patch=patch,
            image=crop,
            measures=measures | shape.topology.measures(shape.points),
            iterations=tuple(state.iterations for state in fitting.states),
        ).judged(verdict.transformed(MIRROR) if self._mirror else verdict)
