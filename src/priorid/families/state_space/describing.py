"""A state-space model in the user's units and words."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Matrix, Vector
from priorid.families.state_space.base import StateSpaceBase
from priorid.model import Model
from priorid.pem.parameters import ParameterMap
from priorid.summary import Summary, Table


class Matrices(NamedTuple):
    """x(t+1) = A x + B u + K e, and y = C x + D u + e."""

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    K: Matrix


def matrices(model: StateSpaceBase) -> Matrices:
    """The linear part."""
    layout, u_std, y_std = model.layout, model.channels.u.std, model.channels.y.std
    order, weights = layout.order, model.networks
    change = model.rates[:, None] * weights.transition[:, 1 : 1 + order + len(u_std)]
    output = np.zeros((len(y_std), change.shape[1]))
    output[:, layout.seen] = y_std[:, None] * weights.output[:, 1 : 1 + layout.seen.sum()]
    return Matrices(
        np.eye(order) + change[:, :order],
        change[:, order:] / u_std,
        output[:, :order],
        output[:, order:] / u_std,
        model.innovation_gain / y_std,
    )


def parameter_map(model: StateSpaceBase) -> ParameterMap:
    """Each coefficient, as ``"<result>: <term>"``: ``"x1(t+1): x2(t)"``, ``"y(t): u(t)"``."""
    layout, u, y = model.layout, model.channels.u, model.channels.y
    states = [f"x{i + 1}" for i in range(layout.order)]
    waits = [f"(t-{wait})" if wait else "(t)" for wait in layout.waits]
    signals = np.array([f"{x}(t)" for x in states] + [*map(str.__add__, model.inputs, waits)])
    # Column k holds z_k as a sum of the constant and the signals.
    unscaling = np.diag(np.concatenate([np.ones(1 + layout.order), 1 / u.std]))
    unscaling[0, 1 + layout.order :] = -u.mean / u.std

    places = layout.split(np.arange(model.theta.size))
    entries: dict[str, Vector] = {}

    def add(result: str, terms: list[str], columns: NDArray[Any], coefficients: Matrix) -> None:
        rows = np.zeros((len(terms), model.theta.size))
        rows[:, columns] = coefficients
        entries.update(zip([f"{result}: {term}" for term in terms], rows, strict=True))

    for results, scales, noun, used, (outer, inner) in (
        (
            [f"{x}(t+1)" for x in states],
            model.rates,
            "unit",
            np.ones(len(signals), bool),
            places[:2],
        ),
        ([f"{name}(t)" for name in model.outputs], y.std, "output unit", layout.seen, places[2:]),
    ):
        terms, kept = ["constant", *signals[used]], np.concatenate([[True], used])
        units = [f"{noun} {k + 1}" for k in range(inner.shape[1])]
        both = np.eye(outer.shape[1])
        both[: len(terms), : len(terms)] = linear = unscaling[np.ix_(kept, kept)]
        for result, scale, columns in zip(results, scales, outer, strict=True):
            add(result, terms + units, columns, scale * both)
        for unit, columns in zip(units, inner.T, strict=True):
            add(unit, terms, columns, linear)
    if model.gain is None:
        gains = np.arange(layout.size, model.theta.size).reshape(layout.order, -1)
        for x, columns in zip(states, gains, strict=True):
            add(
                f"{x}(t+1)",
                [f"{name} error" for name in model.outputs],
                columns,
                np.diag(1 / y.std),
            )

    offsets = {f"{x}(t+1): {x}(t)": 1 - r for x, r in zip(states, model.rates, strict=True)}
    offsets |= {f"{name}(t): constant": m for name, m in zip(model.outputs, y.mean, strict=True)}
    offset = np.array([offsets.get(name, 0.0) for name in entries])
    return ParameterMap(tuple(entries), np.array(list(entries.values())), offset)


def summary(model: StateSpaceBase) -> Summary:
    """The sizes, the poles and the fit. Coefficients depend on the basis, and are left out."""
    layout, facts = model.layout, {"order": str(model.layout.order)}
    if model.inputs:
        facts["nk"] = ", ".join(map(str, layout.nk))
    if not model.is_linear:
        facts["units"] = (
            f"{layout.units} + {layout.output_units} for the output, {layout.activation}"
        )
    errors = model.noise * model.channels.y.std
    facts["one-step RMSE"] = ", ".join(f"{error:.5g}" for error in errors)
    shown = Model.summary(model).extended(facts=facts)
    if model.report:
        report = replace(model.report, unidentified=())
        shown = report.added_to(shown, {}, {}, model.disturbance)
    tables = [table for table in shown.tables if table.rows]
    if not layout.units:
        rows = tuple((pole.real, pole.imag, abs(pole)) for pole in model.poles.tolist())
        tables.insert(0, Table("Poles", ("real", "imaginary", "modulus"), rows))
    note = (
        "Any basis of the states fits equally well, so their coefficients have no standard errors."
    )
    return replace(shown, tables=tuple(tables), notes=(*shown.notes, note))
