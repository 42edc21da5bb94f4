"""A loop's stability, peak sensitivity and margins, and its response in time.

With d the product of 1 - p/z over the plant's and the controller's poles that are not well inside
the unit circle, a loop is stable exactly if d (1 + L) does not wind round zero (Nyquist's
criterion, in a form that needs no detour round an integrator). The sensitivity is d over that.
"""

from typing import Any, NamedTuple

import numpy as np

from priorid.arrays import Matrix, Tensor, Vector
from priorid.compiled import inner, kernel
from priorid.control.tuning.forms import FILTER, PID, stacked
from priorid.control.tuning.plants import Plants
from priorid.model import Linearization

COVERAGE = 0.95
"""The share of the draws on which the bound on the peak sensitivity must hold."""


class Margins(NamedTuple):
    """How far a loop is from instability. An unstable one has an infinite peak, and else NaN."""

    peak_sensitivity: float
    """Ms, the largest magnitude of 1 / (1 + L)."""
    gain_margin: float
    """The least factor, up or down, by which the gain must change to make the loop unstable."""
    phase_margin: float
    """In degrees."""
    delay_margin: float
    """The extra dead time that makes the loop unstable."""


class Loop(NamedTuple):
    """One loop round each of the plants: d (1 + L) = opened + plant (1 - 1/z) C(z)."""

    plants: Plants
    opened: Any  # (1 + draws, points, frequencies)
    plant: Any

    @classmethod
    def of(cls, plants: Plants, own: int, others: dict[int, PID]) -> "Loop":
        """Loop ``own``, from that input to that output, with the loops in ``others`` closed."""
        z, kept = plants.z, [own, *others]
        controllers = np.column_stack(
            [np.ones_like(z), *(c.response(z, plants.dt) for c in others.values())]
        )
        matrix = plants.responses[..., kept, :][..., kept] * controllers[:, None, :]
        rest = np.arange(1, len(kept))
        matrix[..., rest, rest] += (1 - 1 / z)[:, None]
        with np.errstate(invalid="ignore"):
            opened, plant = (1 - 1 / z) * np.linalg.det(matrix[..., 1:, 1:]), np.linalg.det(matrix)
        return cls(plants, plants.factors * opened, plants.factors * plant)

    def peaks(self, settings: PID) -> Matrix:
        """The peak sensitivity on each plant, (1 + draws, points). NaN where a draw failed."""
        peaks = np.empty(self.opened.shape[:2])
        _peaks(self.opened, self.plant, settings.response(self.plants.z, self.plants.dt), peaks)
        return peaks

    def peak(self, settings: PID) -> float:
        """The peak sensitivity that is not exceeded on the model, nor on most of its draws."""
        worst = np.fmax.reduce(self.peaks(settings), axis=1)
        draws = np.sort(worst[1:][~np.isnan(worst[1:])])
        return float(max([worst[0], *draws[: draws.size - exceptions(draws.size)]]))

    def margins(self, settings: PID) -> Tensor:
        """The fields of :class:`Margins` on each plant: (1 + draws, points, 4)."""
        frequencies, peaks = self.plants.frequencies, self.peaks(settings)
        margins = np.full((*peaks.shape, 4), np.nan)
        margins[..., 0], controller = peaks, settings.response(self.plants.z, self.plants.dt)
        for place in zip(*np.nonzero(np.isfinite(peaks)), strict=True):
            gain = self.plant[place] * controller / self.opened[place]
            margins[place][1:] = _margins(frequencies / self.plants.dt, gain)
        return margins


def exceptions(draws: int) -> int:
    """On how many of so many draws the bound need not hold."""
    return int((1 - COVERAGE) * draws + 1e-9)


def _margins(frequencies: Vector, gain: Any) -> tuple[float, float, float]:
    size, phase = np.log(np.abs(gain) + 1e-300), np.unwrap(np.angle(-gain))
    turns = np.floor(phase / (2 * np.pi))
    rows = np.flatnonzero(np.diff(turns))
    shares = (2 * np.pi * np.maximum(turns[rows], turns[rows + 1]) - phase[rows]) / np.diff(phase)[
        rows
    ]
    reversed_sizes = size[rows] + shares * np.diff(size)[rows]
    if gain[-1].real < 0:  # At the Nyquist frequency the response is real.
        reversed_sizes = np.append(reversed_sizes, size[-1])

    rows = np.flatnonzero(np.diff(size > 0))
    shares = -size[rows] / np.diff(size)[rows]
    lags = (phase[rows] + shares * np.diff(phase)[rows]) % (2 * np.pi)
    crossovers = frequencies[rows] * (frequencies[rows + 1] / frequencies[rows]) ** shares
    return (
        np.exp(np.abs(reversed_sizes).min(initial=np.inf)),
        np.degrees(np.minimum(lags, 2 * np.pi - lags).min(initial=np.inf)),
        (lags / crossovers).min(initial=np.inf),
    )


