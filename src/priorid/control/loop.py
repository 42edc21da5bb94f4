"""A controller run against a simulated plant."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.control.limits import padded
from priorid.control.plants import Plant, Simulated
from priorid.control.settings import Settings
from priorid.control.status import Status
from priorid.data.signals import positions, with_units
from priorid.errors import SettingError
from priorid.model import Model, Stepper
from priorid.model.levels import Levels
from priorid.model.stepper import fill_sample


class SteppedController(Protocol):
    """What a closed loop asks of an ``MPC``."""

    model: Model
    inputs: tuple[str, ...]
    disturbances: tuple[str, ...]
    horizon: int
    has_feedthrough: bool
    settings: Settings

    @property
    def move(self) -> Vector: ...
    @property
    def status(self) -> Status: ...
    @property
    def step(self) -> Callable[..., Vector]: ...


@dataclass(frozen=True, eq=False, repr=False)
class ClosedLoop:
    """Row t holds a step's set point and inputs, and the measurement that followed them.

    ``u`` has all the model's inputs, measured disturbances too. ``cost`` is the mean over the rows
    of the controller's own cost of errors and moves. ``seconds`` is the time that each step took.
    ``bounds`` holds the rows of ``u_min``, ``u_max``, ``y_min`` and ``y_max``.
    """

    controller: SteppedController
    setpoint: Matrix
    u: Matrix
    y: Matrix
    cost: float
    statuses: tuple[Status, ...]
    seconds: Vector
    bounds: dict[str, Matrix]

    def plot(self, axes: Any = None) -> Any:
        """Draw each output and then each input, with set points and bounds. Returns the axes."""
        mpc, model = self.controller, self.controller.model
        names = model.outputs + model.inputs
        if axes is None:
            from matplotlib import pyplot

            size = 8, 1 + 1.6 * len(names)
            axes = pyplot.subplots(len(names), sharex=True, figsize=size, layout="constrained")[1]
        if np.size(axes) != len(names):
            raise SettingError(f"There are {np.size(axes)} axes; expected one for each of {names}.")

        panels = dict(zip(names, np.ravel(axes), strict=True))
        edges = np.arange(len(self.u) + 1) * (model.dt or 1.0)
        measured_at = edges[:-1] if mpc.has_feedthrough else edges[1:]
        for j, name in enumerate(model.outputs):
            panels[name].plot(measured_at, self.y[:, j], label="measured")
            if mpc.settings.error_weights[j]:
                style = {"color": "black", "linestyle": "--", "label": "set point"}
                panels[name].stairs(self.setpoint[:, j], edges, baseline=None, **style)
            self._draw_bounds(panels[name], edges, "y", j)
        for name, values in zip(model.inputs, self.u.T, strict=True):
            panels[name].stairs(values, edges, baseline=None, linewidth=1.5)
            if name in mpc.inputs:
                self._draw_bounds(panels[name], edges, "u", mpc.inputs.index(name))
        for label, panel in zip(
            with_units(names, model.channels.units), panels.values(), strict=True
        ):
            panel.set_ylabel(label, parse_math=False)
        if mpc.settings.error_weights[0]:
            panels[names[0]].legend()
        panels[names[-1]].set_xlabel("time" if model.dt else "sample")
        return axes

    def _draw_bounds(self, panel: Any, edges: Any, letter: str, channel: int) -> None:
        for end in "min", "max":
            bound = self.bounds[f"{letter}_{end}"][:, channel]
            if np.isfinite(bound).any():
                style = {"color": "tab:red", "linestyle": ":", "baseline": None}
                panel.stairs(np.where(np.isfinite(bound), bound, np.nan), edges, **style)

    def __repr__(self) -> str:
        troubled = sum(not status.ok for status in self.statuses)
        return (
            f"ClosedLoop: {len(self.u)} steps, {troubled} not ok, mean cost {self.cost:.4g}, "
            f"median step {1e3 * np.median(self.seconds):.3g} ms"
        )


def run_loop(
    mpc: SteppedController,
    plant: Plant,
    start: tuple[Vector, Levels | None],
    signals: dict[str, Matrix],
    bounds: dict[str, Matrix],
    rows: int,
    preview: bool,
) -> ClosedLoop:
    """See :meth:`MPC.run`. ``start`` is the manipulated inputs and the measurement before it.

    ``signals`` are the rows that each step is told of, by keyword. ``bounds`` are for the record.
    """
    model, seen, y = mpc.model, mpc.horizon + 1 if preview else 1, start[1]
    moved, measured = (positions(n, model.inputs, "input") for n in (mpc.inputs, mpc.disturbances))
    u, outputs = np.empty((rows + 1, len(model.inputs))), np.empty((rows, len(model.outputs)))
    u[0, moved] = start[0]
    if measured:
        u[:, measured] = padded(signals["disturbance"], rows + 1)
    if isinstance(plant, Model | Stepper):
        plant = Simulated(plant, model.channels)
        y = plant.start(u[0], y)
    elif not callable(plant) or y is None:
        raise SettingError(
            f"plant is a {type(plant).__name__} and y is {y!r}; expected a model, a stepper, or a "
            "function from the inputs to the next measurement along with the first measurement y."
        )

    moves, seconds, statuses = np.empty((rows, len(moved))), np.empty(rows), []
    for t in range(rows):
        told = {name: each[min(t, len(each) - 1) :][:seen] for name, each in signals.items()}
        began = time.perf_counter()
        u[t : t + 2, moved] = mpc.step(y, **told)
        seconds[t], moves[t] = time.perf_counter() - began, mpc.move
        statuses.append(mpc.status)
        answer = plant(u[t].copy())
        if isinstance(plant, Simulated) and not mpc.has_feedthrough:
            answer = plant.outputs(u[t + 1])
        fill_sample(y := outputs[t], "The plant's output", answer, model.outputs)
        progress.report("Running the loop", t + 1, rows)
    setpoints = padded(signals["setpoint"], rows)
    errors = np.nansum((outputs - setpoints) ** 2 * mpc.settings.error_weights)
    cost = float(errors + np.sum(moves**2 * mpc.settings.move_weights)) / rows
    bounds = {name: padded(each, rows) for name, each in bounds.items()}
    return ClosedLoop(mpc, setpoints, u[:-1], outputs, cost, tuple(statuses), seconds, bounds)
