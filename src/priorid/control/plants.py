"""What :meth:`MPC.run` takes for the plant: a function, a model or a stepper."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from priorid.arrays import Vector
from priorid.data import Channels
from priorid.data.dataset import SAMPLE_TIME_TOLERANCE
from priorid.data.signals import positions
from priorid.errors import ConvergenceError, SettingError
from priorid.model import Model, Stepper
from priorid.model.levels import Levels, as_level
from priorid.model.machine import stepped
from priorid.model.steady import held

Plant: TypeAlias = Callable[[Vector], ArrayLike] | Model | Stepper


class Simulated:
    """A model or a stepper, run in the channels of the controller's model."""

    def __init__(self, plant: Model | Stepper, channels: Channels) -> None:
        self._stepper = plant if isinstance(plant, Stepper) else None
        self._model = model = plant.model if isinstance(plant, Stepper) else plant
        if set(model.inputs) != set(channels.inputs) or set(channels.outputs) - set(model.outputs):
            raise SettingError(
                f"The plant maps {list(model.inputs)} to {list(model.outputs)}; expected the "
                f"controller's channels, {list(channels.inputs)} to {list(channels.outputs)}."
            )
        if model.dt and channels.dt and abs(model.dt / channels.dt - 1) > SAMPLE_TIME_TOLERANCE:
            raise SettingError(
                f"The plant's sample time is {model.dt:g}; expected the controller's, "
                f"{channels.dt:g}."
            )
        self._names = channels.outputs
        self._inputs = positions(model.inputs, channels.inputs, "input")
        self._outputs = positions(channels.outputs, model.outputs, "output")
        self._step = (model.innovation_form() if self._stepper else model).dynamics().step

    def start(self, u: Vector, y: Levels | None) -> Vector:
        """Put a model at rest under ``u``, or at ``y`` if that is given. Returns the outputs."""
        model, level = self._model, self._model.channels.y.mean.copy()
        if self._stepper:
            self._state = self._stepper.whole_state
            return self.outputs(u)
        if y is not None:
            level[self._outputs] = as_level("y", y, self._names)
        self._state = model.initial_state(held(model, u[self._inputs], level))
        if y is None:
            with suppress(ConvergenceError):  # It integrates, so any level will do.
                self._state = model.steady_state(u[self._inputs])[1]
        return self.outputs(u)

    def outputs(self, u: Vector) -> Vector:
        """What the next sample would give under ``u``."""
        return self._stepped(u)[0][self._outputs]

    def __call__(self, u: Vector) -> Vector:
        """Apply u(t), and return y(t)."""
        if self._stepper:
            y, self._state = self._stepper.step(u[self._inputs]), self._stepper.whole_state
        else:
            y, self._state = self._stepped(u)
        return y[self._outputs]

    def _stepped(self, u: Vector) -> Any:
        return stepped(self._step, self._state, u[self._inputs], len(self._model.outputs), None)[:2]
