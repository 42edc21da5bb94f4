"""Step 4: models side by side. Findings come first, and residuals last."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from nicegui import ui

from priorid.app import widgets as w
from priorid.app.charts import INPUT, Chart, Curve, Panel, colour
from priorid.app.page import Page
from priorid.app.script import Call, Let, Name, Script
from priorid.app.steps import runs
from priorid.app.work import Fit
from priorid.checks import at_most
from priorid.data.signals import with_units
from priorid.errors import SettingError
from priorid.model.plausible import Band, Plausible
from priorid.report import curves
from priorid.report.replay import Replay
from priorid.summary import Headline, Table

Rows = list[list[Panel]]
_HORIZONS = {0: "Free run", 10: "10 steps", 1: "1 step"}
_USUALLY_SHOWN, _MOST_PATHS, _MOST_HELD = 3, 36, 100_000
_BANDS = "Shading holds 95% of the models that the data cannot tell from each one."


def draw(page: Page) -> None:
    """The chosen models' findings, runs, responses and residuals."""
    if not page.is_ready(model=True):
        return
    usable, forms = page.work.usable(), page.work.forms

    def chosen() -> list[Fit]:
        return [fit for fit in usable if shown[str(fit.number)]]

    def cards() -> None:
        if not (fits := chosen()):
            w.hint("Choose a model on the left.")
            return
        _findings(page, fits)
        parts["runs"] = w.Part(lambda: runs.card(page, fits, kind["horizon"] or None))
        parts["runs"].refresh()
        if len(fits[0].model.inputs) * len(fits[0].model.outputs) <= _MOST_PATHS:
            _responses(page, fits)
            _residuals(page, fits)
        else:
            w.said([f"Responses are drawn for up to {_MOST_PATHS} pairs. The report has more."])
        _what_if(page, fits)

    parts: dict[str, w.Part] = {}
    with w.box("side"):
        with w.box("card"):
            w.heading("Models")
            shown = w.Form(forms, "judge.show", lambda: main.refresh())
            for fit in usable:
                with w.box("line"):
                    shown.check(str(fit.number), fit.name, fit in usable[-_USUALLY_SHOWN:])
                    ui.space()
                    w.box("dot").style(f"background: {colour(fit.number)}")
        with w.box("card"):
            w.heading("Runs")
            kind = w.Form(forms, "judge", lambda: parts["runs"].refresh() if chosen() else None)
            kind.toggle("horizon", _HORIZONS, 0).props("spread")
            w.hint(
                "A free run uses the inputs alone, and is the hardest test. Under drift or "
                "feedback even a right model runs free poorly: judge it by its predictions."
            )
        page.next_button()
    main = w.Part(cards, "main")
    main.refresh()


def _findings(page: Page, fits: Sequence[Fit]) -> None:
    def compute(_: object) -> list[Headline]:
        return [(fit.model.summary().headline or Headline)() for fit in fits]

    def show(headlines: list[Headline]) -> None:
        w.hint(f"{headlines[0].table.title}.")
        rows = [
            (*(("", "") if place else row[:2]), fits[place].name, *row[2:])
            for pair in zip(*(headline.table.rows for headline in headlines), strict=False)
            for place, row in enumerate(pair)
        ]
        columns = headlines[0].table.columns
        w.table(Table("", (*columns[:2], "model", *columns[2:]), tuple(rows)))
        for text in dict.fromkeys(text for headline in headlines for text in headline.findings):
            own = [f.name for f, each in zip(fits, headlines, strict=True) if text in each.findings]
            lead = f"{' and '.join(own)}: " * (len(own) < len(fits))
            w.said([lead + text], "finding")

    script = Script(*(Call("print", Name(fit.variable)) for fit in fits))
    page.result("Findings", fits, script, compute, show)


def _responses(page: Page, fits: Sequence[Fit]) -> None:
    first, unit = fits[0].model, "sample" if fits[0].model.dt is None else "time"
    paths = list(np.ndindex(len(first.outputs), len(first.inputs)))

    def found() -> dict[str, Plausible]:
        return {
            fit.name: page.work.remembered(f"draws {fit.number}", partial(Plausible, fit.model))
            for fit in fits
        }

    def curve(fit: Fit, x: Any, band: Band, j: int, i: int, **style: Any) -> Curve:
        value, lower, upper = (end[:, j, i] for end in band)
        return Curve(x, value, colour(fit.number), fit.name, (lower, upper), **style)

    def grid(suffix: str = "", log: bool = False) -> Rows:
        return [[Panel(f"{u} → {y}{suffix}", log=log) for u in first.inputs] for y in first.outputs]

    def steps(_: object) -> Rows:
        rows, each = grid(), curves.steps(found(), curves.step_sizes(first))
        for fit, (times, up, down, differs) in zip(fits, each.values(), strict=True):
            for j, i in paths:
                rows[j][i].curves.append(curve(fit, times, up, j, i))
                if differs[j, i]:
                    rows[j][i].curves.append(curve(fit, times, down, j, i, dashed=True))
        return rows

    def bodes(_: object) -> Rows:
        gains, phases = grid(": gain", log=True), grid(": phase, °")
        for fit, (x, gain, phase) in zip(fits, curves.bodes(found()).values(), strict=True):
            for j, i in paths:
                gains[j][i].curves.append(curve(fit, x, gain, j, i))
                phases[j][i].curves.append(curve(fit, x, phase, j, i))
        return [row for pair in zip(gains, phases, strict=True) for row in pair]

    def card(
        title: str, plot: str, compute: Any, show: Callable[[Rows], object], about: str
    ) -> None:
        script = runs.naming(fits) + Script(Call(plot, Name("models")))
        page.result(title, fits, script, compute, show, about)

    down = " A step down is dashed." * any(not fit.model.is_linear for fit in fits)
    card(
        "Step response",
        "pid.plot.step",
        steps,
        lambda rows: Chart(rows, f"{unit} after the step", max(260 / len(rows), 140)),
        f"The change in the output per unit of the input, from the mean inputs.{down} {_BANDS}",
    )
    card(
        "Frequency response",
        "pid.plot.frequency",
        bodes,
        lambda rows: Chart(rows, f"frequency, rad/{unit}", 115, log=True),
        "For small signals about the mean inputs.",
    )


