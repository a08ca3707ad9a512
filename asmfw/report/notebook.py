"""How models and results show themselves in a notebook."""

from typing import TYPE_CHECKING

from asmfw.report.page import render

if TYPE_CHECKING:
    from asmfw.model.model import Model
    from asmfw.model.segmentation import Segmentation

_MODES = 8  # A notebook keeps every output, so each stays small.


def model_html(model: "Model") -> str:
    """The shape in 3D with its leading modes, in a frame that cannot reach the notebook."""
    from asmfw.report.overview import model_facts
    from asmfw.report.scenes import scene_data

    scene = scene_data(model, modes=_MODES)
    page = render("notebook_model.html", facts=model_facts(model), scene=scene)
    return render("notebook_frame.html", page=page, title=repr(model))


def segmentation_html(result: "Segmentation") -> str:
    """The outline on the scan, with the status and measures. It needs no script."""
    from asmfw.report.pictures import case_picture

    return render("notebook_result.html", result=result, picture=case_picture(result, fine=True))
