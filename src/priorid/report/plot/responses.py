"""How models answer each input: to a step, at each frequency, by their poles, and at rest."""

from collections.abc import Sized

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import MultipleLocator

from priorid.arrays import Vector
from priorid.data import Data
from priorid.data.signals import with_units
from priorid.data.spectrum import spectrum
from priorid.errors import ConvergenceError, SettingError
from priorid.model import Model
from priorid.model import bands as banded
from priorid.model.levels import Levels
from priorid.model.plausible import LEVEL, Band
from priorid.report import curves
from priorid.report.plot.canvas import (
    GUIDE,
    MEASURED,
    Panels,
    Several,
    Target,
    label_grid,
    legend,
    named_models,
    panels,
    time_label,
)
from priorid.report.plot.spectra import draw_measured

_SHADE = 0.18
_ROOM = 1.0  # How far a band may stretch the view, in heights of the curves, to each side.
_POLE_VIEW = 2.0


def step(
    models: Several[Model],
    *,
    at: Levels | None = None,
    size: Levels | None = None,
    samples: int | None = None,
    bands: bool = True,
    ax: Target = None,
) -> Panels:
    """Plot the change in each output per unit of a step in each input.

    The full model runs from rest. A step down is dashed, and shows only if the model is nonlinear.

    Parameters
    ----------
    models : Model, list or dict
        A dict gives the names for the legend.
    at : float, array_like or dict, optional
        The inputs to rest under. By default their training means.
    size : float, array_like or dict, optional
        The step in each input. By default half of its standard deviation.
    samples : int, optional
        The length. By default the time that the response takes to settle.
    bands : bool, default True
        Shade where 95% of the model's draws lie.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes, (outputs, inputs)
        One for each path.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
    >>> axes = pid.plot.step(model, at=100, size=2)
    """
    by_name, first = _with_inputs(models)
    sizes = curves.step_sizes(first, size)
    grid = panels(ax, len(first.outputs), len(first.inputs), sharex=True)
    found, shading = curves.with_draws(by_name, at, bands), _Shading()

    entries: dict[str, Artist] = {}
    is_nonlinear = False
    for number, (name, each) in enumerate(curves.steps(found, sizes, samples).items()):
        (times, up, down, differs), color = each, f"C{number}"
        is_nonlinear |= bool(differs.any())
        for (j, i), axes in np.ndenumerate(grid):
            entries[name] = axes.plot(times, up.value[:, j, i], color=color)[0]
            shading.add(axes, times, Band(*(end[:, j, i] for end in up)), color)
            if differs[j, i]:
                axes.plot(times, down.value[:, j, i], "--", color=color)
                shading.add(axes, times, Band(*(end[:, j, i] for end in down)), color)
    entries, color = _several(entries), _key_color(entries)
    if is_nonlinear:
        entries["step up"] = Line2D([], [], color=color)
        entries["step down"] = Line2D([], [], color=color, linestyle="--")
    for axes in grid.flat:
        axes.axhline(0, color=GUIDE, linewidth=0.8, zorder=1)
        axes.margins(x=0)
    columns = [f"a step of {n:.3g} in {name}" for name, n in zip(first.inputs, sizes, strict=True)]
    rows = [f"{name} per unit of input" for name in first.outputs]
    label_grid(grid, rows, columns, "samples after" if first.dt is None else "time after")
    shading.make_room()
    return _with_legend(grid, entries | shading.draw(color))


