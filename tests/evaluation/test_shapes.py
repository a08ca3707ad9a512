from dataclasses import replace

import numpy as np
import pytest

import asmfw
from asmfw import InputError, stats
from asmfw.stats.point_fit import reconstructions
from asmfw_datasets.known_correspondence import correspondence_error, phantom
from asmfw_datasets.tubes import straight_tube
from tests.stats.models import model_of, organs


def test_a_surface_is_fitted_as_well_as_if_its_landmarks_were_known():
    model, counts = model_of(organs(20, 400)), np.array([1, 4, 12])
    surface = asmfw.isosurface(asmfw.smooth_field(phantom(50).case(2.0).read_label()))
    for count, fit in zip(counts, reconstructions(model, surface, counts), strict=True):
        known = model.shape_model.truncated(count).fit(phantom(50).shape(400))
        assert stats.surface_distance(fit, surface) < 1.05 * stats.surface_distance(known, surface)


def test_the_phantoms_true_error():
    phantoms = [phantom(0), phantom(1)]
    shapes = [it.shape(400) for it in phantoms]
    assert correspondence_error(phantoms, shapes).max() < 1e-6
    slid = phantoms[1].from_template(
        phantoms[1].to_template(shapes[1].points) + np.array([0, 3, 0])
    )
    errors = correspondence_error(phantoms, [shapes[0], shapes[1].with_points(slid)])
    assert errors == pytest.approx(1.5, abs=1e-6)
    label = phantoms[0].case(2.0).read_label()
    assert asmfw.dice(shapes[0].mask(label.grid), label) > 0.98


def test_methods_get_equal_folds_and_counts_and_never_see_a_test_label(tmp_path, monkeypatch):
    cases = [replace(phantom(n).case(4.0), subject=f"s{min(n, 3)}") for n in range(5)]
    recipes = [
        asmfw.load_recipe(name, {"correspondence.landmarks": count})
        for name, count in (("spiegel-ssd", 200), ("spiegel-cssd", 260))
    ]
    recipes = [
        replace(it, correspondence=it.correspondence.model_copy(update={"iterations": 4}))
        for it in recipes
    ]
    method, seen = type(recipes[0].correspondence), []
    extend = method.extend

    def recorded(self, state, labels, map):
        seen.append({label.id for label in labels})
        return extend(self, state, labels, map)

    monkeypatch.setattr(method, "extend", recorded)
    result = asmfw.evaluate(cases, recipes, folds=2, workers=1)

    tested = [{row["id"] for row in result.cases if row["fold"] == fold} for fold in (0, 1)]
    assert seen == tested[::-1] * 2
    for line in result.summary:
        assert (line["cases"], line["subjects"], line["landmarks"]) == (5, 4, 200)
        assert line["note"] == "Every method was given 200 landmarks."
        errors = {}
        for row in (row for row in result.cases if row["recipe"] == line["recipe"]):
            errors.setdefault(row["subject"], []).append(row["generalisation_mm"])
        assert line["generalisation_mm"] == pytest.approx(np.mean([*map(np.mean, errors.values())]))
        assert line["landmark_fit_mm"] < line["generalisation_mm"] < 2
    assert [test["subjects"] for test in result.comparisons] == [4]
    result.save(tmp_path)
    assert (tmp_path / "curves.csv").read_text().startswith("recipe,train_size,modes,")


def test_tubes():
    cases = [
        replace(straight_tube(n, radius=6 + n), id=str(n), image=None, contours=None)
        for n in range(4)
    ]
    settings = {"correspondence.rings": 5, "correspondence.points": 24}
    (line,) = asmfw.evaluate(cases, "debruijne", settings=settings, folds=2, workers=1).summary
    assert line["landmarks"] == 120 and line["generalisation_mm"] < 0.2
    with pytest.raises(InputError, match="cannot be compared"):
        asmfw.evaluate(cases, ["debruijne", "spiegel-ssd"], folds=2, workers=1)
