"""Any parametric plant and its disturbance model, as one model in innovation form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import DIVERGED, Frame, raise_on_failure
from priorid.data import Data
from priorid.model import Dynamics, LaggedModel
from priorid.model.levels import Levels
from priorid.pem.disturbance import steps
from priorid.pem.disturbance.noise import Disturbance, Update
from priorid.pem.estimable import Estimable
from priorid.pem.hidden.estimation import LEAST_NOISE, StatePrior, Window
from priorid.pem.parameters import ParameterMap
from priorid.symbolic import Expression, innovations, joined, picked, times

_LONGEST_WINDOW = 500


@dataclass(frozen=True, eq=False, repr=False)
class Disturbed(Estimable):
    """The state is the plant's and then the disturbance's, and so is theta. Make one with ``of``.

    A step with no correction lets the disturbance run on as its model predicts.
    """

    plant: Estimable
    acting: Disturbance

    @classmethod
    def of(cls, plant: Estimable, disturbance: Disturbance) -> Self:
        """``plant`` under this ``disturbance``, in place of any that it has."""
        return cls(
            plant.channels, plant, disturbance, theta=np.append(plant.theta, disturbance.theta)
        )

    def with_theta(self, theta: Vector) -> Self:
        own, others = theta[: self.plant.theta.size], theta[self.plant.theta.size :]
        acting = replace(self.acting, theta=others) if others.size else self.acting
        return self.of(self.plant.with_theta(own), acting)

    @property
    def title(self) -> str:
        return self.plant.title

    @property
    def history(self) -> int:
        return self.plant.history

    @property
    def default_init(self) -> int:
        return self.plant.default_init

    @property
    def output_history(self) -> int:
        return self.plant.output_history

    @property
    def is_linear(self) -> bool:
        return self.plant.is_linear

    @property
    def state_size(self) -> int:
        return self.plant.state_size + self.acting.size

    @property
    def state_scale(self) -> Vector:
        return np.append(self.plant.state_scale, np.ones(self.acting.size))

    @property
    def hidden_states(self) -> Indices:
        own = np.arange(self.plant.state_size, self.state_size)
        return np.append(self.plant.hidden_states, own)

    @cached_property
    def undelayed(self) -> Self:
        core = self.plant.undelayed
        return self if core is self.plant else self.of(core, self.acting)

    def parameter_map(self) -> ParameterMap:
        """The plant's alone."""
        names, matrix, offset = self.plant.parameter_map()
        return ParameterMap(names, np.pad(matrix, [(0, 0), (0, self.acting.theta.size)]), offset)

    @property
    def is_free_run(self) -> bool:
        """Whether the errors are white at the output, so that the predictor is the plant itself."""
        return self.acting.is_white and self.acting.noise.at == "output"

    def dynamics(self) -> Dynamics:
        fields = self.filter()
        return Dynamics(steps.step.bind(fields), steps.correct.bind(fields))

    def corrected_step(self) -> Frame:
        return steps.step.bind(self.filter())

    def filter(self) -> steps.Filter:
        """What the compiled routines work on, with fresh scratch memory."""
        plant, acting, outputs = self.plant, self.acting, len(self.outputs)
        size, std, place = plant.state_size, self.channels.y.std, acting.noise.at
        heads = np.arange(outputs * bool(acting.size)) * acting.noise.order
        update, targets = acting.update, np.arange(size, self.state_size)
        if place == "input":
            heads, targets = heads[:0], self.hidden_states
        elif place == "equation":  # The newest lag of each output takes the disturbance too.
            assert isinstance(plant, LaggedModel)
            newest = np.cumsum([0, *plant.lags.depths])[:outputs]
            rows = np.zeros((outputs, acting.size + outputs))
            rows[np.arange(heads.size), heads] = std[: heads.size]
            rows[:, acting.size :] = np.diag(std)
            lagged = np.array(plant.lags.depths[:outputs]) > 0
            update = Update(np.vstack([update.matrix, rows[lagged]]), *update[1:])
            targets = np.append(targets, newest[lagged])
        known = size + len(self.inputs)
        return steps.Filter(
            plant.dynamics().step,
            update,
            targets,
            heads,
            std,
            np.empty(acting.size + outputs),
            np.empty((size + outputs, known)),
            np.empty((size + outputs, known + plant.theta.size)),
        )

    def symbolic_step(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        heads, size = self.filter().heads, self.plant.state_size
        following, y = self.plant.symbolic_step(picked(x, range(size)), u)
        disturbance = picked(x, range(size, x.numel()))
        if heads.size:
            y = y + self.channels.y.std * picked(disturbance, heads)
        following = joined(following, np.zeros(self.acting.size))
        return following + times(self._update()[:, : self.acting.size], disturbance), y

    def symbolic_correction(self, x: Expression, y: Expression, measured: Expression) -> Expression:
        gain = self._update()[:, self.acting.size :] / self.channels.y.std
        return x + times(gain, innovations(y, measured))

    def _update(self) -> Matrix:
        """From the disturbance's states and the scaled errors, to what is added to every state."""
        own = self.filter()
        matrix = np.zeros((self.state_size, own.signals.size))
        matrix[own.targets] = own.update.matrix
        return matrix

    def steady_state(self, u: Levels) -> tuple[Vector, Vector]:
        """That of the plant, with no disturbance."""
        y, state = self.plant.steady_state(u)
        return y, np.append(state, np.zeros(self.acting.size))

    def initial_state(self, history: Data) -> Vector:
        """The most probable state, given the predictor's errors on the last of ``history``."""
        plant = self.plant
        state = np.append(plant.initial_state(history), np.zeros(self.acting.size))
        recent = history.split_at_gaps(outputs=False).experiments[-1] if self.inputs else history
        if plant.has_hidden_state:
            rows = plant.aligned(recent)
            rows = rows[min(max(len(rows) - _LONGEST_WINDOW, plant.dead_time), len(rows) - 1) :]
            first = np.zeros(1, dtype=np.int64)
            guess = plant.undelayed.starting_states(rows.u, rows.y, first, first)[0]
        else:  # The window opens with the rows that fix the plant's state.
            rows = recent[-_LONGEST_WINDOW - plant.history :]
            complete = rows.split_at_gaps(plant.history).experiments if plant.history else [rows]
            if len(rows := complete[-1]) == plant.history:
                return state
            guess = plant.initial_state(rows[: plant.history]) if plant.history else np.empty(0)
            rows = rows[plant.history :]
        if (hidden := self.undelayed.hidden_states).size:
            found = self.undelayed.window(guess, rows.u, rows.y).estimate()[1]
            state[self.hidden_states] = found[hidden]
        if not np.isfinite(state).all():
            raise_on_failure(DIVERGED)
        return state

    def window(self, guess: Vector, u: Matrix, y: Matrix) -> Window:
        """The problem of finding the state that fits these rows, near the plant's ``guess``."""
        hidden, mean = self.hidden_states, np.append(guess, np.zeros(self.acting.size))
        spread = np.diag(self.state_scale)[:, hidden]
        prior = StatePrior(mean, spread, np.zeros((1, hidden.size)))
        noise = np.maximum(self.acting.std, LEAST_NOISE) * self.channels.y.std
        return Window(self.corrected_step(), np.hstack([u, y]), y, noise, prior)
