"""The two kinds of block in a chain. A block holds its form; its parameters are part of theta."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Indices, Mask, Matrix, Tensor, Vector, require_shape
from priorid.checks import at_most, whole_number
from priorid.families.physical.stages import Affine, Hinges, Part, Sizes
from priorid.pem.qp import Rows
from priorid.storage import Storable

HIGHEST_ORDER, MOST_BENDS = 20, 100
_SHARPEST = 1e-4  # Of the range.
_SLOWEST_POLE = 1e-3


@dataclass(frozen=True, eq=False)
class Curves(Storable, kind="pem.physical.curves"):
    """A static curve on each channel, with ``bends`` that lie within its row of ``ranges``."""

    bends: tuple[int, ...]
    ranges: Matrix

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape("ranges", self.ranges, len(self.bends), 2)
        for count in self.bends:
            at_most("The number of bends", count, MOST_BENDS)

    @classmethod
    def straight(
        cls, signals: Matrix, bends: Sequence[int], rng: np.random.Generator
    ) -> tuple["Curves", Vector]:
        """Curves that pass ``signals`` on as they are, with weightless bends spread over them."""
        ranges, theta = np.column_stack([signals.min(axis=0), signals.max(axis=0)]), list[float]()
        ranges[ranges[:, 0] == ranges[:, 1]] += (-1.0, 1.0)
        for signal, count, (low, high) in zip(signals.T, bends, ranges, strict=True):
            shares = (np.arange(count) + rng.uniform(0.8, 1.2, count)) / (count + 1)
            # Between even steps and quantiles, which would crowd at a held level.
            places = (np.quantile(signal, shares) + low + shares * (high - low)) / 2
            theta += [0.0, 1.0]
            for place in places:
                theta += [0.0, place, (high - low) / (count + 1) / 3]
        return cls(tuple(bends), ranges), np.array(theta)

    def widened(self, theta: Vector, bends: int) -> tuple["Curves", Vector]:
        """The same curves with ``bends`` each, but for straight ones. New bends have no weight."""
        parts = []
        for channel, (low, high) in enumerate(self.ranges):
            entries = self.linear_entries(channel)
            own = theta[entries[0] : entries[0] + 2 + 3 * self.bends[channel]].tolist()
            while 2 < len(own) < 2 + 3 * bends:
                places = np.sort([low, high, *own[3::3]])
                first, last = places[np.diff(places).argmax() :][:2]
                own += [0.0, (first + last) / 2, (last - first) / 6]
            parts.append(own)
        return Curves(tuple(len(own) // 3 for own in parts), self.ranges), np.concatenate(parts)

    @cached_property
    def sizes(self) -> Sizes:
        channels = len(self.bends)
        return Sizes(0, channels, channels, 2 * channels + 3 * sum(self.bends))

    @cached_property
    def penalised(self) -> Mask:
        """The weights of the bends: without them the curves are straight."""
        return np.isin(np.arange(self.sizes.parameters), self._weights())

    def linear_entries(self, channel: int) -> Indices:
        """Where theta has the channel's constant, slope and weights."""
        first = 2 * channel + 3 * sum(self.bends[:channel])
        return first + np.append([0, 1], 2 + 3 * np.arange(self.bends[channel]))

    def features(self, theta: Vector, channel: int, signal: Vector) -> Matrix:
        """What those entries multiply, for each value of ``signal``."""
        weights = self.linear_entries(channel)[2:]
        bends = np.hypot(signal[:, None] - theta[weights + 1], theta[weights + 2])
        return np.column_stack([np.ones_like(signal), signal, bends])

    def values(self, theta: Vector, channel: int, signal: Vector) -> Vector:
        """One channel's curve."""
        return self.features(theta, channel, signal) @ theta[self.linear_entries(channel)]

    def stage(self, theta: Vector) -> Hinges:
        return Hinges(self.sizes, np.array(self.bends), theta)

    def limits(self) -> Rows:
        """Rows, at theta = 0, that keep the bends within the data and no wider than it."""
        weights, (low, high) = self._weights(), np.repeat(self.ranges, self.bends, axis=0).T
        place, width = (np.eye(self.sizes.parameters)[weights + k] for k in (1, 2))
        values = np.concatenate([low, -high, _SHARPEST * (high - low), low - high])
        label = "the limits on a bend's place and width"
        return Rows.of(label, values, np.vstack([-place, place, -width, width]))

    def _weights(self) -> Indices:
        return np.concatenate([self.linear_entries(j)[2:] for j in range(len(self.bends))])


