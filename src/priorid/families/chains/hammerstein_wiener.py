"""Static curves on the inputs, a linear filter, and static curves on the outputs."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.checks import at_most, whole_number
from priorid.data import Channels, Data, Orders
from priorid.families.chains.blocks import HIGHEST_ORDER, MOST_BENDS, Block, Curves, Filter
from priorid.families.chains.linear import (
    Transfer,
    aligned,
    delays,
    linear_fit,
    low_passes,
    regress,
    transfer_of,
)
from priorid.families.chains.model import ChainModel
from priorid.families.state_space.structures import StateSpace
from priorid.pem.losses.base import Horizon
from priorid.pem.search_space import FREE_RUN, Candidate, Hints, above
from priorid.pem.starts import most_active_part, race
from priorid.pem.structure import Flag, Structure

_GUESSES_RACED = 3


class _Start(NamedTuple):
    error: float
    parts: list[tuple[Block, Vector]]


@dataclass(frozen=True)
class HammersteinWiener(Structure[ChainModel], name="hammerstein-wiener"):
    """Linear dynamics between a static curve on each input and one on each output.

    The model is::

        v = f(u(t - nk)),    w = G(q) v,    y = g(w)

    A curve is a straight line plus some rounded bends, whose places and widths are estimated. A
    saturation or a dead zone takes two. ``model.curves`` holds the curves by channel name.

    Parameters
    ----------
    order : int, default 2
        The number of poles of each output.
    nk : int, list or dict, default 1
        The delay of each input, in samples.
    input_bends : int, default 3
        The bends of each f. 0 gives a Wiener model.
    output_bends : int, default 3
        The bends of each g. 0 gives a Hammerstein model.
    seed : int, default 0
        Varies the starts that are tried.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 300))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], np.clip(u, -1, 1)) + 0.01 * e)
    >>> model = pid.HammersteinWiener(1, input_bends=2, output_bends=0).fit(data)
    >>> model.steady_state(2.0)[0].round(1)  # Saturated at 1, times the gain of 2.
    array([2.])
    """

    order: int = 2
    nk: Orders = 1
    _: KW_ONLY
    input_bends: int = 3
    output_bends: int = 3
    seed: int = 0

    default_horizon: ClassVar[Horizon] = "simulation"
    flags: ClassVar[tuple[Flag, ...]] = (
        Flag("order", "the number of poles of each output"),
        Flag("input_bends", "the bends in each input's curve"),
        Flag("output_bends", "the bends in each output's curve"),
    )
    start_cost: ClassVar[int] = 30

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        """Each grows from the linear model of its order."""
        nk, found = hints.nk(early=True), {}
        for name, order in ("own order", hints.order), ("middle order", hints.outputs + 2):
            if hints.inputs and order <= HIGHEST_ORDER:
                base = Candidate(StateSpace(order, nk), FREE_RUN)
                found[name] = Candidate(cls(order, nk), FREE_RUN, 1.0, base)
        return found

    def __post_init__(self) -> None:
        at_most("order", self.order, HIGHEST_ORDER, 1)
        at_most("input_bends", self.input_bends, MOST_BENDS)
        at_most("output_bends", self.output_bends, MOST_BENDS)
        whole_number("seed", self.seed)

    def start(self, data: Data, channels: Channels) -> ChainModel:
        """Compare the best linear model and some low-pass filters, with curves by least squares."""
        return self._raced(data, channels, disturbed=False)

    def larger(self, candidate: Candidate) -> Candidate:
        bends = min(above(max(self.input_bends, self.output_bends)), MOST_BENDS)
        return candidate.grown(input_bends=bends, output_bends=bends)

    def search_start(
        self, data: Data, channels: Channels, horizon: Horizon, base: Any
    ) -> ChainModel:
        if base is None:
            return self.start(data, channels)
        if isinstance(base, ChainModel):
            return base.widened(self.input_bends, self.output_bends)
        nk, rng = delays(channels, self.nk), np.random.default_rng(self.seed)
        u, y = aligned(data := most_active_part(data), channels, nk).stacked()
        linear = transfer_of(base, channels.u.std, channels.y.std)
        starts = self._curved(linear, self._entry(u, rng), u, y, rng)
        parts = min(starts, key=lambda start: start.error).parts
        return ChainModel.of(channels, nk, parts).with_spread_in(data)

    def other_starts(self, data: Data, channels: Channels) -> list[ChainModel]:
        """Straight curves about a linear model that was fitted with a disturbance model."""
        return [self._raced(data, channels, disturbed=True)]

    def _raced(self, data: Data, channels: Channels, *, disturbed: bool) -> ChainModel:
        nk, data = delays(channels, self.nk), most_active_part(data)
        rng = np.random.default_rng(self.seed)
        signals = aligned(data, channels, nk)
        u, y = signals.stacked()
        linear = linear_fit(signals, self.order, disturbed=disturbed)
        entry = self._entry(u, rng)
        straight = Curves.straight(linear.outputs(u), [self.output_bends] * y.shape[1], rng)
        starts: list[list[tuple[Block, Vector]]] = [[entry, Filter.of(*linear), straight]]
        if (any(entry[0].bends) or self.output_bends) and not disturbed:
            guesses = [
                s
                for f in low_passes(self.order, u, y, rng)
                for s in self._curved(f, entry, u, y, rng)
            ]
            guesses.sort(key=lambda start: start.error)
            chosen = [*self._curved(linear, entry, u, y, rng), *guesses[:_GUESSES_RACED]]
            starts += [start.parts for start in chosen]
        return race([ChainModel.of(channels, nk, parts) for parts in starts], data).with_spread_in(
            data
        )

    def _entry(self, u: Matrix, rng: np.random.Generator) -> tuple[Curves, Vector]:
        """Straight input curves. An input with n levels shows no more than n - 2 bends."""
        bends = [min(self.input_bends, max(np.unique(column).size - 2, 0)) for column in u.T]
        return Curves.straight(u, bends, rng)

    def _curved(
        self,
        transfer: Transfer,
        entry: tuple[Curves, Vector],
        u: Matrix,
        y: Matrix,
        rng: np.random.Generator,
    ) -> Iterator[_Start]:
        """The filter with fitted output curves: behind straight input curves, and fitted ones."""
        curves, theta = entry
        choices = [(transfer, theta)] if self.output_bends else []
        if any(curves.bends):
            choices.append(_with_input_curves(transfer, curves, theta, u, y))
        for transfer, theta in choices:
            v = np.column_stack([curves.values(theta, i, column) for i, column in enumerate(u.T)])
            transfer = transfer.normalised(v)
            w = transfer.outputs(v)
            (last, weights), error = Curves.straight(w, [self.output_bends] * len(w.T), rng), 0.0
            for j, column in enumerate(w.T):
                weights[last.linear_entries(j)], own = regress(
                    last.features(weights, j, column), y[:, j]
                )
                error += own
            yield _Start(error, [(curves, theta), Filter.of(*transfer), (last, weights)])


def _with_input_curves(
    transfer: Transfer, curves: Curves, theta: Vector, u: Matrix, y: Matrix
) -> tuple[Transfer, Vector]:
    """Fit each output with input curves of its own, then keep the shapes that they share most."""
    features = [curves.features(theta, i, column) for i, column in enumerate(u.T)]
    means = [columns[:, 1:].mean(axis=0) for columns in features]
    centred = [columns[:, 1:] - mean for columns, mean in zip(features, means, strict=True)]
    fits = []
    for j, output in enumerate(y.T):
        responses = [transfer.response(j, i, columns) for i, columns in enumerate(centred)]
        fits.append(regress(np.column_stack([*responses, np.ones(len(u))]), output)[0][:-1])

    theta, numerators = theta.copy(), transfer.numerators.copy()
    for i, own in enumerate(np.hsplit(np.array(fits), np.cumsum([m.size for m in means])[:-1])):
        shape = np.linalg.svd(own)[2][0]
        size = np.std(centred[i] @ shape) or 1.0
        theta[curves.linear_entries(i)] = np.append(-means[i] @ shape, shape) / size
        numerators[:, i] *= size * (own @ shape)[:, None]
    return transfer._replace(numerators=numerators), theta
