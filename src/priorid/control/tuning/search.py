"""The settings with the least error after a load, among those that meet the bound.

For each Ti and Td on a grid, the gain is the highest that meets the bound. The best of those is
found by simulation, and the grid is then narrowed about it. The criterion is that of Åström and
Hägglund (Advanced PID Control, 2006, chapter 6), with the absolute error in place of the error.
"""

from itertools import product
from typing import Any

import numpy as np

from priorid.arrays import Vector
from priorid.compiled import inner, kernel
from priorid.control.tuning.analysis import Loop, exceptions, load_errors, peak_of, settling_samples
from priorid.control.tuning.forms import PID
from priorid.control.tuning.plants import SLOWEST

_INTEGRAL_TIMES = np.geomspace(0.5, 2e4, 28)  # In samples.
_RATIOS = np.geomspace(0.002, 0.25, 8)  # Td / Ti. Up to a quarter, there is a series form.
_NARROWINGS, _NARROWED = 2, np.linspace(-1, 1, 7)
_GAIN_STEP, _BISECTIONS = 1.07, 8
_SIMULATED = 40


def best_settings(
    loop: Loop, pair: tuple[int, int], derivative: bool, limit: float, max_gain: float
) -> tuple[PID, float] | None:
    """The settings and their error after a load, or None if none meet the ``limit``."""
    times, ratios, best = _INTEGRAL_TIMES, _RATIOS if derivative else np.zeros(1), None
    widths, signs = np.array([times[1] / times[0], _RATIOS[1] / _RATIOS[0]]), [1.0, -1.0]
    for _ in range(1 + _NARROWINGS):
        found = _allowed_settings(loop, limit, max_gain, signs, times, ratios)
        # The error is at least Ti / Kc, so only those with much integral action can be best.
        found = sorted(found, key=lambda each: each.Ti / abs(each.Kc))[:_SIMULATED]
        if not found:
            break
        samples = 2 * settling_samples(loop, found[0])
        errors = load_errors(loop.plants.points[0], pair, found, samples)
        best = found[np.argmin(errors)], float(errors.min())
        (_, ti, td), signs = best[0], [np.sign(best[0].Kc)]
        times = np.unique(
            np.maximum(ti / loop.plants.dt * widths[0] ** _NARROWED, _INTEGRAL_TIMES[0])
        )
        ratios = np.unique(np.minimum(td / ti * widths[1] ** _NARROWED, _RATIOS[-1]))
        widths **= _NARROWED[1] - _NARROWED[0]
    return best


def _allowed_settings(
    loop: Loop, limit: float, max_gain: float, signs: list[float], times: Vector, ratios: Vector
) -> list[PID]:
    """For each sign, integral time and Td / Ti, the highest gain that meets the ``limit``."""
    plants, found = loop.plants, []
    counted = int((~np.isnan(loop.plant[1:, :, 0]).all(axis=1)).sum())
    band = plants.frequencies >= SLOWEST
    with np.errstate(divide="ignore", invalid="ignore"):
        inverse = np.abs(loop.opened[0, 0] / loop.plant[0, 0])[band]
    for sign, time, ratio in product(signs, times * plants.dt, ratios):
        shape = PID(sign, time, ratio * time).response(plants.z, plants.dt)
        crossing = inverse / np.abs(shape[band])  # The gains that put the crossover there.
        span = crossing.min(), min(2 * crossing[np.isfinite(crossing)].max(initial=0.0), max_gain)
        gain = _highest_gain(loop.opened, loop.plant, shape, *span, limit, exceptions(counted))
        if gain:
            found.append(PID(float(sign * gain), float(time), float(ratio * time)))
    return found


@inner
def _meets(opened: Any, plant: Any, shape: Any, gain: float, limit: float, spare: int) -> bool:
    for row in range(opened.shape[0]):
        for point in range(opened.shape[1]):
            if peak_of(opened[row, point], plant[row, point], shape, gain, limit) == np.inf:
                spare -= 1
                if row == 0 or spare < 0:
                    return False
                break
    return True


@kernel
def _highest_gain(
    opened: Any, plant: Any, shape: Any, low: float, high: float, limit: float, spare: int
) -> float:
    """Down from ``high``, since an unstable plant's gains do not begin at zero. 0 if none do."""
    gain = above = high
    while gain > low and not _meets(opened, plant, shape, gain, limit, spare):
        gain, above = gain / _GAIN_STEP, gain
    if not gain > low:
        return 0.0
    for _ in range(_BISECTIONS):
        middle = (gain + above) / 2
        if _meets(opened, plant, shape, middle, limit, spare):
            gain = middle
        else:
            above = middle
    return gain
