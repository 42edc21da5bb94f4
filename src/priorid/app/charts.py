"""Grids of curves as Plotly figures. A long curve is thinned anew for each view."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
from nicegui import ui
from nicegui.events import GenericEventArguments

from priorid.app import widgets as w
from priorid.arrays import Vector
from priorid.data.dataset import true_runs
from priorid.report.thinning import WHOLE, View, extremes, thinned
from priorid.summary import printable

MEASURED, INPUT, GUIDE, ALARM = "#39465a", "#0f8a6c", "#9aa5b4", "#d1403f"
_COLOURS = "#1c6fd1", "#e07b12", "#8f4fc9", "#12a0a8", "#cf3f86", "#7d8f14", "#92603a"
_BINS = 700  # About a panel's width in pixels.
_GAP, _TOP, _BOTTOM = 28, 20, 40  # Pixels
_AXIS = {"gridcolor": "#edf0f4", "zeroline": False, "tickfont": {"size": 11, "color": "#667385"}}
_VIEW_OF_EVENT = """(e) => {
    const key = Object.keys(e).find((k) => /^xaxis\\d*\\.(range\\[0\\]|autorange)$/.test(k));
    if (key) emit(key.endsWith("autorange") ? [] : [e[key], e[key.replace("[0]", "[1]")]]);
}"""


def colour(number: int) -> str:
    """That of the model with this number, counted from 1."""
    return _COLOURS[(number - 1) % len(_COLOURS)]


@dataclass(frozen=True)
class Curve:
    """``y`` against a rising ``x``. A ``name`` puts it in the legend, and ``band`` shades."""

    x: Vector
    y: Vector
    colour: str
    name: str = ""
    band: tuple[Vector, Vector] | None = None
    held: bool = False
    dashed: bool = False
    bars: bool = False
    width: float = 1.8


@dataclass(frozen=True)
class Panel:
    """Curves on one pair of axes."""

    title: str
    curves: list[Curve] = field(default_factory=list)
    log: bool = False


class Chart(ui.plotly):
    """Rows of panels, each ``height`` pixels high. The panels of a column share their x axis.

    ``layout`` goes to Plotly as it is.
    """

    def __init__(
        self,
        rows: Sequence[Sequence[Panel]],
        along: str,
        height: float = 150,
        *,
        log: bool = False,
        view: View = WHOLE,
        **layout: Any,
    ) -> None:
        self._rows, self._along, self._height, self._log = rows, along, height, log
        self.view, self.layout = view, layout
        curves = (curve for row in rows for panel in row for curve in panel.curves)
        with w.box("legend"):
            for name, shade in {c.name: c.colour for c in curves if c.name}.items():
                with w.box("line"):
                    w.box("stroke").style(f"background: {shade}")
                    ui.label(name)
        super().__init__(self._figure())
        self.classes("chart").style(f"height: {self.figure['layout']['height']}px")
        if len(rows[0]) == 1 and not log:
            self.on("plotly_relayout", self._zoomed, js_handler=_VIEW_OF_EVENT)

    def redraw(self) -> None:
        """Show the present ``view`` and ``layout``."""
        self.update_figure(self._figure())

    def _zoomed(self, event: GenericEventArguments) -> None:
        self.view = (float(event.args[0]), float(event.args[1])) if event.args else WHOLE
        self.redraw()

    def _figure(self) -> dict[str, Any]:
        rows, columns = len(self._rows), len(self._rows[0])
        inner = rows * (self._height + _GAP) - _GAP
        layout: dict[str, Any] = {"annotations": []}
        traces, gap = list[dict[str, Any]](), 0.06 * (columns > 1)
        for row, column in np.ndindex(rows, columns):
            panel, x, y = self._rows[row][column], _id(column), _id(row * columns + column)
            top, left = 1 - row * (self._height + _GAP) / inner, column * (1 + gap) / columns
            drawn, limits = _traces(panel, self.view)
            traces += [trace | {"xaxis": f"x{x}", "yaxis": f"y{y}"} for trace in drawn]
            layout[f"yaxis{y}"] = _AXIS | {
                "domain": [max(top - self._height / inner, 0), top],
                "anchor": f"x{x}",
                "type": "log" if panel.log else "linear",
                "range": limits,
                "fixedrange": True,
                "nticks": 5,
                "exponentformat": "e",
                "ticksuffix": " ",
                **({"dtick": max(round(np.ptp(limits) / 4), 1)} if panel.log else {}),
            }
            layout[f"xaxis{x}"] = _AXIS | {
                "domain": [left, min(left + (1 + gap) / columns - gap, 1)],
                "anchor": f"y{y}",
                "title": {"text": self._along, "standoff": 6, "font": {"size": 12}},
                "exponentformat": "e" if self._log else "none",
                **({"type": "log", "dtick": 1} if self._log else {}),
                **({} if self.view == WHOLE else {"range": self.view}),
            }
            place = {"x": left, "y": top, "xref": "paper", "yref": "paper", "showarrow": False}
            title = {"text": f"<b>{_text(panel.title)}</b>", "xanchor": "left", "yanchor": "bottom"}
            layout["annotations"].append(place | title)
        layout |= {
            "height": inner + _TOP + _BOTTOM,
            "margin": {"l": 52, "r": 10, "t": _TOP, "b": _BOTTOM, "autoexpand": False},
            "font": {"family": "Roboto, sans-serif", "size": 12, "color": MEASURED},
            "showlegend": False,
            "plot_bgcolor": "#fbfcfd",
            "hovermode": "x",
        }
        config = {"displayModeBar": False, "showTips": False, "doubleClick": "autosize"}
        return {"data": traces, "layout": layout | self.layout, "config": config}


def _id(index: int) -> str:
    return str(index + 1) if index else ""


def _text(text: str) -> str:
    """Plotly would obey the tags in a name."""
    return escape(printable(text), quote=False)


def _traces(panel: Panel, view: View) -> tuple[list[dict[str, Any]], list[float]]:
    """The traces in ``view``, and the limits of the y axis."""
    lines = [thinned(curve.x, curve.y, view, _BINS) for curve in panel.curves]
    bands = [(c, *extremes(c.x, *c.band, view, _BINS)) for c in panel.curves if c.band]
    low, high = _range([y for _, y in lines], panel.log)
    lowest, highest = _range([y for _, y in lines] + [e for b in bands for e in b[2:]], panel.log)
    # A band may stretch the view, but not until the curves are flat.
    room = (high - low) / 2 or np.inf
    low, high = max(lowest, low - room), min(highest, high + room)
    margin = 0.06 * (high - low) or 0.1 * abs(high) or 1.0
    margin = max(margin, 1.05 - (high - low) / 2) if panel.log else margin  # Two decades
    limits = np.array([low - margin, high + margin])

    traces: list[dict[str, Any]] = []
    for curve, x, lower, upper in bands:
        lower, upper = np.clip([lower, upper], *(10**limits if panel.log else limits))
        outline = [np.empty((2, 0))]
        for a, b in true_runs(~np.isnan(lower + upper)):
            there, back = np.array([x[a:b], lower[a:b]]), np.array([x[a:b], upper[a:b]])[:, ::-1]
            outline += [there, back, np.full((2, 1), np.nan)]
        style = {"fill": "toself", "fillcolor": f"{curve.colour}2b", "hoverinfo": "skip"}
        traces.append(_trace(*np.hstack(outline)) | style | {"line": {"width": 0}})
    for curve, (x, y) in zip(panel.curves, lines, strict=True):
        trace = _trace(x, y) | {"hovertemplate": "%{y:.5g}<extra></extra>"}
        if curve.bars:
            traces.append(trace | {"type": "bar", "marker": {"color": curve.colour}})
            continue
        line = {"color": curve.colour, "width": curve.width, "shape": "linear"}
        line |= {"shape": "hv"} if curve.held else {}
        traces.append(trace | {"line": line | ({"dash": "4px,3px"} if curve.dashed else {})})
    return traces, limits.tolist()


def _trace(x: Vector, y: Vector) -> dict[str, Any]:
    x, y = (np.ascontiguousarray(each, dtype=float) for each in (x, y))
    return {"x": x, "y": y, "mode": "lines"}


def _range(parts: list[Vector], log: bool) -> tuple[float, float]:
    values = np.concatenate([np.empty(0), *parts])
    values = np.log10(values[values > 0]) if log else values
    values = values[np.isfinite(values)]
    return (values.min(), values.max()) if values.size else (0.0, 1.0)
