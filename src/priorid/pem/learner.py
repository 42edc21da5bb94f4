"""A parametric model that follows its plant: the recursive prediction-error method.

Each sample adds its Gauss-Newton term to a quadratic cost, whose past fades by the forgetting
factor. That cost and the penalties are minimised under the constraints, by the quadratic program
of a fit. The parameters move in the coordinates z of theta = theta_0 + F z, where F F' is the fit's
covariance, so the training data is the first term, and directions that change nothing are left out.

Two things keep it from winding up. It neither learns nor forgets while the inputs rest, and what it
forgets is topped up to a share of what the training data told (Kulhavý and Zarrop, 1993).
"""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Generic

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix, Vector
from priorid.checks import nonnegative
from priorid.data import Data
from priorid.errors import DataError, DivergenceError, PrioridError, SettingError
from priorid.model.machine import stepped
from priorid.model.remembered import TimeScales, fitted_errors, stand_in
from priorid.model.stepper import as_sample, fill_sample
from priorid.pem.descent import bound
from priorid.pem.disturbance.estimator import model_of
from priorid.pem.estimable import M
from priorid.pem.parameters import Parameters
from priorid.pem.priors.base import Prior, as_priors
from priorid.pem.priors.ridge import Ridge
from priorid.pem.priors.stable import Stable
from priorid.pem.qp import constrained_step, row_space
from priorid.pem.quadratic import Metric
from priorid.pem.report import FitReport
from priorid.pem.uncertainty import Uncertainty
from priorid.storage import Deferred

_EVERY = 10  # Samples between changes of theta. A change costs as much as dozens of samples.
_AT_REST = 0.25  # Standard deviations from where an input came to rest.
_KEPT = 0.1  # Of the first information, which is never forgotten.
_FREEDOM, _SCALE_SAMPLES = 4.0, 20  # Of the robust loss's Student's t, and of its running scale.
_FROZEN = 5  # Exact repeats.
_NEWTON_STEPS, _HALVINGS, _SAMPLES = 8, 5, 60
_STAND_IN_ROWS = 1_000


