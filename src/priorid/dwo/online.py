"""A DWO model that learns as samples arrive."""

from dataclasses import replace
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix, Vector, frozen
from priorid.checks import whole_number
from priorid.compiled import Frame, Handles, raise_on_failure
from priorid.data import Channels, Data
from priorid.dwo.index import Index
from priorid.dwo.stream import NOT_FINITE, TREES_FULL, Stream, insert, predict_at
from priorid.dwo.weighted import WeightedSum
from priorid.errors import DataError, SettingError
from priorid.model import Dynamics, lag_dynamics
from priorid.model.stepper import fill_sample

M = TypeVar("M", bound=WeightedSum)

# New rows wait at the end of the tree, unsorted, until they are this share of it.
_SLACK = 1 / 8
_LEAST_SLACK = 512


class Learner(Generic[M]):
    """Takes samples one at a time or in blocks, and predicts between them.

    Get one from :meth:`DwoModel.learner`, and use it from one thread. The function class and the
    anchor stay as they are. Its predictions are those of :meth:`snapshot`, which is a fresh fit
    on the same rows.
    """

    _length: int
    _frame: Frame

    def __init__(self, model: M, window: int | None, continues: bool) -> None:
        if not model.has_fixed_class:
            raise SettingError(
                "Online learning needs a fixed Q and sigma, and no basis. Fit a new model instead."
            )
        least = model.weight_lags.size + 1
        self._window = None if window is None else whole_number("window", window, least)
        self._model, self._outputs = model, len(model.outputs)
        self._predictor = model.predictor()
        self._y = np.empty(self._outputs)
        self._rebuild(model)
        if not continues:
            self.restart()

    def __len__(self) -> int:
        """The number of rows in use."""
        return min(int(self._rows[0]), self._window or len(self._row_samples))

    def add(self, u: ArrayLike, y: ArrayLike) -> None:
        """Take the next sample, or a block of them, (N, channels). NaN marks a missing value."""
        block = read_samples(self._model.channels, u, y)
        self._make_room(len(block))
        self._signals[self._length : self._length + len(block)] = block
        self._take(len(block))

    def restart(self) -> None:
        """Begin a new experiment: the next sample does not follow the last."""
        self._starts.append(self._length)

    def predict(self, u: ArrayLike = ()) -> Vector:
        """The y(t) to expect from the next input u(t), after the samples so far."""
        self._make_room(1)
        fill_sample(self._signals[self._length, self._outputs :], "u", u, self._model.inputs)
        status = predict_at(self._frame.address, self._starts[-1], self._length, self._y)
        if status == NOT_FINITE:
            raise DataError(
                f"Too little history: a prediction needs a finite u and the last "
                f"{self._model.history} samples, with none missing. Add them first."
            )
        raise_on_failure(status)
        return self._y.copy()

    def predictor(self) -> Frame:
        """The map from phi to y on the rows so far. It follows what is added later."""
        return self._predictor

    def dynamics(self, *, with_bounds: bool = False) -> Dynamics:
        """The model's dynamics on the rows so far. They follow what is added later."""
        extras = self._outputs if with_bounds else 0
        return lag_dynamics(self._model.lags, self._predictor, extras=extras)

    def snapshot(self) -> M:
        """An immutable model of the rows in use, to simulate with or to save."""
        first = self._row_samples[self._rows[0] - len(self)] - self._model.history
        edges = sorted({first, *(start for start in self._starts if start > first), self._length})
        parts = [self._signals[a:b] for a, b in pairwise(edges)]
        u = tuple(frozen(part[:, self._outputs :]) for part in parts)
        return replace(self._model, u=u, y=tuple(frozen(p[:, : self._outputs]) for p in parts))

    def _take(self, count: int) -> None:
        """Turn the ``count`` samples that were just written into rows."""
        first, stop = self._length, self._length + count
        status, self._length = insert(self._frame.address, self._starts[-1], first, stop)
        if status == TREES_FULL:
            self._length = stop
            self._refresh()
        elif status == NOT_FINITE:
            raise DataError("The sample is infinite. Mark a missing value with NaN.")
        else:
            raise_on_failure(status)

    def _make_room(self, samples: int) -> None:
        if self._length + samples > len(self._signals):
            self._refresh(samples)

    def _refresh(self, spare: int = 0) -> None:
        restarted = self._starts[-1] == self._length
        self._rebuild(self.snapshot(), spare)
        if restarted:
            self.restart()

    def _rebuild(self, model: M, spare: int = 0) -> None:
        """Sort the rows of ``model`` into new trees, and forget the samples before the window."""
        signals: Matrix = np.hstack([np.vstack(model.y), np.vstack(model.u)])
        starts = np.cumsum([0, *map(len, model.y[:-1])])
        used = slice(-self._window if self._window else None, None)
        phi, values = model.rows.phi[used], model.rows.y[used]
        slack = max(int(_SLACK * len(phi)), _LEAST_SLACK)
        capacity = len(phi) + slack
        indexes = Index.of_each(phi, values, model.classes, capacity)

        self._starts, self._length = starts.tolist(), len(signals)
        self._signals = np.vstack([signals, np.empty((slack + spare + 1, signals.shape[1]))])
        self._row_samples = np.empty(capacity, dtype=np.int64)
        self._row_samples[: len(phi)] = (starts[model.rows.experiment] + model.rows.sample)[used]
        self._rows = np.array([len(phi)])

        # Whoever holds our dynamics holds this array of addresses, so it changes in place.
        solvers, fresh = self._predictor.fields.solvers, Handles.of([i.solver() for i in indexes])
        solvers[:], solvers.frames = fresh, fresh.frames
        stream = Stream(
            self._predictor,
            np.array(model.lags.terms),
            model.history,
            self._window or capacity,
            self._signals,
            self._row_samples,
            np.array([index.positions for index in indexes]),
            self._rows,
            np.empty(model.lags.size),
        )
        self._frame = Frame(stream)


def read_samples(channels: Channels, u: ArrayLike, y: ArrayLike) -> Matrix:
    """One sample, or a block of them, as rows of the outputs and then the inputs."""
    outputs = len(channels.outputs)
    if isinstance(y, float) or np.size(y) == outputs:
        samples = np.empty((1, outputs + len(channels.inputs)))
        fill_sample(samples[0, :outputs], "y", y, channels.outputs)
        fill_sample(samples[0, outputs:], "u", u, channels.inputs)
        return samples
    block = channels.match(Data(u if channels.inputs else None, y))
    return np.hstack([block.y, block.u])
