"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

import skunlearn

project = "skunlearn"
author = "The skunlearn developers"
copyright = f"2027, {author}"
release = skunlearn.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
myst_heading_anchors = 2

autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "within_subsection_order": "ExampleTitleSortKey",
    "capture_repr": (),
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "skunlearn"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_sourcelink = False
# Without a second sidebar, code and tables fit their lines.
html_theme_options = {"secondary_sidebar_items": []}
html_sidebars = {"benchmarks": [], "contributing": []}
