"""Step 3: search for a model, or fit a chosen structure."""

import math
import time
from functools import partial

from nicegui import ui

from priorid.app import widgets as w
from priorid.app.charts import colour
from priorid.app.choices import AUTOMATIC, FAMILIES, Method
from priorid.app.page import Page
from priorid.app.script import Call, Name, Script
from priorid.app.steps import runs
from priorid.app.tasks import Job
from priorid.app.work import Fit

_EFFORTS = {0.2: "Quick", 1: "Normal", 3: "Thorough"}
_LABELS = {"delay": "dead time", "input_bends": "bends in", "output_bends": "bends out"}


def draw(page: Page) -> None:
    """The ways to fit, the fit under way, and the models so far."""
    if page.is_ready():
        _Step(page)


class _Step:
    def __init__(self, page: Page) -> None:
        self._page, self._work = page, page.work
        with w.box("side"):
            with w.box("card"):
                w.heading("Automatic")
                w.hint("Finds the dead times, the orders, the family and the disturbance model.")
                search = w.Form(self._work.forms, "fit")
                search.toggle("effort", _EFFORTS, 1).props("spread")
                identify = w.button(
                    "Find a model",
                    lambda: self._start(Method(AUTOMATIC, {"effort": search["effort"]})),
                    "auto_awesome",
                    "unelevated",
                )
            with w.box("card"):
                w.heading("A structure of your choice")
                self._family = w.Form(self._work.forms, "fit", lambda: fields.refresh())
                titles = {name: each.title for name, each in FAMILIES.items() if name != AUTOMATIC}
                self._family.select("family", "Structure", titles, "ProcessModel")
                fields = w.Part(self._fields)
                self._buttons = identify, w.button("Fit this structure", self._start_structure)
            self._next = w.Part(lambda: page.next_button() if self._work.usable() else None)
        with w.box("main"):
            self._status, self._models = w.Part(self._progress), w.Part(self._list, "main")
        fields.refresh()
        self._seen: tuple[object, ...] = ()
        self._poll()
        ui.timer(0.25, self._poll)

    def _fields(self) -> None:
        family = FAMILIES[self._family["family"]]
        defaults = dict(family.defaults)
        if "integrator" in defaults:
            defaults["integrator"] = {k.response for k in self._work.setup.paths()} == {
                "integrates"
            }
        self._settings = form = w.Form(self._work.forms, f"fit.{self._family['family']}")
        w.hint(family.about)
        numbers, checks = w.box("fields"), w.box("checks")
        for name, default in defaults.items():
            if isinstance(default, bool):
                with checks:
                    form.check(name, _LABELS.get(name, name), default)
            elif isinstance(default, int):
                with numbers:
                    form.number(name, _LABELS.get(name, name), default)

    def _start_structure(self) -> None:
        family = self._family["family"]
        settings = {name: self._settings[name] for name in FAMILIES[family].defaults}
        if empty := [name for name, value in settings.items() if value is None]:
            self._page.complain(f"Give a number for {' and '.join(empty)}.")
        else:
            self._start(Method(family, settings))

    def _start(self, method: Method) -> None:
        self._work.start_fit(method)
        self._poll()

    def _poll(self) -> None:
        work, job = self._work, self._work.job
        seen = id(job), job and job.failure, work.fits
        if seen[:2] != self._seen[:2]:
            self._status.refresh()
        if seen[2:] != self._seen[2:]:
            self._models.refresh()
            self._next.refresh()
        self._seen = seen
        for button in self._buttons:
            button.set_enabled(not work.is_fitting)
        if job and not job.failure:
            task = "Stopping" if job.stop_asked or job.was_stopped else job.task
            self._task.set_text(f"{task}, {time.monotonic() - job.began:.0f} s")
            self._bar.set_value(job.share)
            if best := job.best:
                error = best.held_out_error
                score = f", with a held-out NRMSE of {error:.3g}" * math.isfinite(error)
                self._best.set_text(f"Best so far: {best.title}{score}. Stop keeps it.")
                self._best.classes(replace="finding")

    def _progress(self) -> None:
        if not (job := self._work.job):
            return
        with w.box("card"):
            if job.failure:
                w.said([self._work.plain(job.failure)], "problem")
                return
            with w.box("line"):
                w.heading(f"Fitting: {job.title}")
                self._task = w.hint("")
                w.button("Stop", partial(_stop, job), "stop")
            self._bar = ui.linear_progress(show_value=False, size="8px").props(
                "rounded instant-feedback"
            )
            self._best = w.hint(
                "The first fit of each kind of model takes longer, since it is compiled."
            )

    def _list(self) -> None:
        work, usable = self._work, self._work.usable()
        with w.box("card"):
            w.heading("Models")
            if not work.fits:
                w.hint("None yet. Press Find a model, or choose a structure.")
            for fit in reversed(work.fits):
                self._row(fit, fit in usable)
        if usable:
            runs.card(self._page, usable[-1:])

    def _row(self, fit: Fit, is_usable: bool) -> None:
        page, work, recipe = self._page, self._work, fit.recipe

        def remove() -> None:
            work.fits = [each for each in work.fits if each is not fit]
            self._poll()

        def details() -> None:
            with page.dialog(fit.name):
                page.later(f"summary {fit.number}", fit.model._repr_html_, w.markup)

        settings = (f"{name} {value}" for name, value in recipe.method.settings.items() if value)
        about = [", ".join(settings).replace(" True", "")]
        about += [f"{len(recipe.setup.priors())} prior(s)"] * bool(recipe.setup.priors())
        about += ["stopped early"] * recipe.was_stopped
        about += [f"{', '.join(fit.model.outputs)} from {', '.join(fit.model.inputs)}"] * (
            not is_usable
        )
        with w.box("stack model") as row, w.box("line"):
            row.props["aria-label"], row.props["role"] = fit.name, "group"
            w.box("dot").style(f"background: {colour(fit.number)}")
            ui.label(fit.name).classes("strong")
            w.hint(" · ".join(filter(None, about))).classes("grow")
            if not work.is_current(fit):
                back = partial(page.change, lambda _: recipe.setup, page.refresh)
                w.button("Back to its data", back, "history", "flat dense").classes("python")
            w.button("Details", details, "notes", "flat dense").classes("python")
            page.script_button(lambda: work.script([fit], data=False) + _printing(fit))
            w.icon_button("delete_outline", "Remove", remove)
        with row:
            w.said(map(work.plain, recipe.warnings))


def _printing(fit: Fit) -> Script:
    return Script(Call("print", Name(fit.variable)))


def _stop(job: Job) -> None:
    job.stop_asked = True
