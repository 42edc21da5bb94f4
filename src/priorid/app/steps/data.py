"""Step 1: open logs, choose their channels, and mark stretches by eye."""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from nicegui import ui
from nicegui.events import GenericEventArguments

from priorid.app import widgets as w
from priorid.app.charts import GUIDE, INPUT, MEASURED, Chart, Curve, Panel, colour
from priorid.app.choices import Role, Setup
from priorid.app.examples import EXAMPLES, Example
from priorid.app.page import Page
from priorid.app.script import Call, Name, Script
from priorid.app.work import spans
from priorid.arrays import Vector
from priorid.data import Data
from priorid.data.diagnosis import diagnose
from priorid.data.marks import KINDS, Kind, Marks
from priorid.data.reading import Options
from priorid.data.signals import with_units
from priorid.errors import DataError
from priorid.report.thinning import WHOLE, Timeline
from priorid.summary import Summary, Table

_ROLES = {"inputs": "In", "outputs": "Out", "setpoints": "SP"}
_STYLES = {"outputs": colour(1), "setpoints": MEASURED, "inputs": INPUT, None: GUIDE}
_TOOLS = {"zoom": "Zoom", "fit": "Fit", "test": "Test", "bad": "Bad", "unmark": "Unmark"}
_SHADES = {"fit": "#2aa876", "test": "#f0a81f", "bad": "#d1403f"}
_SECONDS = {"minutes": 60, "hours": 3600, "days": 86400}
_AXES = {"time": "Time", "sample": "Samples"} | {unit: f"Seconds as {unit}" for unit in _SECONDS}
_USUALLY_SHOWN, _MOST_SHOWN, _MOST_LISTED, _MOST_JOINS = 8, 60, 100, 100
_CHOOSE = (
    "Choose what acts on the plant as In, and what answers as Out. If a controller was running, "
    "choose its set point as SP."
)
_OPTIONS: dict[str, tuple[str, Any]] = {
    "dt": ("Sample time", float),
    "resample": ("Resample to a step of", float),
    "time": ('Time column, or "none"', str),
    "missing": ("Markers of missing values, such as -200; ERR", list),
    "sheet": ("Sheet", str),
    "encoding": ("Encoding, such as cp1251", str),
    "date_order": ("Dates", {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}),
    "decimal": ("Decimal mark", {".": "Point: 1.5", ",": "Comma: 1,5"}),
}


def draw(page: Page) -> None:
    """The open logs, or else the way to open one."""
    if page.work.setup.logs:
        _Step(page)
        return
    page.work.forms.pop("data.tool", None)  # The first drag on a new log must not mark it.

    async def load(example: Example) -> None:
        await page.attempt(partial(example.open, page.work))
        page.refresh()

    with w.box("empty"):
        ui.label("From a log to a controller").classes("title")
        ui.label("Your data stays on this computer.").classes("lead")
        with ui.element("button").classes("card drop") as drop:
            ui.icon("upload_file", size="44px", color="primary")
            ui.label("Drop logs or saved work here, or click to choose").classes("heading")
            w.hint("CSV and other text, historian exports, Excel, MAT, Parquet, HDF5, TDMS, MDF")
        page.opener(drop)
        ui.label("Or try a simulated plant").classes("lead")
        with w.box("examples"):
            for example in EXAMPLES:
                with ui.element("button").classes("card example") as card:
                    ui.label(example.title).classes("heading")
                    w.hint(example.about)
                card.on("click", partial(load, example))


