"""The steady Kalman gain, for the observers of models with hidden states."""

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.pem.estimable import Estimable


def steady_gain(a: Matrix, c: Matrix, process_noise: Matrix) -> Matrix:
    """K = A P C' (C P C' + I)^-1, (states, outputs), for measurement errors of variance one.

    Raises ``LinAlgError`` or ``ValueError`` where the Riccati equation for P has no solution.
    """
    from scipy.linalg import solve_discrete_are

    noise = np.eye(len(c))
    p = solve_discrete_are(a.T, c.T, process_noise, noise)
    return a @ np.linalg.solve(c @ p @ c.T + noise, c @ p).T


def scaled_matrices(model: Estimable, state: Vector) -> tuple[Matrix, Matrix, Matrix]:
    """A, B and C at ``state`` and the mean inputs, with every signal in its typical changes."""
    size, scale, channels = state.size, model.state_scale, model.channels
    jacobian = model.step_with_jacobian(state, channels.u.mean)[2]
    jacobian *= np.append(scale, channels.u.std) / np.append(scale, channels.y.std)[:, None]
    return jacobian[:size, :size], jacobian[:size, size:], jacobian[size:, :size]
