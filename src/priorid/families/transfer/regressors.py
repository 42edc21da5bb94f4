"""The filtered signals that first values are regressed on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.data import Channels, Data
from priorid.families.physical.stages import Affine, Sizes, in_series
from priorid.families.transfer.paths import Discrete, Path, Roots
from priorid.pem.hidden.estimation import trace


class Regressors(NamedTuple):
    """Those of one path with given poles. F* is its F, with any unstable root reflected."""

    path: Path  # With rates that suit the poles.
    f: Vector  # The path's values for them.
    responses: Matrix  # (rows, nb): B u / F*, for each value b in turn
    outputs: Matrix  # (rows, order): y + outputs @ change is F y / F*, for another F
    transients: Matrix  # What an unknown state at the start of each stretch adds.
    change: Vector  # That which gives the path's own F.
    prefilter: Discrete
    prefilter_f: Vector

    def poles(self, change: Vector) -> Roots:
        """The poles of the F that this change gives, less 1."""
        return self.prefilter.roots(self.prefilter_f + change)


class Record:
    """The inputs and one output of stretches, end to end, each after ``padding`` rows of zeros.

    The signals are scaled, and each stretch is taken from its first row, so that a filter which
    starts at rest sees no jump. A missing output holds its last value, and is not ``measured``.
    """

    def __init__(self, data: Data, channels: Channels, output: int, padding: int) -> None:
        lengths = np.array([len(stretch) for stretch in data.experiments])
        ends = np.cumsum(padding + lengths)
        self.longest, self._stretches = int(lengths.max()), list(map(slice, ends - lengths, ends))
        self.u, self.y = np.zeros((ends[-1], len(data.inputs))), np.zeros(ends[-1])
        self.measured = np.zeros(ends[-1], dtype=bool)
        self.levels = np.zeros((ends[-1], len(ends)))  # A column of ones for each stretch.
        for k, (rows, stretch) in enumerate(zip(self._stretches, data.experiments, strict=True)):
            y = stretch.y[:, output] / channels.y.std[output]
            self.u[rows], self.levels[rows, k] = (stretch.u - stretch.u[0]) / channels.u.std, 1.0
            self.measured[rows] = known = ~np.isnan(y)
            latest = np.maximum.accumulate(np.where(known, np.arange(y.size), known.argmax()))
            self.y[rows] = np.nan_to_num(y[latest] - y[latest[0]])

    def regressors(self, path: Path, poles: Roots, y: Vector) -> Regressors:
        """For a path whose poles are 1 + ``poles``, and whose own output is ``y``."""
        n, roots, stable = path.order, path.roots_for(poles), reflected(poles)
        path = replace(path, rates=self._rates(roots))
        prefilter = Discrete(0, 0, 1, self._rates(stable), 0)
        f = prefilter.denominator(stable)
        matrix = prefilter.sampled(np.append(f, 0.0)[None])[0]
        outputs, steps = self._states(matrix, y, np.ones(y.size))
        transients = (steps[:, :, None] * self.levels[:, None]).reshape(y.size, -1)

        values = np.eye(path.nb, path.size, n)
        values[:, :n] = path.denominator(path.roots_for(stable))
        matrices, u = path.sampled(values), self.u[:, path.input]
        known = np.column_stack([*self._states(matrices[0], u), u])
        taps = np.moveaxis(matrices[:, :, n + 1 :], 2, 0)
        return Regressors(
            path,
            path.denominator(roots),
            np.sum([delayed(known @ tap.T, lag) for lag, tap in enumerate(taps)], axis=0),
            outputs * prefilter.rates,
            transients,
            prefilter.denominator(poles) - f,
            prefilter,
            f,
        )

    def _rates(self, roots: Roots) -> Vector:
        return -np.sort(-np.maximum(np.abs(roots), 1 / self.longest))

    def _states(self, matrix: Matrix, *signals: Vector) -> list[Matrix]:
        """C (q - A)^-1 times each signal, given [[A, B], [C, D]]. Any B makes that a response."""
        n = len(matrix) - 1
        results, dual = [np.zeros((signal.size, n)) for signal in signals], matrix[:, :n].T
        rows, columns = np.nonzero(dual)
        step = in_series([Affine.fixed(Sizes(n, 1, 1, 0), rows, columns, dual[rows, columns])])
        for states, signal in zip(results, signals, strict=True):
            for own in self._stretches:
                states[own] = trace(step, np.zeros(n), signal[own, None].copy(), 1)[1]
        return results


def reflected(poles: Roots) -> Roots:
    """Each unstable pole reflected in the unit circle. Both are given less 1."""
    squares = np.abs(1 + poles) ** 2
    return np.where(squares > 1, (1 + poles) / np.maximum(squares, 1) - 1, poles)


def delayed(signals: Matrix, samples: int) -> Matrix:
    """The columns that many rows later, after zeros."""
    return np.vstack([np.zeros((samples, signals.shape[1])), signals[: len(signals) - samples]])
