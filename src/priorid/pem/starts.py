"""Choosing between several first models, on a part of the data.

The method is successive halving (Karnin, Koren and Somekh, 2013).
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from priorid import progress
from priorid.arrays import Matrix
from priorid.data import Data
from priorid.data.evidence import INSEPARABLE, moving_together
from priorid.data.step_tests import is_step_test
from priorid.errors import DataError, DivergenceError
from priorid.pem.disturbance.disturbed import Disturbed
from priorid.pem.disturbance.innovations import Innovations
from priorid.pem.disturbance.noise import Disturbance
from priorid.pem.estimable import Estimable, M
from priorid.pem.feasibility import Constraints
from priorid.pem.optimiser import Problem, minimise
from priorid.pem.parameters import listing
from priorid.pem.priors.base import Prior
from priorid.validation.splits import runnable_stretches

_MOST_STRETCHES = 8
_FIRST_STEPS = 12


def complete_stretches(data: Data) -> list[Data]:
    """The stretches with no missing input, and some measured output."""
    if not (stretches := runnable_stretches(data, 0)):
        raise DataError("Too few rows: no row has all of its inputs and outputs.")
    return stretches


def require_separable(data: Data, priors: Sequence[Prior]) -> None:
    """Refuse inputs between whose paths a fit would split their joint effect at random."""
    if not priors and (together := moving_together(data, INSEPARABLE)):
        raise DataError(
            f"The inputs {listing(together)} always moved together, so the data cannot tell "
            "their paths apart. Leave one out, log a test in which they move separately, or "
            "give what you know of one path as priors."
        )


def most_active_part(data: Data, rows: int = 5_000) -> Data:
    """At most ``rows`` samples with no missing input: the longest stretches, longest first."""
    stretches = sorted(complete_stretches(data), key=len, reverse=True)[:_MOST_STRETCHES]
    stretches = [part for part in stretches if 4 * len(part) >= min(len(stretches[0]), rows)]
    return Data.concat(_most_active_window(part, rows // len(stretches)) for part in stretches)


def _most_active_window(stretch: Data, rows: int) -> Data:
    """The window in which the outputs vary most. Long logs are mostly at rest."""
    if len(stretch) <= rows:
        return stretch
    firsts = np.linspace(0, len(stretch) - rows, 4 * len(stretch) // rows).astype(int)
    variances = np.array([_variances(stretch.y[first : first + rows]) for first in firsts])
    first = firsts[np.argmax((variances / (variances.max(axis=0) + 1e-300)).sum(axis=1))]
    return stretch[first : first + rows]


def _variances(y: Matrix) -> list[float]:
    measured = [column[~np.isnan(column)] for column in y.T]
    return [float(column.var() * column.size) if column.size else 0.0 for column in measured]


class Start(NamedTuple):
    """A model on its way to a fit, with the initial states and the cost that it has reached."""

    problem: Problem
    model: Disturbed
    states: Matrix
    cost: float = np.inf

    @staticmethod
    def of(model: Estimable, data: Data) -> "Start":
        """All starts are scored on the same rows, whatever their dead times."""
        stretches = complete_stretches(data)
        alone = Disturbed.of(model, Disturbance.white(len(model.outputs)))
        loss = Innovations(alone, stretches, [*map(is_step_test, stretches)])
        limits = Constraints([term.for_plant_of(alone) for term in model.own_constraints()])
        return Start(Problem(loss, [], limits), alone, loss.initial_states(alone))

    def advanced(self, steps: int) -> "Start":
        """After some steps of the optimiser. One that diverges stays as it is."""
        try:
            with progress.listening(None):
                found = minimise(self.problem, np.empty(0), self.model, self.states, steps)
        except DivergenceError:
            return self
        return Start(self.problem, found.model, found.states, found.local.loss.total.value)


def race(models: Sequence[M], data: Data) -> M:
    """Improve all the models by a few steps, drop the worse half, and so on until one is left."""
    starts, steps = [Start.of(model, data) for model in models], _FIRST_STEPS
    while len(starts) > 1:
        starts = [start.advanced(steps) for start in progress.track("Trying starts", starts)]
        starts = sorted(starts, key=lambda start: start.cost)[: (len(starts) + 1) // 2]
        steps += steps // 2
    return cast(M, starts[0].model.plant)
