"""The compiled step of an anchor followed by a correction on the anchor's own signals."""

from typing import NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import (
    OK,
    Frame,
    call_correct,
    call_step,
    correct_routine,
    in_chunks,
    inner,
    kernel,
    raise_on_failure,
    step_routine,
    unpack,
)
from priorid.compiled.status import RAISED
from priorid.model import Dynamics, Model
from priorid.model.machine import copy


class _Part(NamedTuple):
    """A model's routines, where its state is, and room for its outputs and Jacobian."""

    dynamics: Dynamics
    first: int
    stop: int
    y: Vector
    slopes: Matrix


class Series(NamedTuple):
    """y = g + c, where the ``anchor`` gives g, and the ``correction`` maps ``signals`` to y.

    The signals are g, the last of the inputs, and ``mixing`` times the anchor's ``states``. The
    anchor takes the first of the inputs. A measurement corrects the anchor, to whose next state
    ``gain`` adds c beforehand. Or else it corrects an ``observer``, which then gives the g in y.
    """

    anchor: _Part
    correction: _Part
    observer: _Part
    states: Indices
    mixing: Matrix
    gain: Matrix  # (the anchor's state or none, outputs)
    signals: Vector
    c: Vector
    measured: Vector

    @classmethod
    def of(
        cls,
        anchor: Model,
        correction: Dynamics | None,
        window: int,
        *,
        inputs: int,
        states: Indices,
        mixing: Matrix,
        gain: Matrix | None = None,
        observer: Model | None = None,
        extras: int = 0,
    ) -> "Series":
        """``window`` is the size of the correction's state. Without a correction, c is zero."""
        outputs, size = len(anchor.outputs), anchor.state_size
        signals = outputs + inputs + len(mixing)

        def part(dynamics: Dynamics | None, first: int, size: int, u: int, y: int) -> _Part:
            routines = dynamics or Dynamics(None, None)
            return _Part(routines, first, first + size, np.zeros(y), np.zeros((size + y, size + u)))

        watched = (observer.dynamics(), observer.state_size) if observer else (None, 0)
        return cls(
            part(anchor.dynamics(), 0, size, len(anchor.inputs), outputs),
            part(correction, size, window, signals, outputs + extras),
            part(watched[0], size + window, watched[1], len(anchor.inputs), outputs),
            states,
            mixing,
            np.empty((0, outputs)) if gain is None else gain,
            np.zeros(signals),
            *np.zeros((2, outputs)),
        )

    def dynamics(self) -> Dynamics:
        return Dynamics(_step.bind(self), _correct.bind(self))

    def record(self, state: Vector, u: Matrix, measured: Matrix | None) -> tuple[Matrix, Matrix]:
        """The signals and c in each row of a run, which any ``measured`` outputs correct.

        ``state`` is advanced in place. From a step that fails on, both are NaN.
        """
        outputs = self.c.size
        signals, c = (np.full((len(u), width), np.nan) for width in (self.signals.size, outputs))
        measured = np.empty((0, outputs)) if measured is None else measured
        scratch = np.empty(self.correction.y.size), np.empty((0, 0)), np.zeros(1, dtype=np.int64)
        frame = Frame(_Recording(self.dynamics(), state, u, measured, signals, c, *scratch))
        in_chunks(lambda a, b: raise_on_failure(_record(frame.address, a, b)), 0, len(u), "Running")
        return signals, c


@inner
def _run(part: _Part, state: Vector, u: Vector, jacobian: Matrix) -> int:
    own = state[part.first : part.stop]
    inputs = u[: part.slopes.shape[1] - own.size]
    return call_step(
        part.dynamics.step, own, inputs, part.y, part.slopes if jacobian.size else jacobian
    )


