"""One sample at a time, for real-time loops."""

import numpy as np

from priorid.arrays import Vector
from priorid.compiled import raise_on_failure
from priorid.data import Data
from priorid.data.signals import in_order
from priorid.errors import DataError
from priorid.model.levels import Levels
from priorid.model.machine import BAD_INPUT, Machine, correct_once, step_once
from priorid.model.protocol import StateMachine


class Stepper:
    """A model with a state of its own. Get one from :meth:`Model.stepper`, one for each thread.

    Call :meth:`step` once a sample, and then :meth:`correct` if the output was measured. A call
    that raises leaves the state as it was.
    """

    def __init__(self, model: StateMachine, form: StateMachine, state: Vector, past: Data) -> None:
        self.model = model
        self.steps = 0
        u, (measured, y) = np.zeros((1, len(model.inputs))), np.zeros((2, 1, len(model.outputs)))
        self._machine = Machine(form.dynamics(), model.channels, u, measured, y)
        self._address = self._machine.start(state, past.u, past.y).frame.address
        self._u, self._measured, self._y = u[0], measured[0], y[0]
        self._awaits_measurement = False

    @property
    def state(self) -> Vector:
        """A copy of the plant's state."""
        return self.model.plant_state(self._machine.state.copy())

    @property
    def whole_state(self) -> Vector:
        """A copy of the state of the model's innovation form, with that of any disturbance."""
        return self._machine.state.copy()

    def step(self, u: Levels = ()) -> Vector:
        """Apply u(t) and return the model's y(t), (outputs,)."""
        fill_sample(self._u, "u", u, self.model.inputs)
        self._awaits_measurement = False
        if status := step_once(self._address):
            if status == BAD_INPUT:
                raise DataError(f"u is {u!r} at step {self.steps}; expected finite numbers.")
            raise_on_failure(status, self.steps)
        self.steps += 1
        self._awaits_measurement = True
        return self._y.copy()

    def correct(self, y: Levels) -> None:
        """Tell the model the measured y(t) of the last step. NaN marks a missing value."""
        if not self._awaits_measurement:
            raise DataError("correct takes the measurement of the last step: call step first.")
        fill_sample(self._measured, "y", y, self.model.outputs)
        if status := correct_once(self._address):
            if status == BAD_INPUT:
                raise DataError(f"y is {y!r}; expected finite numbers, or NaN for a missing one.")
            raise_on_failure(status, self.steps - 1)
        self._awaits_measurement = False


def as_sample(name: str, values: Levels, channels: tuple[str, ...]) -> Vector:
    """One finite value for each channel."""
    sample = np.empty(len(channels))
    fill_sample(sample, name, values, channels)
    if not np.isfinite(sample).all():
        raise DataError(f"{name} is {values!r}; expected finite numbers.")
    return sample


def fill_sample(sample: Vector, name: str, values: Levels, channels: tuple[str, ...]) -> None:
    """Copy one value for each channel into ``sample``. Values with labels go by those."""
    try:
        if hasattr(values, "keys"):
            values = in_order(values, channels, "u" if name == "u" else "y", "label")
        # NumPy would repeat a single value over several channels.
        if len(channels) != 1 and np.size(values) != len(channels):
            raise ValueError
        sample[:] = values
    except DataError:
        raise
    except (TypeError, ValueError):
        raise DataError(
            f"{name} is {values!r}; expected one number for each of {list(channels)}."
        ) from None
