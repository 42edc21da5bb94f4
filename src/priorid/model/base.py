"""The interface that every fitted model offers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import IndexMatrix, Matrix, Vector
from priorid.data import Channels, Data
from priorid.data.signals import with_units
from priorid.errors import ModelFileError, SettingError
from priorid.model import operating, running
from priorid.model.calibration import Calibration
from priorid.model.headline import headline
from priorid.model.levels import Levels, as_state
from priorid.model.linearization import Linearization
from priorid.model.machine import Dynamics, stepped
from priorid.model.operating import StaticCurve
from priorid.model.run import Run
from priorid.model.scores import Scores
from priorid.model.steady import RestFinder
from priorid.model.step_info import StepInfo, step_info
from priorid.model.stepper import Stepper, as_sample
from priorid.storage import Deferred, Storable, read_archive, write_archive
from priorid.summary import Headline, Summary
from priorid.symbolic import Expression

NO_DRAWS = (
    "This model has no record of its uncertainty. That comes from fit or identify, so fit it "
    "again if it was made in another way, or saved by release 0.1."
)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Storable, ABC):
    """A fitted, immutable dynamic model.

    A model is a state machine. A subclass supplies ``history``, ``state_size``,
    :meth:`initial_state` and :meth:`dynamics`; all else is written once, on those.
    ``calibration`` holds its errors on held-out data, from which runs get their intervals.
    ``findings`` say in plain words what the fit found in its data, such as feedback or outliers.
    """

    channels: Channels
    calibration: Calibration | Deferred[Calibration] | None = field(default=None, kw_only=True)
    findings: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    @abstractmethod
    def history(self) -> int:
        """The fewest measured samples that fix the state."""

    @property
    @abstractmethod
    def state_size(self) -> int:
        """The length of the state vector."""

    @abstractmethod
    def initial_state(self, history: Data) -> Vector:
        """The state after the last row of ``history``: one experiment in the model's channels."""

    @abstractmethod
    def dynamics(self) -> Dynamics:
        """The step and correction routines, with fresh scratch memory."""

    @property
    def default_init(self) -> int:
        """How many measured samples start a run when the user does not say."""
        return self.history

    @property
    def output_history(self) -> int:
        """How many of the last samples before a run need every output. Others may have gaps."""
        return self.history if self.has_finite_memory else 0

    @property
    def has_finite_memory(self) -> bool:
        """Whether the last ``history`` measured samples fix the state exactly."""
        return False

    @property
    def is_linear(self) -> bool:
        """Whether the step is affine in the state and the input."""
        return False

    @property
    def dead_times(self) -> Matrix | None:
        """In samples, (outputs, inputs), if the model has them as parameters."""
        return None

    def without_delays(self) -> tuple["Model", IndexMatrix]:
        """A model of this one's delayed inputs, and for each of those its input and its delay."""
        inputs = np.arange(len(self.inputs))
        return self, np.column_stack([inputs, 0 * inputs])

    @property
    def title(self) -> str:
        """What kind of model this is, in a word or a few."""
        return type(self).__name__

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the input channels."""
        return self.channels.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the output channels."""
        return self.channels.outputs

    @property
    def dt(self) -> float | None:
        """The sample time, or None if the training data had none."""
        return self.channels.dt

    def innovation_form(self) -> "Model":
        """The model that predictions, forecasts, steppers and controllers run.

        If there is a disturbance model, its states follow the plant's, and measurements correct
        both. Otherwise it is this model itself.
        """
        return self

    def symbolic_step(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        """The next state and y(t), as CasADi's expressions. Every export is built on this."""
        raise SettingError(
            f"A {self.title} model cannot be exported: it has no formula. Control with "
            "priorid.MPC, which takes any model, or fit a parametric structure and export that."
        )

    def symbolic_correction(self, x: Expression, y: Expression, measured: Expression) -> Expression:
        """The state ``x`` that a step gave along with ``y``, corrected. ``measured`` may be NaN."""
        raise SettingError(
            f"A {self.title} model cannot be exported with its observer: it has no formula for "
            "the correction by a measurement. Use to_casadi, which needs the step alone."
        )

    def plant_state(self, state: Vector) -> Vector:
        """This model's state, from that of its :meth:`innovation_form`."""
        return state[: self.state_size]

    def components(self) -> list[tuple[Vector, "Model"]]:
        """The models that this one is an average of, each with its weight for each output."""
        return [(np.ones(len(self.outputs)), self)]

    def draws(self, n: int = 200, seed: int = 0) -> list["Model"]:
        """``n`` models that the training data cannot tell from this one.

        Any quantity's spread over them is its uncertainty. They honour the constraints of the
        fit, and are far apart in whatever the data does not identify.
        """
        raise SettingError(NO_DRAWS)

    def bare(self) -> Self:
        """This model without its intervals and draws, which hold its data until they are needed."""
        return replace(self, calibration=None)

    def simulate(
        self,
        data: Data | None = None,
        init: int | None = None,
        *,
        u: Any = None,
        start: str | Data | None = None,
    ) -> Run:
        """Run free, equation (69): the model is fed its own outputs.

        ``simulate(data, init)`` reads measured outputs in the first ``init`` rows only.
        ``simulate(u=planned, start="steady")`` needs none: it starts at rest under the first
        input. ``start`` may also be the ``Data`` that came just before ``u``.
        """
        if (data is None) == (u is None):
            raise SettingError("Give simulate either data, or planned inputs u=..., but not both.")
        if data is not None and start is None:
            return running.measured_run(self, data, init, horizon=None)
        if init is not None:
            raise SettingError("init counts measured rows, so it does not go with u= or start=.")
        return running.planned_run(self, u if data is None else data, start, self)

    def predict(self, data: Data, horizon: int = 1, init: int | None = None) -> Run:
        """Predict ``horizon`` steps ahead: row t uses measured outputs up to t - horizon.

        The first ``init + horizon - 1`` rows are the measured outputs, and are not scored.
        """
        return running.measured_run(self, data, init, horizon)

    def forecast(self, history: Data, u: Any) -> Run:
        """Run on from the end of ``history`` under future inputs ``u``, (N, inputs).

        Unlike :meth:`simulate`, it lets the disturbance that ``history`` shows run on too.
        For a model with no inputs, ``u`` is the number of steps.
        """
        return running.planned_run(self, u, history, self.innovation_form())

    def score(self, data: Data, init: int | None = None) -> Scores:
        """The fit and RMSE of a free run on ``data``."""
        return self.simulate(data, init).scores

    def stepper(self, history: Data | None = None, *, u: Levels | None = None) -> Stepper:
        """A stateful copy for real-time loops: after ``history``, or at rest under input ``u``."""
        if history is not None and u is not None:
            raise SettingError("Give stepper either a history or a steady input u, but not both.")
        start = "steady" if history is None else history
        first_input = self.channels.u.mean if u is None else as_sample("u", u, self.inputs)
        form = self.innovation_form()
        return Stepper(self, form, *running.starting_point(form, start, first_input))

    def steady_state(self, u: Levels) -> tuple[Vector, Vector]:
        """The outputs and the state at which the model rests under the constant input ``u``."""
        rest = RestFinder(self).under(as_sample("u", u, self.inputs))
        return rest.y, rest.state

    def linearize(
        self, u: Levels | None = None, *, y: Levels | None = None, state: ArrayLike | None = None
    ) -> Linearization:
        """The operating point at which the model rests, and its linear model there.

        Give the inputs ``u``, by default their training means, or the outputs ``y`` to find the
        inputs for. A dict names some channels only; with ``y``, the inputs that ``u`` leaves out
        are those that move. Given a ``state``, the point is that state, at rest or not.
        """
        return operating.linearize(self, u, y, state)

    def static_curve(self, u: Levels | None = None, *, input: str | None = None) -> StaticCurve:
        """The steady outputs and gains under each row of ``u``, taken in order.

        Without rows, ``input`` sweeps its training range. The other inputs stay at their means,
        or at what the dict ``u`` says.
        """
        return operating.static_curve(self, u, input)

    def step_info(self) -> StepInfo:
        """The gain, settling time and dead time of each path, with 95% intervals over the draws.

        They hold for small steps from the inputs' training means. A printed model opens with them.
        """
        return self._step_info

    @cached_property
    def _step_info(self) -> StepInfo:
        return step_info(self)

    def to_control(self) -> Any:
        """This model as a python-control nonlinear system, in the user's units."""
        from priorid.model.python_control import nonlinear_system

        return nonlinear_system(self)

    def step(self, state: Vector, u: Levels) -> tuple[Vector, Vector]:
        """y(t) and the next state."""
        state, u = as_state(state, self.state_size), as_sample("u", u, self.inputs)
        return stepped(self.dynamics().step, state, u, len(self.outputs), None)[:2]

    def step_with_jacobian(self, state: Vector, u: Levels) -> tuple[Vector, Vector, Matrix]:
        """y(t), the next state, and [[A, B], [C, D]] = d(next state, y) / d(state, u)."""
        state, u = as_state(state, self.state_size), as_sample("u", u, self.inputs)
        return stepped(self.dynamics().step, state, u, len(self.outputs))

    def calibrations(self) -> list[tuple[Vector, Calibration]]:
        """What the bands of a run are a weighted sum of, with a weight for each output."""
        own = self.calibration.value if isinstance(self.calibration, Deferred) else self.calibration
        return [(np.ones(len(self.outputs)), own)] if own else []

    def refitted(self, data: Data) -> Self:
        """This model after a quick fit to other data, or itself if it has nothing to fit."""
        return self

    def summary(self) -> Summary:
        """What the model is and how it was fitted. Subclasses add to it."""
        u, y = (", ".join(with_units(n, self.channels.units)) for n in (self.inputs, self.outputs))
        facts = {"inputs": u or "none", "outputs": y}
        if self.dt is not None:
            facts["sample time"] = f"{self.dt:g}"
        return Summary(self.title, facts, headline=self._headline)

    def _headline(self) -> Headline:
        return headline(self, self.step_info)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file of JSON and arrays. A failure leaves any old file whole."""
        write_archive(path, self)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def load(
    path: str | os.PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None
) -> Model:
    """Read a model that :meth:`Model.save` wrote.

    A file holds no code. If the model uses your own functions, pass them again by name.
    """
    model = read_archive(path, functions or {})
    if not isinstance(model, Model):
        raise ModelFileError(f"{path} holds a {type(model).__name__}, not a model.")
    return model
