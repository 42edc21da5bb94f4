"""The HTML of the report. All text is escaped here, and the page can load and run nothing."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping
from html import escape
from importlib.resources import files

import matplotlib.style

from priorid.errors import PrioridError
from priorid.report.plot.canvas import Elastic
from priorid.summary import Summary, printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# The browser sets the text, so names in any script show. A fixed salt makes pages repeatable.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "priorid", "font.size": 9.5}


def document(title: str, sections: Mapping[str, str]) -> str:
    """A page with a heading and a link for each of the ``sections`` of HTML that is not empty."""
    shown = list(enumerate(pair for pair in sections.items() if pair[1]))
    links = "".join(f'<a href="#s{n}">{_text(name)}</a>' for n, (name, _) in shown)
    body = "\n".join(
        f'<section id="s{n}"><h2>{_text(name)}</h2>{html}</section>' for n, (name, html) in shown
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(title)}</title>
<style>{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<h1>{_text(title)}</h1>
<nav>{links}</nav>
{body}
<footer>Made by priorid.</footer>
</body>
</html>
"""


def summary(content: Summary) -> str:
    """Facts, tables and notes; nothing if there are none."""
    return content._repr_html_() if str(content) else ""


def folding(title: str, html: str) -> str:
    """``html`` under a title that folds it away."""
    return f"<details><summary>{_text(title)}</summary>{html}</details>"


def figure(title: str, caption: str, draw: Callable[..., object]) -> str:
    """What ``draw(ax=...)`` puts into a figure, or a note on why there is no such plot."""
    svg = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        canvas = Elastic(layout="constrained")
        try:
            draw(ax=canvas)
        except PrioridError as error:
            return summary(Summary("", notes=(f"{title}: not shown. {error}",)))
        canvas.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return (
        f"<figure><figcaption><b>{_text(title)}.</b> {_text(caption)}</figcaption>"
        f'<img alt="{_text(title)}" src="{source}"></figure>'
    )


def _text(text: str) -> str:
    return escape(printable(text))
