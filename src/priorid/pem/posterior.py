"""The parameters that a model's training data cannot tell from its own.

The starting point is the Gaussian of the asymptotic theory, with the sandwich covariance. Two
things need more. A direction that the data does not identify gets a vague prior: under inputs that
move independently, the model may respond about as strongly as it does now. One that changes no
response at all, such as the basis of a state-space model, is left out. And a draw is corrected for
the curvature of the model, until its errors are those that the linearisation predicts.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.data import Data
from priorid.errors import PrioridError
from priorid.pem import descent
from priorid.pem.disturbance.estimator import Estimator, model_of, robust_scale
from priorid.pem.disturbance.findings import NOTHING_FOUND
from priorid.pem.estimable import Estimable
from priorid.pem.losses.base import Expansion
from priorid.pem.optimiser import Problem
from priorid.pem.qp import Rows, row_space
from priorid.pem.quadratic import Metric
from priorid.pem.sandwich import gradient_covariance
from priorid.pem.uncertainty import Uncertainty
from priorid.validation.excerpts import excerpt

_MOST_VALUES = 20_000_000  # Of the Jacobian.
# The runs that correct samples may take so many rows times parameters, with an allowance for setup.
_SAMPLING_WORK, _SETUP_ROWS, _FEWEST_SAMPLES = 1e8, 4_000, 6
_PROBE_ROWS, _PROBE_HOLDS = 4_000, (1, 4, 16, 64)
_VAGUE = 3.0  # The prior's deviation, in responses of the model itself.
_NO_EFFECT = 1e-9
_TEST_DRAWS, _CORRECTIONS, _SHRINKAGES = 8, 3, 12
# Mismatches with the linearised errors, as shares of a typical draw's change of the errors.
_LINEAR, _CLOSE, _PER_SHRUNK_DIRECTION = 0.02, 0.3, 5.0
_SAFE_DEVIATIONS = 4.5
_CHOSEN = 1.2  # The theory takes the disturbance model as known. This was set on simulated logs.
_SEARCHED = 3.0  # The best of many fits to noise lies about this many deviations from zero.


def uncertainty(plant: Estimable, data: Data, samples: int) -> Uncertainty:
    """For a ``plant`` that was fitted to ``data``, with at most so many corrected ``samples``."""
    size = plant.theta.size
    with (
        suppress(PrioridError, np.linalg.LinAlgError),
        progress.listening(None),
        np.errstate(all="ignore"),
    ):
        part = excerpt(data, _MOST_VALUES // (len(plant.outputs) * (size + 32)), 16)
        posterior = _Posterior(plant, part, len(part) / len(data))
        most_runs = _SAMPLING_WORK / (size * (len(part) * len(plant.outputs) + _SETUP_ROWS))
        moves = posterior.samples(samples, most_runs)
        return Uncertainty(posterior.factor[:size].copy(), moves[:, :size].copy())
    return Uncertainty(np.eye(size), np.empty((0, size)))  # Nothing is known but theta's scale.


def _posed(plant: Estimable, data: Data, *, probing: bool = False) -> tuple[Problem, Any]:
    """The problem that ``plant`` solves, and the model in it."""
    report = plant.report
    assert report is not None
    priors, weights = ((), None) if probing else (report.live_priors(), report.weights)
    if (method := report.method) is None:
        return descent.posed(plant, data, priors, report.horizon, weights)[0], plant
    estimator, model = Estimator(data, priors, weights), model_of(plant, report.horizon)
    start, loss_scale = "free" if probing else method.start, None
    if method.loss == "robust" and not probing:
        loss = estimator.loss(model, start)
        loss_scale = robust_scale(np.concatenate(loss.residuals(model, loss.initial_states(model))))
    return estimator.posed(model, start, loss_scale)[0], model


class _Posterior:
    """``data`` is this ``share`` of the training data."""

    def __init__(self, plant: Estimable, data: Data, share: float) -> None:
        self._problem, self._model = problem, model = _posed(plant, data)
        self._runs = 0
        self._states = problem.loss.initial_states(model)
        self._local = local = problem.loss.expand(model, self._states)
        self._rows = problem.constraints.rows(model) or Rows.joined([], model.theta.size)
        rows, variance = problem.loss.rows, local.total.value / len(plant.outputs) + 1e-30

        probe = _probe(plant, data, model.theta.size)
        prior = probe * variance / (rows * _VAGUE**2)
        for term in problem.penalties:
            prior = prior + (term.weight or 0.0) * term.quadratic(model).hessian
        basis = _effective_directions([local.total.hessian, probe], self._rows)
        inverse = Metric(basis.T @ (local.total.hessian + prior) @ basis).basis
        self._inverse = basis @ inverse @ inverse.T @ basis.T
        spare = max(1 - plant.criteria.d1 / len(plant.outputs) / plant.criteria.rows, 1 / rows)
        noise = (gradient_covariance(local, rows) + variance / rows * prior) / spare
        variances, axes = np.linalg.eigh(self._inverse @ noise @ self._inverse * share)
        kept = variances > 1e-15 * variances[-1]
        self._deviations, self._axes = np.sqrt(variances[kept]), axes[:, kept]
        if any(finding.startswith(NOTHING_FOUND) for finding in plant.findings):
            self._deviations *= _SEARCHED
        elif plant.disturbance and plant.report and plant.report.method:
            self._deviations *= _CHOSEN if "noise" in plant.report.method.chosen else 1.0
        self.factor: Matrix = self._axes * self._deviations
        self._usual = float(np.vdot(self.factor, local.total.hessian @ self.factor)) + 1e-24
        self._metric = Metric(local.total.hessian + prior + 1e-9 * variance * np.eye(len(prior)))

    def samples(self, count: int, most_runs: float) -> Matrix:
        """Corrected moves of theta, or none if the Gaussian needs no correction."""
        rng, rows = np.random.default_rng(0), self._rows
        z = rng.normal(size=(-(-count // 2), self.factor.shape[1]))
        z = np.hstack([z, -z]).reshape(2 * len(z), -1)
        reach = _SAFE_DEVIATIONS * np.linalg.norm(rows.jacobian @ self.factor, axis=1)
        is_free = (rows.equal | (rows.values + reach < 1e-9)).all()
        tests = (self._corrected(self.factor @ each, 0) for each in z[:_TEST_DRAWS])
        if is_free and all(mismatch < _LINEAR * self._usual for mismatch, _ in tests):
            tried = z[:_TEST_DRAWS] @ self.factor.T
            held = self._problem.constraints.hold_at
            if all(held(self._model.with_theta(self._model.theta + move)) for move in tried):
                return np.empty((0, len(self.factor)))
        cap, moves = self._deviations.max(initial=0.0), list[Vector]()
        for each in z:
            if self._runs > most_runs and len(moves) >= _FEWEST_SAMPLES:
                break
            # The least certain directions in theta are the first to break the linearisation.
            cap, move = min(3 * cap, self._deviations.max(initial=0.0)), np.zeros(len(self.factor))
            for _ in range(_SHRINKAGES):
                mismatch, corrected = self._corrected(
                    self._axes @ (np.minimum(self._deviations, cap) * each), _CORRECTIONS
                )
                # Shrinking a direction narrows the intervals, so each allows a larger mismatch.
                if (
                    mismatch
                    < (_CLOSE + _PER_SHRUNK_DIRECTION * np.mean(self._deviations > cap))
                    * self._usual
                ):
                    move = corrected
                    break
                cap /= 3
            moves.append(move)
        return np.array(moves)

    def _corrected(self, move: Vector, corrections: int) -> tuple[float, Vector]:
        """The mean squared mismatch of a feasible move with the errors that ``move`` predicts."""
        local, model, problem = self._local, self._model, self._problem
        best, aim, states = (np.inf, move), None, self._states
        for _ in range(corrections + 1):
            trial, self._runs = model.with_theta(model.theta + move), self._runs + 1
            if not (point := problem.constraints.restore(trial, self._metric, 12)):
                break
            move = point.model.theta - model.theta
            if not local.jacobian:
                return 0.0, move
            aim = _linearised_errors(local, move) if aim is None else aim
            own = states + local.states.response @ move if local.states else states
            mismatch, residuals = self._mismatch(point.model, own, aim)
            if local.states and mismatch > _CLOSE * self._usual:
                # States that the data hardly tells apart do not follow theta in a straight line.
                own, self._runs = problem.loss.initial_states(point.model), self._runs + 4
                states = own - local.states.response @ move
                mismatch, residuals = self._mismatch(point.model, own, aim)
            if not mismatch < best[0]:
                break
            best = mismatch, move
            if mismatch < _LINEAR * self._usual or not (found := local.regressed(residuals - aim)):
                break
            move, states = move - self._inverse @ found[0], states + found[1]
        return best

    def _mismatch(self, model: Any, states: Matrix, aim: Matrix) -> tuple[float, Matrix]:
        residuals = self._problem.loss.errors(model, states).residuals
        if residuals is None or residuals.shape != aim.shape or not self._local.jacobian:
            return np.inf, aim
        return float(self._local.jacobian.weights @ np.sum((residuals - aim) ** 2, 1)), residuals


def _linearised_errors(local: Expansion, move: Vector) -> Matrix:
    """The errors after ``move``, to first order: (outputs, steps)."""
    assert local.jacobian is not None
    rows, size = local.jacobian.rows, local.size
    errors = rows[..., :size] @ move + rows[..., size]
    if states := local.states:
        lengths = np.diff(states.firsts, append=rows.shape[1])
        shifts = np.repeat(states.response @ move, lengths, axis=0)
        errors += np.einsum("jti,ti->jt", rows[..., size + 1 :], shifts)
    return errors


def _probe(plant: Estimable, data: Data, size: int) -> Matrix:
    """The Hessian of V_N under inputs that move independently, over V_N there."""
    rng, u, parts = np.random.default_rng(0), plant.channels.u, []
    pieces = excerpt(data, _PROBE_ROWS).experiments
    for part in pieces:
        steps = (
            np.repeat(rng.uniform(-1, 1, (len(part) // n + 1, u.mean.size)), n, 0)
            for n in _PROBE_HOLDS
        )
        parts.append(u.mean + u.std * sum(each[: len(part)] for each in steps) / 2)
    probe = Data(
        parts, [part.y for part in pieces], data.dt, inputs=data.inputs, outputs=data.outputs
    )
    hessian = np.zeros((size, size))
    with suppress(PrioridError):
        problem, model = _posed(plant, probe, probing=True)
        total = problem.loss.expand(model, problem.loss.initial_states(model)).total
        hessian = total.hessian / (total.value / len(plant.outputs) + 1e-12)
    return hessian


def _effective_directions(hessians: list[Matrix], rows: Rows) -> Matrix:
    """Orthonormal columns that change some response, and no equality constraint."""
    hessian: Any = sum(each / (np.trace(each) or 1.0) for each in hessians)
    pinned = row_space(rows.jacobian[rows.equal])
    free = np.eye(len(hessian)) - pinned.T @ pinned
    curvatures, directions = np.linalg.eigh(free @ hessian @ free)
    return directions[:, curvatures > _NO_EFFECT * curvatures[-1]]
