"""V_N of a plant with a disturbance model: its one-step errors, from a free or a steady start."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from priorid.arrays import Matrix, Tensor, Vector
from priorid.data import Data
from priorid.errors import DataError, DivergenceError
from priorid.model.machine import stepped
from priorid.pem.disturbance.disturbed import Disturbed
from priorid.pem.disturbance.rest import at_rest
from priorid.pem.losses.simulation import Simulation
from priorid.validation.splits import runnable_stretches

# A state is free within so many typical changes of its guess. Twice as far doubles the loss.
_FAR = 4.0
_ROUNDING = 1e-9


class Innovations(Simulation):
    """The errors of a :class:`Disturbed` model's predictor, over whole stretches.

    Inputs are taken to have held their first value before a stretch, so that every dead time is
    scored on the same rows. The loss's states are the hidden ones. ``steady`` tells of each
    stretch whether the plant starts it at rest, and then only the disturbance and any integrator
    start freely. With a ``loss_scale`` c for each output, the loss is c^2 log(1 + e^2 / c^2).

    A weak prior holds a free start near its guess. Without it, a huge state in a slow mode mimics
    a trend, and no run that starts from measurements can find that state again.
    """

    def __init__(
        self,
        model: Disturbed,
        stretches: Sequence[Data],
        steady: Sequence[bool],
        loss_scale: Vector | None = None,
        longest: int = 0,
    ) -> None:
        self.stretches, self._steady = stretches, [k for k, flag in enumerate(steady) if flag]
        self._taps = model.plant.taps()
        core, parts = model.undelayed, self._aligned(model)
        history = 0 if core.plant.has_hidden_state else core.history
        self._hidden, self._corrected = core.hidden_states.size, not model.is_free_run
        self._lay_out(core, parts, history, None, loss_scale)
        self._guesses = np.zeros((len(parts), core.state_size))
        self._guesses[:, : core.plant.state_size] = core.plant.starting_states(
            self._u, self._segments.y, self._segments.starts, self._firsts
        )
        # An initial state can cancel an unstable mode of the predictor, and so hide its errors.
        # Only a plant that nothing corrects gets a margin, so that it may integrate.
        margin = (
            1 / max(longest, *map(len, parts)) if core.acting.noise.at == "output" else _ROUNDING
        )
        self._radius = max(1 + margin, self._predictor_radius(core))
        self._prior_weight, self._scale = 0.0, core.state_scale[core.hidden_states]
        self._has_prior = np.zeros(self.guessed_states.shape, dtype=bool)
        if core.is_linear:  # The guess of a nonlinear plant's state may itself be far off.
            self._has_prior[~np.array(steady, dtype=bool), : core.plant.hidden_states.size] = True

    @property
    def is_steady(self) -> bool:
        """Whether every stretch starts at rest."""
        return len(self._steady) == len(self.stretches)

    @property
    def guessed_states(self) -> Matrix:
        """The plant's own guess of its hidden states, with no disturbance."""
        return self._guesses[:, self._guesses.shape[1] - self._hidden :]

    def initial_states(self, model: Any) -> Matrix:
        return self.settled(model, self.guessed_states) if self._hidden else self.guessed_states

    def settled(self, model: Any, states: Matrix) -> Matrix:
        """The first call also sets the weight of the prior on the states, by the errors there."""
        found = super().settled(model, states)
        if not self._prior_weight:
            self._last = None
            self._prior_weight = (
                min(self.value(model, found), 1.0) / (_FAR**2 * len(states)) + 1e-300
            )
            found = super().settled(model, found) if self._excess(found).any() else found
        return found

    def admits(self, model: Any, states: Matrix, value: float) -> bool:
        acting = model.acting
        if acting.noise.at == "output" and acting.noise.nc:
            zeros = np.concatenate([np.roots(c) for c in acting.C])
            if np.abs(zeros).max() > 1 + _ROUNDING:
                return False
        return self._predictor_radius(model.undelayed) <= self._radius

    def _runs(
        self, model: Any, states: Matrix, size: int, hidden: int
    ) -> tuple[Any, Matrix, Tensor]:
        if not np.array_equal(taps := model.plant.taps(), self._taps):
            u, y = Data.concat(self._aligned(model)).stacked()
            self._taps, drive = taps, np.hstack([u, y]) if self._corrected else u
            self._segments = self._segments._replace(u=drive)
        core, first = model.undelayed, self._guesses.shape[1] - self._hidden
        initial = np.hstack([self._guesses[:, :first], states])
        slopes = np.zeros((*initial.shape, size + 1 + hidden))
        slopes[:, first : first + hidden, size + 1 :] = np.eye(hidden)
        for k in self._steady if first == 0 else ():
            u = self.stretches[k].u[0, taps[:, 0]]
            initial[k], by_theta, by_state = at_rest(core, initial[k], u, size)
            slopes[k, :, :size], slopes[k, :, size + 1 :] = by_theta, by_state[:, :hidden]
        return core if self._corrected else core.plant, initial, slopes

    def _excess(self, states: Matrix) -> Matrix:
        """How much too far the plant's states are from their guess, in typical changes."""
        if not self._has_prior.any():
            return np.zeros(())
        distances = (states - self.guessed_states) / self._scale * self._has_prior
        return distances - np.minimum(np.maximum(distances, -_FAR), _FAR)

    def _products(
        self, model: Any, states: Matrix, size: int, hidden: int, kept: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        grams, crosses = super()._products(model, states, size, hidden, kept)
        if (excess := self._excess(states)).any():
            grams[0, -1, -1] += self._prior_weight * np.sum(excess**2)
            weights = self._prior_weight * self._counts[0] * (excess != 0) / self._scale
            for group, cross in zip(self._groups, crosses if hidden else [], strict=False):
                first = cross[:: len(grams)]  # The first output of each stretch carries the prior.
                first[..., size] += (weights * excess)[group]
                first[..., size + 1 :] += (weights / self._scale)[group, :, None] * np.eye(hidden)
        return grams, crosses

    def _aligned(self, model: Disturbed) -> list[Data]:
        """Unless it starts at rest, a run begins with its first measurement."""
        parts = [model.plant.aligned(stretch) for stretch in self.stretches]
        if not model.plant.has_hidden_state:
            return parts
        return [
            part if k in self._steady else part[int(np.argmax(~np.isnan(part.y).all(axis=1))) :]
            for k, part in enumerate(parts)
        ]

    def _predictor_radius(self, core: Disturbed) -> float:
        """The largest pole. One point says little of a nonlinear plant that nothing corrects."""
        is_whole = core.is_linear or core.acting.noise.at == "input"
        watched = core.hidden_states[0 if is_whole else core.plant.hidden_states.size :]
        if not watched.size:
            return 0.0
        self._bind(core if self._corrected else core.plant)
        self._idle_steps.append(step := self._take_step())
        drive = np.append(core.channels.u.mean, core.channels.y.mean if self._corrected else [])
        try:
            slopes = stepped(step, self._guesses[0], drive, len(core.outputs))[2]
            return float(np.abs(np.linalg.eigvals(slopes[np.ix_(watched, watched)])).max(initial=0))
        except (DivergenceError, np.linalg.LinAlgError):
            return np.inf


def stretches_for(plant: Any, data: Data) -> list[Data]:
    """The stretches with no missing input in which ``plant`` has something to predict."""
    if plant.has_hidden_state:
        parts = data.split_at_gaps(outputs=False).experiments
        stretches = [part for part in parts if not np.isnan(part.y).all()]
    else:
        stretches = runnable_stretches(data, plant.history)
    if not stretches:
        raise DataError("Too few rows: no measured output has the inputs that the model needs.")
    return stretches
