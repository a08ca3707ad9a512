"""Bad packages are reported by name, and the rest keep working."""

import sys
import textwrap

import pytest

import asmfw
from asmfw.cli.app import main
from asmfw.plugin.registry import registry

GOOD = """
from pathlib import Path
import asmfw

ASMFW_API = 1

class Mine(asmfw.ShapeModel):
    "Principal components."
    name = "mine"
    reference = "Someone (2020)"
    share: float = 0.9
    "How much to keep."

    def fit(self, aligned):
        return asmfw.LinearModel.from_shapes(aligned, variance=self.share)

@asmfw.hookimpl
def asmfw_plugins():
    return [Mine]
"""
SHIPS = "\n@asmfw.hookimpl\ndef asmfw_{}s():\n    return [Path(__file__).parent / '{}.toml']\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a distribution out as pip would, with one module behind its entry point."""
    monkeypatch.syspath_prepend(tmp_path)
    modules = []

    def install(package, source):
        modules.append(package.replace("-", "_"))
        (tmp_path / f"{modules[-1]}.py").write_text(textwrap.dedent(source))
        info = tmp_path / f"{modules[-1]}-2.5.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 2.5\n")
        # Every package uses the built-in entry point's name, which pluggy's loader would skip.
        (info / "entry_points.txt").write_text(f"[asmfw]\nbuiltin = {modules[-1]}\n")
        monkeypatch.syspath_prepend(tmp_path)
        registry.cache_clear()

    yield install
    registry.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)


OTHER = GOOD.replace('"mine"', '"other"')
BAD = {
    "ModuleNotFoundError: No module named 'no_such_library'": "import no_such_library",
    "SyntaxError": "def (",
    "SystemExit": "raise SystemExit(3)",
    "its ASMFW_API is 2, and this asmfw has 1": OTHER.replace("API = 1", "API = 2"),
    "its ASMFW_API is None": OTHER.replace("ASMFW_API = 1", ""),
    "unknown hook 'asmfw_plugin'": OTHER.replace("asmfw_plugins", "asmfw_plugin"),
    "the name 'pca' is taken by asmfw": GOOD.replace('"mine"', '"pca"'),
    "'other' lacks fit": OTHER.replace("def fit", "def fitt"),
    "Mine needs a `name`": OTHER.replace('"other"', '"../other"'),
    "not a class of one of the interfaces": OTHER.replace("[Mine]", "[Mine()]"),
    "topologies of 'other' must be a tuple": OTHER.replace("reference =", "topologies ="),
    "capabilities of 'other' must be a set": OTHER.replace("reference =", "capabilities ="),
    "ZeroDivisionError": OTHER.replace("return [Mine]", "yield Mine; 1 / 0"),
    "it offers nothing": OTHER.replace("@asmfw.hookimpl", ""),
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_package_is_named_and_hides_no_other(install, reason):
    install("a-bad-one", BAD[reason])
    install("good-one", GOOD)
    (problem,) = registry().problems
    assert problem.startswith("a-bad-one") and reason in problem
    assert registry().find("mine").package == "good-one"
    assert registry().find("pca").package == "asmfw"
    with pytest.raises(asmfw.InputError, match=r"no plugin 'other'.*a-bad-one"):
        registry().find("other")


@pytest.mark.parametrize(("kind", "name"), [("recipe", "organ"), ("spec", "pca")])
def test_a_package_cannot_replace_another_ones_files(install, tmp_path, kind, name):
    (tmp_path / f"{name}.toml").write_text("")
    install("a-bad-one", GOOD + SHIPS.format(kind, name))
    assert registry().problems == [f"a-bad-one: the {kind} name '{name}' is taken"]
    assert tmp_path / f"{name}.toml" not in getattr(registry(), f"{kind}s").values()


def test_a_file_left_out_of_the_wheel_is_named(install):
    install("mine", GOOD + SHIPS.format("recipe", "lost"))
    assert "lost.toml is missing" in registry().problems[0]


def test_register_replaces_only_what_it_registered(install):
    def model(called):
        class Scripted(asmfw.ShapeModel):
            name = called

            def fit(self, aligned): ...

        return Scripted

    asmfw.register(model("scripted"))
    asmfw.register(edited := model("scripted"))
    assert registry().find("scripted").plugin is edited
    with pytest.raises(asmfw.InputError, match="'pca' is taken by asmfw"):
        asmfw.register(model("pca"))
    with pytest.raises(asmfw.InputError, match="not a class"):
        asmfw.register(edited())


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(arguments))
    return stopped.value.code, *capsys.readouterr()


