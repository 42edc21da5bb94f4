"""Model predictive control on any model."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from priorid.arrays import Vector
from priorid.checks import nonnegative, whole_number
from priorid.control import solver, supervision, switching
from priorid.control.alarms import Alarms
from priorid.control.learning import Learning
from priorid.control.loop import ClosedLoop, run_loop
from priorid.control.observer import Observer, replay
from priorid.control.parts import ControllerParts
from priorid.control.plants import Plant
from priorid.control.prediction import Prediction
from priorid.control.probing import controllable, horizons, probe, probe_points
from priorid.control.reuse import steps_of
from priorid.control.settings import PerChannel, Settings, distinct_inputs, lengths
from priorid.control.starting import last_inputs
from priorid.control.status import ControlWarning, Plan, Status
from priorid.control.terminal import Terminal
from priorid.data import Data
from priorid.data.signals import Names, positions
from priorid.errors import SettingError
from priorid.model import Model
from priorid.model.levels import Levels, as_level

if TYPE_CHECKING:
    from priorid.dwo import Corrected

_PATIENCE = 3  # Default horizons, over which a lasting error is judged.


class MPC(ControllerParts):
    """A model predictive controller. Call :meth:`reset` once, and then :meth:`step` every sample.

    Over the next ``horizon`` samples it minimises the sum of::

        output_weight (error / std y)^2 + move_weight (move / std u)^2
        + violation_weight (violation of y_min or y_max / std y)^2
        + error_bound_weight (the model's worst-case root MSE / std y)^2
        + input_weight ((u - input_target) / std u)^2 + input_price u / std u

    with the standard deviations of the model's training data. A terminal cost stands for all later
    samples. A weight or bound is one number, a list with one for each channel, or a dict by name.
    Weights, prices, targets and bounds may be assigned to between steps, as in ``mpc.u_max = 3``.
    Use a controller from one thread.

    Parameters
    ----------
    model : Model
        A model of any kind.
    horizon : int, optional
        How many samples it looks ahead. By default the model's dead time and its rise time.
    control_horizon : int, optional
        In how many of the first samples it plans to move. By default all.
    u_min, u_max : float, list or dict, optional
        Hard bounds on the inputs.
    du_min, du_max : float, list or dict, optional
        Hard bounds on their change in one sample. ``du_min`` is by default ``-du_max``.
    y_min, y_max : float, list or dict, optional
        Soft bounds on the outputs.
    output_weight : float, list or dict, default 1
        An output with weight 0 needs no set point.
    move_weight : float, list or dict, default 0.1
        Raise it for a calmer input.
    violation_weight : float, default 1000
        The weight of the soft bounds.
    error_bound_weight : float, list or dict, default 0
        For DWO models: makes plans keep to where the data is.
    input_price : float, list or dict, optional
        What a unit of each input costs. Prices share one std u, so that their ratios hold.
    input_target, input_weight : float, list or dict, optional
        The value that an input should return to, and how much that matters: by default 0.01.
    on_off : str or list of str, optional
        The inputs that are either at ``u_min`` or at ``u_max``.
    disturbances : str or list of str, optional
        The model's inputs that are measured, and not moved.
    observer_speed : float, default 1
        Above 1, loads are rejected sooner. Below 1, noise and model errors matter less.
    learn : bool, default False
        For DWO models: add the loop's own samples to the model.
    learn_window : int, optional
        The rows that it then keeps. By default 10,000 more than it has now.
    feedthrough : bool, optional
        Whether the plant's y(t) depends on u(t), so that the latest measurement is y(t-1). By
        default, whether the model has a direct effect of over 5% of its peak impulse response.
    max_iterations : int, default 10
        The most trial plans in a step, which bounds its work.

    References
    ----------
    J. B. Rawlings, D. Q. Mayne and M. M. Diehl, Model Predictive Control: Theory, Computation, and
    Design, 2nd ed., 2017.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
    >>> mpc = pid.MPC(model, u_min=-1, u_max=1)
    >>> mpc.run(model, setpoint=1.5, samples=40).y[-1].round(2)
    array([1.5])
    """

    def __init__(
        self,
        model: Model,
        horizon: int | None = None,
        *,
        control_horizon: int | None = None,
        u_min: PerChannel = None,
        u_max: PerChannel = None,
        du_min: PerChannel = None,
        du_max: PerChannel = None,
        y_min: PerChannel = None,
        y_max: PerChannel = None,
        output_weight: PerChannel = 1.0,
        move_weight: PerChannel = 0.1,
        violation_weight: float = 1e3,
        error_bound_weight: PerChannel = 0.0,
        input_price: PerChannel = None,
        input_target: PerChannel = None,
        input_weight: PerChannel = None,
        on_off: Names = None,
        disturbances: Names = None,
        observer_speed: float = 1.0,
        learn: bool = False,
        learn_window: int | None = None,
        feedthrough: bool | None = None,
        max_iterations: int = 10,
    ) -> None:
        if not isinstance(model, Model):
            raise SettingError(f"model is a {type(model).__name__}; expected a fitted model.")
        disturbances = distinct_inputs("disturbances", disturbances, model.inputs)
        inputs = tuple(name for name in model.inputs if name not in disturbances)
        if not inputs:
            raise SettingError("The model has no input that the controller could move.")
        on_off = distinct_inputs("on_off", on_off, inputs)
        manipulated = np.array(positions(inputs, model.inputs, "input"), dtype=int)
        self._switched = np.array(positions(on_off, inputs, "input"), dtype=int)
        speed = nonnegative("observer_speed", observer_speed, zero=False)
        self._max_iterations = whole_number("max_iterations", max_iterations, 1)
        if feedthrough not in (None, True, False):
            raise SettingError(f"feedthrough is {feedthrough!r}; expected True, False or None.")
        if learn_window is not None and not learn:
            raise SettingError("learn_window goes with learn=True.")

        given = {
            "u_min": u_min,
            "u_max": u_max,
            "du_min": du_min,
            "du_max": du_max,
            "y_min": y_min,
            "y_max": y_max,
            "output_weight": output_weight,
            "move_weight": move_weight,
            "violation_weight": violation_weight,
            "error_bound_weight": error_bound_weight,
            "input_price": input_price,
            "input_target": input_target,
            "input_weight": input_weight,
        }
        self._plant = controllable(model)
        channels, form = model.channels, self._plant.innovation_form()
        settings = Settings.of(given, channels, manipulated)
        settings.require_switchable(self._switched, inputs)

        points = probe_points(form)
        natural = horizons(form, points, manipulated)
        horizon, moves = lengths(horizon, control_horizon, natural, len(inputs), len(model.outputs))
        self._properties = properties = probe(
            form, points, manipulated, settings.error_weights > 0, horizon
        )
        first_move = int(properties.dead_time == 0 if feedthrough is None else feedthrough)
        terminal = Terminal.of(settings, properties, manipulated, first_move)
        if (needed := terminal.stable_moves(horizon, moves)) > moves:
            warnings.warn(
                f"control_horizon is {moves}, with which the loop is unstable even on the model. "
                f"It is raised to {needed}.",
                ControlWarning,
                stacklevel=2,
            )
        vars(self).update(
            model=model,
            inputs=inputs,
            disturbances=disturbances,
            on_off=on_off,
            horizon=horizon,
            control_horizon=needed,
            has_feedthrough=bool(first_move),
        )

        self._form = form
        self._learning = Learning(model, learn_window) if learn else None
        extras = settings.error_bound_weights.size
        steps = steps_of(self._plant, self._learning, extras, properties.scale, horizon)
        self._observer = observer = Observer.of(steps, channels.y, properties, speed, extras)
        self._future = Prediction.of(
            observer, manipulated, channels.u.std, first_move, horizon, needed
        )
        self._supervisor = supervision.Supervisor.of(channels.y, _PATIENCE * natural.default)
        self._kernel: Any = switching.control_switching if on_off else solver.control
        # Compile, or read from the cache, now: a step in a real loop has no time for it.
        self._kernel.compile("(int64, int64)")  # type: ignore[attr-defined]
        replay.compile("(int64,)")  # type: ignore[attr-defined]
        self._adopt(given, self._assembled(settings, terminal))
        self.reset()

    def reset(self, recent: Data | None = None, *, u: Levels | None = None) -> None:
        """Start afresh, as when taking over a plant.

        With no argument, the plant is taken to rest at the first measurement, under the input at
        which the model would rest there.

        Parameters
        ----------
        recent : Data, optional
            The samples just before the next step. They give the smoothest takeover.
        u : float, array_like or dict, optional
            Without them, the input under which the plant rests.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
        >>> mpc = pid.MPC(model, du_max=0.1)
        >>> mpc.reset(u=1.0)
        >>> mpc.step(y=2.0, setpoint=4.0).round(3)
        array([1.1])
        """
        if recent is not None and u is not None:
            raise SettingError("Give reset either recent data or the present input u, not both.")
        inputs, manipulated = self.model.channels.u.mean.copy(), self._future.manipulated
        if u is not None:
            inputs[manipulated] = as_level("u", u, self.inputs)
        if recent is not None:
            recent = self.model.channels.match(recent)
            inputs = last_inputs(recent)
            self._follow(recent, inputs)
        self._controller.restart(inputs[manipulated])
        self._supervisor.restart(self.model.channels.y)
        self._signals.restart(inputs)
        self._has_state, self._knows_input = recent is not None, recent is not None or u is not None
        # With feed-through, the next measurement is the last row of recent over again.
        self._first_stage = int(self._has_state and self.has_feedthrough)
        self._alarms = Alarms(self.model.outputs)
        if self._learning:
            self._learning.restart(recent)

    def step(
        self,
        y: Levels,
        setpoint: Levels | None = None,
        disturbance: Levels | None = None,
        *,
        applied: Levels | None = None,
        u_min: Levels | None = None,
        u_max: Levels | None = None,
        y_min: Levels | None = None,
        y_max: Levels | None = None,
    ) -> Vector:
        """Take the measured y(t), and return the input u(t) to apply.

        If a measurement is NaN or the solve fails, the input is still within its bounds.
        :attr:`status` says what happened, and a :class:`ControlWarning` says when it begins.

        Parameters
        ----------
        y : float, array_like or dict
            The measured outputs. With feed-through, the latest, made under the previous input.
        setpoint : float, array_like or dict, optional
            One for each output, or rows: one for each measurement to come. The last row holds.
        disturbance : float, array_like or dict, optional
            The measured disturbances, or rows of them from t on.
        applied : float, array_like or dict, optional
            The u(t-1) that the plant really got, if that may differ from the last answer, as it
            does in manual mode.
        u_min, u_max, y_min, y_max : float, array_like or dict, optional
            Bounds for this step, in place of the controller's own. They may be rows too: of the
            inputs from t on, and of the measurements to come.

        Returns
        -------
        ndarray
            One value for each of ``mpc.inputs``.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
        >>> mpc = pid.MPC(model, u_max=1)
        >>> mpc.step(y=0.0, setpoint=5.0), mpc.status.ok
        (array([1.]), True)
        """
        limits = None
        if not (u_min is None and u_max is None and y_min is None and y_max is None):
            limits = self._checked({"u_min": u_min, "u_max": u_max, "y_min": y_min, "y_max": y_max})
        readings, unread = self._signals.readings(applied)
        missing = self._signals.write(y, setpoint, disturbance) + unread
        if not self._knows_input:
            self._guess_input()
        if readings is not None:
            self._controller.amend(readings)
        if self._learning:
            self._learning.complete(self._observer.u)
        if not self._has_state:
            self._start_at_rest()

        if limits or self._has_own_limits:
            self._set_limits(limits)

        record = self._controller.record
        status = self._kernel(self._frame.address, self._first_stage)
        self._has_state, self._first_stage = not record[solver.LOST], 0
        if self._learning and not self._has_state:
            self._learning.restart(None)
        elif self._learning and record[solver.OBSERVED]:
            self._learning.begin(self._observer.measured)
        self._alarms.update(self._controller, status, missing, self._can_reach)
        return self._future.previous.copy()

    def run(
        self,
        plant: Plant,
        setpoint: Levels | None = None,
        y: Levels | None = None,
        disturbance: Levels | None = None,
        *,
        preview: bool = False,
        samples: int | None = None,
        u_min: Levels | None = None,
        u_max: Levels | None = None,
        y_min: Levels | None = None,
        y_max: Levels | None = None,
    ) -> ClosedLoop:
        """Close the loop on a plant, going on from the controller's present state.

        Parameters
        ----------
        plant : Model, Stepper or callable
            A function applies all the model's inputs for one sample, and returns the measurement
            that follows.
        setpoint : float, array_like or dict, optional
            One for each output, or a row for each sample.
        y : float, array_like or dict, optional
            The first measurement, which a function needs. A model starts there, or else at rest
            under the present input.
        disturbance : float, array_like or dict, optional
            The measured disturbances, or a row of them for each sample.
        preview : bool, default False
            Tell the controller the set points, disturbances and bounds that are to come.
        samples : int, optional
            The length of the run. By default the rows of ``setpoint``.
        u_min, u_max, y_min, y_max : float, array_like or dict, optional
            Bounds in place of the controller's own. They may be rows over the run.

        Returns
        -------
        ClosedLoop
            ``u``, ``y`` and ``setpoint`` with a row for each sample, ``cost``, ``statuses``,
            ``seconds`` and ``plot()``.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u = np.random.default_rng(0).normal(size=200)
        >>> model = pid.ARX(1, 1).fit(pid.Data(u, lfilter([0, 0.4], [1, -0.8], u)))
        >>> loop = pid.MPC(model).run(model, np.repeat([1.0, 2.0], 30))
        >>> loop.y[[29, 59], 0].round(2)
        array([1., 2.])
        """
        given = {"u_min": u_min, "u_max": u_max, "y_min": y_min, "y_max": y_max}
        bounds = self._signals.bound_rows(given)
        signals = {name: bounds[name] for name, value in given.items() if value is not None}
        signals["setpoint"] = self._signals.setpoints(setpoint)
        if (disturbances := self._signals.disturbances(disturbance)).size:
            signals["disturbance"] = disturbances
        if samples is None:
            samples = (
                max(map(len, signals.values())) if setpoint is None else len(signals["setpoint"])
            )
        start = self._future.previous.copy(), y
        return run_loop(
            self, plant, start, signals, bounds, whole_number("samples", samples, 1), preview
        )

    @property
    def status(self) -> Status:
        """How the last step went."""
        return self._alarms.status(self._controller)

    @property
    def move(self) -> Vector:
        """By how much the last step changed the inputs."""
        return self._controller.move.copy()

    @property
    def plan(self) -> Plan:
        """What the last step means to do, and what it expects of that."""
        plan, expected = self._controller.plan, self._controller.expected
        return Plan(plan[np.minimum(np.arange(self.horizon), len(plan) - 1)], expected.copy())

    def learned_model(self) -> "Corrected":
        """Take the model with all that ``learn=True`` has added to it.

        Returns
        -------
        Model
            A DWO model, to keep or to save.

        Examples
        --------
        >>> from scipy.signal import lfilter
        >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
        >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
        >>> model = pid.DWO(1, 1, 1, Q=0.01, sigma=0.02, anchor=None).fit(data)
        >>> mpc = pid.MPC(model, u_min=-1, u_max=1, learn=True)
        >>> loop = mpc.run(model, setpoint=1.0, samples=10)
        >>> mpc.learned_model().save("learned.priorid")
        """
        if self._learning is None:
            raise SettingError("This controller does not learn. Make it with learn=True.")
        return self._learning.learner.snapshot()

    def __repr__(self) -> str:
        return f"MPC({list(self.inputs)} -> {list(self.model.outputs)}, horizon={self.horizon})"
