"""Models and their linearisations as systems of python-control, which is an optional extra."""

from typing import Any

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.data import Channels
from priorid.errors import SettingError
from priorid.model.machine import stepped
from priorid.model.protocol import StateMachine

try:
    import control
except ImportError as error:
    raise ImportError('to_control needs python-control: pip install "priorid[export]".') from error


def linear_system(channels: Channels, *matrices: Matrix) -> Any:
    """A, B, C and D as a ``StateSpace``."""
    if not channels.inputs:
        raise SettingError("python-control has no linear system without inputs. Use to_scipy().")
    return control.ss(*matrices, **_signals(channels))


def transfer_function(channels: Channels, *polynomials: list[list[Vector]]) -> Any:
    """Numerators and denominators in s, as a ``TransferFunction``."""
    signals = _signals(channels) | {"dt": 0}
    return control.tf(*polynomials, **signals)


def nonlinear_system(model: StateMachine) -> Any:
    """The free run of ``model``, as a ``NonlinearIOSystem`` on the model's own state."""
    step, size, inputs = model.dynamics().step, model.state_size, len(model.inputs)

    def advance(x: Vector, u: Vector) -> tuple[Vector, Vector, Matrix]:
        # Compiled code does not check sizes, and reshape does.
        return stepped(step, np.reshape(x, size), np.reshape(u, inputs), len(model.outputs), None)

    return control.nlsys(
        (lambda t, x, u, params: advance(x, u)[1]) if size else None,
        lambda t, x, u, params: advance(x if size else np.empty(0), u)[0],
        states=size or None,
        **_signals(model.channels),
    )


def _signals(channels: Channels) -> dict[str, Any]:
    """python-control keeps the dot for ``system.signal``, so it becomes an underscore."""
    return {
        "inputs": [name.replace(".", "_") for name in channels.inputs],
        "outputs": [name.replace(".", "_") for name in channels.outputs],
        "dt": channels.dt or True,
    }
