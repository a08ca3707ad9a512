"""The reference of the Python API, made from the docstrings. GROUPS lists each public name once."""

import inspect
from functools import reduce

import asmfw
from docs.reference.markup import autodoc

GROUPS = {
    "For users": {
        "Training and segmenting": """train update Model Segmentation Session segment_cohort
            segment_sides score_cohort Prompt Recipe load_recipe Structure TrainingShape""",
        "Evaluating and drawing": """evaluate Evaluation dice compare_masks save_picture
            write_model_report""",
        "Reviewing": "Review Editor",
        "Measuring": "measure_cohort Measurements measure_mask trace_vessel Vessel",
        "Shape statistics": "stats",
        "The pipeline": "Filter ReadImage Correspond Learn Update Segment Progress pyramid",
        "Errors": "AsmfwError InputError PluginError WorkerError Aborted",
    },
    "For file handling": {
        "Scans and cohorts": """Volume Grid Case Cohort read_volume write_volume write_mask to_itk
            ingest open_mask""",
        "Other files": "io",
        "Other programs' models": "exchange",
    },
    "For plugin authors": {
        "Interfaces": """Plugin CorrespondenceMethod ShapeModel AppearanceModel Optimizer
            Initializer Stage ASMStage Topology Transform QualityEstimator Segmenter register
            hookimpl API_VERSION""",
        "What plugins take and give": """Label Map serial_map Correspondence Scene Example FitState
            Problem Constraints LabelledScan Fit CalibrationFit Verdict TrainingSet TrainingScan
            Prediction IGNORED""",
        "Shapes": """Shape Surface Rings Centreline LinearModel align similarity transform
            principal_axes closest_points projection""",
        "Meshing": """smooth_field isosurface even_surface remeshed relaxed snapped collapse_edges
            decimated pieces_of area_of spread_weights misfit tolerance_of""",
        "Outlines": "TubeEnds trace ring_on evenly_spaced area_and_centroid plane_frame name_slice",
        "Vessels": "smoothed_line smoothed_wall match_axes",
        "Arrays and kernels": """Array Arrays frozen finite unit sample_frames random_appearance
            kernel compiled about""",
        "Checking a plugin": "conformance",
    },
}
VALUES = {
    "API_VERSION": "The version of the plugin API.",
    "Array": "A NumPy array of any type.",
    "Arrays": "Named numeric arrays: the form of all learned state.",
    "IGNORED": "In a map of classes, a voxel that nobody labelled.",
    "hookimpl": "Marks a hook of a plugin package.",
}
"""Names that cannot have a docstring."""


def named(name):
    return reduce(getattr, name.split("."), asmfw)


def expanded(names):
    """A subpackage stands for its own names."""
    for name in names.split():
        is_package = inspect.ismodule(thing := named(name))
        yield from (f"{name}.{it}" for it in thing.__all__) if is_package else [name]


def listed():
    return [it for group in GROUPS.values() for names in group.values() for it in expanded(names)]


def entry(name):
    if name in VALUES:
        return f"\n```{{py:data}} asmfw.{name}\n{VALUES[name]}\n```\n"
    return autodoc(f"asmfw.{name}", named(name))


def markdown():
    text = ""
    for heading, group in GROUPS.items():
        text += f"\n## {heading}\n"
        for topic, names in group.items():
            text += f"\n### {topic}\n" + "".join(map(entry, expanded(names)))
    return text
