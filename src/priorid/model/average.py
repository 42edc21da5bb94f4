"""A weighted average of models, each of which runs on a state of its own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from priorid import symbolic
from priorid.arrays import Indices, Matrix, Vector, require_shape
from priorid.checks import whole_number
from priorid.compiled import (
    DIVERGED,
    OK,
    Frame,
    Handles,
    call_correct,
    call_step,
    correct_routine,
    inlined,
    step_routine,
    unpack,
)
from priorid.compiled.status import RAISED
from priorid.data import Data
from priorid.data.dataset import SAMPLE_TIME_TOLERANCE
from priorid.errors import DivergenceError, SettingError
from priorid.model.base import Model
from priorid.model.calibration import Calibration
from priorid.model.learning import AverageLearner
from priorid.model.machine import Dynamics
from priorid.summary import Summary, Table
from priorid.symbolic import Expression, is_finite, joined, picked


@dataclass(frozen=True, eq=False, repr=False)
class Average(Model, kind="model.average"):
    """The weighted average of fitted models. Make one with :meth:`of`.

    Each member runs on its own state, and y = sum_k weights[k] y_k. ``members`` holds the models,
    and ``weights`` is (members, outputs).

    Notes
    -----
    The state holds, member after member, its state and then its last outputs.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> data = REACTOR.experiment(300)
    >>> model = pid.ARX(2, 2).fit(data)
    >>> pid.Average.of([model, pid.FIR(nb=20).fit(data)]).weights.ravel()
    array([0.5, 0.5])
    """

    members: tuple[Model, ...]
    weights: Matrix
    tolerance: Vector

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_models(self.members)
        require_shape("weights", self.weights, len(self.members), len(self.outputs))
        require_shape("tolerance", self.tolerance, len(self.outputs))
        if not ((self.weights >= 0).all() and np.allclose(self.weights.sum(axis=0), 1)):
            raise SettingError("The weights must not be negative, and some must be positive.")
        if not (self.tolerance > 0).all():
            raise SettingError(f"tolerance is {self.tolerance.tolist()}; expected numbers > 0.")
        for member in self.members:
            if (member.inputs, member.outputs) != (self.inputs, self.outputs):
                raise SettingError(
                    f"One model maps {list(self.inputs)} to {list(self.outputs)}, and another "
                    f"{list(member.inputs)} to {list(member.outputs)}; they must agree."
                )
            if self.dt and member.dt and abs(member.dt / self.dt - 1) > SAMPLE_TIME_TOLERANCE:
                raise SettingError(
                    f"The sample times are {self.dt:g} and {member.dt:g}; they must agree."
                )

    @staticmethod
    def of(
        models: Sequence[Model], weights: ArrayLike | None = None, tolerance: ArrayLike = np.inf
    ) -> "Average":
        """Average fitted models that have the same channels.

        Parameters
        ----------
        models : list of Model
            The members, of any kinds.
        weights : array_like, (members,) or (members, outputs), optional
            They are scaled to sum to one. By default they are equal.
        tolerance : float or array_like, optional
            In the units of the outputs. A member that is further than this from the weighted median
            counts as being at that distance, and one that has failed counts as the median. So one
            that runs away cannot take the average with it. By default there is no such limit.

        Returns
        -------
        Average
            A model like any other.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> data = REACTOR.experiment(300)
        >>> model = pid.ARX(2, 2).fit(data)
        >>> pid.Average.of([model, pid.FIR(nb=20).fit(data)], [3, 1]).weights.ravel()
        array([0.75, 0.25])
        """
        _require_models(models)
        channels = next((model for model in models if model.dt), models[0]).channels
        shape = len(models), len(channels.outputs)
        try:
            given = np.ones(len(models)) if weights is None else np.asarray(weights, dtype=float)
            shares = np.broadcast_to(given.reshape(len(models), -1), shape)
            limits = np.array(np.broadcast_to(tolerance, shape[1]), dtype=float)
        except (TypeError, ValueError):
            raise SettingError(
                f"weights is {weights!r} and tolerance is {tolerance!r}; expected a weight for "
                f"each of the {shape[0]} models, and one tolerance or one for each output."
            ) from None
        with np.errstate(invalid="ignore", divide="ignore"):
            return Average(channels, tuple(models), shares / np.abs(shares.sum(axis=0)), limits)

    @property
    def history(self) -> int:
        return max(member.history for member in self.members)

    @property
    def default_init(self) -> int:
        return max(member.default_init for member in self.members)

    @property
    def output_history(self) -> int:
        return max(member.output_history for member in self.members)

    @property
    def state_size(self) -> int:
        return sum(member.state_size + len(self.outputs) for member in self.members)

    @property
    def is_linear(self) -> bool:
        is_plain = len(self.members) == 1 or np.isinf(self.tolerance).all()
        return bool(is_plain and all(member.is_linear for member in self.members))

    @property
    def has_finite_memory(self) -> bool:
        return all(member.has_finite_memory for member in self.members)

    def initial_state(self, history: Data) -> Vector:
        parts = []
        for member in self.members:
            try:
                parts += [member.initial_state(history), self.channels.y.mean]
            except DivergenceError:
                parts += [np.full(member.state_size, np.nan), self.channels.y.mean]
        return np.concatenate(parts)

    def dynamics(self) -> Dynamics:
        frames, ends, first = [], [], 0
        for member in self.members:
            size, outputs = member.state_size, len(self.outputs)
            jacobian = np.empty((size + outputs, size + len(self.inputs)))
            frames.append(Frame(_Member(member.dynamics(), first, jacobian)))
            ends.append(first + size)
            first += size + outputs
        values = np.empty(len(frames))
        fields = _Members(Handles.of(frames), np.array(ends), self.weights, self.tolerance, values)
        return Dynamics(_step.bind(fields), _correct.bind(fields))

    def symbolic_step(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        results = [member.symbolic_step(own, u) for member, own, _ in self._symbolic_parts(x)]
        y = [
            _symbolic_mean([outputs[j] for _, outputs in results], self.weights[:, j], tolerance)
            for j, tolerance in enumerate(self.tolerance)
        ]
        return joined(*(part for result in results for part in result)), joined(*y)

    def symbolic_correction(self, x: Expression, y: Expression, measured: Expression) -> Expression:
        parts = []
        for member, state, own in self._symbolic_parts(x):
            parts += [member.symbolic_correction(state, own, measured), own]
        return joined(*parts)

    def _symbolic_parts(self, x: Expression) -> list[tuple[Model, Expression, Expression]]:
        """Each member with its state and its last outputs."""
        parts, first = [], 0
        for member in self.members:
            end, last = first + member.state_size, first + member.state_size + len(self.outputs)
            parts.append((member, picked(x, range(first, end)), picked(x, range(end, last))))
            first = last
        return parts

    def innovation_form(self) -> Model:
        forms = tuple(member.innovation_form() for member in self.members)
        if all(form is member for form, member in zip(forms, self.members, strict=True)):
            return self
        return Average(self.channels, forms, self.weights, self.tolerance)

    def plant_state(self, state: Vector) -> Vector:
        parts = []
        for member in self.members:
            size = member.innovation_form().state_size
            own, outputs, state = np.split(state, [size, size + len(self.outputs)])
            parts += [member.plant_state(own), outputs]
        return np.concatenate(parts)

    def components(self) -> list[tuple[Vector, Model]]:
        pairs = zip(self.weights, self.members, strict=True)
        return [
            (w * own, each) for w, member in pairs if w.any() for own, each in member.components()
        ]

    def compact(self) -> Model:
        """The heaviest member that can be made compact."""
        for number in np.argsort(-self.weights.mean(axis=1), kind="stable"):
            with suppress(SettingError):
                return self.members[number].compact()
        return super().compact()

    def draws(self, n: int = 200, seed: int = 0) -> list[Model]:
        """Draws of the members, as their weights say. One that has none stands as it is."""
        rng, n = np.random.default_rng(whole_number("seed", seed)), whole_number("n", n, 1)
        ends = np.cumsum(self.weights.mean(axis=1))[:-1]
        chosen = np.searchsorted(ends, (np.arange(n) + rng.random()) / n, side="right")
        found, has_draws = list[Model](), len(self.members) > 1
        for number, count in zip(*np.unique(chosen, return_counts=True), strict=True):
            try:
                found += self.members[number].draws(int(count), int(rng.integers(2**31)))
            except SettingError:
                if not has_draws:
                    raise
                found += [self.members[number]] * count
        return [found[k] for k in rng.permutation(n)]

    def learner(self, forgetting: float = 0.995, *, priors: Any = None) -> AverageLearner[Model]:
        """The learners of the parametric members as one. Other members lose their weight."""
        kept = [k for k, member in enumerate(self.members) if hasattr(member, "theta")]
        if not (shares := self.weights[kept].sum(axis=0)).all():
            raise SettingError(
                "This average has no parametric member to learn. A DWO member has its own learner."
            )
        members: list[Any] = [self.members[k] for k in kept]
        weights, calibration = self.weights[kept] / shares, self.calibration

        def average(models: list[Model]) -> Model:
            return Average(
                self.channels, (*models,), weights, self.tolerance, calibration=calibration
            )

        learners = [member.learner(forgetting, priors=priors) for member in members]
        return AverageLearner(learners, weights, average)

    def calibrations(self) -> list[tuple[Vector, Calibration]]:
        """Its own, or else its members'. The spread of a mean is at most the mean spread."""
        if own := super().calibrations():
            return own
        pairs = zip(self.weights, self.members, strict=True)
        parts = [(weight, member.calibrations()) for weight, member in pairs if weight.any()]
        if not all(found for _, found in parts):
            return []
        return [(weight * share, each) for weight, found in parts for share, each in found]

    def summary(self) -> Summary:
        pairs = zip(self.members, self.weights.mean(axis=1).tolist(), strict=True)
        rows = tuple((member.title, weight) for member, weight in pairs)
        return super().summary().extended(tables=(Table("Members", ("model", "weight"), rows),))


