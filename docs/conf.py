"""Sphinx settings. The site is the README, the pages here, and a page for each public name.

Build it with ``sphinx-build -W docs build/site``.
"""

import inspect
import re
from functools import cached_property
from importlib.metadata import version as installed_version
from pathlib import Path

from docutils import nodes
from sphinx import addnodes

import priorid

DOCS = Path(__file__).parent
WITH_ATTRIBUTES = {"Criteria", "Data", "Model", "MPC", "Run"}
STORAGE_ATTRIBUTES = {"kind", "version"}

project = html_title = "priorid"
release = installed_version("priorid")
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
html_show_copyright = html_copy_source = False
smartquotes = False  # It would turn the two hyphens of a flag into a dash.
myst_heading_anchors = 3

autodoc_typehints = "none"  # The docstrings give the types in words, with the shapes.
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": True}
numpydoc_show_class_members = False


def write_reference(app):
    """Write a page for each public name."""
    folder = DOCS / "reference"
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for name in priorid.__all__:
        value = getattr(priorid, name)
        if inspect.ismodule(value):
            body = [f".. automodule:: {value.__name__}\n   :no-members:\n   :no-index:"]
            body += [f".. autofunction:: priorid::{name}.{member}" for member in value.__all__]
        else:
            body = [f".. auto{'class' if inspect.isclass(value) else 'function'}:: priorid.{name}"]
        (folder / f"{name}.rst").write_text("\n\n".join([f"{name}\n{'=' * len(name)}", *body]))


def has_sections(value):
    return inspect.isroutine(value) and "\n---" in (inspect.getdoc(value) or "")


def skip_member(app, what, name, value, skip, options):
    """Show the methods that are written for users, and the attributes of results."""
    if not inspect.isroutine(value) or isinstance(value, cached_property):
        page = app.env.docname.removeprefix("reference/")
        return skip or page not in WITH_ATTRIBUTES or name in STORAGE_ATTRIBUTES
    return skip or not (has_sections(value) and value.__module__.startswith("priorid."))


def write_home_page(app, docname, source):
    """The home page is the README, and its table of pages orders the sidebar."""
    if docname != "index":
        return
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    listed = re.findall(r"\]\(docs/([\w/-]+)\.md", readme.partition("## The manual")[2])
    others = sorted(page for page in app.env.found_docs if not page.startswith("reference/"))
    pages = [page for page in dict.fromkeys(listed + others) if page != "index"]
    names = [f"reference/{name}" for name in sorted(priorid.__all__, key=str.lower)]
    source[0] = re.sub(r"\]\((?!docs/|#|\w+:)", "](../", readme).replace("](docs/", "](")
    for caption, entries in ("Manual", pages), ("Reference", names):
        source[0] += "\n".join(
            ["\n```{toctree}", ":hidden:", f":caption: {caption}", *entries, "```"]
        )


def link_names(app, doctree):
    """Link code such as `pid.ARX(2, 2)` in the text to that name's page."""
    for code in list(doctree.findall(nodes.literal)):
        found = re.fullmatch(r"(?:pid\.|priorid\.)?(\w+)([.(].*)?", code.astext())
        linked = isinstance(code.parent, nodes.reference | addnodes.pending_xref | nodes.title)
        if found and found[1] in priorid.__all__ and not linked:
            target = f"/reference/{found[1]}"
            link = addnodes.pending_xref(
                refdomain="std", reftype="doc", reftarget=target, refexplicit=True
            )
            link["refdoc"] = app.env.docname
            code.replace_self(link)
            link += code


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("source-read", write_home_page)
    app.connect("doctree-read", link_names)
