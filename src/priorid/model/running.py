"""From a model and data to a run: free, k-step, or under planned inputs."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.checks import whole_number
from priorid.compiled import in_chunks, in_threads
from priorid.compiled.loops import Work
from priorid.data import Data
from priorid.data.dataset import require_data
from priorid.data.signals import picked
from priorid.errors import DataError, SettingError
from priorid.model.machine import Dynamics, Machine
from priorid.model.protocol import StateMachine
from priorid.model.run import Run
from priorid.model.steady import held


def measured_run(model: StateMachine, data: Data, init: int | None, horizon: int | None) -> Run:
    """Start each experiment from its first ``init`` rows; run free if ``horizon`` is None."""
    if not require_data(data).outputs:
        raise DataError('The data has no measured outputs to start from. Pass start="steady".')
    data = model.channels.match(data)
    init = model.default_init if init is None else whole_number("init", init)
    if init < model.history:
        raise DataError(
            f"Too little history: init is {init}, and this model needs {model.history} measured "
            "samples to start from."
        )
    unscored = init if horizon is None else init + whole_number("horizon", horizon, 1) - 1

    # All experiments share the scratch memory, which for DWO is as large as its training data.
    form = model if horizon is None else model.innovation_form()
    outputs, dynamics = [], form.dynamics()
    for experiment in data.experiments:
        if len(experiment) <= unscored:
            raise DataError(
                f"Too few rows: an experiment has {len(experiment)}, and the first {unscored} "
                "only give the model its history."
            )
        _require_inputs(experiment, init)
        y = np.empty_like(experiment.y)
        y[:unscored] = experiment.y[:unscored]
        if horizon is None:
            machine = _started(_machine(model, dynamics, experiment, y), model, experiment, init)
            in_chunks(machine.simulate, init, len(y), "Simulating")
        else:
            _predict(form, dynamics, experiment, y, init, horizon)
        outputs.append(y)
    return Run(model, data, tuple(outputs), unscored, horizon)


def planned_run(model: StateMachine, u: Any, start: str | Data | None, form: StateMachine) -> Run:
    """Run this ``form`` of the model under ``u``, from rest or from the end of ``start``."""
    data = _planned(model, u)
    outputs, pasts, dynamics = [], [], form.dynamics()
    for experiment in data.experiments:
        _require_inputs(experiment, 0)
        y = np.empty_like(experiment.y)
        state, past = starting_point(form, "steady" if start is None else start, experiment.u[0])
        machine = _machine(model, dynamics, experiment, y).start(state, past.u, past.y)
        in_chunks(machine.simulate, 0, len(y), "Simulating")
        outputs.append(y)
        pasts.append(past)
    return Run(model, data, tuple(outputs), init=0, horizon=None, past=tuple(pasts))


def starting_point(model: StateMachine, start: str | Data, u: Vector) -> tuple[Vector, Data]:
    """The state that ``start`` stands for, and the samples that led to it."""
    if isinstance(start, str):
        if start != "steady":
            raise SettingError(f'start is {start!r}; expected "steady" or a Data.')
        y, state = model.steady_state(u)
        return state, held(model, u, y)
    history = model.channels.match(start)
    if len(history.u) < model.history:
        raise DataError(
            f"Too little history: {len(history)} samples, and this model needs {model.history}."
        )
    return model.initial_state(history), history


def _machine(model: StateMachine, dynamics: Dynamics, experiment: Data, y: Matrix) -> Machine:
    return Machine(dynamics, model.channels, experiment.u, experiment.y, y)


def _started(machine: Machine, model: StateMachine, experiment: Data, row: int) -> Machine:
    first = row - model.history if model.has_finite_memory else 0
    if first == row:  # A static model, or one that needs no history.
        rest = np.zeros(model.state_size)
        return machine.start(rest, experiment.u[:0], experiment.y[:0])
    past = experiment[first:row]
    return machine.start(model.initial_state(past), past.u, past.y)


def _predict(
    model: StateMachine, dynamics: Dynamics, experiment: Data, y: Matrix, init: int, horizon: int
) -> None:
    stop = len(y) - horizon + 1
    if not model.has_finite_memory or np.isnan(experiment.y).any():
        machine = _started(_machine(model, dynamics, experiment, y), model, experiment, init)
        in_chunks(partial(machine.predict, horizon=horizon), init, stop, "Predicting")
        return

    unused = [dynamics]

    def make_work() -> Work:
        own = _machine(model, unused.pop() if unused else model.dynamics(), experiment, y)
        return lambda a, b: _started(own, model, experiment, a).predict(a, b, horizon)

    in_threads(make_work, init, stop, "Predicting")


def _planned(model: StateMachine, u: Any) -> Data:
    """The planned inputs in the model's channels, beside any measured outputs, to score by."""
    if isinstance(u, Integral) and not model.inputs:
        u = np.empty((whole_number("The number of steps", u, 1), 0))
    if hasattr(u, "keys") and model.inputs and set(model.inputs) <= set(u.keys()):
        u = picked(u, model.inputs)  # Other columns may hold text.
    if isinstance(u, np.ndarray) and u.shape[1:] == (len(model.inputs),) and model.inputs:
        u = Data(u=u, inputs=model.inputs)  # Its default names could be some of the model's own.
    given = u if isinstance(u, Data) else Data(u=u)
    if set(model.outputs) <= set(given.outputs):
        return model.channels.match(given)
    us = [part.u for part in given.matched(model.inputs, (), model.dt).experiments]
    ys = [np.full((len(part), len(model.outputs)), np.nan) for part in us]
    return Data(us, ys, model.dt, inputs=model.inputs, outputs=model.outputs)


def _require_inputs(experiment: Data, first: int) -> None:
    if (missing := np.isnan(experiment.u[first:])).any():
        row, channel = np.argwhere(missing)[0]
        raise DataError(
            f"Input {experiment.inputs[channel]!r} is missing in row {first + row}, and a model "
            "cannot run without it. Fill it in with data.interpolate or --interpolate, or "
            "restart after each gap with data.split_at_gaps."
        )
