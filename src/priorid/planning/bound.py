"""DWO's worst-case bound under typical inputs, before and after a test.

The bound depends on where the samples are, and not on their values, so it is known beforehand.
"""

from typing import Any

import numpy as np

from priorid.arrays import Matrix, Tensor, Vector
from priorid.errors import PrioridError
from priorid.model.machine import stepped
from priorid.model.steady import held

_MOST_ROWS = 1_500


def worst_case(model: Any, u: Matrix, y: Matrix, typical: Tensor) -> Matrix | None:
    """The RMS of the bound, (2, outputs), without and with the run ``u`` and ``y``.

    None for a model that has no bound, or that cannot take new samples.
    """
    if not hasattr(model, "dynamics_with_bounds") or model.is_anchor_alone:
        return None
    try:
        learner = model.learner()
        learner.add(u, y)
        rows = typical.reshape(-1, u.shape[1])
        pieces = np.array_split(rows, 8 * -(-len(rows) // _MOST_ROWS))
        rows = np.vstack(pieces[:: len(pieces) // 8])
        return np.array([_along(each, rows, u[0], y[0]) for each in (model, learner.snapshot())])
    except PrioridError:
        return None


def _along(model: Any, inputs: Matrix, u: Vector, y: Vector) -> Vector:
    step, squares = model.dynamics_with_bounds().step, np.zeros(len(y))
    state = model.innovation_form().initial_state(held(model, u, y))
    for row in inputs:
        values, state, _ = stepped(step, state, row, 2 * len(y), None)
        squares += values[len(y) :] ** 2
    return np.sqrt(squares / len(inputs))
