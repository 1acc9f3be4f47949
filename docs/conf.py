"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

from importlib import import_module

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
myst_heading_anchors = 3
myst_enable_extensions = ["substitution"]

# The pages name a limit as {{ NAME }}, and get its value from the code.
_LIMITS = {
    "_data.groups": ["MAX_GROUPS"],
    "_data.moments": ["MAX_COVARIANCE_FEATURES"],
    "_data.rows": ["MAX_LOADED_VALUES", "MAX_PROMOTED_VALUES"],
    "_data.dask.rows": ["ROWS_PER_WAVE"],
    "certificates._audit": ["MAX_JSON_LENGTH"],
    "certificates._distribution_free": ["MAX_MEASURED_ROWS", "MAX_TRAINING_ROWS"],
    "certificates._holdout": ["MAX_LEARNER_ROWS"],
    "certificates._sealing": ["MAX_HASHED_VALUES"],
    "families._balls": ["MAX_SEARCHED_LAWS"],
    "finder._search": ["MAX_KNOWN_ROWS", "MAX_OTHER_ROWS"],
    "strategies._influence": ["MAX_RETAIN_ROWS"],
    "strategies._matching": ["MAX_HELD_VALUES", "MIN_HELD_ROWS"],
    "strategies._stand_in": ["MAX_FACTORED"],
    "strategies._targets": ["MAX_CLASSES"],
    "tradeoff._counts": ["MAX_COUNT"],
    "tradeoff._product": ["MAX_FACTORS"],
}
myst_substitutions = {
    name: f"{getattr(import_module(f'skunlearn.{module}'), name):,}"
    for module, names in _LIMITS.items()
    for name in names
}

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


def _hide_constructor(app, what, name, thing, options, signature, returns):
    """Results are made by the library, and their fields are listed as attributes."""
    is_result = name.endswith(("Certificate", "Selection", "Verification", "Seal", "Limit"))
    return ("", None) if what == "class" and is_result else None


def setup(app):
    app.connect("autodoc-process-signature", _hide_constructor)