@dataclass(frozen=True, eq=False)
class Filter(Storable, kind="pem.physical.filter"):
    """For each output, F(q) w = sum_i B_i(q) v_i, with polynomials of degree ``order``.

    theta holds, output by output, the coefficients of F but its first, and then those of each
    B_i. They are those of powers of d = (q - 1) / rate, in which they stay of order one and well
    conditioned however fast the plant is sampled.
    """

    order: int
    inputs: int
    rates: Vector

    def __post_init__(self) -> None:
        super().__post_init__()
        at_most("The order", self.order, HIGHEST_ORDER, 1)
        whole_number("The number of inputs", self.inputs, 1)
        require_shape("rates", self.rates, np.size(self.rates))

    @classmethod
    def of(cls, numerators: Tensor, denominators: Matrix) -> tuple["Filter", Vector]:
        """From polynomials in 1/q: (outputs, inputs, order + 1), (outputs, order + 1)."""
        distances = [np.maximum(np.abs(1 - np.roots(row)), _SLOWEST_POLE) for row in denominators]
        rates = np.exp(np.log(distances).mean(axis=1))
        block, theta = cls(numerators.shape[2] - 1, numerators.shape[1], rates), []
        for output, polynomials in enumerate(zip(denominators, numerators, strict=True)):
            coefficients = np.linalg.solve(block.powers(output).T, np.vstack(polynomials).T).T
            theta.append(coefficients.ravel()[1:])
        return block, np.concatenate(theta)

    @cached_property
    def sizes(self) -> Sizes:
        outputs, each = self.rates.size, (self.order + 1) * (self.inputs + 1) - 1
        return Sizes(outputs * self.order, self.inputs, outputs, outputs * each)

    @cached_property
    def penalised(self) -> Mask:
        return np.zeros(self.sizes.parameters, dtype=bool)

    @cached_property
    def entries(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where theta has F, (outputs, order), and B, (outputs, inputs, order + 1)."""
        own = np.arange(self.sizes.parameters).reshape(self.rates.size, -1)
        return own[:, : self.order], own[:, self.order :].reshape(len(own), self.inputs, -1)

    def powers(self, output: int) -> Matrix:
        """Row k: d^(order - k) times (rate / q)^order, in powers of 1/q."""
        powers = np.zeros((self.order + 1, self.order + 1))
        for k in range(self.order + 1):
            powers[k, k:] = self.rates[output] ** k * np.poly(np.ones(self.order - k))
        return powers

    def poles(self, theta: Vector) -> list[NDArray[np.complex128]]:
        """The poles of each output."""
        pairs = zip(self.rates, theta[self.entries[0]], strict=True)
        return [1 + rate * np.roots([1.0, *row]).astype(complex) for rate, row in pairs]

    def stage(self, theta: Vector) -> Affine:
        sizes, parts = self.sizes, []
        inputs = sizes.states + np.arange(self.inputs)
        for output, own in enumerate(np.arange(theta.size).reshape(sizes.outputs, -1)):
            states = output * self.order + np.arange(self.order)
            rows, columns = np.append(states, sizes.states + output), np.append(states, inputs)
            parts.append(Part(partial(self._observer_form, self.rates[output]), rows, columns, own))
        return Affine.of_parts(sizes, parts, theta)

    def _observer_form(self, rate: float, thetas: NDArray[Any]) -> NDArray[Any]:
        """w = x_1 + b_0 v, and x_k+ = x_k + rate (x_(k+1) + b_k v - f_k w)."""
        n = self.order
        numerators = thetas[:, n:].reshape(len(thetas), self.inputs, n + 1).transpose(0, 2, 1)
        matrices = np.zeros((len(thetas), n + 1, n + self.inputs), dtype=complex)
        matrices[:, n, 0], matrices[:, n, n:] = 1.0, numerators[:, 0]
        matrices[:, :n, :n] = np.eye(n) + rate * np.eye(n, k=1)
        matrices[:, :n, n:] = rate * numerators[:, 1:]
        matrices[:, :n] -= rate * thetas[:, :n, None] * matrices[:, n:]
        return matrices


Block: TypeAlias = Curves | Filter