def test_the_listing_has_plugins_recipes_and_problems(install, tmp_path, capsys):
    (tmp_path / "odd.toml").write_text('extends = "spiegel-cssd"\nshape = "gone"')
    install("good-one", GOOD + SHIPS.format("recipe", "odd"))
    install("a-bad-one", "import no_such_library")
    status, out, err = run(capsys, "plugins")
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in out.splitlines() if line}
    assert status == 0
    assert rows["mine"] == "shape good-one 2.5 any"
    assert rows["knn"].endswith("incremental, posterior")
    assert rows["spiegel-ssd"].startswith("Spiegel")
    assert rows["odd"].startswith("Cannot be used: there is no shape plugin 'gone'")
    assert "a-bad-one" in err and "no_such_library" in err


def test_a_name_gives_parameters_defaults_and_the_reference(install, capsys):
    install("good-one", GOOD)
    text = " ".join(run(capsys, "plugins", "mine")[1].split())
    assert "Someone (2020)" in text and "share 0.9 How much to keep." in text
    assert "variance 0.999 > 0, <= 1" in " ".join(run(capsys, "plugins", "pca")[1].split())
    assert 'extends = "spiegel-cssd"' in run(capsys, "plugins", "spiegel-ssd")[1]
    status, _, err = run(capsys, "plugins", "mien")
    assert status == 1 and "Did you mean 'mine'?" in err


def test_checking_everything_goes_on_past_bad_packages_and_specs(install, tmp_path, capsys):
    (tmp_path / "other.toml").write_text("[[requirement]]\nid = 'x'")
    install("a-bad-one", "import no_such_library")
    install("bad-spec", OTHER + SHIPS.format("spec", "other"))
    install("good-one", GOOD.replace("0.9", "0.99"))
    for name, entry in list(registry().plugins.items()):
        if entry.package == "asmfw" and entry.plugin.interface != "topology":
            del registry().plugins[name]
    status, out, err = run(capsys, "check")
    assert status == 1
    assert "mine: 31 of 31 checks passed" in out and "no spec of its own" in out
    assert "a-bad-one" in err and "other was not checked" in err


def test_a_model_names_the_package_of_a_missing_plugin(install, tmp_path):
    from asmfw_datasets.tubes import straight_tube

    install("good-one", GOOD)
    cases = [asmfw.Case(f"{r}", label=straight_tube(radius=r).label) for r in (6, 8)]
    asmfw.train(cases, "debruijne", settings={"shape": "mine"}).save(tmp_path / "model")
    assert asmfw.Model.load(tmp_path / "model").recipe.stages[0].shape.name == "mine"
    (tmp_path / "good_one-2.5.dist-info" / "entry_points.txt").unlink()
    registry.cache_clear()
    with pytest.raises(asmfw.PluginError, match=r"'mine'.*Install the package good-one \(2.5"):
        asmfw.Model.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["planted", "planted:Mine", "planted.Mine"])
def test_opening_a_model_imports_nothing_that_it_names(install, tmp_path, name):
    from asmfw.model.archive import read_archive, write_archive
    from asmfw_datasets.tubes import straight_tube

    (tmp_path / "planted.py").write_text(GOOD)
    cases = [asmfw.Case(f"{r}", label=straight_tube(radius=r).label) for r in (6, 8)]
    asmfw.train(cases, "debruijne").save(path := tmp_path / "model")
    attributes, arrays = read_archive(path)
    attributes["recipe"]["stages"][0]["shape"] = {"plugin": name}
    for plugins in ({}, {name: {"package": "planted", "version": "1"}}):
        write_archive(path, attributes | {"plugins": plugins}, arrays)
        with pytest.raises(asmfw.AsmfwError, match=name):
            asmfw.Model.load(path)
    assert "planted" not in sys.modules