def _residuals(page: Page, fits: Sequence[Fit]) -> None:
    on, first = runs.judged_on(page), fits[0].model

    def compute(names: dict[str, Any]) -> Rows:
        others = "itself", *first.inputs
        rows = [[Panel(f"error in {y} with {other}") for other in others] for y in first.outputs]
        for fit in fits:
            for row, found in zip(rows, curves.correlations(fit.model, names[on]), strict=True):
                for panel, (lags, values, limit) in zip(row, found, strict=True):
                    x, own = lags.astype(float), colour(fit.number)
                    panel.curves.append(Curve(x, values, own, fit.name, bars=True))
                    for edge in -limit, limit:
                        flat = np.full(len(x), edge)
                        panel.curves.append(Curve(x, flat, own, dashed=True, width=1))
        return rows

    page.result(
        "Residuals",
        fits,
        Script(*(Call("pid.plot.residuals", Name(fit.variable), Name(on)) for fit in fits)),
        compute,
        lambda rows: Chart(rows, "lag", 120),
        "Correlations of the one-step errors. A perfect model keeps 99% of them between its dashed "
        "lines. With an input, more is dynamics that it misses, or at lags below 0 feedback.",
    )


def _what_if(page: Page, fits: Sequence[Fit]) -> None:
    first = fits[0].model
    u, labels = first.channels.u, with_units(first.inputs, first.channels.units)

    def result() -> None:
        script = _planned(form, fits)

        def compute(names: dict[str, Any]) -> runs.Compared:
            made = script.run(**names)["runs"]
            replays = {fit: Replay.whole(made[fit.name]) for fit in fits}
            data = replays[fits[0]].data
            shown = runs.compared(data, replays, [])
            times = shown.panels[0][0].curves[0].x
            for label, values in zip(labels, data.u.T, strict=True):
                shown.panels.append([Panel(label, [Curve(times, values, INPUT, held=True)])])
            return shown

        plot = Script(Call("pid.plot.runs", Name("runs")))
        page.result("What-if run", fits, script + plot, compute, runs.Compared.show)

    with w.box("card"):
        w.heading("What if")
        w.hint("Give each input its levels in turn, with commas between them.")
        form = w.Form(page.work.forms, "judge.what-if", lambda: part.refresh())
        with w.box("fields"):
            for i, (name, label) in enumerate(zip(first.inputs, labels, strict=True)):
                raised = min(u.mean[i] + u.std[i], u.high[i])
                levels = [*[u.mean[i]] * (i + 1), raised, u.mean[i]]
                form.text(f"u.{name}", label, ", ".join(f"{w.tidy(v, 4)}" for v in levels))
            form.number("hold", "Samples at each level", max(fit.samples for fit in fits))
            starts = {"steady": "At rest", "log": "Where the log ends"}
            form.select("start", "Start", starts, "steady")
    part = w.Part(result)
    part.refresh()


def _planned(form: w.Form, fits: Sequence[Fit]) -> Script:
    """The dict ``runs``. An input with fewer levels than the others stays at its last."""
    columns = []
    for name in fits[0].model.inputs:
        try:
            columns.append([w.tidy(float(level)) for level in form[f"u.{name}"].split(",")])
        except ValueError:
            raise SettingError(
                f"The levels of {name!r} are {form[f'u.{name}']!r}; expected such as 40, 55.5, 40."
            ) from None
    levels = [[own[min(n, len(own) - 1)] for own in columns] for n in range(max(map(len, columns)))]
    hold = at_most("The number of samples at each level", form["hold"], _MOST_HELD, 1)
    lines, start = [Let("u", Call("np.repeat", levels, hold, axis=0))], form["start"]
    if start == "log":
        lines += [Let("parts", Call("list", Name("data.experiments")))]
        lines += [Let("history", Call("parts.pop"))]
        start = Name("history")
    made = {fit.name: Call(f"{fit.variable}.simulate", u=Name("u"), start=start) for fit in fits}
    return Script(*lines, Let("runs", made))