def frequency(
    models: Several[Model],
    *,
    at: Levels | None = None,
    bands: bool = True,
    data: Data | None = None,
    ax: Target = None,
) -> Panels:
    """Draw Bode plots for small signals.

    Parameters
    ----------
    models : Model, list or dict
        A dict gives the names for the legend.
    at : float, array_like or dict, optional
        The inputs to rest under. By default their training means.
    bands : bool, default True
        Shade where 95% of the model's draws lie.
    data : Data, optional
        Lay its ``spectrum`` under the curves, wherever the band of that is under half its gain.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes, (2 outputs, inputs)
        Each output has a row for the gain, in its units over the input's, and one for the phase.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
    >>> axes = pid.plot.frequency(model)
    """
    by_name, first = _with_inputs(models)
    measured = None if data is None else spectrum(first.channels.match(data))
    grid = panels(ax, 2 * len(first.outputs), len(first.inputs), height=1.7, sharex=True)
    found, shading = curves.with_draws(by_name, at, bands), _Shading()
    entries: dict[str, Artist] = {}
    bodes = curves.bodes(found)
    for number, (name, (w, gain, phase)) in enumerate(bodes.items()):
        color = f"C{number}"
        for j, i in np.ndindex(gain.value.shape[1:]):
            shown = gain.value[:, j, i] > 0
            for axes, part in zip(grid[2 * j : 2 * j + 2, i], (gain, phase), strict=True):
                own = Band(*(end[shown, j, i] for end in part))
                entries[name] = axes.plot(w[shown], own.value, color=color)[0]
                shading.add(axes, w[shown], own, color)
    w, _, phase = next(iter(bodes.values()))
    points = draw_measured(grid, measured, (w, phase.value)) if measured else {}
    for gain_axes, phase_axes in zip(grid[::2].flat, grid[1::2].flat, strict=True):
        _bode_scales(gain_axes, phase_axes)
    rows = [f"{name}: {part}" for name in first.outputs for part in ("gain", "phase, °")]
    unit = f"frequency (rad/{time_label(first.dt)})"
    label_grid(grid, rows, [f"of {name}" for name in first.inputs], unit)
    shading.make_room()
    return _with_legend(grid, _several(entries) | shading.draw(_key_color(entries)) | points)


def poles(
    models: Several[Model], *, at: Levels | None = None, bands: bool = True, ax: Target = None
) -> Axes:
    """Plot the poles for small signals, and the unit circle.

    The poles at zero that only make a delay are left out.

    Parameters
    ----------
    models : Model, list or dict
        A dict gives the names for the legend.
    at : float, array_like or dict, optional
        The inputs to rest under. By default their training means.
    bands : bool, default True
        Add the poles of the model's draws as dots.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    Axes
        The complex plane.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
    >>> axes = pid.plot.poles(model)
    """
    grid = panels(ax, 1, height=3.0)
    axes, reach, key = grid[0, 0], 1.0, dict[str, Artist]()
    entries: dict[str, Artist] = {}
    found = curves.with_draws(named_models(models), at, bands)
    for number, (name, each) in enumerate(found.items()):
        (own, drawn), color = banded.poles(each), f"C{number}"
        style = {"color": color, "markersize": 9, "markeredgewidth": 1.8, "zorder": 3}
        entries[name] = axes.plot(own.real, own.imag, "x", **style)[0]
        reach = max(
            reach, np.abs(own).max(initial=0), min(np.abs(drawn).max(initial=0), _POLE_VIEW)
        )
        if drawn.size:
            axes.scatter(drawn.real, drawn.imag, 12, color, alpha=_SHADE, lw=0, rasterized=True)
            key["draws"] = Line2D([], [], color=_key_color(found), marker=".", ls="", alpha=0.5)
    axes.add_patch(Circle((0, 0), 1, fill=False, color=GUIDE))
    limits = -1.08 * reach, 1.08 * reach
    axes.set(xlim=limits, ylim=limits, aspect="equal", xlabel="real", ylabel="imaginary")
    return _with_legend(grid, _several(entries) | key)[0, 0]


