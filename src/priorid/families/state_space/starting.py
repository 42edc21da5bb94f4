"""Where the fit of a state-space model starts: a linear model, and units with no output weight."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from priorid import progress
from priorid.arrays import Mask, Matrix, Vector
from priorid.data import Data, Scaling
from priorid.errors import DivergenceError
from priorid.families.state_space import observer
from priorid.families.state_space.layout import Layout, Weights
from priorid.families.state_space.observer import S
from priorid.families.state_space.subspace import LinearSystem, subspace_systems
from priorid.pem.annealing import anneal
from priorid.pem.descent import iteration_limit
from priorid.pem.feasibility import Constraints
from priorid.pem.losses.base import Loss
from priorid.pem.optimiser import Problem, minimise
from priorid.validation.excerpts import excerpt

_ROWS = 10_000
_TRIAL_ITERATIONS, _LINEAR_ITERATIONS = 4, 15
_MOST_WEIGHTS_IN_TRIALS = 150
_WARM_UP = (15, 15)  # Iterations in each stage.
_MOST_GROWTH = 10.0  # Powers of e, over the length of a record.
_SLOWEST_RATE = 1e-6


def has_free_run(model: S, data: Data) -> bool:
    """Whether there are inputs, and the plant may be stable enough to run under them alone."""
    if not model.inputs:
        return False
    layout, sample = model.layout, excerpt(data, _ROWS)
    systems = subspace_systems(layout.aligned(sample), model.channels, layout.order, layout.direct)
    radius = min(np.abs(np.linalg.eigvals(system.a)).max() for system in systems)
    return bool(max(map(len, sample.experiments)) * (radius - 1) < _MOST_GROWTH)


def warmed_up(model: S, data: Data, max_iterations: int | None = None) -> S:
    """The start of a whole fit. Units that are to fit runs learn from one-step errors first.

    The noise model takes up the disturbances there, which units would else learn by heart.
    """
    if model.is_linear or model.gain is None:
        return started(model, data)
    model = started(model.for_horizon(1), data)
    stages = [min(steps, iteration_limit(max_iterations)) for steps in _WARM_UP]
    with suppress(DivergenceError), progress.listening(None):
        model = anneal(model, excerpt(data, _ROWS), (), 1, model.least_ridge, stages)[0]
    return model.for_horizon("simulation")


def started(model: S, data: Data) -> S:
    """``model`` with its first theta for ``data``. Only its layout, channels and seed matter."""
    aligned = model.layout.aligned(data)
    layout = replace(model.undelayed.layout, units=0, output_units=0)
    systems = subspace_systems(aligned, model.channels, layout.order, layout.direct)
    if model.gain is not None:
        systems = [system.stabilised() for system in systems]
    sample = excerpt(aligned, _ROWS)
    trials = [_from_system(model, layout, system) for system in systems]
    loss = trials[0].loss(sample, 1 if model.gain is None else "simulation")
    steps = _TRIAL_ITERATIONS * (layout.size <= _MOST_WEIGHTS_IN_TRIALS)
    linear = min((_descended(trial, loss, steps) for trial in trials), key=_error)[0]
    if not model.is_linear:
        linear = _descended(linear, loss, _LINEAR_ITERATIONS)[0]
    if model.gain is not None:
        linear = observer.with_rough_gain(linear, sample)
    return widened(
        _in_whitened_basis(linear, observer.run_observer(linear, sample)), model.layout, model.seed
    )


def grown(model: S, layout: Layout, seed: int, data: Data) -> S:
    """A fit to ``data`` with the further units of ``layout``."""
    if model.is_linear and layout != model.layout:
        core = model.undelayed
        model = _in_whitened_basis(
            core, observer.run_observer(core, excerpt(layout.aligned(data), _ROWS))
        )
    return widened(model, layout, seed)


def _error(descent: tuple[object, float]) -> float:
    return descent[1]


def _from_system(model: S, layout: Layout, system: LinearSystem) -> S:
    change = system.transition - np.eye(layout.order, system.transition.shape[1], k=1)
    rates = np.clip(np.linalg.norm(change, axis=1), _SLOWEST_RATE, 1.0)
    theta = np.concatenate([(change / rates[:, None]).ravel(), system.output.ravel()]) - layout.leak
    linear = replace(
        model,
        layout=layout,
        rates=rates,
        gain=system.gain,
        typical_states=system.states,
        noise=system.noise,
        theta=theta,
        report=None,
        calibration=None,
        uncertainty=None,
    )
    return linear.with_gain(system.gain, estimated=model.gain is None)


def _descended(model: S, loss: Loss, iterations: int) -> tuple[S, float]:
    with suppress(DivergenceError), progress.listening(None):
        problem, states = Problem(loss, [], Constraints([])), loss.initial_states(model)
        if not iterations:
            return model, loss.value(model, states)
        solution = minimise(problem, np.empty(0), model, states, iterations)
        return solution.model, solution.local.loss.total.value
    return model, np.inf


def _in_whitened_basis(model: S, found: observer.ObserverRun) -> S:
    """The same linear model, with uncorrelated states of unit variance, from slow to fast."""
    if not (np.isfinite(found.noise).all() and len(found.changes)):
        return model
    model, mean = observer.with_statistics(model, found), found.states.mean(axis=0)
    variances, axes = _principal_axes(found.states - mean)
    whitening = axes / np.sqrt(np.maximum(variances, 1e-12 * max(variances[-1], 1.0)))
    speeds, turn = _principal_axes(found.changes @ whitening)
    forward = (whitening @ turn).T
    rates = np.clip(np.sqrt(np.abs(speeds)), _SLOWEST_RATE, 1.0)

    weights, own = model.networks, slice(1, 1 + len(mean))
    transition = forward * model.rates / rates[:, None] @ weights.transition
    output = weights.output.copy()
    for matrix in (transition, output):
        matrix[:, 0] += matrix[:, own] @ mean
        matrix[:, own] = matrix[:, own] @ np.linalg.inv(forward)
    moved = replace(
        model,
        rates=rates,
        gain=forward @ model.innovation_gain,
        typical_states=(model.typical_states - mean) @ forward.T,
        theta=weights._replace(transition=transition, output=output).joined() - model.layout.leak,
    )
    return moved.with_gain(moved.innovation_gain, estimated=model.gain is None)


def _principal_axes(rows: Matrix) -> tuple[Vector, Matrix]:
    """Mean squares, rising, and their axes. Signs are fixed, so rounding cannot flip them."""
    squares, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return squares, axes * np.where(np.sum((rows @ axes) ** 3, axis=0) < 0, -1, 1)


def widened(model: S, layout: Layout, seed: int) -> S:
    """The same function with the further units of ``layout``, whose output weights are zero."""
    rng, weights = np.random.default_rng(seed), model.layout.split(model.weights)
    states = Scaling.of(model.typical_states)
    centre = np.pad(states.mean, (0, len(layout.nk)))
    spread = np.pad(states.std, (0, len(layout.nk)), constant_values=1.0)

    def grown(outer: Matrix, inner: Matrix, units: int, seen: Mask) -> tuple[Matrix, Matrix]:
        shape = len(inner) - 1, units - inner.shape[1]
        # Uneven weights make some units look at one signal, and others at several.
        directions = rng.normal(size=shape) * rng.exponential(size=shape)
        directions /= np.linalg.norm(directions, axis=0) * spread[seen, None]
        added = np.vstack([rng.uniform(-1, 1, shape[1]) - centre[seen] @ directions, directions])
        return np.pad(outer, [(0, 0), (0, shape[1])]), np.hstack([inner, added])

    theta = Weights(
        *grown(*weights[:2], layout.units, np.ones_like(layout.seen)),
        *grown(*weights[2:], layout.output_units, layout.seen),
    ).joined()
    wider = replace(model, layout=layout, gain=model.innovation_gain, theta=theta, report=None)
    return wider.with_gain(wider.innovation_gain, estimated=model.gain is None)
