"""Penalty weights that the user left open, chosen together by FPECR."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from priorid.arrays import Mask, Matrix, Vector
from priorid.pem.criteria import Influence, pooled
from priorid.pem.optimiser import Local, Problem, Solution, minimise
from priorid.pem.parametrised import P, Parametrised
from priorid.pem.qp import constrained_step
from priorid.pem.quadratic import Metric

# Weights are searched in decades about the one at which a penalty curves as much as V_N does.
_LOWEST, _HIGHEST = -14.0, 6.0
_FINEST = 0.02
_SWEEPS = 3
# A Gauss-Newton model of a nonlinear cost is trusted for this many decades, then rebuilt.
_TRUSTED_DECADES, _ROUNDS, _SETTLED_DECADES = 1.0, 5, 0.2
_EXPLORING_ITERATIONS = 30
_LIGHT_START = 0.01


def first_weights(problem: Problem, model: Parametrised, states: Matrix) -> Vector:
    """The weights that were given, and a guess for the others.

    A weight with a floor starts far below it. The floor rests on the noise level, and a heavy
    start would smooth detail away and take it for noise.
    """
    weights = np.array([term.weight for term in problem.penalties], dtype=float)
    if np.isnan(weights).any():
        unit = _unit_weight(problem, problem.loss.value(model, states) / len(model.outputs))
        guesses = [_LIGHT_START if term.least_weight else 1.0 for term in problem.penalties]
        weights = np.where(np.isnan(weights), unit * np.array(guesses), weights)
    return weights


def _unit_weight(problem: Problem, error: float) -> float:
    """The error over N: the weight at which a penalty is a Gaussian prior of unit variance."""
    return float(np.clip(error, 1e-12, 1.0)) / problem.loss.rows


def minimise_with_open_weights(
    problem: Problem, model: P, states: Matrix, max_iterations: int, guess: Vector | None
) -> Solution[P]:
    """Fit, choose the open weights on the fit's quadratic model, and repeat while FPECR falls."""
    weights, rows = first_weights(problem, model, states), problem.loss.rows
    is_open = np.array([term.weight is None for term in problem.penalties], dtype=bool)
    if guess is not None:
        weights = np.where(is_open, guess, weights)
    if not is_open.any():
        return minimise(problem, weights, model, states, max_iterations)

    exact = problem.is_quadratic and all(term.is_linear for term in problem.constraints.terms)
    reach = np.inf if problem.loss.is_quadratic else _TRUSTED_DECADES
    steps = min(max_iterations, _EXPLORING_ITERATIONS)
    least = is_open * np.array([term.least_weight for term in problem.penalties])
    best = minimise(problem, weights, model, states, steps)
    iterations, lowest = best.iterations, np.inf
    for _ in range(1 if exact else _ROUNDS):
        lowest = min(lowest, score := _achieved(best, rows))
        floors = least * _unit_weight(problem, lowest)
        weights = np.maximum(_best_weights(best.local, rows, best.weights, is_open, reach), floors)
        moved = np.abs(np.log10(weights[is_open] / best.weights[is_open])).max()
        if moved < _SETTLED_DECADES and not exact:
            break
        trial = minimise(problem, weights, best.model, best.states, steps)
        iterations += trial.iterations
        if exact or (best.weights < floors).any() or _achieved(trial, rows) < score:
            best = trial
        else:
            reach = min(reach, moved) / 2
    if not best.converged:
        best = minimise(problem, best.weights, best.model, best.states, max_iterations)
        iterations += best.iterations
    return replace(best, iterations=iterations)


def _achieved(solution: Solution[P], rows: int) -> float:
    return _fpecr(solution.local, rows, solution.weights, moving=False)


def _fpecr(local: Local, rows: int, weights: Vector, *, moving: bool = True) -> float:
    """FPECR under ``weights``: after the step that they call for, or with theta where it is."""
    cost = local.cost(weights)
    metric = Metric(cost.hessian)
    if (step := constrained_step(metric, cost.gradient, local.rows)) is None:
        return np.inf
    influence = Influence(local.loss, rows, metric, local.rows.jacobian[step.active])
    return pooled(influence.final_errors(local.loss.errors(moving * step.move)))


def _best_weights(local: Local, rows: int, weights: Vector, is_open: Mask, reach: float) -> Vector:
    """Search each open weight in turn, within ``reach`` decades, until none of them moves."""
    curvature = np.trace(local.loss.total.hessian) or 1.0
    start, weights = np.log10(weights, where=is_open, out=np.zeros(len(weights))), weights.copy()

    def score(index: int, decade: float) -> float:
        trial = weights.copy()
        trial[index] = 10.0**decade
        return _fpecr(local, rows, trial)

    for _ in range(_SWEEPS if is_open.sum() > 1 else 1):
        before = weights.copy()
        for index in map(int, np.flatnonzero(is_open)):
            balance = np.log10(curvature / (np.trace(local.penalties[index].hessian) or 1.0))
            ends = np.array([_LOWEST, _HIGHEST]) + balance
            low, high = np.clip(ends, start[index] - reach, start[index] + reach)
            weights[index] = 10.0 ** _line_minimum(partial(score, index), low, high)
        if np.allclose(weights, before, rtol=0.1, atol=0.0):
            break
    return weights


def _line_minimum(score: Callable[[float], float], low: float, high: float) -> float:
    """The best of a grid of whole decades, refined by halving. FPECR can jump, and dip twice."""
    grid, spacing = np.linspace(high, low, max(int(np.ceil(high - low)), 2) + 1, retstep=True)
    value, best = min(((score(point), point) for point in grid), key=lambda pair: pair[0])
    while abs(spacing := spacing / 2) > _FINEST:
        for point in (best - spacing, best + spacing):
            if low <= point <= high and (reached := score(point)) < value:
                value, best = reached, point
    return float(best)
