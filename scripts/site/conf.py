"""Sphinx's settings. scripts/docs runs it over what sources.py has laid out."""

import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent))

from python_pages import import_package, tidy_signature

import_package()

project = "Outlive"
extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc"]
default_role = "literal"
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
# Spelled out, these would fill several lines of each signature.
autodoc_type_aliases = {name: name for name in ("ArrayLike", "DTypeLike", "HostArray", "Operand")}
add_module_names = False
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

breathe_projects = {"outlive": str(Path(__file__).parents[2] / "build/site-work/xml")}
breathe_default_project = "outlive"
breathe_domain_by_extension = {"hpp": "cpp", "cuh": "cpp"}
breathe_show_include = False

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["wide.css"]
html_title = "Outlive"
html_show_copyright = False
html_copy_source = False


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", tidy_signature)
