"""de Bruijne's experiments, on real aortas and on aneurysm phantoms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import asmfw
from asmfw import Array, Case, Shape
from asmfw.evaluation.summary import Row, column, grouped, paired_tests
from asmfw.model.cases import TrainingCase
from asmfw.model.fitting import crop_round, make_scene
from asmfw.plugin.recipe_file import load_recipe
from asmfw_datasets.tubes import aneurysm, straight_tube
from asmfw_plugins.correspondence.slice_landmarks import SliceLandmarks
from asmfw_plugins.shape.pca import PCA
from asmfw_plugins.shape.tpdm import TPDM
from asmfw_plugins.shape.tpdm_smooth import TPDMSmooth, reconstruction_error
from benchmarks.harness import Table, data

RECIPES = ("debruijne", "debruijne-linear")
REACHES = (1, 2, 3, 5, 7, 10)
FOLDS = 4


@dataclass
class Study:
    name: str
    cases: Sequence[Case]

    @cached_property
    def shapes(self) -> Sequence[Shape]:
        return landmarks(self.cases)

    @cached_property
    def rows(self) -> list[Row]:
        """Leave-one-out results. Each case is segmented from its own prompt and from another."""
        rows, rng = [], np.random.default_rng(0)
        for case in self.cases:
            others = [other for other in self.cases if other is not case]
            result = asmfw.evaluate(others, RECIPES, test=[case, second_observer(case, rng)])
            rows += [{**row, "observer": 1 + (row["id"] != case.id)} for row in result.cases]
        return rows

    def results(self, recipe: str, observer: int = 1) -> list[Row]:
        return grouped(self.rows, "recipe", "observer")[recipe, observer]


def landmarks(cases: Sequence[Case]) -> Sequence[Shape]:
    return SliceLandmarks().extend({}, [TrainingCase(case) for case in cases], asmfw.serial_map)


def second_observer(case: Case, rng: np.random.Generator) -> Case:
    """Contours off by smooth errors of 0.5 mm RMS, and a point off by 2 mm (SD) in x and y."""
    contours = []
    for contour in case.read_prompt().contours:
        spokes = contour - contour.mean(axis=0)
        waves = np.arctan2(spokes[:, 1], spokes[:, 0])[:, None] * np.arange(4)
        error = np.cos(waves + rng.uniform(0, 2 * np.pi, 4)) @ rng.normal(size=4)
        contours.append(contour + 0.5 * error[:, None] / rms(error) * asmfw.unit(spokes))
    seed = tuple(case.seed + rng.normal(0, (2, 2, 0)))
    return replace(case, id=f"{case.id}_again", contours=contours, seed=seed)


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def reconstruction(studies: Sequence[Study]) -> Table:
    models = {
        "pca, all modes": (PCA(variance=1), "2.2"),
        "tpdm, all modes": (TPDM(variance=1), "1.6"),
        "tpdm-smooth, all modes": (TPDMSmooth(variance=1), "0.74"),
        "pca, 99%": (PCA(variance=0.99), ""),
        "tpdm, 99%": (TPDM(), ""),
        "tpdm-smooth, 99%": (TPDMSmooth(), ""),
    }
    rows = [{"Model": name, "Paper, mm": paper} for name, (_, paper) in models.items()]
    for study in studies:
        count = len(study.shapes)
        for number, (plugin, _) in enumerate(models.values()):
            errors = np.array([reconstruction_error(plugin, study.shapes, n) for n in range(count)])
            if number % 3 == 0:
                plain = errors
            rows[number][f"{study.name}, mm"] = float(errors.mean())
            better = f"{(errors < plain).sum()} of {count}" if number % 3 else ""
            rows[number][f"{study.name} better than by pca"] = better
    method = (
        "Leave-one-out: the mean over cases of the RMS distance from the fitted model's landmarks "
        "to the case's own contours, with coefficients within three standard deviations. The "
        "paper's figure uses all modes; its search, and the recipes, keep 99% of the variance."
    )
    return Table("Reconstruction by the three shape models (figure 3a)", method, rows)


def segmentation(studies: Sequence[Study]) -> Iterator[Table]:
    paper = {"debruijne": ("0.95", "1.9", "5.1", "2 of 23", "450")}
    paper["debruijne-linear"] = ("0.64", "8.1", "45", "", "25")
    shared = ("Dice", "RMS distance, mm", "Absolute volume error, %", "Over 5 mm", "Seconds a case")
    rows, tests = [], [{"Data": "Paper", "kNN less linear, mm": "-6.2", "p": "< 0.00001"}]
    for recipe in RECIPES:
        rows.append(
            {"Recipe": recipe, "Data": "Paper", **dict(zip(shared, paper[recipe], strict=True))}
        )
        for study in studies:
            found = study.results(recipe)
            dice, distance = column(found, "dice"), column(found, "rms_distance_mm")
            figures = (
                dice.mean(),
                distance.mean(),
                np.abs(column(found, "volume_error_percent")).mean(),
                f"{(distance > 5).sum()} of {len(found)}",
                np.median(column(found, "seconds")),
            )
            row = {"Recipe": recipe, "Data": study.name, **dict(zip(shared, figures, strict=True))}
            row["Worst Dice"] = dice.min()
            row["Absolute diameter error, mm"] = np.abs(
                column(found, "max_diameter_error_mm")
            ).mean()
            rows.append(row)
    method = (
        "Leave-one-out through `asmfw.evaluate`, from each case's end contours and centre point. "
        "The target for debruijne on the aortas is a Dice of 0.88. Distances run both ways between "
        "the masks' boundary voxels, end slices included; the paper's run from landmarks to "
        "contours. The paper's overlap stands under Dice, and its times are from a 1.7 GHz Pentium."
    )
    yield Table("kNN against the linear model (figure 3b)", method, rows)
    for study in studies:
        first = [row for recipe in RECIPES for row in study.results(recipe)]
        (test,) = paired_tests(first, ["rms_distance_mm"])
        tests.append(
            {
                "Data": study.name,
                "kNN less linear, mm": test["difference"],
                "p": f"{test['p_paired_t']:.1g}",
                "95% interval": f"{test['low_95']:.2f} to {test['high_95']:.2f}",
            }
        )
    yield Table("The paired test", "A paired t-test on the RMS distances above.", tests)


def reproducibility(studies: Sequence[Study]) -> Table:
    names = ("First against the label", "Second against the label", "Second against first")
    rows = [{"Data": "Paper, 21 of 23", **dict(zip(names, ("4.7", "5.2", "1.7"), strict=True))}]
    for study in studies:
        both = [study.results("debruijne", observer) for observer in (1, 2)]
        kept = column(both[0], "rms_distance_mm") <= 5
        first, second = (column(it, "volume_error_percent")[kept] for it in both)
        spreads = [1.96 * it.std(ddof=1) for it in (first, second, second - first)]
        label = f"{study.name}, {kept.sum()} of {len(kept)}"
        rows.append({"Data": label, **dict(zip(names, spreads, strict=True))})
    method = (
        "1.96 standard deviations of the differences in volume, as a percentage of the label's, "
        "for debruijne in the leave-one-out above, without failures over 5 mm. The second observer "
        "is simulated: end contours with smooth errors of 0.5 mm RMS, and a centre point moved by "
        "2 mm (SD) in x and in y."
    )
    return Table("Reproducibility coefficients, %", method, rows)


def positioning(studies: Sequence[Study]) -> Iterator[Table]:
    recipes = [load_recipe(name) for name in RECIPES]
    knn, linear = (recipe.stages[0].appearance for recipe in recipes)
    plugins = {
        "kNN": knn,
        "linear": linear,
        "qda": load_recipe("debruijne", {"appearance": "qda"}).stages[0].appearance,
        "kNN each": knn.model_copy(update={"shared": False, "k": 7}),
        "linear each": linear.model_copy(update={"shared": False, "shrinkage": 0.3}),
    }
    lengths, sharing = [], []
    for study in studies:
        crops = [
            crop_round(case.read_image(), shape.points)
            for case, shape in zip(study.cases, study.shapes, strict=True)
        ]
        voxel = float(np.median([crop.spacing.min() for crop in crops]))
        radius = float(np.mean([shape.radius for shape in study.shapes]))
        steps = [stage.step(voxel=voxel, radius=radius) for stage in recipes[0].stages]
        for step in dict.fromkeys(steps):
            examples = [
                asmfw.Example(make_scene(crop, shape, step), shape, crop)
                for crop, shape in zip(crops, study.shapes, strict=True)
            ]
            where = {"Data": study.name, "Step, mm": step}
            sharing.append(dict(where))
            for name, plugin in plugins.items():
                scores = held_out_scores(plugin, examples)
                errors = {f"n_s = {n}": step * landmark_error(scores, n) for n in REACHES}
                if name.endswith("each"):
                    sharing[-1][name] = errors["n_s = 5"]
                else:
                    lengths.append({**where, "Model": name, **errors})
    method = (
        f"The RMS distance in mm from the true landmark to the best of n_s candidates on either "
        f"side, without a shape model, at each of the recipe's levels, over {FOLDS} folds. "
        "Candidates that tie for best count equally. Chance is the step times √(n_s (n_s + 1) / 3)."
    )
    yield Table("Landmark error against search length (figure 4)", method, lengths)
    method = (
        "The same error at n_s = 5, to set beside that column above. Here each landmark has its "
        "own model, with k = 7 or a covariance shrunk by 0.3, since it has only one boundary "
        "profile a case to learn from. The paper found the shared model slightly better for both."
    )
    yield Table("Shared against per-landmark appearance", method, sharing)


def held_out_scores(plugin: asmfw.AppearanceModel, examples: Sequence[asmfw.Example]) -> Array:
    rng, scores = np.random.default_rng(0), []
    samples = [plugin.sample(example, rng) for example in examples]
    for fold in range(FOLDS):
        state = plugin.fit([it for n, it in enumerate(samples) if n % FOLDS != fold], rng)
        held = examples[fold::FOLDS]
        scores += [plugin.score(state, it.scene, it.shape, max(REACHES)) for it in held]
    return np.concatenate(scores)


def landmark_error(scores: Array, reach: int) -> float:
    """In steps."""
    offsets = np.arange(-reach, reach + 1)
    near = scores[:, max(REACHES) + offsets]
    best = near == near.max(axis=1, keepdims=True)
    return float(np.sqrt(np.mean(best @ offsets**2 / best.sum(axis=1))))


def diameters() -> Table:
    rows = []
    for tilt in (0, 15, 30, 45):
        rows.append({"Tilt, degrees": tilt})
        for name, bulge in {"20 mm pipe": 0, "50 mm sac": 15}.items():
            options = {"radius": 10, "bulge": bulge, "length": 100, "spacing": (0.5, 0.5, 2)}
            (shape,) = landmarks([straight_tube(tilt=tilt, azimuth=30, **options)])
            found = shape.topology.measures(shape.points)["max_diameter_mm"]
            rows[-1][f"{name}, error in mm"] = f"{found - 2 * (10 + bulge):+.2f}"
    method = (
        "The largest diameter of the landmarks of analytic tubes, drawn on voxels of "
        "0.5 x 0.5 x 2 mm, less the true one. The target is 1 mm."
    )
    return Table("Diameter of tilted tubes", method, rows)


def run() -> Iterator[Table]:
    studies = [
        Study("Aortas", list(asmfw.Cohort.open(data("abdomen-ct/aorta.csv")))),
        Study("Phantoms", [aneurysm(seed) for seed in range(23)]),
    ]
    yield reconstruction(studies)
    yield from segmentation(studies)
    yield reproducibility(studies)
    yield from positioning(studies)
    yield diameters()
