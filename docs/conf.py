"""Sphinx's settings. `make docs` builds the site in build/manual."""

import sys
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from docs.reference import api, commands, plugins, requirements

MARK = "<!-- The site's build adds the reference here. -->"
REFERENCES = {"api": api, "built-in": plugins, "commands": commands, "conformance": requirements}

project = "asmfw"
release = metadata.version("asmfw")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 90
python_use_unqualified_type_names = True
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_default_options = {"exclude-members": "model_config, model_post_init"}
napoleon_google_docstring = False
napoleon_use_ivar = True
# The types in docstrings are words, such as "path or image", and not names to link.
napoleon_use_param = napoleon_use_keyword = napoleon_use_rtype = False


def add_reference(app, page, source):
    if page in REFERENCES:
        before, after = source[0].split(MARK)
        source[0] = before + REFERENCES[page].markdown() + after


def keep_colon(app, kind, name, thing, options, lines):
    """Napoleon takes all before the first colon of an attribute's docstring for its type."""
    if kind in ("attribute", "data", "property") and lines and lines[0]:
        lines[0] = f": {lines[0]}"


def setup(app):
    app.connect("autodoc-process-docstring", keep_colon, priority=0)
    app.connect("source-read", add_reference)