class _Step:
    def __init__(self, page: Page) -> None:
        self._page, self._work = page, page.work
        self._chart: Chart | None = None
        self._eyes: dict[str, ui.button] = {}
        self._filter = ""
        with w.box("side"):
            with w.box("card"):
                self._files()
            with w.box("card channels"):
                w.heading("Channels")
                if len(self._names()) > _USUALLY_SHOWN:
                    w.text("Find", "", self._find).props("debounce=200")
                self._list = w.Part(self._channels, "stack rows")
        with w.box("main"):
            self._question = w.Part(self._ask)
            with w.box("card"):
                self._tools = w.Form(self._work.forms, "data", self._shade)
                self._toolbar()
                self._plot = w.Part(self._signals)
                with w.box("line"):
                    self._counts = w.Part(self._legend, "line start grow")
                    self._axis = w.Form(self._work.forms, "data", self._rescale)
                    self._axis.select("axis", "Axis", _AXES, "time").style("width: 170px")
        self._diagnosis = w.Part(self._diagnose, "side")
        self._list.refresh()
        self._refresh()

    def _refresh(self) -> None:
        for part in self._question, self._plot, self._counts, self._diagnosis:
            part.refresh()
        self._update_eyes()

    def _names(self) -> list[str]:
        survey = self._work.logs.survey
        return list(dict.fromkeys([*(survey.outputs if survey else ()), *self._work.setup.roles]))

    def _files(self) -> None:
        page, setup = self._page, self._work.setup

        def without(name: str, setup: Setup) -> Setup:
            return replace(setup, logs=tuple(each for each in setup.logs if each != name))

        async def test_on(name: str) -> None:
            if span := spans(self._work.setup.lengths).get(name):
                await self._mark(lambda marks: marks.marked("test", *span))

        with w.box("line"):
            w.heading("Logs")
            w.icon_button("tune", "Reading options", self._all_options)
            page.opener(w.icon_button("add", "Add a log", lambda: None))
        with w.box("stack rows"):
            for name in setup.logs:
                with w.box("line"):
                    ui.label(name).classes("name").tooltip(name)
                    if len(setup.logs) > 1:
                        w.icon_button("fact_check", f"Test on {name}", partial(test_on, name))
                    close = partial(page.change, partial(without, name), page.refresh)
                    w.icon_button("close", f"Close {name}", close)

    def _find(self, text: str) -> None:
        self._filter = text.casefold()
        self._list.refresh()

    def _channels(self) -> None:
        names = [name for name in self._names() if self._filter in name.casefold()]
        self._eyes = {}
        for name in names[:_MOST_LISTED]:
            with w.box("line") as row:
                row.props["aria-label"], row.props["role"] = name, "group"
                show = partial(self._show, name)
                self._eyes[name] = w.icon_button("visibility", "Show or hide", show)
                ui.label(name).classes("name").tooltip(name)
                role = self._work.setup.roles.get(name)
                w.toggle(_ROLES, role, partial(self._assign, name)).props("clearable")
        if len(names) > _MOST_LISTED:
            w.hint(f"Type a name above to find the other {len(names) - _MOST_LISTED:,}.")
        self._update_eyes()

    def _update_eyes(self) -> None:
        shown = self._shown()
        for name, eye in self._eyes.items():
            eye.set_icon("visibility" if name in shown else "visibility_off")
            eye.style(f"opacity: {1 if name in shown else 0.45}")

    def _shown(self) -> list[str]:
        """The chosen channels first. Until there is data to fit, some of the others too."""
        roles, names, order = self._work.setup.roles, self._names(), list(_STYLES)
        few = len(names) <= _USUALLY_SHOWN or not self._work.logs.data
        usual = {*roles, *names[: _USUALLY_SHOWN * few]}
        shown = [n for n in names if self._work.forms.get(f"data.show.{n}", n in usual)]
        return sorted(shown, key=lambda name: order.index(roles.get(name)))[:_MOST_SHOWN]

    def _show(self, name: str) -> None:
        self._work.forms[f"data.show.{name}"] = name not in self._shown()
        self._plot.refresh()
        self._update_eyes()

    async def _assign(self, name: str, role: Role | None) -> None:
        def changed(setup: Setup) -> Setup:
            roles = {**setup.roles, name: role}
            return replace(setup, roles={n: r for n in self._names() if (r := roles.get(n))})

        await self._page.change(changed, self._refresh)

    def _ask(self) -> None:
        if problem := self._work.logs.obstacle:
            with w.box("card"):
                options = Options.named_in(problem)
                w.heading("How should this be read?" if options else "This cannot be read")
                w.said([self._work.plain(problem)], "problem")
                self._options(options)

    def _all_options(self) -> None:
        self._options_dialog([each.name for each in fields(Options)])

    def _options_dialog(self, names: Iterable[str], note: str = "") -> None:
        with self._page.dialog("Reading options"):
            w.hint(note or "What is left empty is found from the file.")
            self._options(names)

    def _options(self, names: Iterable[str]) -> None:
        async def store(name: str, value: Any) -> None:
            if _OPTIONS[name][1] is list:
                value = tuple(filter(None, map(str.strip, value.split(";"))))
            else:
                value = value or None

            def changed(setup: Setup) -> Setup:
                return replace(setup, options=replace(setup.options, **{name: value}))

            self._chart = None  # Its view is in the old times.
            await self._page.change(changed, self._list.refresh, self._refresh)

        with w.box("checks"):
            for name in names:
                (label, kind), own = _OPTIONS[name], getattr(self._work.setup.options, name)
                if kind is float:
                    w.number(label, own, partial(store, name))
                elif isinstance(kind, dict):
                    w.select(label, {"": "As found", **kind}, own or "", partial(store, name))
                else:
                    value = "; ".join(map(str, own)) if kind is list else str(own or "")
                    w.text(label, value, partial(store, name)).props("debounce=1200")

    def _toolbar(self) -> None:
        def hold_out(marks: Marks) -> Marks:
            rows = sum(self._work.setup.lengths.values())
            return marks.marked("test", round(0.7 * rows), rows) if rows > 1 else marks

        with w.box("line start"):
            ui.label("Drag to").classes("strong")
            self._tools.toggle("tool", _TOOLS, "zoom")
            w.icon_button("zoom_out_map", "Show all", self._zoom_out)
            ui.space()
            w.button("Test on the last 30%", partial(self._mark, hold_out), look="flat dense")
            w.button("Clear marks", partial(self._mark, lambda _: Marks()), look="flat dense")

    def _zoom_out(self) -> None:
        if self._chart:
            self._chart.view = WHOLE
            self._chart.redraw()

    def _rescale(self) -> None:
        self._chart = None
        self._plot.refresh()

    def _scale(self, data: Data) -> tuple[str, float]:
        """What the axis shows, and how much of that a sample is."""
        unit = self._axis["axis"]
        if data.dt is None or unit == "sample":
            return "sample", 1.0
        return unit, data.dt / _SECONDS.get(unit, 1)

    def _signals(self) -> None:
        logs, roles, shown = self._work.logs, self._work.setup.roles, self._shown()
        view, self._chart = self._chart.view if self._chart else WHOLE, None
        if not (data := logs.shown):
            return
        columns, units = _columns(data), dict(data.units)
        # Tags with times of their own are put on a grid that depends on which are chosen.
        if logs.survey and (len(logs.survey), logs.survey.dt) == (len(data), data.dt):
            columns, units = _columns(logs.survey) | columns, dict(logs.survey.units) | units
        elif not columns.keys() >= set(shown):
            w.hint("The other channels have other times. Give one a role to see it here.")
        timeline, rows, (along, step) = Timeline(data), [], self._scale(data)
        times = timeline.times * (step / (data.dt or 1.0))
        for name in filter(columns.__contains__, shown):
            role = roles.get(name)
            held = role in ("inputs", "setpoints")
            values = timeline.broken(columns[name])
            curve = Curve(times, values, _STYLES[role], held=held, width=1.3)
            rows.append([Panel(with_units([name], units)[0], [curve])])
        if rows:
            height = np.clip(550 / len(rows) - 35, 62, 250)
            self._chart = Chart(rows, along, height, view=view, **self._layout(data))
            self._chart.on(
                "plotly_selected", self._dragged, js_handler="(e) => e.range && emit(e.range.x)"
            )

    def _layout(self, data: Data) -> dict[str, Any]:
        dt, whole = self._scale(data)[1], {"yref": "paper", "y0": 0, "y1": 1}
        shapes = [
            whole
            | {"x0": a * dt, "x1": min(b, len(data) - 1) * dt, "line": {"width": 0}}
            | {"type": "rect", "fillcolor": f"{_SHADES[kind]}26"}
            for kind in KINDS
            for a, b in getattr(self._work.setup.marks, kind)
        ]
        line = {"type": "line", "line": {"color": GUIDE, "width": 1, "dash": "dot"}}
        joins = np.cumsum([len(part) for part in data.experiments])[:-1][:_MOST_JOINS] * dt
        shapes += [whole | line | {"x0": join, "x1": join} for join in joins.tolist()]
        mode = "zoom" if self._tools["tool"] == "zoom" else "select"
        return {"shapes": shapes, "dragmode": mode, "selectdirection": "h", "selections": []}

    def _shade(self) -> None:
        if self._chart and not self._chart.is_deleted and (data := self._work.logs.shown):
            self._chart.layout = self._layout(data)
            self._chart.redraw()

    async def _dragged(self, event: GenericEventArguments) -> None:
        if data := self._work.logs.shown:
            kind: Kind | None = self._tools["tool"] if self._tools["tool"] in KINDS else None
            first, last = np.sort(event.args) / self._scale(data)[1]
            start, stop = max(round(first), 0), min(round(last) + 1, len(data))
            await self._mark(
                lambda marks: marks.marked(kind, start, stop) if start < stop else marks
            )

    async def _mark(self, changed: Callable[[Marks], Marks]) -> None:
        await self._page.change(
            lambda setup: replace(setup, marks=changed(setup.marks)),
            self._shade,
            self._counts.refresh,
            self._diagnosis.refresh,
        )

    def _legend(self) -> None:
        marks, rows = self._work.setup.marks, sum(self._work.setup.lengths.values())
        counts = {kind: sum(b - a for a, b in getattr(marks, kind)) for kind in KINDS}
        counts["fit"] = counts["fit"] or rows - sum(counts.values())
        for kind, words in zip(KINDS, ("samples to fit", "to test on", "bad"), strict=True):
            shade = f"{_SHADES[kind]}55" if kind != "fit" or marks.fit else "#fff"
            w.box("swatch").style(f"background: {shade}; border: 1px solid #ccd5e0")
            w.hint(f"{counts[kind]:,} {words}").style("margin-right: 10px")

    def _diagnose(self) -> None:
        page, work = self._page, self._work
        try:
            work.split()
        except DataError as error:
            with w.box("card"):
                w.heading("Diagnosis")
                if work.logs.data:
                    w.said([str(error)], "problem")
                elif not work.logs.obstacle:
                    w.said([_CHOOSE], "finding")
                else:
                    w.hint("It follows once the log can be read.")
                if work.logs.survey and not work.logs.obstacle:
                    self._notes(work.logs.survey.notes)
            return
        script = Script(
            Call("print", Call("pid.diagnose", Name("train"))), Call("pid.plot.data", Name("data"))
        )
        page.result("Diagnosis", [], script, lambda names: diagnose(names["train"]), self._findings)
        page.next_button()

    def _findings(self, found: Summary) -> None:
        def details() -> None:
            with self._page.dialog("The data to fit"):
                w.table(replace(found, notes=()))

        facts = " ".join(f"{label}: {value}." for label, value in found.facts.items())
        is_part = self._work.setup.marks != Marks()
        w.hint("Of the stretches to fit, end to end. " * is_part + facts)
        if not found.notes:
            w.said(["No sign of gaps, stuck sensors, feedback or poor excitation."], "finding")
        self._notes(found.notes)
        for table in found.tables[1:]:
            kept = [n for n, name in enumerate(table.columns) if name not in ("levels", "order")]
            rows = tuple(tuple(row[n] for n in kept) for row in table.rows)
            w.table(Table(table.title, tuple(table.columns[n] for n in kept), rows))
        w.button("All numbers", details, look="flat dense")

    def _notes(self, notes: Iterable[str]) -> None:
        for note in map(self._work.plain, notes):
            with w.box("note"):
                ui.label(note)
                if options := Options.named_in(note):
                    settle = partial(self._options_dialog, options, note)
                    w.button("Set this", settle, look="flat dense").classes("python")


def _columns(data: Data) -> dict[str, Vector]:
    u, y = data.stacked()
    r = np.concatenate([part.r for part in data.experiments])
    names = data.inputs + data.outputs + data.setpoints
    return dict(zip(names, [*u.T, *y.T, *r.T], strict=True))
