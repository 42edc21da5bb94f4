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
    """A fitted dynamic model, as ``fit``, :func:`identify` and :func:`load` return it.

    A model never changes, so threads may share it. ``print(model)`` shows its gains, times and
    parameters. Its ``findings`` say in plain words what the fit found in the data, such as feedback
    or outliers.

    Notes
    -----
    A model is a state machine. A subclass supplies ``history``, ``state_size``, ``initial_state``
    and ``dynamics``; all else is written once, on those. ``calibration`` holds its errors on
    held-out data, from which runs get their intervals.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
    >>> model.inputs, model.outputs, model.dt
    (('coolant',), ('concentration',), 0.1)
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
        """Estimate the state that follows some measured samples.

        Parameters
        ----------
        history : Data
            One experiment, with the model's channels in the model's order.

        Returns
        -------
        ndarray, (state_size,)
            The state after the last row, as :meth:`step` and :func:`to_casadi` take it.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> data = REACTOR.experiment(300)
        >>> model = pid.ARX(2, 2).fit(data)
        >>> model.initial_state(data[:50]).shape == (model.state_size,)
        True
        """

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
        """Join the plant and its disturbance model.

        Returns
        -------
        Model
            The model that predictions, forecasts, steppers and controllers run. The disturbance's
            states follow the plant's. With no disturbance model, it is this model itself.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
        >>> model.innovation_form() is model
        True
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
        """Draw models that the training data cannot tell from this one.

        Any quantity's spread over them is its uncertainty. They honour the constraints of the fit,
        and are far apart in whatever the data does not identify.

        Parameters
        ----------
        n : int, default 200
            The number of models.
        seed : int, default 0
            Fixes the random numbers.

        Returns
        -------
        list of Model
            Each runs like any other model.

        Raises
        ------
        SettingError
            If the model has no record of its uncertainty.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
        >>> model = pid.OutputError(1, 1).fit(data)
        >>> gains = [draw.linearize().gain for draw in model.draws(100)]
        >>> np.mean(gains).round(1).item(), np.std(gains).round(2).item()
        (2.0, 0.01)
        """
        raise SettingError(NO_DRAWS)

    def compact(self) -> "Model":
        """One small parametric model that stands in for this one, to export or to read.

        It honours the same priors. A parametric model is its own. An average gives its heaviest
        member, and a DWO model its anchor.

        Returns
        -------
        Model
            A model that holds no training data, with the same channels.

        Examples
        --------
        >>> import priorid as pid
        >>> from priorid.systems import MIXER
        >>> data = MIXER.experiment(100)
        >>> both = pid.Average.of([pid.FIR(nb=9).fit(data), pid.ARX(2, 2).fit(data)], [1, 3])
        >>> both.compact().title
        'ARX'
        """
        raise SettingError(
            f"This {self.title} model has no parametric part. Fit a structure or call identify."
        )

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
        """Make a free run, in which the model is fed its own outputs.

        Parameters
        ----------
        data : Data, optional
            Inputs and measured outputs. Give either this or ``u``.
        init : int, optional
            The number of first rows whose measured outputs start the run, and are not scored. By
            default ``default_init``.
        u : array_like or dict, (N, inputs), optional
            Planned inputs, for a run with no measurements.
        start : "steady" or Data, optional
            With ``u``: at rest under its first row, which is the default, or the samples that came
            just before.

        Returns
        -------
        Run
            The outputs, row for row with the inputs.

        Raises
        ------
        DivergenceError
            If the run goes off to infinity.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
        >>> model = pid.ARX(1, 1).fit(data)
        >>> model.simulate(data).fit.round(1)
        array([100.])
        >>> model.simulate(u=[1, 2, 2, 2]).y.ravel().round(2)
        array([2.  , 2.  , 2.4 , 2.72])
        """
        if (data is None) == (u is None):
            raise SettingError("Give simulate either data, or planned inputs u=..., but not both.")
        if data is not None and start is None:
            return running.measured_run(self, data, init, horizon=None)
        if init is not None:
            raise SettingError("init counts measured rows, so it does not go with u= or start=.")
        return running.planned_run(self, u if data is None else data, start, self)

    def predict(self, data: Data, horizon: int = 1, init: int | None = None) -> Run:
        """Predict each row from the measurements some steps before it.

        Parameters
        ----------
        data : Data
            Inputs and measured outputs.
        horizon : int, default 1
            Row t uses measured outputs up to t - horizon.
        init : int, optional
            As in :meth:`simulate`. The first ``init + horizon - 1`` rows are not scored.

        Returns
        -------
        Run
            The predictions, which use the disturbance model if there is one.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> data = REACTOR.experiment(300)
        >>> model = pid.ARX(2, 2).fit(data)
        >>> model.predict(data, horizon=1).rmse < model.predict(data, horizon=5).rmse
        array([ True])
        """
        return running.measured_run(self, data, init, horizon)

    def forecast(self, history: Data, u: Any) -> Run:
        """Run on from the end of a log, under future inputs.

        Unlike :meth:`simulate`, it lets the disturbance that ``history`` shows run on too.

        Parameters
        ----------
        history : Data
            The samples up to now.
        u : array_like or dict, (N, inputs), or int
            The future inputs. For a model with no inputs, the number of steps.

        Returns
        -------
        Run
            The outputs of the N samples that follow ``history``.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> data = REACTOR.experiment(300)
        >>> model = pid.ARX(2, 2).fit(data)
        >>> model.forecast(data, np.full(20, 100.0)).y.shape
        (20, 1)
        """
        return running.planned_run(self, u, history, self.innovation_form())

    def score(self, data: Data, init: int | None = None) -> Scores:
        """Score a free run.

        Parameters
        ----------
        data : Data
            Inputs and measured outputs, preferably not those of the fit.
        init : int, optional
            As in :meth:`simulate`.

        Returns
        -------
        Scores
            ``rmse``, ``nrmse`` (RMSE over the output's standard deviation) and ``fit``, which is
            100 (1 - NRMSE) percent. Each has a value for each output.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
        >>> model.score(REACTOR.experiment(300, seed=1)).fit.round()
        array([75.])
        """
        return self.simulate(data, init).scores

    def stepper(self, history: Data | None = None, *, u: Levels | None = None) -> Stepper:
        """Make a copy with a state, for loops in real time.

        Parameters
        ----------
        history : Data, optional
            The samples just before the first step.
        u : float, array_like or dict, optional
            Without a history, the input under which it starts at rest. By default the mean.

        Returns
        -------
        Stepper
            Its ``step(u)`` returns y(t) and moves on, and ``correct(y)`` takes the measured y(t).

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
        >>> stepper = model.stepper(u=1)
        >>> stepper.step(2).round(2), stepper.step(2).round(2)
        (array([2.]), array([2.4]))
        """
        if history is not None and u is not None:
            raise SettingError("Give stepper either a history or a steady input u, but not both.")
        start = "steady" if history is None else history
        first_input = self.channels.u.mean if u is None else as_sample("u", u, self.inputs)
        form = self.innovation_form()
        return Stepper(self, form, *running.starting_point(form, start, first_input))

    def steady_state(self, u: Levels) -> tuple[Vector, Vector]:
        """Find where the model rests under a constant input.

        Parameters
        ----------
        u : float, array_like or dict
            A value for each input.

        Returns
        -------
        y : ndarray, (outputs,)
            The steady outputs.
        state : ndarray, (state_size,)
            The steady state.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
        >>> model.steady_state(1.5)[0].round(3)
        array([3.])
        """
        rest = RestFinder(self).under(as_sample("u", u, self.inputs))
        return rest.y, rest.state

    def linearize(
        self, u: Levels | None = None, *, y: Levels | None = None, state: ArrayLike | None = None
    ) -> Linearization:
        """Find an operating point, and the linear model of deviations from it.

        Parameters
        ----------
        u : float, array_like or dict, optional
            The inputs to rest under. By default their training means. A dict may name only some.
        y : float, array_like or dict, optional
            The outputs to rest at. The inputs that ``u`` leaves out are found.
        state : array_like, optional
            Linearise at this state, at rest or not.

        Returns
        -------
        Linearization
            The point ``u``, ``y`` and ``state``, the matrices ``A``, ``B``, ``C`` and ``D``,
            ``gain``, ``poles``, and the step and frequency responses.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
        >>> point = model.linearize(y=3.0)
        >>> point.u.round(3), point.gain.round(3)
        (array([1.5]), array([[2.]]))
        """
        return operating.linearize(self, u, y, state)

    def static_curve(self, u: Levels | None = None, *, input: str | None = None) -> StaticCurve:
        """Follow the steady state over a range of inputs.

        The curve keeps to one stable branch for as long as that lasts, and is NaN where the model
        has no steady state.

        Parameters
        ----------
        u : array_like or dict, optional
            Rows of inputs, taken in order. Or a dict of the levels of the inputs that stay fixed,
            which are by default their means.
        input : str, optional
            Without rows, the input that sweeps its training range.

        Returns
        -------
        StaticCurve
            ``u``, ``y``, ``gain`` and ``is_stable``, with a row for each point.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
        >>> model.static_curve([1, 2, 3]).y.ravel().round(3)
        array([2., 4., 6.])
        """
        return operating.static_curve(self, u, input)

    def step_info(self) -> StepInfo:
        """Find the gain, settling time and dead time of each path.

        They hold for small steps from the inputs' training means. A printed model opens with them.

        Returns
        -------
        StepInfo
            ``gain``, ``settling_time`` and ``dead_time`` each unpack as the value and the ends of
            its 95% interval over the draws, all (outputs, inputs).

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
        >>> gain, lower, upper = pid.OutputError(1, 1).fit(data).step_info().gain
        >>> lower < 2, 2 < upper
        (array([[ True]]), array([[ True]]))
        """
        return self._step_info

    @cached_property
    def _step_info(self) -> StepInfo:
        return step_info(self)

    def to_control(self) -> Any:
        """Convert the model for python-control, which the ``export`` extra installs.

        Returns
        -------
        control.NonlinearIOSystem
            A discrete system with the model's state and channel names, in the data's units.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
        >>> model.to_control().input_labels
        ['coolant']
        """
        from priorid.model.python_control import nonlinear_system

        return nonlinear_system(self)

    def step(self, state: Vector, u: Levels) -> tuple[Vector, Vector]:
        """Take one step of the free run.

        Parameters
        ----------
        state : array_like, (state_size,)
            The state at time t.
        u : float, array_like or dict
            The inputs u(t).

        Returns
        -------
        y : ndarray, (outputs,)
            The outputs y(t).
        state : ndarray, (state_size,)
            The next state.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
        >>> _, state = model.step(model.steady_state(1)[1], u=2)
        >>> model.step(state, u=2)[0].round(3)
        array([2.4])
        """
        state, u = as_state(state, self.state_size), as_sample("u", u, self.inputs)
        return stepped(self.dynamics().step, state, u, len(self.outputs), None)[:2]

    def step_with_jacobian(self, state: Vector, u: Levels) -> tuple[Vector, Vector, Matrix]:
        """Take one step of the free run, with its exact derivatives.

        Parameters
        ----------
        state : array_like, (state_size,)
            The state at time t.
        u : float, array_like or dict
            The inputs u(t).

        Returns
        -------
        y : ndarray, (outputs,)
            The outputs y(t).
        state : ndarray, (state_size,)
            The next state.
        jacobian : ndarray, (state_size + outputs, state_size + inputs)
            [[A, B], [C, D]] = d(next state, y) / d(state, u).

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> data = REACTOR.experiment(300)
        >>> model = pid.ARX(2, 2).fit(data)
        >>> model.state_size, model.step_with_jacobian(model.initial_state(data), 98)[2].shape
        (4, (5, 5))
        """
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
        """Describe the model and how it was fitted.

        Returns
        -------
        Summary
            What ``print(model)`` shows. Its ``as_json()`` gives the same as a dict.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
        >>> model.summary().as_json()["facts"]["inputs"]
        'coolant'
        """
        u, y = (", ".join(with_units(n, self.channels.units)) for n in (self.inputs, self.outputs))
        facts = {"inputs": u or "none", "outputs": y}
        if self.dt is not None:
            facts["sample time"] = f"{self.dt:g}"
        return Summary(self.title, facts, headline=self._headline)

    def _headline(self) -> Headline:
        return headline(self, self.step_info)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file of JSON and arrays. A failure leaves any old file whole.

        The file of a DWO model, or of an average with a DWO member, contains the training data.

        Parameters
        ----------
        path : path
            The file, which :func:`load` reads.

        Examples
        --------
        >>> from priorid.systems import REACTOR
        >>> model = pid.ARX(2, 2).fit(REACTOR.experiment(300))
        >>> model.save("plant.priorid")
        """
        write_archive(path, self)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def load(
    path: str | os.PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None
) -> Model:
    """Read a model that :meth:`Model.save` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : path
        The model file.
    functions : dict of str to callable, optional
        A file holds no code. If the model uses your own basis functions, pass them again by name.

    Returns
    -------
    Model
        It gives the same runs as the one that was saved.

    Raises
    ------
    ModelFileError
        If the file is damaged, foreign, or from a newer release.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> data = REACTOR.experiment(300)
    >>> model = pid.ARX(2, 2).fit(data)
    >>> model.save("plant.priorid")
    >>> np.array_equal(pid.load("plant.priorid").simulate(data).y, model.simulate(data).y)
    True
    """
    model = read_archive(path, functions or {})
    if not isinstance(model, Model):
        raise ModelFileError(f"{path} holds a {type(model).__name__}, not a model.")
    return model
