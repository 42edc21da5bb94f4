"""y(t) = f(phi(t)) of the NARX structures, in CasADi's symbols."""

import math
from functools import partial, singledispatch
from typing import Any

import numpy as np

from priorid.control.export.continuation import continued_map
from priorid.control.export.vectors import Expression, casadi, joined, picked, times
from priorid.errors import SettingError
from priorid.families.grey.expressions import as_expression
from priorid.families.grey.tracing import Equations
from priorid.families.narx.basis import BasisModel, Regressors
from priorid.families.narx.local_linear import LocalLinearModel
from priorid.families.narx.neural import NeuralModel
from priorid.families.narx.polynomial import PolynomialModel
from priorid.pem.narx.base import NarxModel

_CHECKED_POINTS = 20


def prediction(model: NarxModel, phi: Expression) -> Expression:
    """The outputs, in the user's units."""
    return continued_map(partial(_equation, model), model.continuations, phi)


def _equation(model: NarxModel, phi: Expression) -> Expression:
    nonlinear = features(model, phi) if model.nonlinear_size else joined()
    scaled = times(model.coefficients, joined(1, _scaled(model, phi), nonlinear))
    return scaled * model.channels.y.std + model.y_centre


@singledispatch
def features(model: NarxModel, phi: Expression) -> Expression:
    """The nonlinear features g(phi)."""
    raise SettingError(f"A {model.title} model has no symbolic form, so it cannot be exported.")


@features.register
def _products(model: PolynomialModel, phi: Expression) -> Expression:
    z = _scaled(model, phi, model.saturate).elements()
    return joined(*(math.prod(z[i] for i in row if i >= 0) for row in model.factors))


@features.register
def _units(model: NeuralModel, phi: Expression) -> Expression:
    return casadi.tanh(times(model.inner, joined(1, _scaled(model, phi))))


@features.register
def _regimes(model: LocalLinearModel, phi: Expression) -> Expression:
    where = picked(_held(model, phi, model.saturate), model.schedule)
    logs = joined(
        *(-casadi.sumsqr((where - centre) / model.widths) / 2 for centre in model.centres)
    )
    weights = casadi.exp(logs - casadi.mmax(logs))
    shares = times(model.local_models()[:, 1:].T, weights / casadi.sum1(weights))
    return casadi.kron(shares, joined(1, _scaled(model, phi, model.saturate)))


@features.register
def _users_own(model: BasisModel, phi: Expression) -> Expression:
    def functions(_x: Any, values: Any, _p: Any) -> tuple[list[Any], list[Any]]:
        regressors = Regressors(zip(model.regressors, values, strict=True))
        return [], [term.function(regressors) for term in model.basis]

    ranges, names = model.lags.scaling(model.channels), [term.name for term in model.basis]
    points = np.random.default_rng(0).uniform(
        ranges.low, ranges.high, (_CHECKED_POINTS, phi.numel())
    )
    try:
        graph = Equations(functions, (), model.regressors, (), names).traced(
            np.vstack([ranges.mean, points])
        )
    except (SettingError, TypeError, IndexError, AttributeError) as error:
        raise SettingError(
            f"The basis functions {names} cannot be exported, since they must work on single "
            f"numbers and on symbols. {error}"
        ) from error
    values, scaling = as_expression(graph, phi, finite_slopes=True), model.basis_scaling
    return (values - scaling.mean * model.centred) / scaling.std


def _held(model: NarxModel, phi: Expression, margin: float | None) -> Expression:
    if margin is None:
        return phi
    box = model.box(margin)
    return casadi.fmin(casadi.fmax(phi, box.low), box.high)


def _scaled(model: NarxModel, phi: Expression, margin: float | None = None) -> Expression:
    box = model.box()
    return (_held(model, phi, margin) - box.centre) * box.gain
