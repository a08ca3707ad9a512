import tomllib

import pytest

from asmfw import InputError, load_recipe
from asmfw.cli.app import main
from asmfw.plugin.recipe_file import from_table, parse_settings, to_table
from asmfw.plugin.registry import registry


@pytest.mark.parametrize("name", registry().recipes)
def test_every_recipe_loads_and_survives_json(name):
    recipe = load_recipe(name)
    assert from_table(to_table(recipe)) == recipe


def test_extending_keeps_parameters_unless_the_plugin_changes(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "spiegel-cssd"\nappearance = { shared = true }')
    (tmp_path / "mine.toml").write_text(
        'extends = "base.toml"\nshape = "pca-gp"', encoding="utf-8-sig"
    )
    recipe = load_recipe(tmp_path / "mine.toml")
    stage = recipe.stages[0]
    assert (recipe.name, stage.appearance.shared, stage.appearance.length) == ("mine", True, 11)
    assert (stage.shape.name, stage.shape.variance) == ("pca-gp", 0.99)


def test_settings_reach_every_stage_or_one():
    texts = [
        "appearance=knn",
        "appearance.k=40",
        "stages.1.appearance.k=9",
        "stages.2.resolution=2 mm",
        "parts=2",
    ]
    recipe = load_recipe("spiegel-cssd", parse_settings(texts))
    assert [stage.appearance.k for stage in recipe.stages] == [40, 9, 40]
    assert (recipe.stages[2].step(voxel=1, radius=30), recipe.parts) == (2, 2)


def test_a_setting_skips_the_stages_whose_plugin_lacks_it():
    stages = load_recipe("organ", {"appearance.band": 3}).stages
    assert {getattr(stage, "band", None) for stage in stages} == {None, 3}


@pytest.mark.parametrize(
    ("text", "step"), [("2 mm", 2), ("4 voxels", 2), ("10%", 3), ("0.1 %", 0.375)]
)
def test_resolutions(text, step):
    assert (
        load_recipe("spiegel-ssd", {"resolution": text}).stages[0].step(voxel=0.5, radius=30)
        == step
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"appearance.lenght": 9}, "Did you mean 'length'"),
        ({"apearance": "knn"}, "Did you mean 'appearance'"),
        ({"appearance": "mahalanobi"}, "Did you mean 'mahalanobis'"),
        ({"appearance.length": 8}, "odd"),
        ({"correspondence.beta": 2}, "beta = 2"),
        ({"stages.7.shape": "pca"}, "numbered 0, 1, 2"),
        ({"resolution": "fine"}, "is not like '2 mm'"),
        ({"stages": []}, "at least one stage"),
        ({"shape": "tpdm"}, "tpdm works only on rings .*, but registration-cssd makes surface"),
        ({"correspondence": "mdl-thodberg", "parts": 2}, "cannot model a shape of 2 parts"),
        ({"mask": "probability"}, "no stage gives one"),
    ],
)
def test_a_mistake_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        load_recipe("spiegel-cssd", settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "r.toml"', "extends itself"),
        ("shape = ", "not TOML"),
        ("[[stage]]", "Did you mean 'stages'"),
        ("[[stages]]", "no correspondence plugin is named"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.toml")


def printed(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(["recipe", *map(str, arguments)])
    return capsys.readouterr().out


@pytest.mark.parametrize("name", registry().recipes)
def test_the_printed_recipe_is_the_same_recipe(name, tmp_path, capsys):
    (tmp_path / "r.toml").write_text(printed(capsys, name, "--set", "resolution=2 mm"))
    assert load_recipe(tmp_path / "r.toml") == load_recipe(name, {"resolution": "2 mm"})


def test_it_shows_which_stages_a_change_reaches(tmp_path, capsys):
    def learners(*arguments):
        stages = tomllib.loads(printed(capsys, *arguments))["stages"]
        return [stage.get("appearance", stage)["plugin"] for stage in stages]

    (tmp_path / "r.toml").write_text('extends = "organ"\nappearance = "knn"\nmask = "surface"')
    assert learners(tmp_path / "r.toml") == ["knn", "knn", "voxel-net", "voxel-net"]
    assert learners("organ", "--set", "appearance=knn", "--set", "mask=surface") == ["knn"] * 4


def test_a_stage_may_be_named_as_the_appearance_model():
    as_appearance = {"stages.2.appearance": "voxel-net", "appearance.band": 3, "rehearsals": 7}
    as_stage = {"stages.2.plugin": "voxel-net", "stages.2.band": 3, "calibration_fits": 7}
    recipe = load_recipe("spiegel-cssd", as_appearance)
    assert recipe == load_recipe("spiegel-cssd", as_stage)
    assert (recipe.stages[2].band, recipe.stages[2].optimizer.reach) == (3, 2)


def test_transforms_and_quality_can_be_set():
    assert [it.name for it in load_recipe("debruijne").transforms][1] == "random-outline"
    assert load_recipe("spiegel-ssd", {"transforms.1.turn": 0}).transforms[1].turn == 0
    assert load_recipe("organ", {"transforms": "", "quality": "calibrated"}).transforms == ()
    with pytest.raises(InputError, match="random-outline works only on rings"):
        load_recipe("organ", {"transforms": "random-outline"})


def test_a_plugin_for_closed_shapes_is_refused_for_a_tube():
    with pytest.raises(InputError, match="pca-gp"):
        load_recipe("debruijne", {"shape": "pca-gp"})
