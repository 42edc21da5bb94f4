"""First values for a process model, from a grid of time constants and every whole dead time.

The error has many minima in the dead time. For each shape on the grid, one correlation by FFT
gives the least error at all dead times, with the gain and the starting transient at their best.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Tensor, Vector
from priorid.data import Channels, Data
from priorid.families.physical.dead_time import delay_penalties, errors_by_delay, first_dead_time
from priorid.families.physical.stages import Affine, Sizes, in_series
from priorid.families.process.form import Form
from priorid.pem.hidden.estimation import run_from

_RATIOS, _DAMPINGS, _ZEROS = (0.12, 0.5), (0.08, 0.3, 0.7), (-0.7, 0.3, 1.3, 3.0)
_SWEEPS, _MOST_ORDERS, _CORRELATED = 2, 3, 0.5


class _Choice(NamedTuple):
    error: float
    shape: Vector  # The parameters between the gain and the dead time.
    delay: int
    response: Vector


class Grid:
    """The search on stretches of data, end to end, each padded in front by the longest delay."""

    def __init__(self, form: Form, data: Data, channels: Channels, longest_delay: float) -> None:
        self._form, self._padding = form, int(longest_delay)
        self._rows = max(map(len, data.experiments))
        self._u = [channels.u.scaled(stretch.u) for stretch in data.experiments]
        outputs = [channels.y.scaled(stretch.y) for stretch in data.experiments]
        self._y = self._joined(outputs, np.nan)
        u = np.vstack(self._u)
        is_alike = np.abs(np.triu(u.T @ u / len(u), 1)) > _CORRELATED
        self._firsts = [0, *np.flatnonzero(is_alike.any(axis=0))][:_MOST_ORDERS]

    def starts(self, count: int) -> Tensor:
        """The best values, each for another kind of shape: (starts, outputs, inputs, names)."""
        outputs = progress.track("Searching dead times", list(self._y.T))
        fits = [self._starts(y, count) for y in outputs]
        return np.array(fits).swapaxes(0, 1)

    def _starts(self, y: Vector, count: int) -> list[Matrix]:
        """The first input to be fitted claims what a correlated one did, so each gets its turn."""
        inputs = np.arange(self._u[0].shape[1])
        orders = [np.roll(inputs, -first).tolist() for first in self._firsts]
        found = zip(*(self._swept(y, count, order) for order in orders), strict=True)
        return [start for starts in found for start in starts][: max(count, 2 * len(orders))]

    def _swept(self, y: Vector, count: int, order: list[int]) -> list[Matrix]:
        ranked: dict[int, list[_Choice]] = {}
        for _, i in product(range(_SWEEPS if len(order) > 1 else 1), order):
            others = [choices[0].response for other, choices in ranked.items() if other != i]
            choose = partial(self._choice, y, i, others)
            best = [min(map(choose, kind), key=_error) for kind in self._kinds()]
            ranked[i] = sorted(best, key=_error)[:count]
        by_input = (ranked[i] for i in sorted(ranked))
        return [self._with_gains(y, choices) for choices in zip(*by_input, strict=True)]

    def _kinds(self) -> Iterator[Matrix]:
        """For each ratio of the lags, damping and zero: that shape at all time scales."""
        form = self._form
        times = 0.4 * (1.25 if form.resonant else 2.0) ** np.arange(60)
        times = times[times <= max(self._rows / 2, 1)] if form.poles or form.zero else times[:1]
        for ratio, damping, zero in product(
            _RATIOS[: None if len(form.lags) + form.resonant > 1 else 1],
            _DAMPINGS[: None if form.resonant else 1],
            _ZEROS[: None if form.zero else 1],
        ):
            # A lag beside a resonant pair may be slower than it, or faster.
            third = 0.06 / ratio**2 if form.resonant else ratio**2
            factors = {"Tw": 1, "Tp1": 1, "Tp2": ratio, "Tp3": third, "Tz": zero}
            names = form.names[1 : len(form.names) - form.delay]
            shapes = np.outer(times, [factors.get(name, 0.0) for name in names])
            shapes[:, [name == "Zeta" for name in names]] = damping
            yield shapes

    def _choice(self, y: Vector, input: int, others: list[Vector], shape: Vector) -> _Choice:
        """The best whole dead time for this shape."""
        response, explained = self._response(input, shape), self._explained(shape, others)
        errors = errors_by_delay(y, explained, response[:, None], self._padding)
        errors *= delay_penalties(self._rows, self._padding)
        delay = int(errors.argmin())
        return _Choice(errors[delay], shape, delay, np.pad(response, (delay, 0))[: y.size])

    def _with_gains(self, y: Vector, choices: tuple[_Choice, ...]) -> Matrix:
        slowest = max((choice.shape for choice in choices), key=lambda shape: shape[:1].sum())
        columns, measured = self._explained(slowest, [c.response for c in choices]), ~np.isnan(y)
        sizes = np.linalg.norm(columns, axis=0)
        sizes[sizes == 0] = 1.0
        gains = np.linalg.lstsq(columns[measured] / sizes, y[measured], rcond=1e-8)[0] / sizes
        rows = [
            [gain, *c.shape, first_dead_time(c.delay)]
            for gain, c in zip(gains, choices, strict=False)
        ]
        return np.array(rows)[:, : len(self._form.names)]

    def _explained(self, shape: Vector, responses: list[Vector]) -> Matrix:
        """``responses``, and what each stretch's unknown start adds: level, drift and transient."""
        form, columns = self._form, list(responses)
        for own, u in enumerate(self._u):
            t = np.arange(len(u))
            shapes = [np.ones(t.size), *[t / t.size] * form.integrator]
            shapes += [np.exp(-np.minimum(t / shape[0], 50))] if form.poles else []
            parts = [np.zeros((len(other), len(shapes))) for other in self._u]
            parts[own] = np.column_stack(shapes)
            columns += list(self._joined(parts).T)
        return np.column_stack(columns)

    def _response(self, input: int, shape: Vector) -> Vector:
        """The response with unit gain and no dead time, from rest at each stretch's first input."""
        order = self._form.order
        matrix = replace(self._form, delay=False).sampled(np.append(1.0, shape)[None])[0]
        rows, columns = np.nonzero(matrix)
        stage = Affine.fixed(Sizes(order, 1, 1, 0), rows, columns, matrix[rows, columns])
        step, rest = in_series([stage]), np.zeros((1, order))
        runs = [run_from(step, rest, u[:, [input]] - u[0, input], 1)[0][0] for u in self._u]
        return self._joined(runs)[:, 0]

    def _joined(self, parts: list[Matrix], filling: float = 0.0) -> Matrix:
        padding = np.full((self._padding, parts[0].shape[1]), filling)
        return np.vstack([rows for part in parts for rows in (padding, part)])


def _error(choice: _Choice) -> float:
    return choice.error