def _require_models(models: object) -> None:
    if not (isinstance(models, Sequence) and models and all(isinstance(m, Model) for m in models)):
        raise SettingError("An average takes a list of one or more fitted models.")


class _Member(NamedTuple):
    dynamics: Dynamics
    first: int  # Where its state begins.
    jacobian: Matrix


class _Members(NamedTuple):
    frames: Indices
    ends: Indices  # Where each member's state ends, and its outputs begin.
    weights: Matrix
    tolerance: Vector
    values: Vector  # (members,): what each says of one output


@step_routine
def _step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    members = unpack(frame, _Members)
    jacobian.fill(0.0)
    failure = DIVERGED
    for k in range(members.ends.size):
        member, end = unpack(members.frames[k], _Member), members.ends[k]
        own, outputs = member.jacobian if jacobian.size else jacobian, state[end : end + y.size]
        status = call_step(member.dynamics.step, state[member.first : end], u, outputs, own)
        if status == RAISED:
            return status
        if status != OK:
            failure = status
            outputs.fill(np.nan)
            continue
        for i in range(own.shape[0]):
            for j in range(own.shape[1]):
                column = member.first + j
                if column >= end:  # An input.
                    column += state.size - end
                jacobian[member.first + i, column] = own[i, j]

    for j in range(y.size):
        y[j] = _combine(members, state, j, jacobian)
        if np.isnan(y[j]):
            return failure
    return OK


