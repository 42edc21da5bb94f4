"""The reference for the plant logs: a prediction-error fit that is told what a user is not.

It knows the plant's form and delay, where any nonlinearity is, the disturbance's form and place,
whether the log starts at rest, and which rows are bad. It estimates every other number, starting
from the truth. It uses none of priorid's estimators.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

from priorid.systems.paths import KnownPlant, Path, bent
from priorid.systems.truth import PlantLog

_RANGE = 3.0  # A time constant stays within a factor exp(3) of the truth.


def reference(log: PlantLog) -> KnownPlant:
    """The plant that minimises the squared one-step prediction errors."""
    fit = _Fit(log)
    return fit.unpacked(_solved(fit).x)[0]


def reference_gain(log: PlantLog) -> tuple[float, float]:
    """The reference's gain from the first input, over the true one, and its standard error."""
    found = _solved(_Fit(log))
    variance = np.mean(found.fun**2) * np.sum(np.linalg.pinv(found.jac)[0] ** 2)
    return 1 + found.x[0], math.sqrt(variance)


def _solved(fit: "_Fit"):
    theta = np.zeros(fit.size)
    if fit.states:  # The true initial state is not kept, so find it first.
        found = least_squares(
            lambda x: fit.errors(np.append(theta[: -fit.states], x)), theta[-fit.states :]
        )
        theta[-fit.states :] = found.x
    return least_squares(fit.errors, theta, ftol=1e-6, max_nfev=40)


class _Fit:
    """The parameters are scaled changes from the truth, followed by the initial states."""

    def __init__(self, log: PlantLog) -> None:
        self.log, self.u, self.y = log, log.data.u, log.data.y[:, 0]
        self.good = ~(log.outliers | log.frozen)
        self.spread = self.y[self.good].std()
        # Unless the plant was at rest, inputs from before the log act on its first rows.
        self.first = 0 if log.starts_at_rest else math.ceil(log.delay)
        paths, noise = [path for path in log.plant.paths if path.gain], log.disturbance
        is_free = not log.starts_at_rest and noise.at != "input"
        self.states = is_free * sum(path.order for path in paths)
        self.size = sum(1 + len(p.lags + p.pair) + bool(p.zero) for p in paths) + self.states
        self.size += (not log.is_linear) + len(noise.c + noise.d) + bool(noise.at)

    def unpacked(self, theta):
        """The plant, the disturbance and the initial states."""
        plant, noise, changes = self.log.plant, self.log.disturbance, iter(theta)

        def scaled(values, most=_RANGE):
            return tuple(v * math.exp(min(max(next(changes), -most), most)) for v in values)

        def moved(value):
            return value and value * (1 + next(changes))

        paths = tuple(
            replace(
                p, gain=moved(p.gain), lags=scaled(p.lags), pair=scaled(p.pair), zero=moved(p.zero)
            )
            if p.gain
            else p
            for p in plant.paths
        )
        curvatures = moved(plant.input_curvature), moved(plant.output_curvature)
        c, d = (tuple(v + 0.1 * next(changes) for v in values) for values in (noise.c, noise.d))
        load = scaled([noise.load], 2 * _RANGE)[0] if noise.at else 0.0
        plant = KnownPlant(paths, plant.u0, plant.y0, *curvatures)
        return plant, replace(noise, c=c, d=d, load=load), changes

    def errors(self, theta):
        plant, noise, states = self.unpacked(theta)
        drive = bent(self.u - plant.u0, plant.input_curvature)
        if noise.at == "input":
            errors, unknown = self._input_load(plant.paths[0], noise, drive[:, 0])
        else:
            errors, unknown = self._output_noise(plant, noise, drive, states)
        good = self.good[self.first :]
        errors, unknown = errors[good], np.column_stack(unknown)[good]
        return (errors - unknown @ np.linalg.lstsq(unknown, errors)[0]) / self.spread

    def _output_noise(self, plant, noise, drive, states):
        """Box-Jenkins errors, and the signals that an unknown offset and noise state add."""
        rows, inner = len(self.y) - self.first, 0.0
        for path, x in zip(plant.paths, drive.T, strict=True):
            inner = inner + (path.gain * x[0] + path.response(x - x[0]))[self.first :]
            if self.states and path.gain:
                for free in _free_responses(path.sampled[1], rows):
                    inner = inner + self.spread * next(states) * free / np.abs(free).max()
        c, d = np.array([1.0, *noise.c]), np.array([1.0, *noise.d])
        if noise.at:
            c, d = _spectral_factor(np.ones(1), np.ones(1), noise.load / noise.noise), [1.0, -1.0]
        misfit = self.y[self.first :] - plant.y0 - bent(inner, plant.output_curvature)
        unknown = [lfilter(d, c, np.ones(rows))]
        if noise.d:
            unknown += [lfilter([0.0] * k + [1.0], c, np.eye(1, rows)[0]) for k in range(2)]
        return lfilter(d, c, misfit), unknown

    def _input_load(self, path: Path, noise, drive):
        """The errors of the stationary Kalman predictor, written as an ARIMAX model."""
        b, a = path.sampled
        prompt, rows = np.trim_zeros(b, "f"), len(self.y) - self.first
        c = _spectral_factor(prompt, a, noise.load / noise.noise)
        forced = np.convolve(b, np.diff(drive, prepend=drive[0]))[: len(drive)]
        measured = np.convolve(a, np.diff(self.y, prepend=self.y[0]))[: len(drive)]
        errors = lfilter([1.0], c, (measured - forced)[self.first :])
        if self.log.starts_at_rest:  # Only the first reading's noise is unknown.
            return errors, [lfilter(a, c, np.eye(1, rows, 1)[0])]
        pulses = np.eye(len(c) + 1, rows)
        return errors, list(lfilter([1.0], c, pulses))


def _free_responses(a, rows):
    """A well-conditioned basis of the solutions of A(q) y = 0: one, and its differences."""
    free = lfilter([1.0], a, np.eye(1, rows + len(a))[0])
    return [np.diff(free, k)[:rows] for k in range(len(a) - 1)]


def _spectral_factor(b, a, ratio):
    """The stable, monic C with C C* proportional to ratio^2 B B* + (1 - 1/q) A ((1 - 1/q) A)*.

    That is the Kalman predictor's polynomial for a random walk through B / A under white noise.
    The roots crowd around z = 1, so they are found in x = 2 - z - 1/z, where they are apart.
    """
    x = np.polynomial.Polynomial([0.0, 1.0])

    def power(p):
        lags = np.correlate(p, p, "full")[len(p) - 1 :]
        return np.polynomial.Chebyshev(np.append(lags[0], 2 * lags[1:]))(1 - x / 2)

    poles = np.roots(a)
    below = np.polynomial.Polynomial([1.0])
    for pole in poles:
        below = below * ((1 - pole) ** 2 + pole * x)
    total = ratio**2 * power(b) + x * np.polynomial.Polynomial(below.coef.real)
    roots = total.roots().astype(complex)
    middle, half = 1 - roots / 2, np.sqrt(roots * (roots / 4 - 1))
    outside = np.where(abs(middle + half) > abs(middle - half), middle + half, middle - half)
    return np.poly(1 / outside).real
