"""A plant with known transfer functions. It shares no code with the estimators that it tests."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix, Vector


@dataclass(frozen=True)
class Path:
    """gain (1 + zero s) exp(-delay s) / (s (1 + lag s) ... (1 + 2 Zeta Tw s + (Tw s)^2)).

    Times are in samples. ``pair`` is (Tw, Zeta), or empty. A negative lag is an unstable pole, and
    a negative zero gives an inverse response. There are more poles than zeros.
    """

    gain: float
    lags: tuple[float, ...] = ()
    pair: tuple[float, ...] = ()
    zero: float = 0.0
    delay: float = 0.0
    integrator: bool = False

    @property
    def order(self) -> int:
        """The number of poles."""
        return len(self.lags) + len(self.pair) + self.integrator

    @property
    def is_unstable(self) -> bool:
        """Whether a pole lies in the right half-plane."""
        return min(self.lags, default=0.0) < 0

    @property
    def settles(self) -> bool:
        """Whether a step leads to a steady state."""
        return not (self.integrator or self.is_unstable)

    @property
    def time_constant(self) -> float:
        """The sum of the lags, and of the time in which the pair decays."""
        return sum(map(abs, self.lags)) + (self.pair[0] / self.pair[1] if self.pair else 0.0)

    @cached_property
    def sampled(self) -> tuple[Vector, Vector]:
        """B and A of A(q) y = B(q) u, in powers of 1/q, for an input held between samples."""
        from scipy.linalg import expm

        factors = [[lag, 1.0] for lag in self.lags] + [[1.0, 0.0]] * self.integrator
        if self.pair:
            factors.append([self.pair[0] ** 2, 2 * self.pair[0] * self.pair[1], 1.0])
        below, n = reduce(np.convolve, factors, np.ones(1)), self.order
        system = np.eye(n + 1, k=1)  # The controllable form, with the held input as a last state.
        system[n - 1, :n] = -below[:0:-1] / below[0]
        whole, sample = math.floor(self.delay), expm(system)
        state, step = expm(system * (whole + 1 - self.delay))[:, n], [0.0]
        for _ in range(n + 1):
            step.append(self.gain * (state[0] + self.zero * state[1]) / below[0])
            state = sample @ state
        a = np.poly(sample[:n, :n]).real.astype(float)
        b = np.convolve(a, np.diff(step))[: n + (self.delay > whole)]
        return np.append(np.zeros(whole + 1), b), a

    def response(self, u: Vector) -> Vector:
        """The output under ``u``, from rest at zero."""
        from scipy.signal import lfilter

        return lfilter(*self.sampled, u)


@dataclass(frozen=True, eq=False)
class KnownPlant:
    """y = y0 + bent(the sum of each path's response to bent(u - u0)). See :func:`bent`."""

    paths: tuple[Path, ...]
    u0: Vector
    y0: float
    input_curvature: float = 0.0
    output_curvature: float = 0.0

    def response(self, u: Matrix, load: Vector | float = 0.0) -> Vector:
        """The output under ``u``, (N, inputs), from rest at u0. ``load`` enters the first path."""
        drive = bent(u - self.u0, self.input_curvature)
        drive[:, 0] += load
        inner = sum(path.response(x) for path, x in zip(self.paths, drive.T, strict=True))
        return self.y0 + bent(inner, self.output_curvature)

    def gains(self, level: Vector) -> Vector:
        """The gain from each input at rest under ``level``: a rate, if the plant integrates."""
        exponent = self.input_curvature * (level - self.u0)
        exponent += self.output_curvature * self._inner(level)
        return np.exp(exponent) * [path.gain for path in self.paths]

    def step(self, level: Vector, input: int, size: float, rows: int) -> Vector:
        """The change of the output after one input steps from rest under ``level``, in row 0."""
        drive = bent(level[input] - self.u0[input] + np.array([0, size]), self.input_curvature)
        change = self.paths[input].response(np.full(rows, drive[1] - drive[0]))
        rest = self._inner(level)
        return bent(rest + change, self.output_curvature) - bent(rest, self.output_curvature)

    def _inner(self, level: Vector) -> float:
        return float(bent(level - self.u0, self.input_curvature) @ [p.gain for p in self.paths])


def bent(x: ArrayLike, curvature: float) -> Vector:
    """(exp(curvature x) - 1) / curvature: it always rises, and has slope 1 at zero."""
    values = np.array(x, dtype=float)
    return np.expm1(curvature * values) / curvature if curvature else values
