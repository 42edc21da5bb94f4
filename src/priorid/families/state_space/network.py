"""The compiled step of a state-space model: two small networks, for the state and the output.

Each is ``outer @ [z, g(inner @ z)]``, where z holds 1, the state and the scaled inputs. A linear
model has no units g.
"""

import math
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from priorid import symbolic
from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import OK, correct_routine, inlined, inner, step_routine, unpack
from priorid.symbolic import Expression, joined, picked, times

Activation: TypeAlias = Literal["tanh", "softabs"]
ACTIVATIONS: tuple[Activation, ...] = ("tanh", "softabs")


class Layer(NamedTuple):
    """One network, with the scale of its results folded into ``outer``."""

    source: Indices  # (z - 1,): where each signal is in (state, u)
    centre: Vector
    gain: Vector
    inner: Matrix  # (z, units)
    outer: Matrix  # (results, z + units)
    scale: Vector  # (results,): d outer / d theta
    repeated: Matrix  # (results, z * units): the units' columns of outer, once for each z
    features: Vector  # z, then the units
    slopes: Vector  # (units,)
    by_inner: Vector  # (z * units,): d unit / d inner

    @classmethod
    def of(
        cls,
        source: Indices,
        centre: Vector,
        gain: Vector,
        inner: Matrix,
        outer: Matrix,
        scale: Vector,
    ) -> "Layer":
        """The layer ``scale * outer``, with fresh scratch memory."""
        (size, units), outer = inner.shape, scale[:, None] * outer
        scratch = np.ones(size + units), np.empty(units), np.empty(inner.size)
        repeated = np.tile(outer[:, size:], size)
        return cls(source, centre, gain, inner, outer, scale, repeated, *scratch)