@step_routine
def _step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    series = unpack(frame, Series)
    anchor, correction, observer = series.anchor, series.correction, series.observer
    signals, outputs, first_state = (
        series.signals,
        series.c.size,
        series.signals.size - len(series.mixing),
    )
    for i in range(outputs, first_state):
        signals[i] = u[u.size - first_state + i]
    for i in range(len(series.mixing)):
        signals[first_state + i] = 0.0
        for k in range(series.states.size):
            signals[first_state + i] += series.mixing[i, k] * state[series.states[k]]
    status = _run(anchor, state, u, jacobian)
    for j in range(outputs):
        signals[j] = correction.y[j] = anchor.y[j]
    if status == OK and correction.dynamics.step:
        status = _run(correction, state, signals, jacobian)
    if status == OK and observer.dynamics.step:
        status = _run(observer, state, u, jacobian)
    if status != OK:
        return status

    for j in range(y.size):
        y[j] = correction.y[j]
    for j in range(outputs):
        series.c[j] = y[j] - anchor.y[j]
        if observer.dynamics.step:
            y[j] = observer.y[j] + series.c[j]
        for i in range(series.gain.shape[0]):
            state[i] += series.gain[i, j] * series.c[j]
    if jacobian.size:
        _differentiate(frame, state.size, jacobian)
    return OK


@inner
def _add_row(part: _Part, row: int, factor: float, size: int, target: Vector) -> None:
    """Add a row of the anchor's or the observer's Jacobian to one by the whole state and u."""
    own = part.stop - part.first
    for k in range(part.slopes.shape[1]):
        target[part.first + k if k < own else size + k - own] += factor * part.slopes[row, k]


@inner
def _differentiate(frame: int, size: int, jacobian: Matrix) -> None:
    series = unpack(frame, Series)
    anchor, correction, observer = series.anchor, series.correction, series.observer
    outputs, window = series.c.size, correction.stop - correction.first
    first_state = series.signals.size - len(series.mixing)
    jacobian.fill(0.0)
    for i in range(anchor.stop):
        _add_row(anchor, i, 1.0, size, jacobian[i])
    for i in range(observer.stop - observer.first):
        _add_row(observer, i, 1.0, size, jacobian[observer.first + i])
    for i in range(correction.slopes.shape[0]):
        row = jacobian[correction.first + i if i < window else size + i - window]
        for k in range(window):
            row[correction.first + k] = correction.slopes[i, k]
        by_signal = correction.slopes[i, window:]
        for j in range(outputs):
            _add_row(anchor, anchor.stop + j, by_signal[j], size, row)
        for k in range(outputs, first_state):
            row[row.size - first_state + k] += by_signal[k]
        for j in range(len(series.mixing)):
            for k in range(series.states.size):
                row[series.states[k]] += by_signal[first_state + j] * series.mixing[j, k]

    for j in range(outputs):
        row = jacobian[size + j]
        _add_row(anchor, anchor.stop + j, -1.0, size, row)  # For a moment, it is that of c.
        for i in range(series.gain.shape[0]):
            for k in range(row.size):
                jacobian[i, k] += series.gain[i, j] * row[k]
        base = observer if observer.dynamics.step else anchor
        _add_row(base, base.stop - base.first + j, 1.0, size, row)


@correct_routine
def _correct(frame: int, state: Vector, predicted: Vector, measured: Vector) -> int:
    series = unpack(frame, Series)
    anchor, observer = series.anchor, series.observer
    if not observer.dynamics.step:
        return call_correct(anchor.dynamics.correct, state[: anchor.stop], predicted, measured)
    for j in range(measured.size):
        series.measured[j] = measured[j] - series.c[j]
    own = state[observer.first : observer.stop]
    return call_correct(observer.dynamics.correct, own, observer.y, series.measured)


class _Recording(NamedTuple):
    dynamics: Dynamics
    state: Vector
    u: Matrix
    measured: Matrix
    signals: Matrix
    c: Matrix
    y: Vector
    no_jacobian: Matrix
    has_failed: Indices  # (1,)


@kernel
def _record(frame: int, start: int, stop: int) -> int:
    run = unpack(frame, _Recording)
    series = unpack(run.dynamics.step, Series)
    for t in range(start, start if run.has_failed[0] else stop):
        status = call_step(run.dynamics.step, run.state, run.u[t], run.y, run.no_jacobian)
        if status == OK and run.measured.size:
            status = call_correct(run.dynamics.correct, run.state, run.y, run.measured[t])
        if status != OK:
            run.has_failed[0] = 1
            return status if status == RAISED else OK
        copy(series.signals, run.signals[t])
        copy(series.c, run.c[t])
    return OK
