"""The parts of a running controller, and how they follow its settings, bounds and measurements."""

from contextlib import suppress
from typing import Any

import numpy as np

from priorid.arrays import Indices, Vector
from priorid.compiled import Frame
from priorid.control import solver, supervision, switching
from priorid.control.limits import Limits, for_plans
from priorid.control.observer import Observer
from priorid.control.prediction import Prediction
from priorid.control.probing import ModelProperties
from priorid.control.settings import Bounds, Settings, frozen
from priorid.control.signals import Signals
from priorid.control.starting import at_rest, can_hold, follow, resting_input
from priorid.control.subproblem import Subproblem
from priorid.control.terminal import Terminal
from priorid.data import Data
from priorid.errors import DataError, SettingError
from priorid.model import Model
from priorid.model.levels import Levels


class ControllerParts:
    """The base of ``MPC``, which makes these parts and steps them."""

    horizon: int
    control_horizon: int
    model: Model
    inputs: tuple[str, ...]
    disturbances: tuple[str, ...]
    on_off: tuple[str, ...]
    has_feedthrough: bool
    settings: Settings

    _plant: Model
    _form: Model  # The plant's innovation form.
    _properties: ModelProperties
    _observer: Observer
    _future: Prediction
    _supervisor: supervision.Supervisor
    _switched: Indices
    _max_iterations: int
    _knows_input: bool
    _given: dict[str, Any]
    _controller: solver.Controller
    _signals: Signals

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_given", ()):
            raise AttributeError(f"MPC has no attribute {name!r}.")
        return self._given[name]

    def __setattr__(self, name: str, value: Any) -> None:
        """A new weight or bound holds from the next step on. Nothing else can be changed."""
        if name[0] == "_":
            super().__setattr__(name, value)
            return
        if name not in self._given:
            raise AttributeError(
                f"{name} cannot be set on a controller; those that can are "
                f"{', '.join(self._given)}. Make a new MPC, and reset it with recent data."
            )
        given, old, future = self._given | {name: value}, self._controller, self._future
        settings = Settings.of(given, self.model.channels, future.manipulated)
        terminal = old.terminal
        settings.require_switchable(self._switched, self.inputs)
        if settings.error_bound_weights.size != old.settings.error_bound_weights.size:
            raise SettingError("error_bound_weight cannot be turned on or off. Make a new MPC.")
        if not name.endswith(("_min", "_max")):
            terminal = Terminal.of(
                settings, self._properties, future.manipulated, future.first_move
            )
            needed = terminal.stable_moves(self.horizon, self.control_horizon)
            if needed > self.control_horizon:
                raise SettingError(
                    f"With {name}={value!r} the loop is unstable even on the model. Make a new MPC "
                    f"with control_horizon={needed}."
                )
            terminal.restart(old.terminal.jacobian)
        last_disturbance = self._signals.last_disturbance
        self._adopt(given, self._assembled(settings, terminal).continuing(old))
        self._signals.last_disturbance = last_disturbance

    def _assembled(self, settings: Settings, terminal: Terminal) -> solver.Controller:
        parts = self._observer, self._future, terminal, self._supervisor
        return solver.Controller.of(settings, *parts, self.model.channels.u, self._max_iterations)

    def _adopt(self, given: dict[str, Any], controller: solver.Controller) -> None:
        self._given = {name: frozen(value) for name, value in given.items()}
        vars(self)["settings"] = controller.settings
        self._signals = Signals(self.model.channels, self.inputs, self.disturbances, controller)
        self._bind(controller)
        self._set_limits(None)

    def _bind(self, controller: solver.Controller) -> None:
        self._controller = controller
        search = self.on_off and switching.Switching.of(controller, self._switched)
        self._frame = Frame(search or controller)

    def _checked(self, bounds: dict[str, Levels | None]) -> tuple[Limits, Limits]:
        u, y = self._signals.limits(bounds)
        if not np.isfinite(np.array(u)[..., self._switched]).all():
            raise DataError(f"u_min and u_max must be finite for {list(self.on_off)}: on or off.")
        return u, y

    def _set_limits(self, limits: tuple[Limits, Limits] | None) -> None:
        """Write the bounds of this step, by default the controller's own."""
        future, settings, problem = self._future, self.settings, self._controller.problem
        self._has_own_limits = bool(limits or self.on_off)
        if limits is None:
            future.u_limits.fill(settings.u)
            future.y_limits.fill(settings.y)
            return
        u, y = limits
        future.u_limits.fill(
            for_plans(u, settings.du, future.previous, self.control_horizon, self._switched)
        )
        future.y_limits.fill(y)
        bounded = (
            np.union1d(problem.bounded_u, u.channels),
            np.union1d(problem.bounded_y, y.channels),
        )
        if sum(map(len, bounded)) > problem.bounded_u.size + problem.bounded_y.size:
            problem = Subproblem.of(settings, future, problem.y_std, *bounded)
            self._bind(self._controller._replace(problem=problem))

    def _can_reach(self) -> bool:
        """Whether the model could hold the set points, and nothing else competes with them."""
        settings, observer, future = self.settings, self._observer, self._future
        other_costs = settings.prices, settings.target_weights, settings.error_bound_weights
        if self.on_off or any(each.any() for each in other_costs):
            return False
        bounds = Bounds(future.u_limits.low[0], future.u_limits.high[0])
        wanted = self._controller.wanted
        state = self._plant.plant_state(observer.state)
        return can_hold(self._plant, state, observer.u, future.manipulated, wanted, bounds)

    def _guess_input(self) -> None:
        """Take the input to be the one at which the model would rest at the measurement."""
        others = dict(zip(self.disturbances, self._signals.last_disturbance, strict=True))
        guess = resting_input(self._plant, others, self._observer.measured)
        self._controller.restart(np.clip(guess[self._future.manipulated], *self.settings.u))
        self._knows_input = True

    def _follow(self, recent: Data, u: Vector) -> None:
        """Put the observer and the terminal cost at the end of ``recent``."""
        follow(self._form, self._observer, recent)
        jacobian = self._properties.jacobian
        with suppress(Exception):  # The step then fails too, and says why.
            jacobian = self._form.step_with_jacobian(self._observer.state, u)[2]
        self._controller.terminal.restart(jacobian)

    def _start_at_rest(self) -> None:
        """Find a state with no past to go by: at the first step, or after the model has failed."""
        future, y = self._future, self._observer.measured.copy()
        future.u[0] = future.u[future.first_move]
        future.u[0, future.manipulated] = future.previous
        with suppress(Exception):  # The step then fails too, and says why.
            self._follow(at_rest(self._plant, future.u[0], y), future.u[0])
        self._observer.measured[:] = y
