"""Models beside the measurements, as the steps Fit and Judge both show them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from priorid.app import widgets as w
from priorid.app.charts import MEASURED, Chart, Curve, Panel, colour
from priorid.app.page import Page
from priorid.app.script import Call, Let, Name, Script
from priorid.app.work import Fit
from priorid.data import Data
from priorid.data.signals import with_units
from priorid.errors import PrioridError
from priorid.model.plausible import LEVEL
from priorid.report.replay import Replay
from priorid.report.thinning import Timeline
from priorid.summary import Table

_FLATTERED = "These scores are on the data that was fitted, which flatters a model."


class Compared(NamedTuple):
    """Runs, ready to be shown."""

    panels: list[list[Panel]]
    scores: Table
    notes: list[str]
    along: str

    def show(self) -> None:
        """The chart, the scores and the notes."""
        Chart(self.panels, self.along, max(280 / len(self.panels), 90))
        if self.scores.rows:
            w.table(self.scores)
        w.said(self.notes)


def naming(fits: Sequence[Fit]) -> Script:
    """The dict ``models``, by the names on the page."""
    return Script(Let("models", {fit.name: Name(fit.variable) for fit in fits}))


def judged_on(page: Page) -> str:
    """The variable with the data to judge by."""
    return "test" if page.work.split()[1] else "train"


def card(page: Page, fits: Sequence[Fit], horizon: int | None = None) -> None:
    """Free runs or predictions on the held-out data, or without any on the fitted data."""
    on, work = judged_on(page), page.work
    notes = [f"{_FLATTERED} Mark a stretch as Test."] * (on == "train")
    notes += [
        f"{fit.name} was fitted with other data or marks, and may have seen these samples."
        for fit in fits
        if on == "test" and not work.is_current(fit)
    ]

    def compute(names: dict[str, Any]) -> Compared:
        init, replays, failed = max(fit.model.default_init for fit in fits), {}, []
        for fit in fits:
            try:
                replays[fit] = Replay.of(fit.model, names[on], init, horizon)
            except PrioridError as error:
                failed.append(work.plain(f"{fit.name}: the run failed. {error}"))
        return compared(names[on], replays, notes + failed)

    plot = Call("pid.plot.compare", Name("models"), Name(on), horizon=horizon)
    kind = "Free run" if horizon is None else f"{horizon}-step prediction"
    title = f"{kind} on the {'held-out' if on == 'test' else 'fitted'} data"
    page.result(title, fits, naming(fits) + Script(plot), compute, Compared.show)


def compared(data: Data, replays: Mapping[Fit, Replay], notes: list[str]) -> Compared:
    """Runs on ``data``, beside its outputs if they were measured."""
    units = next((fit.model.channels.units for fit in replays), data.units)
    timeline, labels = Timeline(data), with_units(data.outputs, units)
    panels, scores = [Panel(label) for label in labels], []
    if not replays or any(replay.is_scored for replay in replays.values()):
        for panel, y in zip(panels, data.stacked()[1].T, strict=True):
            measured = Curve(timeline.times, timeline.broken(y), MEASURED, "measured", width=1)
            panel.curves.append(measured)
    for fit, replay in replays.items():
        columns = {name: timeline.broken(each) for name, each in replay.columns(LEVEL).items()}
        for panel, output in zip(panels, data.outputs, strict=True):
            y, lower, upper = (columns.get(f"{output}_{end}") for end in ("sim", "lower", "upper"))
            band = None if lower is None or upper is None else (lower, upper)
            assert y is not None
            panel.curves.append(Curve(timeline.times, y, colour(fit.number), fit.name, band))
        if replay.is_scored:
            pairs = zip(replay.run.fit, replay.run.rmse, strict=True)
            scores.append((fit.name, *(c for f, e in pairs for c in (f"{f:.1f}%", f"{e:.3g}"))))
        notes = [*notes, *replay.notes]
    headings = (
        "model",
        *(f"{name}: {score}" for name in data.outputs for score in ("fit", "RMSE")),
    )
    along = "sample" if data.dt is None else "time"
    table = Table("", headings, tuple(scores))
    return Compared([[panel] for panel in panels], table, list(dict.fromkeys(notes)), along)