@inlined
def _combine(members: _Members, state: Vector, j: int, jacobian: Matrix) -> float:
    """Output j, with its row of the Jacobian. NaN if there is no answer."""
    values, tolerance = members.values, members.tolerance[j]
    for k in range(values.size):
        values[k] = state[members.ends[k] + j]
    median = _median(values, members.weights, j) if tolerance < np.inf else 0
    if median < 0:
        return np.nan
    total = 0.0
    for k in range(values.size):
        if members.weights[k, j] == 0.0:
            continue
        value, follows = values[k], k
        if tolerance < np.inf and not abs(value - values[median]) <= tolerance:
            side = np.sign(value - values[median]) if np.isfinite(value) else 0.0
            value, follows = values[median] + side * tolerance, median
        total += members.weights[k, j] * value
        source = members.ends[follows] + j
        for column in range(jacobian.shape[1]):
            jacobian[state.size + j, column] += members.weights[k, j] * jacobian[source, column]
    return total


@inlined
def _median(values: Vector, weights: Matrix, j: int) -> int:
    """The member whose value is the weighted median of the finite ones, or -1."""
    best, least = -1, np.inf
    for k in range(values.size):
        if weights[k, j] > 0.0 and np.isfinite(values[k]):
            below, above = 0.0, 0.0
            for other in range(values.size):
                below += weights[other, j] * (-np.inf < values[other] < values[k])
                above += weights[other, j] * (values[k] < values[other] < np.inf)
            if max(below, above) < least:
                best, least = k, max(below, above)
    return best


@correct_routine
def _correct(frame: int, state: Vector, predicted: Vector, measured: Vector) -> int:
    members = unpack(frame, _Members)
    for k in range(members.ends.size):
        member, end = unpack(members.frames[k], _Member), members.ends[k]
        own = state[end : end + measured.size]
        status = call_correct(member.dynamics.correct, state[member.first : end], own, measured)
        if status != OK:
            return status
    return OK


def _symbolic_mean(values: list[Expression], weights: Vector, tolerance: float) -> Expression:
    """The weighted mean, with each value held within ``tolerance`` of the weighted median."""
    pairs = [(w, v) for w, v in zip(weights.tolist(), values, strict=True) if w > 0]
    if np.isinf(tolerance):
        return sum(weight * value for weight, value in pairs)
    median, least = symbolic.SX(np.nan), symbolic.SX(np.inf)
    for _, value in pairs:
        below = sum(w * is_finite(other) * (other < value) for w, other in pairs)
        above = sum(w * is_finite(other) * (value < other) for w, other in pairs)
        heavier = symbolic.fmax(below, above)
        better = symbolic.logic_and(is_finite(value), heavier < least)
        median, least = (
            symbolic.if_else(better, value, median),
            symbolic.if_else(better, heavier, least),
        )
    total = median
    for weight, value in pairs:
        held = symbolic.fmin(symbolic.fmax(value - median, -tolerance), tolerance)
        total = total + weight * symbolic.if_else(is_finite(value), held, 0)
    return total
