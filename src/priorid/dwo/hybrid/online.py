"""A correction that learns as samples arrive, while its anchor runs beside it."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Vector
from priorid.data import Data
from priorid.dwo.hybrid.series import SeriesModel
from priorid.dwo.model import DwoModel
from priorid.dwo.online import Learner, read_samples
from priorid.errors import DataError, DivergenceError
from priorid.model import Dynamics
from priorid.model.machine import Machine, correct_once, step_once, stepped
from priorid.model.stepper import as_sample

M = TypeVar("M")


class HybridLearner(Generic[M]):
    """As :class:`Learner`. The first samples of each experiment only start the anchor.

    Get one from :meth:`HybridModel.learner`.
    """

    def __init__(
        self,
        form: SeriesModel,
        rows: Learner[DwoModel],
        wrap: Callable[[DwoModel], M],
        past: Data | None,
    ) -> None:
        self._form, self._rows, self._wrap = replace(form, correction=rows.predictor), rows, wrap
        series = self._form.series()
        self._signals, self._dynamics = series.signals, series.dynamics()
        self._u, (self._y, y) = np.zeros((1, len(form.inputs))), np.zeros((2, 1, len(form.outputs)))
        self._machine = Machine(self._dynamics, form.channels, self._u, self._y, y)
        self._opening: deque[Vector] = deque(maxlen=form.default_init)
        self._is_running = False
        if past is not None:
            self._start(past)

    def __len__(self) -> int:
        """The number of rows in use."""
        return len(self._rows)

    def add(self, u: ArrayLike, y: ArrayLike) -> None:
        """Take the next sample, or a block of them, (N, channels). NaN marks a missing value."""
        outputs, machine = len(self._form.outputs), self._machine
        for sample in read_samples(self._form.channels, u, y):
            if np.isinf(sample).any():
                raise DataError("The sample is infinite. Mark a missing value with NaN.")
            self._y[0], self._u[0] = sample[:outputs], sample[outputs:]
            if self._is_running:
                address = machine.frame.address
                self._is_running = not (step_once(address) or correct_once(address))
            if self._is_running:
                self._rows.add(self._signals, self._y[0])
                continue
            self._signals[:] = np.nan
            self._signals[outputs : len(sample)] = self._u[0]
            self._rows.add(self._signals, self._y[0])
            self._opening.append(sample)
            if np.isnan(self._u).any():
                self._opening.clear()
            elif len(self._opening) == self._opening.maxlen:
                y, u = np.hsplit(np.array(self._opening), [outputs])
                self._start(Data(u, y, inputs=self._form.inputs, outputs=self._form.outputs))

    def restart(self) -> None:
        """Begin a new experiment: the next sample does not follow the last."""
        self._rows.restart()
        self._opening.clear()
        self._is_running = False

    def predict(self, u: ArrayLike = ()) -> Vector:
        """The y(t) to expect from the next input u(t), after the samples so far."""
        if not self._is_running:
            raise DataError(
                f"Too little history: a prediction needs the last {self._form.default_init} "
                "samples, with no input missing. Add them first."
            )
        u, outputs = as_sample("u", u, self._form.inputs), len(self._form.outputs)
        return stepped(self._dynamics.step, self._machine.state, u, outputs, None)[0]

    def dynamics(self, *, with_bounds: bool = False) -> Dynamics:
        """Those of the innovation form on the rows so far. They follow what is added later."""
        return self._form.series(with_bounds=with_bounds).dynamics()

    def snapshot(self) -> M:
        """An immutable model of the rows in use, to simulate with or to save."""
        return self._wrap(self._rows.snapshot())

    def _start(self, past: Data) -> None:
        with suppress(DataError, DivergenceError):  # Later samples may do.
            self._machine.start(self._form.initial_state(past), past.u, past.y)
            self._opening.clear()
            self._is_running = True
