"""The reference of the built-in plugins: each one's method, from its module, and its parameters."""

from asmfw.plugin.registry import INTERFACES, registry
from docs.reference.markup import table


def entry(plugin):
    text = f"\n### {plugin.name}\n"
    if plugin.__module__.startswith("asmfw_plugins."):
        text += f"\n```{{eval-rst}}\n.. automodule:: {plugin.__module__}\n```\n"
    summary = " ".join(plugin.__doc__.split("Examples")[0].split())
    text += f"\n`{plugin.__module__}.{plugin.__name__}`: {summary}\n"
    if plugin.reference:
        text += f"\nSource: {plugin.reference}\n"
    rows = [
        [f"`{key}`", "" if it.is_required() else f"`{default(it)!r}`", it.description or ""]
        for key, it in getattr(plugin, "model_fields", {}).items()
    ]
    return text + (table("", ["Parameter", "Default", "Meaning"], rows) if rows else "")


def default(field):
    return field.get_default(call_default_factory=True)


def markdown():
    ours = [it.plugin for _, it in sorted(registry().plugins.items()) if it.package == "asmfw"]
    text = ""
    for name, interface in INTERFACES.items():
        text += f"\n## {interface.__name__}\n"
        text += "".join(entry(it) for it in ours if it.interface == name)
    return text
