"""Descent under a ridge penalty whose weight falls with the error.

A ridge of ``shrinkage`` V_N / N is a Gaussian prior of variance 1 / ``shrinkage`` on each weight,
if the noise is as large as the present error. So a network learns the broad shape first, and
detail only as far as the error shows that the data holds it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from priorid.data import Data
from priorid.pem import descent
from priorid.pem.estimable import M
from priorid.pem.losses.base import Horizon
from priorid.pem.optimiser import minimise
from priorid.pem.priors.base import Prior
from priorid.pem.priors.ridge import Ridge
from priorid.pem.weights import first_weights

_PREPARING_ITERATIONS = 10


class AnnealingReport(NamedTuple):
    """How a descent went."""

    priors: tuple[Prior, ...]
    """The priors, with the ridge that the last error calls for."""
    iterations: int


def anneal(
    model: M,
    data: Data,
    priors: Sequence[Prior],
    horizon: Horizon,
    shrinkage: float,
    stages: Sequence[int],
) -> tuple[M, AnnealingReport]:
    """Descend in ``stages`` of so many iterations. A Ridge among the priors replaces ours."""
    own = [] if any(isinstance(prior, Ridge) for prior in priors) else [Ridge(0.0)]
    problem = descent.posed(model, data, [*priors, *own], horizon)[0]
    model, states = descent.prepared(
        problem, model, data, horizon, _PREPARING_ITERATIONS, warm=True
    )
    loss, iterations = problem.loss, 0

    def ridge(value: float) -> float:
        return shrinkage * min(value / len(model.outputs), 1.0) / loss.rows

    value = loss.value(model, states)
    for limit in stages:
        weights = first_weights(problem, model, states)
        if own:
            weights[-1] = ridge(value)
        solution = minimise(problem, weights, model, states, limit)
        model, states, iterations = (
            solution.model,
            solution.states,
            iterations + solution.iterations,
        )
        before, value = value, solution.local.loss.total.value
        gain = 1 - value / before if before else 0.0
        if solution.converged and abs(gain) < 0.05:
            break
    return model, AnnealingReport((*priors, *[Ridge(ridge(value))] * len(own)), iterations)
