"""The frequency response that the data shows, alone or under a model's."""

import numpy as np
from matplotlib.artist import Artist

from priorid.arrays import Tensor, Vector
from priorid.data import Data
from priorid.data import spectrum as spectra
from priorid.data.spectrum import Spectrum
from priorid.report.plot.canvas import Panels, Target, label_grid, legend, panels, time_label

_COLOUR = "0.45"


def spectrum(data: Data | Spectrum, *, ax: Target = None) -> Panels:
    """The gain, phase and coherence that the data shows, with no model.

    Parameters
    ----------
    data : Data or Spectrum
        A log, or what ``spectrum`` found in one. A point is left out if its band is more than half
        its gain.
    ax : Axes, array of Axes or Figure, optional
        Axes or a figure to draw into.

    Returns
    -------
    ndarray of Axes
        (3 outputs, inputs).

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import REACTOR
    >>> pid.plot.spectrum(REACTOR.experiment(400)).shape
    (3, 1)
    """
    found = data if isinstance(data, Spectrum) else spectra.spectrum(data)
    grid = panels(ax, 3 * len(found.outputs), len(found.inputs), height=1.5, sharex=True)
    entries = draw_measured(np.delete(grid, np.s_[2::3], axis=0), found)
    for (j, _), axes in np.ndenumerate(grid[2::3]):
        axes.plot(found.frequencies, found.coherence[:, j], color=_COLOUR)
        axes.set(xscale="log", ylim=(0, 1.05))
    for axes in grid[::3].flat:
        axes.set_yscale("log" if axes.lines else "linear")
    parts = "gain", "phase, °", "coherence"
    rows = [f"{name}: {part}" for name in found.outputs for part in parts]
    unit = f"frequency (rad/{time_label(found.dt)})"
    label_grid(grid, rows, [f"of {name}" for name in found.inputs], unit)
    if entries:
        legend(grid[0, 0], entries)
    return grid


def draw_measured(
    grid: Panels, found: Spectrum, near: tuple[Vector, Tensor] | None = None
) -> dict[str, Artist]:
    """Into a Bode plot. Phases take the turn that is nearest those of a model, if given."""
    entries, gain, phase = dict[str, Artist](), found.gain, found.phase
    label = "data, biased by feedback" if found.is_biased else "data"
    for j, i in np.ndindex(gain.shape[1:]):
        if not (shown := found.is_clear[:, j, i]).any():
            continue
        w, degrees = found.frequencies[shown], phase[shown, j, i]
        if near:
            degrees += 360 * np.round((np.interp(w, near[0], near[1][:, j, i]) - degrees) / 360)
        else:
            degrees = np.unwrap(degrees, period=360)
        bars = (gain[shown, j, i], found.radius), (degrees, found.phase_radius)
        for axes, (values, radii) in zip(grid[2 * j : 2 * j + 2, i], bars, strict=True):
            half = radii[shown, j, i]
            axes.vlines(w, values - half, values + half, color="0.75", linewidth=1, zorder=1.5)
            entries[label] = axes.plot(w, values, ".", color=_COLOUR, markersize=4, zorder=1.6)[0]
    return entries
