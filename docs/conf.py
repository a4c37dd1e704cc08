project = "bayesacq"
author = copyright = "The bayesacq developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "pydata_sphinx_theme"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
myst_heading_anchors = 3
