"""The one lag builder: from signals to the regressors phi(t) of equation (10)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from priorid.arrays import Indices, Matrix, Vector
from priorid.checks import whole_number
from priorid.data.channels import Channels, Scaling
from priorid.data.dataset import Data
from priorid.data.signals import positions
from priorid.errors import DataError, SettingError
from priorid.storage import Storable

Orders: TypeAlias = int | Sequence[int] | Mapping[str, int]
"""One order for all channels, one for each in turn, or one for each by name."""

MAX_REGRESSORS = 2_000
MAX_DELAY = 100_000


class Regression(NamedTuple):
    """Rows of y(t) = f(phi(t)) + e(t), equation (9), with where each came from."""

    phi: Matrix  # (rows, regressors)
    y: Matrix  # (rows, outputs)
    experiment: Indices  # (rows,)
    sample: Indices  # (rows,): t within its experiment


@dataclass(frozen=True)
class Lags(Storable, kind="data.lags"):
    """phi(t) = [y(t-1) .. y(t-na), u(t-nk) .. u(t-nk-nb+1)], channel after channel.

    ``na`` has an entry for each output, ``nb`` and ``nk`` one for each input. All outputs share
    the one regressor vector.
    """

    na: tuple[int, ...]
    nb: tuple[int, ...]
    nk: tuple[int, ...]

    def __post_init__(self) -> None:
        for name, orders in self.stored_fields().items():
            for order in orders:
                whole_number(name, order)
        if len(self.nb) != len(self.nk):
            raise SettingError(f"nb has {len(self.nb)} entries and nk has {len(self.nk)}.")
        if not 0 < self.size <= MAX_REGRESSORS:
            raise SettingError(
                f"na={list(self.na)} and nb={list(self.nb)} give {self.size} regressors; "
                f"expected 1 to {MAX_REGRESSORS:,}."
            )
        if max(self.nk, default=0) > MAX_DELAY:
            raise SettingError(f"nk is {max(self.nk):,}; the limit is {MAX_DELAY:,} samples.")

    @classmethod
    def of(cls, channels: Channels | Data, na: Orders, nb: Orders, nk: Orders) -> "Lags":
        """Spread the orders that a user gave over the channels."""
        return cls(
            per_channel("na", na, channels.outputs, "output"),
            per_channel("nb", nb, channels.inputs, "input"),
            per_channel("nk", nk, channels.inputs, "input"),
        )

    @property
    def size(self) -> int:
        """The number of regressors."""
        return sum(self.na) + sum(self.nb)

    @cached_property
    def terms(self) -> tuple[tuple[int, int], ...]:
        """The (channel, lag) of each regressor. Channels count the outputs, then the inputs."""
        first = (1,) * len(self.na) + self.nk
        return tuple(
            (channel, first[channel] + step)
            for channel, order in enumerate(self.na + self.nb)
            for step in range(order)
        )

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """How many past samples of each channel, outputs first, a prediction needs."""
        return self.na + tuple(k + b - 1 if b else 0 for b, k in zip(self.nb, self.nk, strict=True))

    @property
    def history(self) -> int:
        """How many samples come before the first one that can be predicted."""
        return max(self.depths)

    def union(self, other: "Lags") -> "Lags":
        """The fewest lags that hold the regressors of both."""
        nb, nk = [], []
        for spans in zip(
            zip(self.nk, self.nb, strict=True), zip(other.nk, other.nb, strict=True), strict=True
        ):
            used = [(first, first + count) for first, count in spans if count] or [(0, 0)]
            nk.append(min(first for first, _ in used))
            nb.append(max(stop for _, stop in used) - nk[-1])
        return Lags(tuple(map(max, self.na, other.na)), tuple(nb), tuple(nk))

    def columns(self, part: "Lags") -> Indices:
        """Where each regressor of ``part`` stands among these."""
        place = {term: column for column, term in enumerate(self.terms)}
        return np.array([place[term] for term in part.terms])

    def names(self, channels: Channels | Data) -> tuple[str, ...]:
        """Each regressor's name, such as ``"y(t-1)"`` or ``"u(t)"``."""
        names = channels.outputs + channels.inputs
        return tuple(f"{names[c]}(t-{lag})" if lag else f"{names[c]}(t)" for c, lag in self.terms)

    def spread(self, y: Vector, u: Vector) -> Vector:
        """One value a channel, repeated for each of its regressors: phi in a steady state."""
        return np.repeat(np.concatenate([y, u]), self.na + self.nb)

    def scaling(self, channels: Channels) -> Scaling:
        """The scale of each regressor, which is that of its channel."""
        y, u = channels.y.stored_fields(), channels.u.stored_fields()
        return Scaling(**{name: self.spread(y[name], u[name]) for name in y})

    def regressors(self, u: Matrix, y: Matrix) -> Matrix:
        """phi(t) for t = history .. N - 1 of one experiment, NaNs included: (N - history, size)."""
        signals, start = [*y.T, *u.T], self.history
        if start == 0 and self.size == u.shape[1]:
            return u  # A static map, whose table may be large.
        phi = np.empty((max(len(u) - start, 0), self.size))
        for first in range(0, len(phi), 4096):  # Blocks keep the strided writes in cache.
            block = phi[first : first + 4096]
            for column, (channel, lag) in enumerate(self.terms):
                block[:, column] = signals[channel][start + first - lag :][: len(block)]
        return phi

    def build(self, data: Data, min_rows: int = 1) -> Regression:
        """Every complete row of ``data``. No row crosses a join or holds a NaN."""
        parts = []
        for number, experiment in enumerate(data.experiments):
            phi, y = self.regressors(experiment.u, experiment.y), experiment.y[self.history :]
            sample = np.arange(self.history, self.history + len(phi))
            if np.isnan(experiment.u).any() or np.isnan(experiment.y).any():
                complete = ~(np.isnan(phi).any(axis=1) | np.isnan(y).any(axis=1))
                phi, y, sample = phi[complete], y[complete], sample[complete]
            parts.append(Regression(phi, y, np.broadcast_to(number, len(phi)), sample))
        rows = parts[0]
        if len(parts) > 1:
            rows = Regression(*map(np.concatenate, zip(*parts, strict=True)))
        if len(rows.phi) < min_rows:
            raise DataError(
                f"Too few rows: {len(data)} samples give {len(rows.phi)} complete rows with "
                f"{self.history} samples of history each, and this model needs {min_rows}. "
                "Use more data or fewer lags."
            )
        return rows

    def __str__(self) -> str:
        def show(orders: tuple[int, ...]) -> object:
            return orders[0] if len(set(orders)) == 1 else list(orders)

        return ", ".join(f"{name}={show(v)}" for name, v in self.stored_fields().items() if v)


def per_channel(name: str, orders: Orders, channels: Sequence[str], noun: str) -> tuple[int, ...]:
    if isinstance(orders, Mapping):
        positions(list(orders), channels, noun)
        if missing := [channel for channel in channels if channel not in orders]:
            raise SettingError(f"{name} has no order for the {noun}s {missing}.")
        orders = [orders[channel] for channel in channels]
    if not isinstance(orders, Sequence | np.ndarray):
        return (whole_number(name, orders),) * len(channels)
    if len(orders) != len(channels):
        raise SettingError(
            f"{name} is {orders!r}; expected one number, or one for each {noun}: {list(channels)}."
        )
    return tuple(whole_number(name, order) for order in orders)
