"""Pieces of MyST Markdown."""

import inspect


def table(heading, columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return f"\n{heading}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in cells)


def autodoc(name, thing):
    """A function's or a class's signature and docstring, and the class's public members."""
    if hasattr(thing, "model_rebuild"):  # Until its first use, a plugin has only **parameters.
        thing.model_rebuild()
    directive = f".. autofunction:: {name}"
    if inspect.isclass(thing):
        directive = f".. autoclass:: {name}\n   :members:\n   :undoc-members:"
    return f"\n```{{eval-rst}}\n{directive}\n```\n"
