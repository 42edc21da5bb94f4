"""The noise model of a fitted state-space model: its gain, innovations and typical states."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.errors import DivergenceError
from priorid.families.state_space.base import StateSpaceBase
from priorid.pem.feasibility import Constraints
from priorid.pem.hidden.estimation import LEAST_NOISE, trace
from priorid.pem.kalman import steady_gain
from priorid.pem.optimiser import Problem, minimise
from priorid.validation.excerpts import excerpt
from priorid.validation.splits import runnable_stretches

S = TypeVar("S", bound=StateSpaceBase)

_ROWS, _TYPICAL_STATES, _ITERATIONS = 10_000, 64, 6
_PROCESS_NOISES = (1e-1, 1e2, 1e6)  # Variances, beside measurement errors of one.


class ObserverRun(NamedTuple):
    """An observer's pass over data: its states, their changes, and the RMS of its scaled errors."""

    states: Matrix
    changes: Matrix
    noise: Vector


def observed(model: S, data: Data) -> S:
    """``model`` with the noise model that ``data`` shows. Its free run stays as it is.

    A gain that was not estimated along with the weights is fitted to one-step errors now.
    """
    core, data = model.undelayed, excerpt(model.layout.aligned(data), _ROWS)
    if model.gain is not None:
        core = _with_fitted_gain(with_rough_gain(core, data), data)
    if np.isnan(data.stacked()[1]).any() and not _has_stable_observer(core):
        uncorrected = core.with_gain(
            np.zeros_like(core.innovation_gain), estimated=core.gain is None
        )
        core = with_rough_gain(uncorrected, data)
    return replace(with_statistics(core, run_observer(core, data)), layout=model.layout)


def run_observer(model: StateSpaceBase, data: Data) -> ObserverRun:
    """Run the observer of an undelayed model."""
    return _run_observer(model, *_first_states(model, data))


def with_statistics(model: S, found: ObserverRun) -> S:
    """``model`` with the typical states and the noise of a pass that did not diverge."""
    if not np.isfinite(found.noise).all():
        return model
    rows = np.linspace(0, len(found.states) - 1, _TYPICAL_STATES).astype(int)
    noise = np.maximum(found.noise, LEAST_NOISE)
    return replace(model, typical_states=found.states[rows], noise=noise)


def with_rough_gain(model: S, data: Data) -> S:
    """The best of its own gain, none, and a few Kalman gains for the mean linearisation."""
    order, outputs = model.innovation_gain.shape
    a, c = _mean_linearisation(model)
    gains = [np.zeros((order, outputs)), model.innovation_gain]
    for variance in _PROCESS_NOISES:
        with suppress(np.linalg.LinAlgError, ValueError), np.errstate(all="ignore"):
            gains.append(steady_gain(a, c, variance * np.diag(model.rates**2)))
    models = [model.with_gain(gain, estimated=model.gain is None) for gain in gains]
    runs = _first_states(model, data)
    return min(models, key=lambda trial: np.linalg.norm(_run_observer(trial, *runs).noise))


def _mean_linearisation(model: StateSpaceBase) -> tuple[Matrix, Matrix]:
    """A, and C for outputs in standard deviations, averaged over some typical states."""
    order = model.layout.order
    points = model.typical_states[:: 1 + len(model.typical_states) // (1 if model.is_linear else 6)]
    slopes = np.mean([model.step_with_jacobian(x, model.channels.u.mean)[2] for x in points], 0)
    return slopes[:order, :order], slopes[order:, :order] / model.channels.y.std[:, None]


def _has_stable_observer(model: StateSpaceBase) -> bool:
    """Whether A - K C is stable. A gain that was fitted to rare measurements can be too large."""
    a, c = _mean_linearisation(model)
    return bool(np.abs(np.linalg.eigvals(a - model.innovation_gain @ c)).max() < 1)


def _with_fitted_gain(model: S, data: Data) -> S:
    trial = model.with_weights_held()
    loss = trial.loss(data, 1)
    with suppress(DivergenceError), progress.listening(None):
        problem, states = Problem(loss, [], Constraints([])), loss.initial_states(trial)
        trial = minimise(problem, np.empty(0), trial, states, _ITERATIONS).model
    return model.with_gain(trial.innovation_gain)


def _first_states(model: StateSpaceBase, data: Data) -> tuple[list[Data], Matrix]:
    stretches = runnable_stretches(data, 0)
    firsts = np.cumsum([0, *map(len, stretches[:-1])])
    return stretches, model.starting_states(*Data.concat(stretches).stacked(), firsts, firsts)


def _run_observer(model: StateSpaceBase, stretches: list[Data], firsts: Matrix) -> ObserverRun:
    step, paths, errors = model.corrected_step(), [], []
    with np.errstate(over="ignore", invalid="ignore"):
        for stretch, first in zip(stretches, firsts, strict=True):
            y, path = trace(step, first, np.hstack([stretch.u, stretch.y]), len(model.outputs))
            errors.append(np.where(np.isnan(stretch.y), 0.0, y - stretch.y))
            paths.append(path)
        counts = sum(np.sum(~np.isnan(stretch.y), axis=0) for stretch in stretches)
        squares = np.square(np.concatenate(errors) / model.channels.y.std).sum(axis=0)
        noise = np.sqrt(squares / np.maximum(counts, 1))
        changes = np.concatenate([np.diff(path, axis=0) for path in paths])
    return ObserverRun(np.concatenate(paths), changes, np.where(noise < 1e3, noise, np.inf))