@inner
def peak_of(opened: Any, plant: Any, controller: Any, gain: float, limit: float) -> float:
    """The peak sensitivity, or infinity if that is above ``limit`` or the loop is unstable."""
    peak, turns, last = 0.0, 0, 0j
    for i in range(opened.size - 1, -1, -1):
        closed = opened[i] + gain * plant[i] * controller[i]
        squared = (opened[i].real ** 2 + opened[i].imag ** 2) / (closed.real**2 + closed.imag**2)
        if np.isnan(closed.real):
            return np.nan
        if squared > limit**2 or (i == opened.size - 1 and closed.real <= 0.0):
            return np.inf
        if i < opened.size - 1 and (closed.imag < 0.0) != (last.imag < 0.0):
            crossing = last.real * closed.imag - last.imag * closed.real
            if (crossing < 0.0) != (closed.imag < 0.0):  # It crossed the negative real axis.
                turns += 1 if closed.imag < 0.0 else -1
        peak, last = max(peak, squared), closed
    # A stable loop ends on the positive real axis, or a quarter turn off if it has no integral.
    return np.sqrt(peak) if turns == 0 and last.real > -abs(last.imag) else np.inf


@kernel
def _peaks(opened: Any, plant: Any, controller: Any, peaks: Matrix) -> None:
    for row in range(peaks.shape[0]):
        for point in range(peaks.shape[1]):
            peaks[row, point] = peak_of(
                opened[row, point], plant[row, point], controller, 1.0, np.inf
            )


def simulate(
    point: Linearization, pair: tuple[int, int], candidates: list[PID], samples: int, load: bool
) -> tuple[Matrix, Matrix]:
    """The output and the controller's output, (samples, candidates), after a unit step.

    The step is a ``load`` at the plant's input, or else in the set point, on which the derivative
    does not act. ``pair`` is the output and the input.
    """
    (j, k), dt, (kc, ti, td) = pair, point.channels.dt or 1.0, stacked(candidates)
    a, b, c, d = point.A, point.B[:, [k]], point.C[j], point.D[j, k]
    y, u = np.empty((2, samples, kc.size))
    state, (applied, integral, derivative, last) = (
        np.zeros((len(a), kc.size)),
        np.zeros((4, kc.size)),
    )
    with np.errstate(over="ignore", invalid="ignore"):
        for t in range(samples):
            y[t] = c @ state + d * applied
            error = (not load) - y[t]
            derivative = td * (derivative / FILTER + last - y[t]) / (dt + td / FILTER)
            u[t] = kc * (error + dt / ti * (integral + error / 2) + derivative)
            integral, last, applied = integral + error, y[t], u[t] + load
            state = a @ state + b * applied
    return y, u


def load_errors(
    point: Linearization, pair: tuple[int, int], candidates: list[PID], samples: int
) -> Vector:
    """The integral of the absolute error after a unit load, for loops that are stable.

    The integral of the error itself is Ti / Kc, which tells what is left after ``samples``.
    """
    y, (kc, ti, _) = simulate(point, pair, candidates, samples, load=True)[0], stacked(candidates)
    y *= point.channels.dt or 1.0
    return np.nan_to_num(
        np.abs(y).sum(axis=0) + np.abs(ti / kc - y.sum(axis=0)), nan=np.inf, posinf=np.inf
    )


def settling_samples(loop: Loop, settings: PID) -> int:
    """About how long the loop takes, by its lowest crossover on the model and its integral time."""
    plants = loop.plants
    gain = np.abs(loop.plant[0, 0] * settings.response(plants.z, plants.dt) / loop.opened[0, 0])
    crossover = plants.frequencies[np.argmax(np.append(False, (gain[:-1] > 1) & (gain[1:] <= 1)))]
    slow = settings.Ti / plants.dt if np.isfinite(settings.Ti) else 0.0
    return int(np.clip(max(10 / crossover, 4 * slow), 30, 5_000))
