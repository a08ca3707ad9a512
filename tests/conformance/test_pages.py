"""The pages on plugins, conformance and the API say what is true."""

import ast
import re
import shlex
import sys
import tomllib
from dataclasses import replace
from importlib import resources

import pytest

import asmfw
from asmfw.cli.app import main
from asmfw.conformance import phantom
from asmfw.conformance.spec import interface_spec
from asmfw.plugin.registry import INTERFACES, registry
from docs.reference import DOCS, requirements

GUIDE = (DOCS / "plugins.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```(?:python|toml)\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL))
EXAMPLE = DOCS.parent / "plugins/example/src/asmfw_example"


def test_the_tables_hold_every_interfaces_requirements():
    tables = requirements.markdown()
    for name in INTERFACES:
        assert all(f"\n| {it.id} | " in tables for it in interface_spec(name).requirements)


@pytest.mark.parametrize("package", ["asmfw", "asmfw_plugins", "asmfw_specs", "asmfw_datasets"])
def test_it_is_marked_as_typed(package):
    assert (resources.files(package) / "py.typed").is_file()


@pytest.mark.parametrize("name", INTERFACES)
def test_the_guide_lists_the_capabilities(name):
    known = interface_spec(name).requirements[0].arguments["capabilities"]
    row = next(it for it in GUIDE.splitlines() if it.startswith(f"| [`{INTERFACES[name].__name__}"))
    assert re.findall(r"`(.+?)`", row.split("|")[3]) == known


def test_the_examples_are_short_and_import_only_public_names():
    for path in EXAMPLE.glob("*.py"):
        assert len(path.read_text().splitlines()) < 60
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                names = [alias.name for alias in node.names]
                module = getattr(node, "module", "")
                assert not any(it.startswith("asmfw.") for it in (module, *names))
                assert module != "asmfw" or set(names) <= set(asmfw.__all__)


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The guide's files, installed as its pyproject.toml asks."""
    folder = tmp_path_factory.mktemp("guide")
    project = tomllib.loads(FILES["pyproject.toml"])["project"]
    points = "".join(f"{key} = {it}\n" for key, it in project["entry-points"]["asmfw"].items())
    installed = {
        "asmfw_mine-0.1.0.dist-info/METADATA": "Name: {name}\nVersion: {version}\n".format(
            **project
        ),
        "asmfw_mine-0.1.0.dist-info/entry_points.txt": f"[asmfw]\n{points}",
    }
    for name, text in (FILES | installed).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        registry.cache_clear()
        yield folder
    registry.cache_clear()
    del sys.modules["asmfw_mine"]


@pytest.mark.parametrize("command", re.findall(r"^asmfw ((?:check|plugins) .*)", GUIDE, re.M))
def test_the_guides_plugins_pass(guide, capsys, command):
    with pytest.raises(SystemExit) as stopped:
        main(shlex.split(command))
    assert stopped.value.code == 0, capsys.readouterr()


def test_the_guide_covers_every_interface(guide):
    mine = [it.plugin for it in registry().plugins.values() if it.package == "asmfw-mine"]
    linked = re.findall(r"\(\.\./plugins/example/src/asmfw_example/(\w+\.py)\)", GUIDE)
    sources = "".join([*FILES.values(), *((EXAMPLE / it).read_text() for it in linked)])
    bases = re.findall(r"^class \w+\((?:asmfw\.)?(\w+)\)", sources, re.M)
    assert set(bases) == {it.__name__ for it in INTERFACES.values()}
    assert len(mine) == 5
    assert all(f"\nasmfw check {plugin.name}\n" in GUIDE for plugin in mine)
    assert GUIDE.count("```python") + GUIDE.count("```toml") == len(FILES)


def test_the_guides_test_holds_its_spec(guide):
    exec(FILES["test_mine.py"], names := {})
    assert names["test_edges"].pytestmark[0].kwargs["ids"][-1] == "edges-edges-1-surface"


def test_the_guides_recipe_segments_and_its_model_migrates(guide, monkeypatch):
    test, *training = map(phantom, range(5))
    cases = [asmfw.Case(it.id, it.image, it.label) for it in training]
    model = asmfw.train(cases, "mine", workers=1)
    mask = model.segment(test.image, seed=test.prompt().seed).mask
    assert asmfw.dice(mask, test.label) > 0.95

    model.save(guide / "mine.model")
    exec(FILES["later.py"], later := {"__name__": __name__})
    entry = replace(registry().plugins["edges"], plugin=later["Edges"])
    monkeypatch.setitem(registry().plugins, "edges", entry)
    model = asmfw.Model.load(guide / "mine.model")
    assert model.recipe.stages[0].appearance.state_version == 2
    assert asmfw.dice(model.segment(test.image, seed=test.prompt().seed).mask, mask) == 1
