"""How models and results show themselves in a notebook."""

from html import escape

from asmfw.model.model import Model
from asmfw.model.segmentation import Segmentation
from asmfw.report.overview import model_facts
from asmfw.report.page import render
from asmfw.report.pictures import case_picture
from asmfw.report.scenes import scene_data

_MODES = 8  # A notebook keeps every output, so each stays small.


def to_html(value: Model | Segmentation) -> str:
    """A result's outline on the scan; or a model in 3D, in a frame apart from the notebook."""
    if isinstance(value, Segmentation):
        return render("notebook_result.html", result=value, picture=case_picture(value, fine=True))
    if len(value.structures) > 1:
        return f"<p>{escape(repr(value))}</p>"
    scene = scene_data(value, modes=_MODES)
    page = render("notebook_model.html", facts=model_facts(value), scene=scene)
    return render("notebook_frame.html", page=page, title=repr(value))
