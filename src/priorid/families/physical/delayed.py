"""Models that are delays on the inputs, followed by stages in series.

The delayed inputs are part of the state, but they are measured. So fitting and state estimation
shift the inputs instead, and run the stages alone. Their cost does not grow with the delay.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from priorid.arrays import IndexMatrix, Indices, Matrix, Vector
from priorid.compiled import Frame
from priorid.data import Data
from priorid.data.step_tests import is_step_test
from priorid.errors import DataError
from priorid.families.physical.base import PhysicalModel
from priorid.families.physical.stages import (
    Affine,
    Continued,
    Sizes,
    Stage,
    in_series,
    symbolic_series,
)
from priorid.model.levels import Levels
from priorid.model.stepper import as_sample
from priorid.pem.hidden.estimation import Window
from priorid.pem.losses.base import Errors, Expansion, Horizon, Loss
from priorid.pem.parameters import ParameterMap
from priorid.pem.parametric import ParametricModel
from priorid.pem.parametrised import Parametrised
from priorid.pem.starts import complete_stretches
from priorid.symbolic import Expression

LONGEST_DELAY = 5_000
"""In samples."""

_ROWS_KEPT = 10
_STATE_GUESSES = 16


@dataclass(frozen=True, eq=False, repr=False)
class DelayedModel(PhysicalModel):
    """The state is each input's recent past, newest first, and then the states of the stages."""

    @abstractmethod
    def taps(self) -> IndexMatrix:
        """For each signal that enters the stages: an input, and its delay in samples."""

    @cached_property
    @abstractmethod
    def stages(self) -> list[Stage]:
        """From the taps to the outputs, both in the user's units. They hold all of theta."""

    @cached_property
    def depths(self) -> Indices:
        """How many past samples of each input the state holds."""
        depths, (inputs, delays) = np.zeros(len(self.inputs), dtype=np.int64), self.taps().T
        np.maximum.at(depths, inputs, delays)
        return depths

    @property
    def state_size(self) -> int:
        return int(self.depths.sum()) + self.hidden_size

    @property
    def default_init(self) -> int:
        return int(self.depths.max()) + super().default_init

    @property
    def state_scale(self) -> Vector:
        return np.append(np.repeat(self.channels.u.std, self.depths), self.state_spread)

    @property
    def hidden_states(self) -> Indices:
        return np.arange(self.state_size - self.hidden_size, self.state_size)

    def delay_line(self) -> Affine:
        """The stage from the inputs to the taps."""
        depths, (inputs, delays) = self.depths, self.taps().T
        size, newest = depths.sum(), np.cumsum(depths) - depths
        feeds = np.arange(size) - 1
        feeds[newest[depths > 0]] = size + np.flatnonzero(depths)
        columns = np.append(feeds, np.where(delays > 0, newest[inputs] + delays - 1, size + inputs))
        sizes = Sizes(size, depths.size, inputs.size, 0)
        return Affine.fixed(sizes, np.arange(columns.size), columns, np.ones(columns.size))

    def continued(self, stages: list[Stage]) -> list[Stage]:
        """The ``stages`` of a nonlinear model, which go on along its ``continuations``."""
        return [Continued(stages, self.continuations)] if self.continuations else stages

    def continued_part(self) -> tuple[Indices, Indices]:
        """All but the delays."""
        size, past = self.state_size, self.state_size - self.hidden_size
        taps = self.delay_line().places[past:, 1]
        columns = np.append(np.arange(past, size), taps + self.hidden_size * (taps >= past))
        return np.arange(past, size + len(self.outputs)), columns

    def without_delays(self) -> tuple[ParametricModel, IndexMatrix]:
        return self.undelayed, self.taps()

    def free_step(self) -> Frame:
        return in_series([self.delay_line(), *self.stages])

    def symbolic_step(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        return symbolic_series([self.delay_line(), *self.stages], x, u)

    def initial_state(self, history: Data) -> Vector:
        first = np.flatnonzero(np.isnan(history.u).any(axis=1)).max(initial=-1) + 1
        if first == len(history):
            raise DataError("Too little history: the last input before the start is missing.")
        recent, depths = history[first:], self.depths
        pasts = [
            u[np.maximum(len(u) - 1 - np.arange(n), 0)]
            for u, n in zip(recent.u.T, depths, strict=True)
        ]
        pasts.append(self.undelayed.initial_state(self._tapped(recent, depths.max())))
        return np.concatenate(pasts)

    def steady_state(self, u: Levels) -> tuple[Vector, Vector]:
        u = as_sample("u", u, self.inputs)
        y, state = self.undelayed.steady_state(u[self.taps()[:, 0]])
        return y, np.append(np.repeat(u, self.depths), state)

    def loss(self, data: Data, horizon: Horizon) -> Loss:
        if horizon == 1:
            self.corrected_step()  # Refuses, with the remedy.
        return _TappedLoss(self, data, horizon)

    def finished(self, data: Data) -> Self:
        done = self.undelayed.finished(self._all_tapped(data, self.depths.max()))
        return replace(self, state_spread=done.state_spread, observer_gain=done.observer_gain)

    def with_spread_in(self, data: Data) -> Self:
        done = self.undelayed.with_spread_in(self._all_tapped(data, self.depths.max()))
        return replace(self, state_spread=done.state_spread)

    def _all_tapped(self, data: Data, delay: int) -> Data:
        """The taps and outputs to fit, without the rows that answer to inputs before the record.

        There is a margin for a ``delay`` that the fit lengthens. A step test keeps all its rows,
        since it has no other baseline.
        """
        return Data.concat(
            self._tapped(part, 0 if is_step_test(part) else delay + delay // 2)
            for part in complete_stretches(data)
        )

    def _tapped(self, stretch: Data, unknown: int) -> Data:
        """The taps and outputs after ``unknown`` rows, or in the last few if there are no more."""
        first = min(unknown, max(len(stretch) - max(_ROWS_KEPT, self.history), 0))
        return self.aligned(stretch)[first:]

    @cached_property
    def undelayed(self) -> "_Undelayed":
        return _Undelayed(
            self.channels.tapped(self.taps()[:, 0]),
            self,
            theta=self.theta,
            report=self.report,
            state_guess=self.state_guess,
            state_spread=self.state_spread,
            observer_gain=self.observer_gain,
        )


@dataclass(frozen=True, eq=False, repr=False)
class _Undelayed(PhysicalModel):
    """The stages of ``whole``, as a model whose inputs are its taps."""

    whole: DelayedModel

    @property
    def hidden_size(self) -> int:
        return self.whole.hidden_size

    @property
    def is_linear(self) -> bool:
        return self.whole.is_linear

    @property
    def has_hidden_state(self) -> bool:
        return self.hidden_size > 0

    @property
    def history(self) -> int:
        return self.whole.history if self.hidden_size else 0

    def parameter_map(self) -> ParameterMap:
        return self.whole.parameter_map()

    def free_step(self) -> Frame:
        return in_series(self.whole.stages)

    def initial_state(self, history: Data) -> Vector:
        return super().initial_state(history) if self.hidden_size else np.empty(0)

    def starting_states(self, u: Matrix, y: Matrix, starts: Indices, firsts: Indices) -> Matrix:
        if not self.hidden_size:
            return np.empty((len(starts), 0))
        return super().starting_states(u, y, starts, firsts)

    def window(self, u: Matrix, y: Matrix) -> Window:
        window = super().window(u, y)
        if self.whole.is_linear:
            return window
        # A curve that is not monotone leaves several states that fit the first rows.
        guesses = np.random.default_rng(0).normal(0, 0.2, (_STATE_GUESSES, self.hidden_size))
        guesses[0] = 0.0
        return window._replace(prior=window.prior._replace(guesses=guesses))


class _TappedLoss(Loss):
    """The loss of the stages on shifted inputs. They are shifted anew when a delay changes."""

    def __init__(self, model: DelayedModel, data: Data, horizon: Horizon) -> None:
        self._data, self._horizon, self._delay = data, horizon, int(model.depths.max())
        self._taps = np.empty((0, 2), dtype=np.int64)
        self._stages_of(model)
        self.rows = self._loss.rows

    def initial_states(self, model: Parametrised) -> Matrix:
        stages = self._stages_of(model)
        return self._loss.initial_states(stages)

    def errors(self, model: Parametrised, states: Matrix) -> Errors:
        stages = self._stages_of(model)
        return self._loss.errors(stages, states)

    def expand(self, model: Parametrised, states: Matrix, damping: float = 0.0) -> Expansion:
        stages = self._stages_of(model)
        return self._loss.expand(stages, states, damping)

    def _stages_of(self, model: Parametrised) -> _Undelayed:
        assert isinstance(model, DelayedModel)
        stages, taps = model.undelayed, model.taps()
        if not np.array_equal(taps, self._taps):
            tapped = model._all_tapped(self._data, self._delay)
            self._taps, self._loss = taps, stages.loss(tapped, self._horizon)
        return stages
