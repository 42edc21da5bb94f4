"""Step 5: tune a PID, try MPC, plan the next test, and take the model away."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nicegui import ui

from priorid.app import widgets as w
from priorid.app.charts import ALARM, INPUT, MEASURED, Chart, Curve, Panel, colour
from priorid.app.page import Page
from priorid.app.script import Call, File, Let, Name, Script
from priorid.app.work import Fit
from priorid.arrays import Vector
from priorid.checks import at_most
from priorid.control.loop import ClosedLoop
from priorid.control.tuning import Tuning
from priorid.data.signals import with_units
from priorid.model import Average
from priorid.pem import ParametricModel
from priorid.report import curves

_TASKS = {"pid": "PID", "mpc": "MPC", "plan": "Next test"}
_FORMS = {"auto": "Best", "pi": "PI", "pid": "PID"}
_MOST_STEPS = 10_000


def draw(page: Page) -> None:
    """The settings of one task beside its result, and the downloads."""
    if not page.is_ready(model=True):
        return
    usable = {fit.number: fit for fit in page.work.usable()}
    form = w.Form(page.work.forms, "use", page.refresh)
    with w.box("side"), w.box("card") as settings:
        form.toggle("task", _TASKS, "pid").props("spread")
    with w.box("main"):
        with w.box("card"), w.box("line start"):
            names = {number: fit.name for number, fit in usable.items()}
            form.select("model", "Model", names, max(usable)).classes("wide")
            _compacting(page, fit := usable[form["model"]])
            ui.space()
            _downloads(page, fit)
        result = w.Part(lambda: show())
    with settings:
        task = {"pid": _pid, "mpc": _mpc, "plan": _plan}[form["task"]]
        show = task(page, fit, w.Form(page.work.forms, f"use.{form['task']}", result.refresh))
    result.refresh()


def _compacting(page: Page, fit: Fit) -> None:
    async def add() -> None:
        await page.attempt(partial(page.work.add_compact, fit))
        page.refresh()

    members = fit.model.members if isinstance(fit.model, Average) else (fit.model,)
    if len(members) > 1 or not isinstance(members[0], ParametricModel):
        made = w.button("Make compact", add, "compress", "flat")
        made.tooltip("Add one small model that stands in for this one, to read or to export")


def _movable(fit: Fit, form: w.Form) -> Callable[[], list[str]]:
    """A model does not know which of its inputs are disturbances."""
    inputs = fit.model.inputs
    if len(inputs) == 1:
        return lambda: list(inputs)
    ui.label("The controller may move").classes("strong")
    with w.box("line start"):
        for name in inputs:
            form.check(f"moves.{name}", name, True)
    return lambda: [name for name in inputs if form[f"moves.{name}"]]


def _limits(fit: Fit, form: w.Form) -> Callable[[list[str]], dict[str, Any]]:
    """Fields for the bounds on the inputs: by default their range in the data."""
    u = fit.model.channels.u
    ui.label("Limits").classes("strong")
    for i, name in enumerate(fit.model.inputs):
        w.hint(name).classes("above")
        with w.box("fields"):
            form.number(f"u_min.{name}", "Lowest", u.low[i])
            form.number(f"u_max.{name}", "Highest", u.high[i])
    return lambda names: {end: _filled(form, end, names) for end in ("u_min", "u_max")}


def _filled(form: w.Form, key: str, names: Any) -> dict[str, float]:
    return {name: form[f"{key}.{name}"] for name in names if form[f"{key}.{name}"] is not None}


def _pid(page: Page, fit: Fit, form: w.Form) -> Callable[[], None]:
    outputs = fit.model.outputs
    ui.label("Robustness: the peak sensitivity").classes("strong")
    with w.box("slider"):
        form.slider("peak", 1.2, 2.5, 0.05, 1.6)
        with w.box("line"):
            w.hint("cautious").classes("grow")
            w.hint("aggressive")
    form.toggle("form", _FORMS, "auto").props("spread")
    form.number("max_gain", "Largest gain, if noise matters")
    movable = _movable(fit, form)
    ui.label("Compare with the settings in use").classes("strong")
    for name in outputs:
        if len(outputs) > 1:
            w.hint(name).classes("above")
        with w.box("fields"):
            for part in "Kc", "Ti", "Td":
                form.number(f"{part}.{name}", part)

    def show() -> None:
        given = {y: [form[f"{part}.{y}"] for part in ("Kc", "Ti", "Td")] for y in outputs}
        current = {y: (kc, ti, td or 0) for y, (kc, ti, td) in given.items() if kc and ti}
        call = Call(
            "pid.tune_pid",
            Name(fit.variable),
            current=current or None,
            max_sensitivity=None if form["peak"] == 1.6 else form["peak"],  # The default gives way.
            derivative={"auto": None, "pi": False, "pid": True}[form["form"]],
            max_gain=form["max_gain"],
            inputs=movable(),
        )
        script, tuning = Script(Let("tuning", call)), Name("tuning")
        shown = script + Script(Call("print", tuning), Call("pid.plot.tuning", tuning))

        def compute(names: dict[str, Any]) -> tuple[Tuning, list[list[list[Panel]]]]:
            tuned = script.run(**names)["tuning"]
            return tuned, [_loop_panels(loop) for loop in tuned.loops]

        page.result("PID tuning", [fit], shown, compute, lambda found: _show_tuning(*found))

    return show


def _loop_panels(loop: Any) -> list[list[Panel]]:
    colours, samples = {"tuned": colour(1), "current": colour(2)}, curves.loop_samples(loop)
    times = np.arange(samples) * (loop.points[0].channels.dt or 1.0)
    causes = "a unit step in the set point", "a unit load"
    rows = [[Panel(f"{name} after {c}") for c in causes] for name in (loop.output, loop.input)]
    shown = [name for name in colours if name in loop.candidates]
    for name in shown:
        if np.isfinite(loop.candidates[name].margins.peak_sensitivity):
            for load in False, True:
                y, u = loop.response(name, load=load, samples=samples)
                label = name * (len(shown) > 1)
                rows[0][load].curves.append(Curve(times, y, colours[name], label))
                rows[1][load].curves.append(Curve(times, u, colours[name], label, held=True))
    return rows


def _show_tuning(tuning: Tuning, panels: list[list[list[Panel]]]) -> None:
    summary = tuning.summary()
    for loop, rows in zip(tuning.loops, panels, strict=True):
        (kc, ti, td), margins = loop.settings, loop.candidates["tuned"].margins
        action = "reverse" if kc > 0 else "direct"
        ui.label(f"{loop.output} by {loop.input}, {action} acting").classes("strong")
        figures = {"Kc": _short(kc, 4), "Ti": _short(ti, 4), "Td": _short(td, 4)}
        figures["peak sensitivity"] = _short(margins.peak_sensitivity, 3)
        figures["gain margin"] = _short(margins.gain_margin, 3)
        figures["phase margin"] = f"{margins.phase_margin:.0f}°"
        figures["delay margin"] = _short(margins.delay_margin, 3)
        with w.box("figures"):
            for label, value in figures.items():
                with w.box(""):
                    w.hint(label)
                    ui.label(value).classes("figure")
        current = loop.candidates.get("current")
        if current and math.isinf(current.margins.peak_sensitivity):
            w.said(["With the settings in use, this loop is unstable on the model."], "problem")
        Chart(rows, "time" if loop.points[0].channels.dt else "sample", 125)
    w.hint(
        f"In the standard form, with times {summary.facts['times']}. The peak sensitivity is "
        f"{summary.facts['peak sensitivity']}. The loops are linear, with no limit on the input."
    )
    w.said(tuning.notes)
    with ui.expansion("Other forms, rules of thumb, and margins over the draws").classes("details"):
        for table in summary.tables:
            if table.rows:
                w.table(table)


def _short(value: float, digits: int) -> str:
    """Without an exponent for the thousands."""
    return f"{w.tidy(value, digits)}"


def _mpc(page: Page, fit: Fit, form: w.Form) -> Callable[[], None]:
    model = fit.model
    u, y = model.channels.u, model.channels.y
    ui.label("Set points").classes("strong")
    with w.box("fields"):
        for j, name in enumerate(model.outputs):
            form.number(f"setpoint.{name}", name, y.mean[j] + y.std[j] / 2)
    movable, limits = _movable(fit, form), _limits(fit, form)
    with w.box("fields"):
        form.number("move_weight", "Cost of moves", 0.1)
        form.number("samples", "Samples", min(max(fit.samples, 40), _MOST_STEPS))

    def show() -> None:
        moved, setpoint = movable(), _filled(form, "setpoint", model.outputs)
        held = {name: w.tidy(u.mean[i], 4) for i, name in enumerate(model.inputs)}
        held = {name: level for name, level in held.items() if name not in moved}
        free = {name: 0 for name in model.outputs if name not in setpoint}
        controller = Call(
            "pid.MPC",
            Name(fit.variable),
            **limits(moved),
            move_weight=form["move_weight"],
            output_weight=free or None,
            disturbances=list(held) or None,
        )
        samples = at_most("The number of samples", form["samples"], _MOST_STEPS, 2)
        plant, made = Name(fit.variable), Script(Let("mpc", controller))
        run = Call("mpc.run", plant, setpoint, disturbance=held or None, samples=samples)
        script = made + Script(Let("loop", run))

        def shown(loop: ClosedLoop) -> None:
            _show_loop(loop)
            write = partial(_written, page, fit, lambda path: made + _c_file("mpc", path))
            _download(page, "This controller as C", "controller.c", write)

        page.result(
            "Predictive control",
            [fit],
            script + Script(Call("loop.plot")),
            lambda names: script.run(**names)["loop"],
            shown,
            "The model is the plant here, so this is the best case. An output whose set point is "
            "empty is left free.",
        )

    return show


def _show_loop(loop: ClosedLoop) -> None:
    mpc, model = loop.controller, loop.controller.model
    times = np.arange(len(loop.u), dtype=np.float64) * (model.dt or 1.0)
    units = model.channels.units
    rows = []
    for j, label in enumerate(with_units(model.outputs, units)):
        rows.append(Panel(label, [Curve(times, loop.y[:, j], colour(1))]))
        if mpc.settings.error_weights[j]:
            rows[-1].curves.append(_guide(times, loop.setpoint[:, j], MEASURED, "set point"))
    for name, label, u in zip(model.inputs, with_units(model.inputs, units), loop.u.T, strict=True):
        rows.append(Panel(label, [Curve(times, u, INPUT, held=True)]))
        for end in ("u_min", "u_max") if name in mpc.inputs else ():
            bound = loop.bounds[end][:, mpc.inputs.index(name)]
            rows[-1].curves.append(_guide(times, bound, ALARM, "limit"))
    _stacked(rows, model.dt)
    milliseconds = 1e3 * np.median(loop.seconds)
    w.hint(f"It looks {mpc.horizon} samples ahead, and a step takes {milliseconds:.2g} ms.")


def _guide(times: Vector, values: Vector, shade: str, name: str) -> Curve:
    return Curve(times, values, shade, name, held=True, dashed=True, width=1)


def _stacked(panels: list[Panel], dt: float | None) -> None:
    Chart([[panel] for panel in panels], "time" if dt else "sample", max(280 / len(panels), 66))


def _download(page: Page, label: str, name: str, write: Callable[[Path], object]) -> None:
    with w.box("line"):
        w.button(label, partial(page.download, name, write), "download")


def _plan(page: Page, fit: Fit, form: w.Form) -> Callable[[], None]:
    w.hint("Plans the inputs that tell most about what this model does not yet know.")
    form.number("samples", "Samples", min(max(8 * fit.samples, 200), _MOST_STEPS))
    limits = _limits(fit, form)

    def show() -> None:
        given = limits(list(fit.model.inputs)) | {
            "model": Name(fit.variable),
            "data": Name("train"),
        }
        script = Script(Let("plan", Call("pid.design", form["samples"], **given, seed=0)))

        def compute(names: dict[str, Any]) -> tuple[Any, str]:
            plan = script.run(**names)["plan"]
            return plan, plan._repr_html_()

        def shown(found: tuple[Any, str]) -> None:
            plan, units = found[0], fit.model.channels.units
            times, panels = np.arange(len(plan.u)) * (plan.dt or 1.0), []
            for j, label in enumerate(with_units(plan.outputs, units)):
                band = plan.lower[:, j], plan.upper[:, j]
                expected = Curve(times, plan.y[:, j], colour(1), band=band)
                panels.append(Panel(f"{label}, expected", [expected]))
            for label, u in zip(with_units(plan.inputs, units), plan.u.T, strict=True):
                panels.append(Panel(label, [Curve(times, u, INPUT, held=True)]))
            _stacked(panels, plan.dt)
            w.markup(found[1])
            _download(page, "The plan as CSV", "plan.csv", plan.to_csv)

        saved = Script(Call("print", Name("plan")), Call("plan.to_csv", "plan.csv"))
        page.result("The next test", [fit], script + saved, compute, shown)

    return show


def _c_file(variable: str, path: Path) -> Script:
    return Script(
        Let("file", Call("Path", File(path))),
        Call("file.write_text", Call("pid.to_c", Name(variable), path.stem), encoding="utf-8"),
    )


def _written(page: Page, fit: Fit, script: Callable[[Path], Script], path: Path) -> None:
    script(path).run(**page.variables([fit]))


def _downloads(page: Page, fit: Fit) -> None:
    model, work = Name(fit.variable), page.work
    # On the page of a report, "test" promises data that the model has not seen.
    logs = [Name("train"), Name("test")] if work.is_current(fit) else []
    files: dict[str, tuple[str, Callable[[Path], Script]]] = {
        "Model": ("plant.priorid", lambda path: Script(Call(f"{fit.variable}.save", File(path)))),
        "Report": (
            "report.html",
            lambda path: Script(Call("pid.write_report", File(path), model, *logs)),
        ),
        "C": ("plant.c", partial(_c_file, fit.variable)),
        "FMU": ("plant.fmu", lambda path: Script(Call("pid.to_fmu", model, File(path)))),
    }

    def whole() -> Script:
        parts = (script(work.folder / name) for name, script in files.values())
        return sum(parts, work.script([fit]))

    for label, (name, script) in files.items():
        _download(page, label, name, partial(_written, page, fit, script))
    page.script_button(whole)
