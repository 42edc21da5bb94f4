"""The sizes of a state-space model, and where each of its matrices lies in one vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Indices, Mask, Matrix, Vector
from priorid.checks import at_most, whole_number
from priorid.data import Data
from priorid.errors import DataError, SettingError
from priorid.families.state_space.network import ACTIVATIONS, Activation
from priorid.storage import Storable

MAX_ORDER, MAX_DELAY, MAX_WEIGHTS = 60, 2_000, 5_000


class Weights(NamedTuple):
    """The matrices of both networks, for z = [1, x, scaled u]. The output sees direct u only."""

    transition: Matrix  # (order, z + units)
    transition_inner: Matrix  # (z, units)
    output: Matrix  # (outputs, z + output units)
    output_inner: Matrix  # (z, output units)

    def joined(self) -> Vector:
        """One after another, row by row."""
        return np.concatenate([matrix.ravel() for matrix in self])


@dataclass(frozen=True)
class Layout(Storable, kind="pem.hidden.layout"):
    """Input i first shows in the outputs ``nk[i]`` samples later.

    The state holds the ``order`` hidden states, and then the inputs that are still waiting.
    """

    order: int
    outputs: int
    nk: tuple[int, ...]
    units: int = 0
    output_units: int = 0
    activation: Activation = "tanh"

    def __post_init__(self) -> None:
        at_most("order", self.order, MAX_ORDER, 1)
        if sum(whole_number("nk", delay) for delay in self.nk) > MAX_DELAY:
            raise SettingError(f"nk adds up to {sum(self.nk):,}; the limit is {MAX_DELAY:,}.")
        whole_number("units", self.units)
        whole_number("output_units", self.output_units)
        if self.activation not in ACTIVATIONS:
            raise SettingError(f"activation is {self.activation!r}; expected one of {ACTIVATIONS}.")
        if self.size > MAX_WEIGHTS:
            raise SettingError(
                f"This model has {self.size:,} weights; the limit is {MAX_WEIGHTS:,}. Use fewer "
                "states or units."
            )

    @cached_property
    def direct(self) -> Mask:
        """The inputs that reach the outputs at once."""
        return np.array(self.nk, dtype=np.int64) == 0

    @cached_property
    def waits(self) -> Indices:
        """For how many samples each input waits before it drives the hidden states."""
        return np.maximum(np.array(self.nk, dtype=np.int64) - 1, 0)

    @cached_property
    def longest_wait(self) -> int:
        return int(self.waits.max(initial=0))

    @cached_property
    def state_size(self) -> int:
        return self.order + int(self.waits.sum())

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Those of the :class:`Weights`."""
        driving, seen = 1 + self.order + len(self.nk), 1 + self.order + self.nk.count(0)
        return [
            (self.order, driving + self.units),
            (driving, self.units),
            (self.outputs, seen + self.output_units),
            (seen, self.output_units),
        ]

    @cached_property
    def size(self) -> int:
        """The number of weights."""
        return sum(rows * columns for rows, columns in self.shapes)

    @cached_property
    def wiring(self) -> tuple[Indices, Indices]:
        """Where the networks' x and u are in (state, u), and the next value of each waiting u."""
        current = self.state_size + np.arange(len(self.nk))
        ends, waiting = self.order + np.cumsum(self.waits), self.waits > 0
        feed = np.arange(self.state_size) - 1
        feed[(ends - self.waits)[waiting]] = current[waiting]
        source = np.concatenate([np.arange(self.order), np.where(waiting, ends - 1, current)])
        return source, feed[self.order :]

    @cached_property
    def seen(self) -> Mask:
        """Which of x and u the output network sees."""
        return np.concatenate([np.ones(self.order, dtype=bool), self.direct])

    @cached_property
    def leak(self) -> Vector:
        """The weights of -x in the transition, which every model has beside its own."""
        leak = np.zeros(self.size)
        self.split(leak).transition[:, 1 : 1 + self.order] = -np.eye(self.order)
        return leak

    def split(self, values: NDArray[Any]) -> Weights:
        """The inverse of :meth:`Weights.joined`, as views."""
        matrices, first = [], 0
        for rows, columns in self.shapes:
            matrices.append(values[first : first + rows * columns].reshape(rows, columns))
            first += rows * columns
        return Weights(*matrices)

    def waiting(self, u: Matrix) -> Vector:
        """The inputs that wait in the state after the last row of ``u``."""
        past = [column[::-1][:wait] for column, wait in zip(u.T, self.waits, strict=True)]
        return np.concatenate([np.empty(0), *past])

    def aligned(self, data: Data) -> Data:
        """``data`` with each input moved to the row at which its wait ends."""
        if not (longest := self.longest_wait):
            return data
        if not (parts := [part for part in data.experiments if len(part) > longest]):
            raise DataError(f"Too few rows: no experiment outlasts the delay nk={max(self.nk)}.")
        rows = [np.arange(longest, len(part))[:, None] - self.waits for part in parts]
        us = [np.take_along_axis(part.u, at, axis=0) for part, at in zip(parts, rows, strict=True)]
        ys = [part.y[longest:] for part in parts]
        return Data(us, ys, data.dt, inputs=data.inputs, outputs=data.outputs)
