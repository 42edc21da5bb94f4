"""The most probable hidden state, given a short window of measurements and a prior.

    min_z  |(y - yhat(mean + spread z)) / noise|^2 + |z|^2

Without the second term, a state that the window hardly shows would take any value that the
noise suggests, and spoil the run that follows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Matrix, Tensor, Vector
from priorid.compiled import OK, Frame, Handle, call_step, kernel, raise_on_failure, unpack
from priorid.compiled.status import RAISED

LEAST_NOISE = 1e-7
"""As a share of an output's standard deviation."""

_DESCENTS, _ITERATIONS = 3, 20
_DIFFERENCE = 1e-6
_SHARES = 0.25 ** np.arange(6)


class StatePrior(NamedTuple):
    """The state is ``mean + spread @ z``, for a standard normal z. ``guesses`` are rows of z."""

    mean: Vector
    spread: Matrix
    guesses: Matrix


class _Runs(NamedTuple):
    step: Handle
    drive: Matrix
    states: Matrix
    y: Tensor
    path: Matrix
    no_jacobian: Matrix


def run_from(step: Frame, states: Matrix, drive: Matrix, outputs: int) -> tuple[Tensor, Matrix]:
    """Run from each state: the outputs, (runs, rows, outputs), and the last states.

    A run that fails is NaN from there on.
    """
    runs = _run(step, states, drive, outputs, recorded=0)
    return runs.y, runs.states


def trace(step: Frame, state: Vector, drive: Matrix, outputs: int) -> tuple[Matrix, Matrix]:
    """One run: its outputs, and its state before each row."""
    runs = _run(step, state[None], drive, outputs, recorded=len(drive))
    return runs.y[0], runs.path


def _run(step: Frame, states: Matrix, drive: Matrix, outputs: int, recorded: int) -> _Runs:
    y = np.full((len(states), len(drive), outputs), np.nan)
    path = np.full((recorded, states.shape[1]), np.nan)
    frame = Frame(_Runs(step, drive, np.array(states), y, path, np.empty((0, 0))))
    raise_on_failure(_run_all(frame.address))
    return frame.fields


@kernel
def _run_all(frame: int) -> int:
    runs = unpack(frame, _Runs)
    for run in range(runs.states.shape[0]):
        state = runs.states[run]
        for t in range(runs.drive.shape[0]):
            if runs.path.size:
                for i in range(state.size):
                    runs.path[t, i] = state[i]
            status = call_step(runs.step, state, runs.drive[t], runs.y[run, t], runs.no_jacobian)
            if status == RAISED:
                return status
            if status != OK:
                state.fill(np.nan)
                break
    return OK


class Window(NamedTuple):
    """A step, the rows that drive it, and the outputs measured there with their errors' size."""

    step: Frame
    drive: Matrix
    y: Matrix
    noise: Vector
    prior: StatePrior

    def estimate(self) -> tuple[Vector, Vector]:
        """The state before the first row, and after the last. The best guesses are refined."""
        guesses = self.prior.guesses
        if len(guesses) > _DESCENTS:
            order = np.argsort(_costs(self._residuals(guesses)), kind="stable")
            guesses = guesses[order[:_DESCENTS]]
        found, costs = self._descend(guesses)
        first = self._states(found)[np.argmin(costs)]
        return first, run_from(self.step, first[None], self.drive, self.y.shape[1])[1][0]

    def _states(self, z: Matrix) -> Matrix:
        return self.prior.mean + z @ self.prior.spread.T

    def _residuals(self, z: NDArray[Any]) -> NDArray[Any]:
        """For a z on the last axis, and any number of them on the others."""
        states = self._states(z.reshape(math.prod(z.shape[:-1]), z.shape[-1]))
        y = run_from(self.step, states, self.drive, self.y.shape[1])[0]
        with np.errstate(over="ignore", invalid="ignore"):
            errors = ((y - self.y) / self.noise).reshape(*z.shape[:-1], self.y.size)
        if (is_missing := np.isnan(self.y).ravel()).any():
            errors = errors[..., ~is_missing]
        return np.concatenate([errors, z], axis=-1)

    def _descend(self, guesses: Matrix) -> tuple[Matrix, Vector]:
        """Gauss-Newton with a line search, from all guesses at once: the ends, and their costs."""
        z, (count, size) = guesses.copy(), guesses.shape
        probes = _DIFFERENCE * np.eye(size + 1, size, k=-1)
        costs, active = np.empty(count), np.arange(count)
        for _ in range(_ITERATIONS):
            residuals = self._residuals(z[active, None] + probes)
            probed = _costs(residuals)
            costs[active], is_finite = probed[:, 0], np.isfinite(probed).all(axis=1)
            if not (active := active[is_finite]).size:
                break
            steps = [
                np.linalg.lstsq((own[1:] - own[0]).T / _DIFFERENCE, own[0])[0]
                for own in residuals[is_finite]
            ]
            trials = z[active, None] - _SHARES[:, None] * np.array(steps)[:, None]
            reached, before = _costs(self._residuals(trials)), costs[active]
            least = reached.min(axis=1)
            better = np.flatnonzero(least < before)
            z[active[better]] = trials[better, reached.argmin(axis=1)[better]]
            costs[active[better]] = least[better]
            if not (active := active[least <= before * (1 - 1e-4)]).size:
                break
        return z, costs


def _costs(residuals: NDArray[Any]) -> NDArray[Any]:
    costs = np.einsum("...j,...j->...", residuals, residuals)
    return np.where(np.isnan(costs), np.inf, costs)
