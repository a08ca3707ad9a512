"""The tables of requirements and checks, made from the specs."""

import importlib
import inspect
import pkgutil

from asmfw.conformance.spec import SPECS, interface_spec, read_spec
from asmfw.plugin.registry import INTERFACES
from asmfw_specs import checks
from docs.reference.markup import table


def summary(thing):
    """A docstring's first paragraph, with its cross-references as plain code."""
    text = " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())
    return text.replace(":class:", "").replace(":meth:", "").replace("``", "`")


def settings(values):
    return ", ".join(f"{key}={value!r}" for key, value in values.items())


def requirements(heading, spec):
    rows = [
        [
            it.id,
            it.statement + (f" With `{settings(it.parameters)}`." if it.parameters else ""),
            ", ".join(filter(None, (it.capability, it.topology))) or "all",
            f"`{it.check}({settings(it.arguments)})`".replace("asmfw_specs.", ""),
            it.allowed,
        ]
        for it in spec.requirements
    ]
    if spec.parameters:
        heading += f"\n\nChecked with `{settings(spec.parameters)}`."
    return table(heading, ["Id", "Requirement", "Applies to", "Check", "Allowed"], rows)


def markdown():
    text = "\n## Interfaces\n"
    for name, interface in INTERFACES.items():
        text += requirements(f"### {interface.__name__}", interface_spec(name))
    text += "\n## Built-in plugins\n"
    for path in sorted((SPECS / "plugins").glob("*.toml")):
        text += requirements(f"### {path.stem}", read_spec(path))
    rows = []
    for group in pkgutil.iter_modules(checks.__path__):
        module = importlib.import_module(f"{checks.__name__}.{group.name}")
        for name, function in vars(module).items():
            ours = inspect.isfunction(function) and function.__module__ == module.__name__
            if ours and not name.startswith("_"):
                arguments = ", ".join(list(inspect.signature(function).parameters)[1:])
                rows.append([f"`{group.name}.{name}({arguments})`", summary(function)])
    heading = (
        "## Checks\n\n`common` and `segmentation` take any plugin that gives shapes; the others, "
        "their own kind."
    )
    return text + table(heading, ["Check", "What it measures"], rows)
