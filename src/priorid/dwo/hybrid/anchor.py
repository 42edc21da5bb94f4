"""What a correction needs of any anchor: its states, its observer, and its signals on a log."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from priorid.arrays import Indices, Matrix
from priorid.data import Data
from priorid.data.dataset import true_runs
from priorid.dwo.hybrid.steps import Series
from priorid.errors import DataError, DivergenceError
from priorid.model import Average, Model
from priorid.model.machine import RUNAWAY, Machine, correct_once
from priorid.pem import ParametricModel

_MOST_STATES = 10  # Near neighbours are scarce in more dimensions.


def hidden_states(model: Model) -> Indices:
    """Where the state has the entries that may serve as regressors."""
    if isinstance(model, ParametricModel) and model.hidden_states.size <= _MOST_STATES:
        return model.hidden_states
    return np.empty(0, dtype=np.int64)


def signal_names(model: Model) -> list[str]:
    """Those of the model's own outputs, of the inputs, and of its :func:`hidden_states`."""
    count = hidden_states(model).size
    states = getattr(model, "state_names", [f"x{k + 1}" for k in range(count)])[:count]
    outputs = [f"anchor {name}" for name in model.outputs]
    return [*outputs, *model.inputs, *(f"state {name}" for name in states)]


def with_observer(model: Model, data: Data) -> Model:
    """A model with the same free run, whose measurements correct the plant's own state.

    A disturbance model would take up a correction, and an integrating one would never let go.
    """
    if model.innovation_form() is model:
        return model
    if isinstance(model, Average):
        members = tuple(with_observer(member, data) for member in model.members)
        return Average(model.channels, members, model.weights, model.tolerance)
    if isinstance(model, ParametricModel):
        return replace(model, disturbance=None, calibration=None).finished(data)
    return model


def observer_gain(model: Model) -> Matrix:
    """What an error of one in each output adds to the next state: (state, outputs)."""
    unit = np.eye(len(model.outputs))
    if isinstance(model, Average):  # Its state also holds what each member has predicted.
        return np.vstack([part for each in model.members for part in (observer_gain(each), unit)])
    u, dynamics, columns = model.channels.u.mean[None], model.dynamics(), []
    for error in unit[:, None]:
        machine = Machine(dynamics, model.channels, u, error, np.zeros_like(error))
        correct_once(machine.start(np.zeros(model.state_size), u, error).frame.address)
        columns.append(machine.state)
    return np.column_stack(columns)


def signals_on(model: Model, data: Data, *, predicts: bool) -> list[Matrix]:
    """The signals of :func:`signal_names` in each experiment, in a free run or as it ``predicts``.

    The model's own are NaN in the rows that start a run, and where it has run away.
    """
    states, inputs, outputs = hidden_states(model), len(model.inputs), len(model.outputs)
    series = Series.of(model, None, 0, inputs=inputs, states=states, mixing=np.eye(states.size))
    tables = []
    for experiment in data.experiments:
        table = np.full((len(experiment), series.signals.size), np.nan)
        is_measured = np.asarray(~np.isnan(experiment.y).all(axis=1))
        for first, stop in true_runs(~np.isnan(experiment.u).any(axis=1)):
            first += int(is_measured[first:stop].argmax())
            start = first + max(min(model.default_init, (stop - first) // 2), model.history, 1)
            with suppress(DataError, DivergenceError):
                if start < stop:
                    state, rest = (
                        model.initial_state(experiment[first:start]),
                        experiment[start:stop],
                    )
                    table[start:stop] = series.record(state, rest.u, rest.y if predicts else None)[
                        0
                    ]
        table[(np.abs(model.channels.y.scaled(table[:, :outputs])) > RUNAWAY).any(axis=1)] = np.nan
        table[:, outputs : outputs + inputs] = experiment.u
        tables.append(table)
    if all(np.isnan(table[:, 0]).all() for table in tables):
        raise DataError(
            f"Too few rows: the anchor runs on none of these {len(data)} samples. It starts from "
            f"{model.default_init} with no missing input. Use longer experiments."
        )
    return tables