def static(
    models: Several[Model], *, at: Levels | None = None, bands: bool = True, ax: Target = None
) -> Panels:
    """Plot the steady outputs as each input sweeps its training range.

    An unstable steady state is dotted.

    Parameters
    ----------
    models : Model, list or dict
        A dict gives the names for the legend.
    at : float, array_like or dict, optional
        The levels of the other inputs. By default their training means.
    bands : bool, default True
        Shade where 95% of the model's draws lie.
    ax : Axes, array of Axes or Figure, optional
        Where to draw. By default in a new figure.

    Returns
    -------
    ndarray of Axes, (outputs, inputs)
        One for each path.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
    >>> axes = pid.plot.static(model, bands=False)
    """
    by_name, first = _with_inputs(models)
    swept = {
        name: [model.static_curve(at, input=input) for input in model.inputs]
        for name, model in by_name.items()
    }
    rests = {name: not all(np.isnan(c.y).all() for c in own) for name, own in swept.items()}
    if not any(rests.values()):
        raise ConvergenceError(
            "There is no steady state under these inputs: the model drifts or oscillates, as an "
            "integrating plant does."
        )
    grid = panels(ax, len(first.outputs), len(first.inputs), sharex="col", sharey="row")
    found, shading = curves.with_draws(by_name, at, bands), _Shading()
    entries: dict[str, Artist] = {}
    extras: dict[str, Artist] = {}
    for number, (name, own) in enumerate(swept.items()):
        label, color = name if rests[name] else f"{name}: no steady state", f"C{number}"
        spreads = [banded.static(found[name], curve) for curve in own]
        for (j, i), axes in np.ndenumerate(grid):
            u, y = own[i].u[:, i], own[i].y[:, j]
            stable = np.where(own[i].is_stable, y, np.nan)
            entries[label] = axes.plot(u, stable, color=color)[0]
            if not np.array_equal(stable, y, equal_nan=True):
                extras["unstable"] = axes.plot(u, y, ":", color=color)[0]
            shading.add(axes, u, Band(*(end[:, j] for end in spreads[i])), color)
    outputs, inputs = (with_units(n, first.channels.units) for n in (first.outputs, first.inputs))
    label_grid(grid, [f"steady {name}" for name in outputs], inputs)
    shading.make_room()
    return _with_legend(grid, _several(entries) | extras | shading.draw(_key_color(entries)))


class _Shading:
    """The bands of a plot. One that is very wide, or has no end, leaves the view by its edge."""

    def __init__(self) -> None:
        self._bands: list[tuple[Axes, Vector, Band, str]] = []

    def add(self, axes: Axes, x: Vector, band: Band, color: str) -> None:
        if (band.lower < band.upper).any():
            self._bands.append((axes, x, band, color))

    def make_room(self) -> None:
        """Widen each view for its bands, but not until the curves are flat."""
        views = {axes: np.array(axes.get_ylim()) for axes, *_ in self._bands}
        for axes, _, band, _ in self._bands:
            scale = axes.yaxis.get_transform()
            view = scale.transform(views[axes])
            outward = (view[1] - view[0]) * np.array([-1.0, 1.0])
            reach = scale.transform(np.array([np.nanmin(band.lower), np.nanmax(band.upper)]))
            wanted = np.clip(reach + 0.03 * outward, *view + _ROOM * outward)
            low, high = scale.inverted().transform(wanted)
            axes.set_ylim(min(low, axes.get_ylim()[0]), max(high, axes.get_ylim()[1]))

    def draw(self, key_color: str) -> dict[str, Artist]:
        """Shade the bands, and give their entry in a legend."""
        for axes, x, band, color in self._bands:
            lower, upper = np.clip(band[1:], *axes.get_ylim())
            axes.fill_between(x, lower, upper, color=color, alpha=_SHADE, linewidth=0)
        key = Patch(color=key_color, alpha=_SHADE, linewidth=0)
        return {f"{LEVEL:.0%} band": key} if self._bands else {}


def _with_inputs(models: Several[Model]) -> tuple[dict[str, Model], Model]:
    by_name = named_models(models)
    first = next(iter(by_name.values()))
    if not first.inputs:
        raise SettingError("The model has no inputs, so it has no response to show.")
    return by_name, first


def _bode_scales(gain: Axes, phase: Axes) -> None:
    """At least two decades of gain to read off, and phases in round angles."""
    for axes in gain, phase:
        axes.set(xscale="log", xmargin=0)
    low, high = gain.dataLim.intervaly
    if high > 0:  # Else the input has no effect, and there is no curve.
        gain.set_yscale("log")
        room = max(1.2, np.sqrt(100 * low / high))
        gain.set_ylim(low / room, high * room)
        degrees = 45 * 2 ** np.ceil(np.log2(max(phase.dataLim.height / 225, 1)))
        phase.yaxis.set_major_locator(MultipleLocator(degrees))
        phase.set_ylim(phase.dataLim.y0 - degrees / 2, phase.dataLim.y1 + degrees / 2)


def _several(entries: dict[str, Artist]) -> dict[str, Artist]:
    """A lone model needs no entry in the legend."""
    return entries if len(entries) > 1 else {}


def _key_color(models: Sized) -> str:
    """For a legend's entry that stands for all models."""
    return MEASURED if len(models) > 1 else "C0"


def _with_legend(grid: Panels, entries: dict[str, Artist]) -> Panels:
    if entries:
        legend(grid[0, 0], entries, max(3 // grid.shape[1], 1))
    return grid
