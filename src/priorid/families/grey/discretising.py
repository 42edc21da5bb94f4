"""From the graph of the equations to those of one step in time, and of its derivatives.

The integrator is written out in the graph, and its step is fixed. So a run is a smooth function
of the parameters, takes the same time at every sample, and is the same in exported code.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from priorid import symbolic
from priorid.arrays import Matrix, Vector
from priorid.families.grey.expressions import as_expression, as_graph
from priorid.families.grey.graph import Graph
from priorid.families.grey.model import Method
from priorid.symbolic import Expression

_Rates: TypeAlias = Callable[[Expression], Expression]

# Reverse mode would multiply the infinite slope of a branch that is not taken by zero.
_FORWARD: dict[str, Any] = {"allow_reverse": False, "helper_options": {"ad_weight": 0}}


def discretised(
    equations: Graph, method: Method, state_limits: Matrix, state_scale: Vector
) -> tuple[Graph, Graph]:
    """Two graphs of (x, u, p, h): for (x after a step h, y), and for that and its Jacobian.

    The Jacobian is by (x, u, p), row after row. States are held within ``state_limits``.
    """
    states = state_scale.size
    x, h = symbolic.SX.sym("x", states), symbolic.SX.sym("h")
    others = symbolic.SX.sym("others", equations.arguments - states)
    variables = symbolic.vertcat(x, others)
    results = as_expression(equations, variables, finite_slopes=True)
    function = symbolic.Function("equations", [x, others], [results[:states], results[states:, 0]])

    def rates(state: Expression) -> Expression:
        return function(_held(state, state_limits), others)[0]

    start = _held(x, state_limits)
    following, y = function(start, others)
    if method == "runge-kutta":
        following = _runge_kutta(rates, start, h)
    elif method == "rosenbrock":
        slopes = symbolic.substitute(symbolic.jacobian(results[:states], x, _FORWARD), x, start)
        following = _rosenbrock(rates, slopes, start, h, state_scale)
    step = symbolic.vertcat(_held(following, state_limits), y)
    jacobian = symbolic.vec(symbolic.jacobian(step, variables, _FORWARD).T)
    arguments = symbolic.vertcat(variables, h)
    return as_graph(arguments, step), as_graph(arguments, symbolic.vertcat(step, jacobian))


def _runge_kutta(rates: _Rates, x: Expression, h: Expression) -> Expression:
    """The classical method of order 4."""
    k1 = rates(x)
    k2 = rates(x + h / 2 * k1)
    k3 = rates(x + h / 2 * k2)
    k4 = rates(x + h * k3)
    return x + h / 6 * (k1 + 2 * (k2 + k3) + k4)


def _rosenbrock(
    rates: _Rates, slopes: Expression, x: Expression, h: Expression, scale: Vector
) -> Expression:
    """Rodas3 (Sandu et al., 1997): of order 3, L-stable and stiffly accurate, with no iteration."""
    units, per_unit = symbolic.diag(scale), symbolic.diag(1 / scale)
    system = 2 / h * symbolic.SX.eye(scale.size) - per_unit @ slopes @ units
    inverse = units @ symbolic.inv(system) @ per_unit
    k1 = inverse @ rates(x)
    k2 = inverse @ (rates(x) + 4 * k1 / h)
    k3 = inverse @ (rates(x + 2 * k1) + (k1 - k2) / h)
    k4 = inverse @ (rates(x + 2 * k1 + k3) + (k1 - k2 - 8 / 3 * k3) / h)
    return x + 2 * k1 + k3 + k4


def _held(x: Expression, limits: Matrix) -> Expression:
    """``x`` within its limits. Unlike fmax and fmin, this does not hide a NaN."""
    held = []
    for value, (low, high) in zip(x.elements(), limits.tolist(), strict=True):
        if np.isfinite(low):
            value = symbolic.if_else(value < low, low, value)
        if np.isfinite(high):
            value = symbolic.if_else(value > high, high, value)
        held.append(value)
    return symbolic.vertcat(*held)