class Network(NamedTuple):
    """x+ = x + transition(x, u) + innovation_gain (measured y - y), y = y_mean + output(x, u)."""

    transition: Layer
    output: Layer
    y_mean: Vector
    y_std: Vector
    innovation_gain: Matrix  # (order, outputs), for errors in standard deviations
    feed: Indices  # (delayed inputs,): where the next value of each is in (state, u)
    is_tanh: int
    weights: int  # How many entries of theta belong to the layers. The gain has any others.

    def symbolic_step(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        """:func:`step` as CasADi's expressions."""
        known = joined(x, u)

        def through(layer: Layer) -> Expression:
            z = joined(1, (picked(known, layer.source) - layer.centre) * layer.gain)
            drive = times(layer.inner.T, z)
            units = symbolic.tanh(drive) if self.is_tanh else symbolic.sqrt(1 + drive**2) - 1
            return times(layer.outer, joined(z, units))

        hidden = picked(x, range(len(self.innovation_gain))) + through(self.transition)
        return joined(hidden, picked(known, self.feed)), through(self.output) + self.y_mean


@inlined
def _tanh(value: float) -> float:
    """A Pade approximant at value / 4, doubled twice: good to 1e-12, and it vectorises."""
    x = 0.25 * min(max(value, -19.0), 19.0)
    s = x * x
    p = x * (135135.0 + s * (17325.0 + s * (378.0 + s)))
    q = 135135.0 + s * (62370.0 + s * (3150.0 + s * 28.0))
    p, q = 2 * p * q, p * p + q * q
    return 2 * p * q / (p * p + q * q)


@inner
def _activate(layer: Layer, is_tanh: int, state: Vector, u: Vector) -> None:
    features, size = layer.features, layer.inner.shape[0]
    for i in range(size - 1):
        source = layer.source[i]
        value = state[source] if source < state.size else u[source - state.size]
        features[1 + i] = (value - layer.centre[i]) * layer.gain[i]
    units, slopes = features[size:], layer.slopes
    for k in range(units.size):
        total = 0.0
        for i in range(size):
            total += layer.inner[i, k] * features[i]
        units[k] = total
    if is_tanh:
        for k in range(units.size):
            units[k] = _tanh(units[k])
            slopes[k] = 1 - units[k] * units[k]
    else:
        for k in range(units.size):
            root = math.sqrt(1 + units[k] * units[k])
            slopes[k] = units[k] / root
            units[k] = root - 1


@inlined
def _result(layer: Layer, row: int) -> float:
    total = 0.0
    for k in range(layer.features.size):
        total += layer.outer[row, k] * layer.features[k]
    return total


@inner
def _by_signals(layer: Layer, rows: Matrix) -> None:
    size, units = layer.inner.shape
    for row in range(rows.shape[0]):
        for i in range(1, size):
            total = layer.outer[row, i]
            for k in range(units):
                total += layer.repeated[row, k] * layer.slopes[k] * layer.inner[i, k]
            rows[row, layer.source[i - 1]] = total * layer.gain[i - 1]


@inner
def _by_weights(layer: Layer, rows: Matrix, first: int) -> int:
    """Fill the columns of outer and then inner, from ``first`` on. Returns the next column."""
    (size, units), features, by_inner = layer.inner.shape, layer.features, layer.by_inner
    for i in range(size):
        part = by_inner[i * units :]
        for k in range(units):
            part[k] = features[i] * layer.slopes[k]
    for row in range(rows.shape[0]):
        own, scale = rows[row, first + row * features.size :], layer.scale[row]
        for k in range(features.size):
            own[k] = scale * features[k]
        shared, repeated = rows[row, first + layer.outer.size :], layer.repeated[row]
        for k in range(by_inner.size):
            shared[k] = repeated[k] * by_inner[k]
    return first + layer.outer.size + by_inner.size


@inner
def _advance(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> None:
    network = unpack(frame, Network)
    order, known = network.innovation_gain.shape[0], state.size + u.size
    _activate(network.transition, network.is_tanh, state, u)
    _activate(network.output, network.is_tanh, state, u)
    for j in range(y.size):
        y[j] = network.y_mean[j] + _result(network.output, j)
    for i in range(order):
        state[i] += _result(network.transition, i)
    for i in range(state.size - 1, order - 1, -1):
        feed = network.feed[i - order]
        state[i] = state[feed] if feed < state.size else u[feed - state.size]
    if not jacobian.size:
        return

    jacobian.fill(0.0)
    _by_signals(network.transition, jacobian[:order])
    _by_signals(network.output, jacobian[state.size :])
    for i in range(state.size):
        jacobian[i, i if i < order else network.feed[i - order]] += 1.0
    if network.weights and jacobian.shape[1] > known:
        column = _by_weights(network.transition, jacobian[:order], known)
        _by_weights(network.output, jacobian[state.size :], column)


@inlined
def _innovate(network: Network, state: Vector, predicted: Vector, measured: Vector) -> None:
    for j in range(measured.size):
        error = (measured[j] - predicted[j]) / network.y_std[j]
        if not np.isnan(measured[j]):
            for i in range(network.innovation_gain.shape[0]):
                state[i] += network.innovation_gain[i, j] * error


@step_routine
def step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    """The free step of a :class:`Network`."""
    _advance(frame, state, u, y, jacobian)
    return OK


@correct_routine
def correct(frame: int, state: Vector, predicted: Vector, measured: Vector) -> int:
    """Add the gain times the innovation."""
    _innovate(unpack(frame, Network), state, predicted, measured)
    return OK


@step_routine
def corrected_step(frame: int, state: Vector, drive: Vector, y: Vector, jacobian: Matrix) -> int:
    """The innovation form. ``drive`` holds u and then the measured y."""
    network = unpack(frame, Network)
    measured, known = drive[drive.size - y.size :], state.size + drive.size
    _advance(frame, state, drive, y, jacobian)
    _innovate(network, state, y, measured)
    for j in range(y.size if jacobian.size else 0):
        if np.isnan(measured[j]):
            continue
        by_output = jacobian[state.size + j]
        for i in range(network.innovation_gain.shape[0]):
            row, gain = jacobian[i], network.innovation_gain[i, j] / network.y_std[j]
            for column in range(row.size):
                row[column] -= gain * by_output[column]
            row[known - y.size + j] = gain
            if row.size > known + network.weights:
                error = (measured[j] - y[j]) / network.y_std[j]
                row[known + network.weights + i * y.size + j] = error
    return OK
