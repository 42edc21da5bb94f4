"""The initial state of a log that begins at rest, as a function of the parameters."""

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.compiled import DIVERGED, raise_on_failure
from priorid.model.machine import stepped
from priorid.pem.disturbance.disturbed import Disturbed

_NEWTON_STEPS, _SETTLED, _INTEGRATING = 30, 1e-9, 1e-10


def at_rest(
    model: Disturbed, state: Vector, u: Vector, parameters: int
) -> tuple[Vector, Matrix, Matrix]:
    """``state`` with the plant in equilibrium under ``u``, and its slopes by theta and ``state``.

    The disturbance's states stay as they are. So does an integrator's level, which may go on
    ramping. Newton's method solves (I - A) dx + V a = x+ - x, where V spans the integrators.
    """
    size, scale, state = model.plant.state_size, model.plant.state_scale, state.copy()
    step = (model.plant if model.is_free_run else model).dynamics().step
    by_theta, by_state = np.zeros((state.size, parameters)), np.eye(state.size)
    for _ in range(_NEWTON_STEPS if size else 0):
        _, following, jacobian = stepped(step, state, u, len(model.outputs), parameters)
        if not np.isfinite(jacobian).all():
            break
        slack = np.eye(size) - jacobian[:size, :size] * scale / scale[:, None]
        _, sizes, directions = np.linalg.svd(slack)
        levels = directions[sizes < _INTEGRATING].T
        inverse = np.linalg.pinv(np.hstack([slack, levels]), _INTEGRATING)[:size]
        move = inverse @ ((following - state)[:size] / scale)
        state[:size] += scale * move
        if model.is_linear and not parameters:
            move[:] = 0.0
        if np.abs(move).max() < _SETTLED * (1 + np.abs(state[:size] / scale).max()):
            inverse *= scale[:, None] / scale
            by_theta[:size] = inverse @ jacobian[:size, state.size + u.size :]
            by_state[:size, :size] = (scale[:, None] * levels) @ (levels.T / scale)
            by_state[:size, size:] = inverse @ jacobian[:size, size : state.size]
            return state, by_theta, by_state
    if size:
        raise_on_failure(DIVERGED)
    return state, by_theta, by_state
