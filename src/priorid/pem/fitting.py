"""From a first model, data and priors to a fitted model. Every fit goes through :func:`fit`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from priorid.arrays import Vector
from priorid.data import Data
from priorid.pem.descent import checked_horizon, descended, iteration_limit
from priorid.pem.estimable import M
from priorid.pem.losses.base import Horizon
from priorid.pem.posterior import uncertainty
from priorid.pem.priors.base import Prior, as_priors
from priorid.storage import Deferred
from priorid.validation import calibrated


class StoppedShortWarning(UserWarning):
    """A fit reached the default limit on iterations before it converged."""


def fit(
    model: M,
    data: Data,
    priors: Sequence[Prior],
    horizon: Horizon,
    max_iterations: int | None,
    weights: Vector | None = None,
    *,
    warm: bool = False,
) -> M:
    """Fit theta, starting at ``model``. ``weights`` replace those of the penalties.

    Unless the start is ``warm``, a model whose state is measured is fitted to one-step errors
    before it is fitted to those of runs.
    """
    priors, horizon = as_priors(priors), checked_horizon(horizon)
    fitted = descended(model, data, priors, horizon, iteration_limit(max_iterations), weights, warm)
    return finished(fitted, data, warn=max_iterations is None)


def finished(model: M, data: Data, *, warn: bool) -> M:
    """A descended model with its observer, and with intervals and draws for when needed."""
    report = model.report
    assert report is not None
    if warn and not report.converged:
        warnings.warn(report.shortfall(), StoppedShortWarning, stacklevel=4)
    plant = replace(model.bare(), report=None, disturbance=None)
    plant = plant.without_observer(data) if model.disturbance else plant.finished(data)
    fitted = replace(plant, report=report, disturbance=model.disturbance)
    for prior in report.live_priors():
        fitted = prior.continued(fitted, data)
    return calibrated(with_draws(fitted, data), fitted.refitted, data)


def with_draws(model: M, data: Data, samples: int = 200) -> M:
    """``model``, whose uncertainty on its training ``data`` is worked out on first use."""
    plant = replace(model, continuations=())
    return replace(model, uncertainty=Deferred(partial(uncertainty, plant, data, samples)))
