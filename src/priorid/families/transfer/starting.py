"""First values for the paths to one output, by the iteration of Steiglitz and McBride (1965).

For one path, each step solves a least-squares problem for a new F and B, and any dead time::

    min | L (F y - B u) / F* |^2

F* is the last F, with any unstable root reflected in the unit circle. With L = 1 the errors
become those of a free run. Otherwise L whitens the noise: it starts as the A of a long ARX model,
and is then fitted to the residuals. The errors then become prediction errors, so the result is
consistent under feedback and drift, and for an unstable plant.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from priorid import progress
from priorid.arrays import Mask, Matrix, Vector
from priorid.data import Channels, Data
from priorid.families.physical.dead_time import delay_penalties, errors_by_delay
from priorid.families.transfer.paths import Path, Roots
from priorid.families.transfer.regressors import Record, Regressors, delayed, reflected

_LONG_ORDER, _ROWS_PER_LAG = 20, 10
_FIRST_STEPS, _MOST_STEPS = 2, 20
_SCALE_RATIO = 6.0
_SHRINKAGE = 1e-13
# Unstable poles must lower the cost by this many times the errors' variance. The errors of a free
# run are not white, and an initial state can cancel the growth, so there they must lower it
# by this factor.
_EVIDENCE, _FREE_RUN_FACTOR = 30.0, 10.0


class Guess(NamedTuple):
    """A path with its values, but for its dead time, which is ``delay`` whole samples."""

    path: Path
    values: Vector
    delay: int


class Estimate(NamedTuple):
    """The paths to one output, their poles less 1, and the sum of their squared errors."""

    cost: float
    guesses: list[Guess]
    poles: list[Roots]

    @property
    def radius(self) -> float:
        """The modulus of the largest pole."""
        return float(np.abs(1 + np.concatenate(self.poles)).max(initial=0.0))


class _Iterate(NamedTuple):
    is_kept_stable: bool
    poles: list[Roots]  # Of each path, less 1.
    delays: list[int]
    whitening: Vector  # L
    shares: Matrix | None = None  # (rows, paths): what each path adds to the output
    best: Estimate = Estimate(np.inf, [], [])
    last_cost: float = np.inf
    has_settled: bool = False


class SteiglitzMcBride:
    """The search for ``paths`` of these orders, all to one output. Without ``whiten``, L is 1."""

    def __init__(self, paths: Sequence[Path], data: Data, channels: Channels, whiten: bool) -> None:
        self._paths = paths
        self._lags = whiten * min(_LONG_ORDER, len(data) // (_ROWS_PER_LAG * (1 + len(paths))))
        padding = self._lags + max(path.delay_range[1] + path.nb for path in paths)
        self._record = Record(data, channels, paths[0].output, padding)

    def estimate(self) -> Estimate:
        """The best paths found. Their poles are stable unless the data clearly says otherwise.

        A pole that is not needed ends up anywhere, next to a zero.
        """
        if (found := self._successive_halving(is_kept_stable=False)).radius <= 1:
            return found
        stable = self._successive_halving(is_kept_stable=True)
        factor = 1 + _EVIDENCE / self._record.measured.sum() if self._lags else _FREE_RUN_FACTOR
        return found if stable.cost > factor * found.cost else stable

    def _successive_halving(self, is_kept_stable: bool) -> Estimate:
        """Iterate from poles at several time scales, and drop the worse half now and then."""
        delays = [path.delay_range[0] for path in self._paths]
        count = 1 + max(int(np.log(self._record.longest / 4) / np.log(_SCALE_RATIO)), 0)
        rates = _SCALE_RATIO ** -np.arange(count if any(p.order for p in self._paths) else 1)
        poles = [[np.full(path.order, -rate, complex) for path in self._paths] for rate in rates]
        whitening, steps = self._long_arx(delays), _FIRST_STEPS
        iterates = [_Iterate(is_kept_stable, own, delays, whitening) for own in poles]
        while len(iterates) > 1:
            iterates = [self._after(steps, it) for it in progress.track("Trying starts", iterates)]
            iterates = sorted(iterates, key=lambda it: it.best.cost)[: len(iterates) // 2]
            steps += 1
        return self._after(_MOST_STEPS, iterates[0]).best

    def _long_arx(self, delays: list[int]) -> Vector:
        """The polynomial A."""
        record, lags = self._record, self._lags
        if not lags:
            return np.ones(1)
        columns = [_lagged(record.y, lags + 1)[:, 1:], record.levels]
        for path, delay in zip(self._paths, delays, strict=True):
            columns.append(delayed(_lagged(record.u[:, path.input], lags), delay))
        table = np.column_stack([*columns, record.y])[record.measured]
        return np.append(1.0, _least_squares(table.T @ table)[:lags])

    def _after(self, steps: int, iterate: _Iterate) -> _Iterate:
        for _ in range(steps):
            if not iterate.has_settled:
                iterate = self._step(iterate)
        return iterate

    def _step(self, iterate: _Iterate) -> _Iterate:
        """Score the present poles, with B at its best for them, and then move them."""
        record, count = self._record, len(self._paths)
        shares = np.zeros((record.y.size, count)) if iterate.shares is None else iterate.shares
        own_outputs = shares.T + record.y - shares.sum(axis=1)
        parts = list(map(record.regressors, self._paths, iterate.poles, own_outputs))
        columns = _Columns(parts, record)
        # Until the paths' shares are known, each would take the whole output for its own.
        moved = columns.all_but_y if count == 1 or iterate.shares is not None else columns.linear
        delays = self._best_delays(columns, moved, iterate)
        signals = columns.table(delays)
        table = _filtered(iterate.whitening, signals)[record.measured]
        gram = table.T @ table

        weights = _least_squares(gram, columns.linear, columns.present_weights())
        searched = max(d - p.delay_range[0] for d, p in zip(delays, self._paths, strict=True))
        cost = float(np.sum((table @ weights) ** 2) * delay_penalties(record.longest, searched)[-1])
        guesses = [
            Guess(part.path, np.append(part.f, -weights[own]), delay)
            for part, own, delay in zip(parts, columns.responses, delays, strict=True)
        ]
        best = iterate.best if iterate.best.cost <= cost else Estimate(cost, guesses, iterate.poles)
        whitening = iterate.whitening
        if self._lags and iterate.shares is not None:  # The first poles are arbitrary.
            whitening = self._whitening(signals @ weights)

        weights = _least_squares(gram, moved, columns.present_weights())
        poles = [part.poles(weights[own]) for part, own in zip(parts, columns.outputs, strict=True)]
        return iterate._replace(
            poles=list(map(reflected, poles)) if iterate.is_kept_stable else poles,
            delays=delays,
            whitening=whitening,
            shares=-(signals * weights) @ columns.owners,
            best=best,
            last_cost=cost,
            has_settled=abs(cost - iterate.last_cost) * len(table) <= cost + 1e-12,
        )

    def _best_delays(self, columns: "_Columns", moved: Mask, iterate: _Iterate) -> list[int]:
        """Each path's whole delay in turn, with the weights that are ``moved`` at their best."""
        delays, record = list(iterate.delays), self._record
        for k, (part, own) in enumerate(zip(columns.parts, columns.responses, strict=True)):
            shortest, longest = part.path.delay_range
            if longest > shortest:
                table = _filtered(
                    iterate.whitening, columns.table([*delays[:k], 0, *delays[k + 1 :]])
                )
                others = moved.copy()
                others[own] = False
                y = np.where(record.measured, table[:, -1], np.nan)
                errors = errors_by_delay(y, table[:, others], table[:, own], longest)
                delays[k] = int(np.argmin(errors * delay_penalties(record.longest, longest)))
        return delays

    def _whitening(self, residuals: Vector) -> Vector:
        measured = self._record.measured
        table = _lagged(residuals * measured, self._lags // 2 + 1)[measured, ::-1]
        return _least_squares(table.T @ table)[::-1]


class _Columns:
    """The regressors in a table, whose last column is y. The errors are table @ weights."""

    def __init__(self, parts: list[Regressors], record: Record) -> None:
        self.parts, count = parts, len(parts)
        self._others = [part.outputs for part in parts]
        self._others += [*(part.transients for part in parts), record.levels, record.y[:, None]]
        blocks = [part.responses for part in parts] + self._others
        edges = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
        places = [slice(*ends) for ends in pairwise(edges)]
        self.responses, self.outputs = places[:count], places[count : 2 * count]
        self.all_but_y = np.arange(edges[-1]) < edges[-2]
        self.linear = self.all_but_y.copy()  # Those that leave the poles as they are.
        self.linear[edges[count] : edges[2 * count]] = False
        self.owners = np.zeros((edges[-1], count))
        for k, own in enumerate(places[: 2 * count]):
            self.owners[own, k % count] = 1.0

    def table(self, delays: list[int]) -> Matrix:
        responses = map(delayed, (part.responses for part in self.parts), delays)
        return np.hstack([*responses, *self._others])

    def present_weights(self) -> Vector:
        """Those of F y / F*, for the present poles."""
        weights = 1.0 - self.all_but_y
        for part, own in zip(self.parts, self.outputs, strict=True):
            weights[own] = part.change
        return weights


def _least_squares(gram: Matrix, free: Mask | None = None, weights: Vector | None = None) -> Vector:
    """The ``weights``, with the ``free`` ones at the least of w' gram w.

    By default the last weight is 1, and the others are free.
    """
    if free is None or weights is None:
        free, weights = np.arange(len(gram)) < len(gram) - 1, np.ones(len(gram))
    own, weights = gram[free][:, free], np.where(free, 0.0, weights)
    own += np.diag(_SHRINKAGE * np.diag(own) + 1e-20)
    weights[free] = -np.linalg.solve(own, gram[free] @ weights)
    return weights


def _lagged(signal: Vector, count: int) -> Matrix:
    """signal(t), signal(t - 1), .., after zeros."""
    return sliding_window_view(np.append(np.zeros(count - 1), signal), count)[:, ::-1]


def _filtered(polynomial: Vector, signals: Matrix) -> Matrix:
    return np.column_stack([np.convolve(signal, polynomial)[: len(signal)] for signal in signals.T])
