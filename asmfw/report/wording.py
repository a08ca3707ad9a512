"""Columns, numbers and messages, as a reader should see them."""

import math
import numbers
import re
from typing import Any

_HEADINGS = {
    "id": "Case",
    "volume_ml": "Volume (ml)",
    "reference_ml": "Reference (ml)",
    "quality": "Predicted Dice",
    "seconds": "Time (s)",
    "train_seconds": "Training (s)",
    "train_size": "Training cases",
    "dice": "Dice",
    "dice_sd": "Dice, SD",
    "dice_worst": "Dice, worst",
    "mean_distance_mm": "Mean distance (mm)",
    "rms_distance_mm": "RMS distance (mm)",
    "distance_95_mm": "95th percentile distance (mm)",
    "distance_95_larger_mm": "95th percentile distance, larger direction (mm)",
    "surface_dice_1mm": "Surface Dice at 1 mm",
    "surface_dice_2mm": "Surface Dice at 2 mm",
    "volume_error_ml": "Volume error (ml)",
    "volume_error_percent": "Volume error (%)",
    "absolute_volume_error_percent": "Absolute volume error (%)",
    "reproducibility_ml": "Reproducibility coefficient (ml)",
    "surface_area_mm2": "Surface area (mm²)",
    **{f"principal_length_{n}_mm": f"Principal length {n} (mm)" for n in (1, 2, 3)},
    "volume_ml_change_percent": "Change in volume (%)",
    "grey_mean": "Grey value, mean",
    "grey_sd": "Grey value, SD",
    "ejection_fraction_percent": "Ejection fraction (%)",
    "max_diameter_mm": "Largest diameter (mm)",
    "max_area_diameter_mm": "Largest equal-area diameter (mm)",
    "max_diameter_at_mm": "Widest at (mm)",
    "max_diameter_at_end": "Widest at an end",
    "length_mm": "Length (mm)",
    "tortuosity": "Tortuosity",
    "max_diameter_error_mm": "Diameter error (mm)",
    "absolute_max_diameter_error_mm": "Absolute diameter error (mm)",
    "generalisation_mm": "Generalisation (mm)",
    "generalisation_low_95": "Generalisation, lower 95% limit",
    "generalisation_high_95": "Generalisation, upper 95% limit",
    "specificity_mm": "Specificity (mm)",
    "compactness_mm2": "Variance held (mm²)",
    "variance_mm2": "Total variance (mm²)",
    "modes_for_95_percent": "Modes for 95%",
    "landmark_fit_mm": "Landmarks to label (mm)",
    "landmarks": "Landmarks",
    "modes": "Modes",
    "note": "Note",
    "differing_voxels": "Differing voxels",
    "flagged": "Cases flagged",
    "without_mask": "Cases without a mask",
    "dice_median": "Dice, median",
    "volume_error_percent_median": "Volume error (%), median",
    "absolute_volume_error_percent_median": "Absolute volume error (%), median",
    "structure": "Structure",
    "quality_low": "Predicted Dice, from",
    "quality_high": "Predicted Dice, to",
    "volume_low_ml": "Volume (ml), from",
    "volume_high_ml": "Volume (ml), to",
    "decision": "Decision",
    "review_note": "Reviewer's note",
    "corrections": "Corrections",
    **{
        name: name.capitalize()
        for name in ("status", "recipe", "cases", "sensitivity", "subjects", "fold", "iterations")
    },
}
_FILE = re.compile(r"[/\\]|\w\.[A-Za-z]{2}")
_PATH = re.compile(r"\s*(([A-Za-z]:|~|\.{1,2})?[/\\]+\w|\w+://|.*\.(nii|gz|nrrd|mh[ad]|dcm)$)")


def heading(column: str) -> str:
    """A user's own column keeps its name."""
    return _HEADINGS.get(column, column)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def is_blank(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and not math.isfinite(value))


def is_path(value: Any) -> bool:
    return isinstance(value, str) and _PATH.match(value) is not None


def decimals(largest: float) -> int:
    """Enough for three significant digits in the largest of some values, which is not zero."""
    return min(max(2 - math.floor(math.log10(largest * (1 - 1e-9))), 0), 6) if largest else 0


def number(value: Any, places: int | None = None) -> str:
    if is_blank(value):
        return "–"
    if not is_number(value):
        return str(value)
    if places is None:
        places = 0 if isinstance(value, numbers.Integral) else decimals(abs(value))
    return f"{value:z,.{places}f}".replace("-", "−")


def p_value(value: Any) -> str:
    return "< 0.001" if is_number(value) and value < 0.001 else number(value, 3)


def reason(error: str, table: str = "results.csv") -> str:
    """The gist of an error, without its files or what it quotes from them.

    Pages get passed round, and both paths and headers may name a patient.
    """
    for clause in error.split(": "):
        gist = re.split(r"""\.(?:\s|$)| ['"(\[]|[:\n]""", clause)[0]
        prose = gist[:1].islower() and gist.count(" ") >= 2 and not gist.startswith("case ")
        if prose and not _FILE.search(gist):
            return f"{gist[0].upper()}{gist[1:]}. See {table}."
    return f"See {table} for the reason."
