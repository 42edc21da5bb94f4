"""Where a model comes to rest: under given inputs, or with given outputs."""

from typing import Any, NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Mask, Matrix, Vector
from priorid.compiled import in_chunks
from priorid.data import Data
from priorid.errors import ConvergenceError, DivergenceError
from priorid.model.linearization import Linearization
from priorid.model.machine import RUN_FAILURES, RUNAWAY, Machine
from priorid.model.protocol import StateMachine

_SETTLING_STEPS = (200, 2_000, 20_000)
_NEWTON_STEPS = 40
_TOLERANCE = 1e-9
_LONGEST_INPUT_MOVE = 1.0  # Standard deviations, in one Newton step.


class Goal(NamedTuple):
    """The ``outputs`` that must rest at their entry of ``y``, and the ``inputs`` that may move."""

    y: Vector
    outputs: Mask
    inputs: Mask


class RestFinder:
    """Solves state = step(state, u) for one model. Each answer is the linearisation there."""

    def __init__(self, model: StateMachine) -> None:
        self._model, self._channels, self._dynamics = model, model.channels, model.dynamics()

    def under(self, u: Vector) -> Linearization:
        """The rest under the inputs ``u``.

        The model first runs on from the mean output, so that of several equilibria we get the one
        that it settles in. Newton's method then finishes what a slow plant would take long to do,
        and finds an equilibrium that is unstable if there is no other.
        """
        past = held(self._model, u, self._channels.y.mean)
        guess = self._model.initial_state(past)

        state, found = guess, None
        for steps in _SETTLING_STEPS:
            y = np.empty((steps, len(past.outputs)))
            machine = Machine(self._dynamics, self._channels, np.tile(u, (steps, 1)), y, y)
            try:
                with progress.listening(None):
                    in_chunks(machine.start(state, past.u, past.y).simulate, 0, steps, "")
            except DivergenceError:
                break
            state = machine.state
            if (found := self.near(state, u) or found) and found.is_stable:
                return found
        if found := found or self.near(guess, u):
            return found
        raise ConvergenceError(
            f"The model has no steady state under u = {u.tolist()}: it drifts or oscillates, as an "
            "integrating plant does. Start from measured data instead."
        )

    def reaching(self, goal: Goal, u: Vector) -> Linearization:
        """The rest that meets ``goal``, stable or not, sought from the inputs ``u``."""
        guess = self._model.initial_state(held(self._model, u, goal.y))
        found = self.near(guess, u, goal) or self.near(self.under(u).state, u, goal)
        if found is None:
            raise ConvergenceError(
                f"No constant input was found that holds the model at y = "
                f"{goal.y[goal.outputs].tolist()}. Its static_curve shows what it can reach."
            )
        return found

    def at(self, state: Vector, u: Vector) -> Linearization:
        """The linearisation here, at rest or not."""
        return Linearization.of(self._channels, self._dynamics.step, state, u)

    def near(self, state: Vector, u: Vector, goal: Goal | None = None) -> Linearization | None:
        """The rest that Newton's method finds from here, if it finds one."""
        y_std, u_std = self._channels.y.std, self._channels.u.std
        for _ in range(_NEWTON_STEPS):
            try:
                with np.errstate(over="ignore", invalid="ignore"):
                    point = self.at(state, u)
                    move, input_move = _newton_step(point, goal)
                    effect = _effect(point, move)
            except (*RUN_FAILURES, np.linalg.LinAlgError):
                return None
            length = np.abs(input_move / u_std).max(initial=0.0)
            if not np.isfinite([*move, *effect, length]).all():
                return None
            share = _LONGEST_INPUT_MOVE / max(length, _LONGEST_INPUT_MOVE)
            state, u = state + share * move, u + share * input_move
            settled = np.abs(input_move) <= _TOLERANCE * u_std + 1e-12 * np.abs(u)
            if settled.all() and (effect <= _TOLERANCE * y_std + 1e-12 * np.abs(point.y)).all():
                rest = self.at(state, u)
                return None if self._has_run_away(rest) else rest
        return None

    def _has_run_away(self, rest: Linearization) -> bool:
        """Rounding moves an integrator's pole just off 1, which gives it a rest very far away."""
        reach = np.abs(self._channels.u.scaled(rest.u)).max(initial=1.0)
        return bool(np.abs(self._channels.y.scaled(rest.y)).max() > RUNAWAY * reach)


def held(model: StateMachine, u: Vector, y: Vector, spare: int = 0) -> Data:
    """Enough history for the model to start from, and ``spare`` rows, in which nothing moves."""
    rows = (max(model.default_init, 1) + spare, 1)
    return Data(np.tile(u, rows), np.tile(y, rows), inputs=model.inputs, outputs=model.outputs)


def _newton_step(point: Linearization, goal: Goal | None) -> tuple[Vector, Vector]:
    """The moves of the state and the inputs. Of those that meet the goal, the inputs' shortest."""
    size, input_move = point.state.size, np.zeros_like(point.u)
    slack, drift = np.eye(size) - point.A, point.next_state - point.state
    if goal is None:
        move: Any = np.linalg.solve(slack, drift) if drift.any() else drift
        return move, input_move

    std = point.channels.u.std[goal.inputs]
    b, d = point.B[:, goal.inputs] * std, point.D[np.ix_(goal.outputs, goal.inputs)] * std
    equations: Matrix = np.block([[slack, -b], [point.C[goal.outputs], d]])
    misses = np.concatenate([drift, (goal.y - point.y)[goal.outputs]])
    if size + std.size > misses.size:
        cost = np.diag(np.arange(size + std.size) >= size)
        misses = np.concatenate([np.zeros(len(cost)), misses])
        equations = np.block([[cost, equations.T], [equations, np.zeros((len(equations),) * 2)]])
    moves = np.linalg.solve(equations, misses)
    input_move[goal.inputs] = moves[size : size + std.size] * std
    return moves[:size], input_move


def _effect(point: Linearization, move: Vector) -> Vector:
    """The state's units are opaque, so a move is judged by what it does to the outputs."""
    effect = np.zeros_like(point.y)
    for _ in range(min(move.size, 50)):
        effect, move = np.maximum(effect, np.abs(point.C @ move)), point.A @ move
    return effect