class Learner(Generic[M]):
    """Takes samples one at a time or in blocks, and predicts between them.

    Get one from :meth:`ParametricModel.learner`, and use it from one thread.
    """

    def __init__(self, model: M, forgetting: float, priors: Sequence[Prior] | None) -> None:
        if not 0.5 <= nonnegative("forgetting", forgetting) <= 1:
            raise SettingError(f"forgetting is {forgetting!r}; expected 0.5 to 1, such as 0.995.")
        self._model, self._forgetting, self._report = model, float(forgetting), model._fitted()
        self._plant = plant = replace(model.bare(), continuations=())
        self._settling = TimeScales.of(model).settling if model.inputs else 1
        self._bind(priors)
        self._is_robust = bool(self._report.method and self._report.method.loss == "robust")
        std = model.channels.y.std
        self._noise: Vector = np.maximum(np.asarray(fitted_errors(model)), 1e-15 * std)
        self._scale = np.ones(len(std))
        self._penalty_weight = self._report.criteria.rows / np.mean((self._noise / std) ** 2)

        # A curved equality leads out of the directions that it left free at first.
        factor, rows = model._uncertainty().factor, self._constraints.rows(plant)
        pinned = row_space(rows.jacobian[rows.equal]).T if rows else factor[:, :0]
        usual = np.median(np.linalg.norm(factor, axis=0)) if factor.size else 1.0
        self._factor: Matrix = np.hstack([factor, usual * pinned])
        size = self._factor.shape[1]
        self._first = 1 / max((1 - self._forgetting) * self._report.criteria.rows, 1.0)
        # The training data's own gradient balanced the penalties.
        self._gradient = -self._penalties(plant)[0]
        self._hessian: Any = self._first * np.eye(size)
        self._rest, self._rested = np.full(len(model.inputs), np.nan), self._settling
        self._repeats, self._reading = np.zeros(len(std)), np.full(len(std), np.nan)
        self._rows: list[Matrix] = []
        self._use(plant)
        self.restart()

    @property
    def is_learning(self) -> bool:
        """False while the inputs rest: none has moved within a settling time."""
        return self._state is not None and (self._rested < self._settling or not self._rest.size)

    @property
    def parameters(self) -> Parameters:
        """The parameters now, by name. They change every ten samples."""
        return self._plant.parameters

    def add(self, u: ArrayLike, y: ArrayLike) -> None:
        """Take the next sample, or a block of them, (N, channels). NaN marks a missing value."""
        model = self._model
        if isinstance(y, dict) or np.size(y) == len(model.outputs):
            us, ys = np.empty((1, len(model.inputs))), np.empty((1, len(model.outputs)))
            fill_sample(us[0], "u", u, model.inputs)
            fill_sample(ys[0], "y", y, model.outputs)
            if np.isinf(us).any() or np.isinf(ys).any():
                raise DataError("The sample is infinite. Mark a missing value with NaN.")
        else:
            us, ys = model.channels.match(Data(u if model.inputs else None, y)).stacked()
        for sample in zip(us, ys, strict=True):
            self._take(*sample)

    def restart(self) -> None:
        """Begin a new experiment: the next sample does not follow the last."""
        self._absorb()
        size, hessian = self._factor.shape[1], self._hessian
        shares = np.linalg.solve(hessian[size:, size:], hessian[size:, :size]).T
        self._hessian = hessian[:size, :size] - shares @ hessian[size:, :size]
        self._gradient = self._gradient[:size] - shares @ self._gradient[size:]
        self._state: Vector | None = None
        self._inputs: deque[Vector] = deque(maxlen=3 * self._model.default_init + self._settling)
        self._outputs: deque[Vector] = deque(maxlen=max(self._model.default_init, 1))

    def predict(self, u: ArrayLike = ()) -> Vector:
        """The y(t) to expect from the next input u(t), after the samples so far."""
        if self._state is None:
            raise DataError(
                f"Too little history: a prediction needs the last {self._outputs.maxlen} samples, "
                "with no input missing. Add them first."
            )
        drive = self._drive(as_sample("u", u, self._model.inputs), np.nan * self._noise)
        return stepped(self._step, self._state, drive, len(self._noise), None)[0]

    def snapshot(self) -> M:
        """An immutable model with the parameters now, and draws from what is known of them now.

        Its intervals and criteria are still those of the first fit.
        """
        plant, size = self._plant, self._factor.shape[1]
        basis = Metric(self._with_penalties(plant)[1]).basis[:size]
        root = np.linalg.cholesky(basis @ basis.T).astype(float)
        if (rows := self._constraints.rows(plant)) and rows.equal.any():
            pinned = row_space(rows.jacobian[rows.equal] @ self._factor @ root)
            root = root - root @ pinned.T @ pinned
        factor = self._factor @ root
        errors = np.linalg.norm(plant.parameter_map().matrix @ factor, axis=1)
        model = replace(
            plant,
            report=self._report.with_standard_errors(errors),
            calibration=self._model.calibration,
            uncertainty=Deferred(partial(self._uncertainty, plant, factor)),
        )
        for prior in self._priors:
            model = prior.continued(model, self._data)
        return model

    def _bind(self, priors: Sequence[Prior] | None) -> None:
        self._priors = _those_of(self._report) if priors is None else as_priors(priors)
        self._data = stand_in(self._model, _STAND_IN_ROWS, self._settling)
        terms, self._constraints, _ = bound(self._plant, self._data, self._priors, None)
        chosen = {prior.description: prior.weight for prior in self._report.priors}
        self._terms = [
            (chosen.get(term.label) if term.weight is None else term.weight, term) for term in terms
        ]
        for weight, term in self._terms:
            if weight is None:
                raise SettingError(f"{term.label} was no part of the fit, so give it a weight.")
        if not self._constraints.hold_at(self._plant):
            metric = Metric(np.eye(self._plant.theta.size))
            self._plant = self._constraints.enter(self._plant, metric).model

    def _form_of(self, plant: Any) -> Any:
        """The predictor whose errors the fit minimised."""
        has_own = self._report.horizon == 1 and plant.has_hidden_state and not plant.disturbance
        return plant if has_own else model_of(plant, self._report.horizon)

    def _use(self, plant: M) -> None:
        self._plant, self._core = plant, self._form_of(plant).undelayed
        self._step, self._taps = self._core.corrected_step(), plant.taps().tolist()

    def _drive(self, u: Vector, y: Vector) -> Vector:
        past = self._inputs
        taps = [past[-min(delay, len(past))][i] if delay else u[i] for i, delay in self._taps]
        return np.concatenate([taps, y])

    def _take(self, u: Vector, y: Vector) -> None:
        if np.isnan(u).any():
            self.restart()
            return
        if self._is_robust:  # It takes a frozen reading for missing, as its fit did.
            self._repeats, self._reading = (self._repeats + 1) * (y == self._reading), y
            y = np.where(self._repeats >= _FROZEN, np.nan, y)
        self._rest = np.where(np.isnan(self._rest), u, self._rest)
        self._rested += 1
        if (np.abs(u - self._rest) > _AT_REST * self._model.channels.u.std).any():
            self._rest, self._rested = u, 0
        if self._state is not None:
            try:
                self._advance(self._state, u, y)
            except DivergenceError:
                self.restart()
        self._inputs.append(u)
        self._outputs.append(y)
        if self._state is None and len(self._outputs) == self._outputs.maxlen:
            with suppress(DataError, DivergenceError):  # A later sample may complete the history.
                self._begin()

    def _begin(self) -> None:
        """Start the predictor. The error of its hidden state is estimated along with theta."""
        from scipy.linalg import block_diag

        model, form, core = self._model, self._form_of(self._plant), self._core
        u, y = np.array(self._inputs)[-len(self._outputs) :], np.array(self._outputs)
        if np.isnan(y).all():
            return
        state = form.initial_state(Data(u, y, inputs=model.inputs, outputs=model.outputs))
        self._state = state if core.state_size == form.state_size else state[form.hidden_states]
        starts = np.diag(core.state_scale)[:, core.hidden_states]
        self._slopes: Matrix = np.hstack([np.zeros((len(starts), len(self._gradient))), starts])
        self._hessian = block_diag(self._hessian, np.eye(starts.shape[1]))
        self._gradient = np.append(self._gradient, np.zeros(starts.shape[1]))

    def _advance(self, state: Vector, u: Vector, y: Vector) -> None:
        drive, (size, free) = self._drive(u, y), self._factor.shape
        predicted, self._state, jacobian = stepped(
            self._step, state, drive, len(y), self._core.theta.size
        )
        slopes = jacobian[:, : len(state)] @ self._slopes
        slopes[:, :free] += jacobian[:, len(state) + len(drive) :][:, :size] @ self._factor
        if not np.abs(slopes).max(initial=0.0) < 1e100:
            raise DivergenceError("The sensitivities diverged.")
        self._slopes, self._last_drive = slopes[: len(state)], drive
        if not self.is_learning:
            return
        errors, weights = (predicted - y) / self._noise, 1.0 * ~np.isnan(y)
        errors[np.isnan(y)] = 0.0
        if self._is_robust:
            self._scale += (
                weights * (np.minimum(errors**2, 9 * self._scale) - self._scale) / _SCALE_SAMPLES
            )
            weights *= np.sqrt((_FREEDOM + 1) / (_FREEDOM + errors**2 / np.maximum(self._scale, 1)))
        if weights.any():
            rows = np.column_stack([slopes[len(state) :] / self._noise[:, None], errors])
            self._rows.append(rows * weights[:, None])
            if len(self._rows) == _EVERY:
                self._absorb()
                self._update()

    def _absorb(self) -> None:
        """Fade the cost, and add the samples that wait."""
        if not (count := len(self._rows)):
            return
        fades = self._forgetting ** (np.arange(count)[::-1] / 2)
        rows = np.vstack([fade * each for fade, each in zip(fades, self._rows, strict=True)])
        gram, left, self._rows = rows.T @ rows, self._forgetting**count, []
        floor = (1 - left) * _KEPT * self._first * np.eye(len(self._hessian))
        self._hessian = left * self._hessian + floor + gram[:-1, :-1]
        self._gradient = left * self._gradient + gram[-1, :-1]

    def _penalties(self, plant: M) -> tuple[Vector, Matrix]:
        """Their gradient and Hessian in z, as strong beside the noise as they were in the fit."""
        size = self._factor.shape[1]
        gradient, hessian = np.zeros(size), np.zeros((size, size))
        for weight, term in self._terms:
            found, scale = term.quadratic(plant), (weight or 0.0) * self._penalty_weight
            gradient += scale * found.gradient @ self._factor
            hessian += scale * self._factor.T @ found.hessian @ self._factor
        return gradient, hessian

    def _with_penalties(self, plant: M) -> tuple[Vector, Matrix]:
        gradient, hessian = self._penalties(plant)
        more = 0, len(self._gradient) - len(gradient)
        return self._gradient + np.pad(gradient, more), self._hessian + np.pad(hessian, more)

    def _update(self) -> None:
        """Move to the least cost, or as far toward it as leaves the predictor stable."""
        assert self._state is not None
        with suppress(PrioridError, np.linalg.LinAlgError), np.errstate(all="ignore"):
            gradient, hessian = self._with_penalties(self._plant)
            old, most = self._plant, max(self._radius(), 1.0)
            for halvings in range(_HALVINGS):
                if found := self._feasible(old, gradient / 2**halvings, hessian):
                    self._use(found[0])
                    if self._radius() <= most:
                        self._state = self._state + self._slopes @ found[1]
                        self._gradient = self._gradient + self._hessian @ found[1]
                        return
                    self._use(old)

    def _feasible(self, plant: M, gradient: Vector, hessian: Matrix) -> tuple[M, Vector] | None:
        """The least of the quadratic cost under the constraints, by sequential programs."""
        metric, move = Metric(hessian), np.zeros(len(gradient))
        lift = np.pad(self._factor, [(0, 0), (0, len(move) - self._factor.shape[1])])
        trial = plant
        for _ in range(_NEWTON_STEPS):
            if (rows := self._constraints.rows(trial)) is None:
                return None
            rows = rows._replace(jacobian=rows.jacobian @ lift)
            # After the first step only the constraints are mended.
            if (step := constrained_step(metric, gradient * (trial is plant), rows)) is None:
                return None
            move += step.move
            trial = replace(plant, theta=plant.theta + lift @ move)
            if not self._constraints.terms or self._constraints.hold_at(trial):
                return trial, move
        return None

    def _radius(self) -> float:
        """The predictor's largest pole. One that reads its state from measurements has none."""
        if self._report.horizon == 1 and not self._plant.has_hidden_state:
            return 0.0
        state, outputs = self._state, len(self._noise)
        assert state is not None
        drive = self._last_drive.copy()
        drive[-outputs:] = np.where(
            np.isnan(drive[-outputs:]), self._model.channels.y.mean, drive[-outputs:]
        )
        try:
            slopes = stepped(self._step, state, drive, outputs)[2][: len(state), : len(state)]
            return float(np.abs(np.linalg.eigvals(slopes)).max(initial=0.0))
        except (DivergenceError, np.linalg.LinAlgError):
            return np.inf

    def _uncertainty(self, plant: M, factor: Matrix) -> Uncertainty:
        """With samples that meet the constraints, if there are any."""
        moves = []
        if self._constraints.terms:
            spread = factor @ factor.T
            ridge = 1e-6 * np.trace(spread) / len(spread) + 1e-300
            metric = Metric(np.linalg.inv(spread + ridge * np.eye(len(spread))))
            for z in np.random.default_rng(0).normal(size=(_SAMPLES, factor.shape[1])):
                drawn = plant.with_theta(plant.theta + factor @ z)
                if point := self._constraints.restore(drawn, metric, _NEWTON_STEPS):
                    moves.append(point.model.theta - plant.theta)
        return Uncertainty(factor, np.array(moves).reshape(-1, len(factor)))


def _those_of(report: FitReport) -> tuple[Prior, ...]:
    """The priors of a fit. Of a file's, only those that fits add by themselves are known."""
    with suppress(SettingError):
        return report.live_priors()
    names = [prior.description for prior in report.priors]
    if all(name == "Stable()" or name.startswith("Ridge(") for name in names):
        return tuple(Stable() if p.weight is None else Ridge(p.weight) for p in report.priors)
    raise SettingError(
        f"A model file holds its priors only in words ({'; '.join(names)}). Pass them again as "
        "priors=, or priors=[] to learn without them."
    )
