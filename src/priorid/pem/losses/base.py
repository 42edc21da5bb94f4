"""What the optimiser asks of V_N."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from priorid.arrays import Indices, Matrix, Tensor, Vector
from priorid.pem.parametrised import Parametrised
from priorid.pem.quadratic import Quadratic

Horizon: TypeAlias = int | Literal["simulation"]

_BLOCK_VALUES, _KEPT_VALUES = 1 << 18, 30_000_000


def errors_name(horizon: Horizon) -> str:
    """What to call the errors at this horizon."""
    return {1: "one-step", "simulation": "free-run"}.get(horizon, f"{horizon}-step")


def block_rows(width: int) -> int:
    """How many rows of a Jacobian to hold at once: enough for BLAS, few enough for the cache."""
    return max(_BLOCK_VALUES // width, 256)


def jacobian_storage(outputs: int, steps: int, width: int) -> Tensor | None:
    """Memory for a whole Jacobian, if that takes no more than 240 MB."""
    return np.empty((outputs, steps, width)) if outputs * steps * width <= _KEPT_VALUES else None


class Errors(NamedTuple):
    """V_N, which is infinite if the model diverges, and the errors r behind it."""

    value: float
    residuals: Matrix | None = None  # (outputs, steps), for a loss that keeps its Jacobian


class OutputError(NamedTuple):
    """One output's mean squared error, as a function of the entries of theta that it depends on."""

    columns: Indices
    quadratic: Quadratic


class EliminatedStates(NamedTuple):
    """The best change of each segment's initial state, given a change of theta."""

    own_move: Matrix  # (segments, state)
    response: Tensor  # (segments, state, theta)
    gain: float  # What own_move alone takes off V_N.
    freedom: Vector  # (outputs,): the degrees of freedom that the states use up
    inverse: Tensor  # (segments, state, state): that of the curvature in the states
    firsts: Indices  # (segments,): the step at which each begins


class Jacobian(NamedTuple):
    """The slopes of all the errors. Its memory serves the loss's next expansion too."""

    rows: Tensor  # (outputs, steps, theta + 1 + hidden states): [J r X]
    weights: Vector  # (outputs,): those of the squared errors in V_N


@dataclass(frozen=True)
class Expansion:
    """V_N near one theta, output by output, with any hidden initial states at their best."""

    size: int
    outputs: Sequence[OutputError]
    states: EliminatedStates | None = None
    jacobian: Jacobian | None = None

    @cached_property
    def total(self) -> Quadratic:
        """The sum over the outputs."""
        return self.weighted(np.ones(len(self.outputs)))

    def weighted(self, weights: Vector) -> Quadratic:
        """A weighted sum over the outputs."""
        value, gradient, hessian = 0.0, np.zeros(self.size), np.zeros((self.size, self.size))
        for (columns, part), weight in zip(self.outputs, weights, strict=True):
            value += weight * part.value
            gradient[columns] += weight * part.gradient
            block = slice(None) if columns.size == self.size else np.ix_(columns, columns)
            hessian[block] += part.hessian if weight == 1 else weight * part.hessian
        return Quadratic(value, gradient, hessian)

    def errors(self, step: Vector) -> Vector:
        """Each output's mean squared error after ``step``."""
        return np.array([part.at(step[columns]) for columns, part in self.outputs])

    def slopes(self, output: int) -> Matrix:
        """One output's J, as the hidden initial states follow theta: (steps, theta)."""
        assert self.jacobian is not None
        rows = self.jacobian.rows[output]
        slopes = rows[:, : self.size].copy()
        if states := self.states:
            ends = np.append(states.firsts[1:], len(rows))
            for first, end, response in zip(states.firsts, ends, states.response, strict=True):
                slopes[first:end] += rows[first:end, self.size + 1 :] @ response
        return slopes

    def regressed(self, residuals: Matrix | None) -> tuple[Vector, Matrix | float] | None:
        """The gradient and the states' own move, had the errors here been ``residuals``."""
        if not self.jacobian or residuals is None:
            return None
        rows, weighted = self.jacobian.rows, residuals * self.jacobian.weights[:, None]
        if rows.shape[:2] != weighted.shape:  # Another delay leaves out other rows.
            return None
        gradient = (weighted.ravel() @ rows.reshape(weighted.size, -1))[: self.size]
        if not (states := self.states):
            return gradient, 0.0
        by_step = np.einsum("jt,jti->ti", weighted, rows[..., self.size + 1 :])
        by_state = np.add.reduceat(by_step, states.firsts)
        gradient += by_state.ravel() @ states.response.reshape(-1, self.size)
        return gradient, -np.einsum("sab,sb->sa", states.inverse, by_state)

    @classmethod
    def of_grams(
        cls, grams: Tensor, states: EliminatedStates | None, jacobian: Jacobian | None
    ) -> "Expansion":
        """From each output's mean of [J r]'[J r]: (outputs, theta + 1, theta + 1)."""
        columns = np.arange(grams.shape[1] - 1)
        parts = [Quadratic(max(gram[-1, -1], 0.0), gram[-1, :-1], gram[:-1, :-1]) for gram in grams]
        return cls(columns.size, [OutputError(columns, part) for part in parts], states, jacobian)


class Loss(ABC):
    """V_N: the mean squared error of each output over that output's variance, summed.

    ``states`` are the initial states of the segments that the data is run in, one row for each.
    """

    rows: int
    """N, the number of samples that are scored."""

    is_quadratic = False

    def initial_states(self, model: Parametrised) -> Matrix:
        """The states to start from."""
        return np.empty((0, 0))

    def value(self, model: Parametrised, states: Matrix) -> float:
        """V_N, which is infinite if the model diverges."""
        return self.errors(model, states).value

    def admits(self, model: Parametrised, states: Matrix, value: float) -> bool:
        """Whether a descent may move to this model, whose V_N is ``value``."""
        return True

    @abstractmethod
    def errors(self, model: Parametrised, states: Matrix) -> Errors:
        """V_N, and the errors in it."""

    @abstractmethod
    def expand(self, model: Parametrised, states: Matrix, damping: float = 0.0) -> Expansion:
        """The Gauss-Newton model. ``damping`` holds back the states that are estimated."""
