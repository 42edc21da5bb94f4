"""A model and its draws, run side by side under many trial inputs."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Indices, Matrix, Tensor, Vector
from priorid.compiled import (
    OK,
    Frame,
    Handles,
    call_step,
    in_chunks,
    kernel,
    raise_on_failure,
    unpack,
)
from priorid.compiled.status import RAISED
from priorid.errors import PrioridError
from priorid.model import Model
from priorid.model.machine import copy
from priorid.model.steady import held

_RUNAWAY = 300.0  # Standard deviations of the training data, for inputs within one.


class Ensemble:
    """``model``, and then its ``draws``, near rest under the inputs ``u`` with the outputs ``y``.

    A model that runs away gives one NaN and starts again from there, so that one wild stretch does
    not hide what it says of the others. ``reach`` is the largest scaled input to come.
    """

    def __init__(
        self, model: Model, draws: Sequence[Model], u: Vector, y: Vector, reach: float
    ) -> None:
        states = {model: model.initial_state(held(model, u, y))}
        for each in dict.fromkeys(draws):
            with suppress(PrioridError):
                states[each] = each.initial_state(held(each, u, y))
        places = {each: place for place, each in enumerate(states)}
        self._order = [0, *(places[each] for each in draws if each in places)]
        self._steps = Handles.of([each.dynamics().step for each in states])
        self._edges = np.cumsum([0, *map(len, states.values())])
        self._centre, self._bound = y, _RUNAWAY * max(reach, 1.0) * model.channels.y.std
        self.rest: Vector = np.concatenate([*states.values()])

    def drop_beyond(self, u: Matrix, tolerance: Vector) -> None:
        """Forget the draws whose RMS distance from the model under ``u`` exceeds ``tolerance``."""
        y = self.run(self.rest, u[None])[0][0]
        is_near = np.mean((y - y[..., :1]) ** 2, axis=0) <= tolerance[:, None] ** 2
        self._order = [0, *compress(self._order[1:], is_near.all(axis=0)[1:])]

    def run(self, state: Vector, u: Tensor) -> tuple[Tensor, Matrix]:
        """Under each of the inputs ``u``, (trials, rows, inputs), from one ``state``.

        Returns the outputs, (trials, rows, outputs, models), and each trial's last state.
        """
        count, outputs = len(self._steps), len(self._centre)
        y, states = np.empty((*u.shape[:2], count * outputs)), np.tile(state, (len(u), 1))
        fixed = self._steps, self._edges, self.rest, self._centre, self._bound, np.empty((0, 0))
        frame = Frame(_Runs(*fixed, states, u, y))
        with progress.listening(None):
            in_chunks(partial(_advance, frame), 0, u.shape[1], "Simulating")
        return y.reshape(*u.shape[:2], count, outputs).mT[..., self._order], states


class _Runs(NamedTuple):
    steps: Indices
    edges: Indices  # Where each model's state begins and ends.
    rest: Vector
    centre: Vector
    bound: Vector
    no_jacobian: Matrix
    states: Matrix
    u: Tensor
    y: Tensor


def _advance(frame: Frame, start: int, stop: int) -> None:
    raise_on_failure(_run(frame.address, start, stop))


@kernel
def _run(frame: int, start: int, stop: int) -> int:
    runs = unpack(frame, _Runs)
    outputs = runs.centre.size
    for k in range(runs.steps.size):
        first, end = runs.edges[k], runs.edges[k + 1]
        for trial in range(runs.u.shape[0]):
            state = runs.states[trial, first:end]
            for t in range(start, stop):
                y = runs.y[trial, t, k * outputs : (k + 1) * outputs]
                status = call_step(runs.steps[k], state, runs.u[trial, t], y, runs.no_jacobian)
                if status == RAISED:
                    return status
                is_near = status == OK
                for j in range(outputs):
                    is_near = is_near and abs(y[j] - runs.centre[j]) < runs.bound[j]
                if not is_near:
                    y.fill(np.nan)
                    copy(runs.rest[first:end], state)
    return OK
