"""The equations of a state-space model, linear or not."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import IndexMatrix, Indices, Mask, Matrix, Vector, require_shape
from priorid.compiled import Frame
from priorid.data import Data
from priorid.errors import SettingError
from priorid.families.state_space import network
from priorid.families.state_space.layout import Layout, Weights
from priorid.families.state_space.loss import StateSpaceLoss
from priorid.families.state_space.network import Layer, Network
from priorid.model import Dynamics
from priorid.pem.continuation import continued_step, continued_symbolic_step
from priorid.pem.estimable import Transition
from priorid.pem.hidden.base import HiddenStateModel
from priorid.pem.hidden.estimation import StatePrior, Window, trace
from priorid.pem.losses.base import Horizon, Loss
from priorid.symbolic import Expression, innovations, times

_DEFAULT_WINDOW, _LEAST_RIDGE = 20, 20.0
_PRIOR_WIDTH = 2.0  # A run may well start further out than most of the training data.


@dataclass(frozen=True, eq=False, repr=False)
class StateSpaceBase(HiddenStateModel):
    """With z = [1, x, u], all signals scaled, and the matrices of :class:`Weights`::

        x(t+1) = x + rates * (transition [z, g(z transition_inner)] - x) + gain e(t)
        y(t)   = output [z, g(z output_inner)] + e(t)

    ``rates`` are the typical changes of the states in one sample, so theta is of order one
    however fast the plant is sampled, and at theta = 0 every state dies out. theta holds the
    weights, and then the gain if ``gain`` is None. ``typical_states`` are rows of x from the
    training data, and ``noise`` is the RMS of e.
    """

    layout: Layout
    rates: Vector
    gain: Matrix | None
    typical_states: Matrix
    noise: Vector
    seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        layout, outputs = self.layout, len(self.outputs)
        if (layout.outputs, len(layout.nk)) != (outputs, len(self.inputs)):
            raise SettingError(f"{layout} does not suit the model's channels.")
        require_shape("The weights", self.weights, layout.size)
        require_shape("The gain", self.innovation_gain, layout.order, outputs)
        if self._estimated_weights not in (0, layout.size):
            raise SettingError(f"theta has {self.theta.size} entries, which do not suit {layout}.")
        require_shape("rates", self.rates, layout.order)
        require_shape("noise", self.noise, outputs)
        count = max(len(self.typical_states), 1)
        require_shape("typical_states", self.typical_states, count, layout.order)
        arrays = self.theta, self.rates, self.innovation_gain, self.typical_states, self.noise
        if not math.isfinite(sum(array.sum() for array in arrays)):
            raise SettingError("A state-space model's numbers must all be finite.")

    @property
    def weights(self) -> Vector:
        """The matrices of both networks, joined."""
        return self.theta if self.gain is not None else self.theta[: self.layout.size]

    @property
    def networks(self) -> Weights:
        """The matrices, with the - x taken into ``transition``."""
        return self.layout.split(self.weights + self.layout.leak)

    @property
    def innovation_gain(self) -> Matrix:
        """The gain for errors in standard deviations of the outputs: (order, outputs)."""
        if self.gain is not None:
            return self.gain
        return self.theta[-self.layout.order * len(self.outputs) :].reshape(self.layout.order, -1)

    @property
    def title(self) -> str:
        return "StateSpace" if self.is_linear else "NonlinearStateSpace"

    @property
    def is_linear(self) -> bool:
        return not (self.layout.units or self.layout.output_units)

    @property
    def history(self) -> int:
        return self.layout.longest_wait + 1

    @property
    def default_init(self) -> int:
        return self.layout.longest_wait + max(_DEFAULT_WINDOW, 2 * self.layout.order)

    @property
    def state_size(self) -> int:
        return self.layout.state_size

    @property
    def state_scale(self) -> Vector:
        waiting = np.repeat(self.channels.u.std, self.layout.waits)
        return np.concatenate([np.ones(self.layout.order), waiting])

    @property
    def penalised(self) -> Mask:
        """The linear part too, or it would amplify for free what small units compute."""
        mask = np.arange(self.theta.size) < self.layout.size
        self.layout.split(mask).output[:, 0] = False
        return mask

    @property
    def least_ridge(self) -> float:
        """FPECR takes the errors of a run for white, and would let the units fit the noise."""
        return 0.0 if self.is_linear else _LEAST_RIDGE

    def dynamics(self) -> Dynamics:
        fields = self._network()
        step = continued_step(network.step.bind(fields), self.continuations)
        return Dynamics(step, network.correct.bind(fields))

    def corrected_step(self) -> Frame:
        return network.corrected_step.bind(self._network())

    def symbolic_step(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        return continued_symbolic_step(self._network().symbolic_step, self.continuations, x, u)

    def symbolic_correction(self, x: Expression, y: Expression, measured: Expression) -> Expression:
        gain = self.innovation_gain / self.channels.y.std
        return x + times(
            np.pad(gain, [(0, x.numel() - len(gain)), (0, 0)]), innovations(y, measured)
        )

    def window(self, u: Matrix, y: Matrix) -> Window:
        """The prior is the spread of the typical states. The gain makes the errors white."""
        order, wait, typical = self.layout.order, self.layout.longest_wait, self.typical_states
        mean = typical.mean(axis=0)
        variances, axes = np.linalg.eigh((typical - mean).T @ (typical - mean) / len(typical))
        widths = _PRIOR_WIDTH * np.sqrt(np.maximum(variances, 1e-6 * variances[-1]) + 1e-12)
        spread = np.vstack([axes * widths, np.zeros((self.state_size - order, order))])
        guesses = np.zeros((1, order)) if self.is_linear else (typical - mean) @ axes / widths
        prior = StatePrior(np.concatenate([mean, self.layout.waiting(u[:wait])]), spread, guesses)
        step, drive, seen = self.corrected_step(), np.hstack([u, y]), self.channels.u
        if self.continuations and ((u < seen.low) | (u > seen.high)).any():
            step, drive = self.dynamics().step, u  # The innovation form is not continued.
        return Window(step, drive[wait:], y[wait:], self.noise * self.channels.y.std, prior)

    def starting_states(self, u: Matrix, y: Matrix, starts: Indices, firsts: Indices) -> Matrix:
        """The first state of each experiment is estimated, and the observer finds the others."""
        origins, experiment = np.unique(firsts, return_inverse=True)
        states = super().starting_states(u, y, origins, origins)[experiment]
        for number in np.unique(experiment[starts > firsts]):
            own, first = experiment == number, origins[number]
            rows = slice(first, starts[own].max() + 1)
            drive = np.hstack([u[rows], y[rows]])
            path = trace(self.corrected_step(), states[own][0], drive, y.shape[1])[1]
            states[own] = path[starts[own] - first]
        lost = ~(np.abs(states) < 1e3 * (1 + np.abs(self.typical_states).max())).all(axis=1)
        states[lost] = self.typical_states.mean(axis=0)
        return states

    @property
    def hidden_states(self) -> Indices:
        return np.arange(self.layout.order)

    def taps(self) -> IndexMatrix:
        return np.column_stack([np.arange(len(self.inputs)), self.layout.waits])

    @property
    def undelayed(self) -> Self:
        """The same model for ``layout.aligned`` data, with no waiting inputs in its state."""
        return self._without_waits if self.layout.longest_wait else self

    @cached_property
    def _without_waits(self) -> Self:
        nk = tuple(min(delay, 1) for delay in self.layout.nk)
        return replace(self, layout=replace(self.layout, nk=nk), continuations=())

    def without_delays(self) -> tuple[Self, IndexMatrix]:
        if self.continuations:  # They work on the waiting inputs too.
            return self, super().without_delays()[1]
        return self.undelayed, np.column_stack([np.arange(len(self.inputs)), self.layout.waits])

    def loss(self, data: Data, horizon: Horizon) -> Loss:
        return StateSpaceLoss(self, data, horizon)

    def linear_part(self) -> Transition | None:
        if self.layout.units and self.layout.activation != "tanh":
            return None
        own = slice(1, 1 + self.layout.order)
        change = self._linear_change()

        def gradient(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
            result = np.zeros(self.theta.size, dtype=complex)
            self.layout.split(result).transition[:, own] = np.outer(left * self.rates, right)
            return result

        return Transition(np.eye(len(change)) + change, gradient)

    @property
    def poles(self) -> NDArray[np.complex128]:
        """The eigenvalues of A, the slowest first."""
        poles = np.linalg.eigvals(np.eye(self.layout.order) + self._linear_change()).astype(complex)
        return poles[np.argsort(-np.abs(poles), kind="stable")]

    def _linear_change(self) -> Matrix:
        """A - I."""
        return self.rates[:, None] * self.networks.transition[:, 1 : 1 + self.layout.order]

    def with_gain(self, gain: Matrix, *, estimated: bool = False) -> Self:
        """This model with another innovation gain, which is part of theta if ``estimated``."""
        if estimated:
            return replace(self, gain=None, theta=np.concatenate([self.weights, gain.ravel()]))
        return replace(self, gain=np.array(gain), theta=self.weights)

    def for_horizon(self, horizon: Horizon) -> Self:
        """This model with the gain in theta exactly if errors at ``horizon`` depend on it."""
        return self.with_gain(self.innovation_gain, estimated=horizon == 1)

    @abstractmethod
    def with_weights_held(self) -> "StateSpaceBase":
        """This model with only the gain in theta."""

    @property
    def _estimated_weights(self) -> int:
        return self.theta.size - (self.gain is None) * self.innovation_gain.size

    def _network(self) -> Network:
        layout, u, y = self.layout, self.channels.u, self.channels.y
        weights = self.networks
        (source, feed), seen = layout.wiring, layout.seen
        centre = np.concatenate([np.zeros(layout.order), u.mean])
        gain = np.concatenate([np.ones(layout.order), 1 / u.std])
        return Network(
            Layer.of(
                source, centre, gain, weights.transition_inner, weights.transition, self.rates
            ),
            Layer.of(
                source[seen], centre[seen], gain[seen], weights.output_inner, weights.output, y.std
            ),
            y.mean,
            y.std,
            self.innovation_gain,
            feed,
            layout.activation == "tanh",
            self._estimated_weights,
        )
