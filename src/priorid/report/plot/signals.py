"""Signals against time: the data, and the runs of models beside it."""

from collections import ChainMap
from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from priorid.arrays import Vector
from priorid.checks import probability
from priorid.data import Data
from priorid.data.dataset import require_data
from priorid.data.signals import with_units
from priorid.errors import SettingError
from priorid.model import Model, Run
from priorid.model.machine import RUN_FAILURES
from priorid.report.plot.canvas import (
    GUIDE,
    MEASURED,
    Panels,
    Several,
    Target,
    legend,
    named,
    named_models,
    panels,
    plain,
    time_label,
)
from priorid.report.plot.traces import Band, Trace
from priorid.report.replay import Replay
from priorid.report.thinning import Timeline

_MOST_JOINS_MARKED = 100


def data(data: Data, *, ax: Target = None) -> Panels:
    """Plot each channel against time, with experiments end to end.

    The set point of a single loop is dashed.

    Parameters
    ----------
    data : Data
        The log.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes
        One for each output, and then one for each input.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> axes = pid.plot.data(REACTOR.experiment(300))
    """
    u, y = require_data(data).stacked()
    names, timeline = data.outputs + data.inputs, _Timeline(data)
    column = panels(ax, len(names), height=1.5, sharex=True)[:, 0]
    for axes, name, values in zip(column, names, [*y.T, *u.T], strict=True):
        if name in data.outputs:
            timeline.trace(axes, values, MEASURED)
        else:
            timeline.trace(axes, values, "C2").set_drawstyle("steps-post")
    if len(data.outputs) == len(data.setpoints) == 1:  # With more, the pairing is not known.
        setpoint = np.concatenate([part.r[:, 0] for part in data.experiments])
        timeline.trace(column[0], setpoint, "C1").set(drawstyle="steps-post", linestyle="--")
    timeline.label(column, with_units(names, data.units))
    return column


def compare(
    models: Several[Model],
    data: Data,
    *,
    init: int | None = None,
    horizon: int | None = None,
    level: float | None = 0.95,
    ax: Target = None,
) -> Panels:
    """Plot the measured outputs and each model's run, with its fit and band.

    Parameters
    ----------
    models : Model, list or dict
        A dict gives the names for the legend.
    data : Data
        The log to run on. Runs start again after a missing input.
    init : int, optional
        The measured samples that start every run.
    horizon : int, optional
        Predict this many steps ahead. By default the runs are free.
    level : float or None, default 0.95
        The share of samples that a band should hold. None leaves the bands out.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes
        One for each output.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> data = REACTOR.experiment(300)
    >>> model = pid.ARX(2, 2).fit(data)
    >>> axes = pid.plot.compare({"linear": model}, data)
    """
    by_name = named_models(models)
    if init is None:
        init = max(model.default_init for model in by_name.values())
    replays: dict[str, Replay | None] = {}
    for name, model in by_name.items():
        try:
            replays[name] = Replay.of(model, data, init, horizon)
        except RUN_FAILURES:
            replays[name] = None
    return draw_replays(model.channels.match(data), replays, level, ax)


def runs(runs: Several[Run], *, level: float | None = 0.95, ax: Target = None) -> Panels:
    """Plot runs that were made already, such as forecasts.

    Parameters
    ----------
    runs : Run, list or dict
        A dict gives the names for the legend.
    level : float or None, default 0.95
        The share of samples that a band should hold. None leaves the bands out.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes
        One for each output.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> data = REACTOR.experiment(300)
    >>> model = pid.ARX(2, 2).fit(data)
    >>> axes = pid.plot.runs(model.forecast(data, np.full(20, 100.0)))
    """
    by_name = named(runs, Run, lambda run: run.model.title)
    shapes = {(run.data.outputs, *map(len, run.data.experiments)) for run in by_name.values()}
    if len(shapes) > 1:
        raise SettingError("Runs in one plot need the same outputs and the same number of rows.")
    replays = {name: Replay.whole(run) for name, run in by_name.items()}
    return draw_replays(next(iter(by_name.values())).data, replays, level, ax)


def draw_replays(
    data: Data, replays: Mapping[str, Replay | None], level: float | None, ax: Target
) -> Panels:
    """The outputs of ``data`` beside runs on it. None stands for a run that failed."""
    share = 0.95 if level is None else probability("level", level)
    tables = {name: replay.columns(share) for name, replay in replays.items() if replay}
    column, timeline = panels(ax, len(data.outputs), height=2.4, sharex=True)[:, 0], _Timeline(data)
    for j, (axes, output) in enumerate(zip(column, data.outputs, strict=True)):
        entries: dict[str, Artist] = {}
        bands = []
        if not np.isnan(measured := data.stacked()[1][:, j]).all():
            entries["measured"] = timeline.trace(axes, measured, MEASURED)
        for number, (name, replay) in enumerate(replays.items()):
            if replay is None:
                entries[f"{name}: the run failed"] = Line2D([], [], linestyle="none")
                continue
            table, color = tables[name], f"C{number}"
            fit = replay.run.fit[j] if replay.is_scored else np.nan
            label = name if np.isnan(fit) else f"{name}: fit {fit:.1f}%"
            entries[label] = timeline.trace(axes, table[f"{output}_sim"], color, 1.3)
            if level is not None and f"{output}_lower" in table:
                lower, upper = (
                    timeline.broken(table[f"{output}_{end}"]) for end in ("lower", "upper")
                )
                Band(axes, timeline.times, lower, upper, color)
                bands.append((lower, upper))
        if bands:
            color = "C0" if len(replays) == 1 else MEASURED
            entries[f"{100 * share:g}% band"] = Patch(facecolor=color, alpha=0.22)
            _make_room(axes, bands)
        legend(axes, entries)
    known = [replay.run.model.channels.units for replay in replays.values() if replay]
    timeline.label(column, with_units(data.outputs, ChainMap(*map(dict, [data.units, *known]))))
    return column


def _make_room(axes: Axes, bands: list[tuple[Vector, Vector]]) -> None:
    """Show the bands, but not at the price of more than half of the height."""
    low, high = axes.dataLim.intervaly
    lowest = min(np.nanmin(lower) for lower, _ in bands)
    highest = max(np.nanmax(upper) for _, upper in bands)
    room = (high - low) / 2 or np.inf
    axes.update_datalim([(0, max(lowest, low - room)), (0, min(highest, high + room))], False)
    axes.autoscale_view()


class _Timeline(Timeline):
    """A timeline that draws itself."""

    def trace(self, axes: Axes, values: Vector, color: str, width: float = 0.9) -> Trace:
        return Trace(axes, self.times, self.broken(values), color=color, linewidth=width)

    def label(self, column: Panels, names: tuple[str, ...]) -> None:
        for axes, name in zip(column, names, strict=True):
            axes.set_ylabel(plain(name, 16))
            axes.set_xlim(0, self.times[-1] or 1)
            for join in self.joins if len(self.joins) <= _MOST_JOINS_MARKED else ():
                axes.axvline((join - 0.5) * (self.dt or 1.0), color=GUIDE, linestyle="--", lw=1)
        parts = f", {len(self.joins) + 1:,} experiments end to end" if len(self.joins) else ""
        column[-1].set_xlabel(time_label(self.dt) + parts)
