"""A static curve between two linear filters."""

from dataclasses import KW_ONLY, dataclass
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from priorid import progress
from priorid.arrays import Matrix, Vector
from priorid.checks import at_most, whole_number
from priorid.data import Channels, Data, Orders
from priorid.errors import DataError, SettingError
from priorid.families.chains.blocks import HIGHEST_ORDER, MOST_BENDS, Block, Curves, Filter
from priorid.families.chains.divisions import Roots
from priorid.families.chains.linear import (
    Transfer,
    aligned,
    delays,
    linear_fit,
    low_passes,
    regress,
    stabilised,
    transfer_of,
)
from priorid.families.chains.model import ChainModel
from priorid.families.state_space.structures import StateSpace
from priorid.pem.losses.base import Horizon
from priorid.pem.search_space import FREE_RUN, Candidate, Hints, above
from priorid.pem.starts import most_active_part, race
from priorid.pem.structure import Flag, Structure

_STARTS_RACED = 8


@dataclass(frozen=True)
class WienerHammerstein(Structure[ChainModel], name="wiener-hammerstein"):
    """A static curve between two linear filters, for one input and one output.

    The model is::

        x = G1(q) u(t - nk),    y = G2(q) f(x)

    Parameters
    ----------
    order : int or (int, int), default 4
        The number of poles of both filters together, whose division is then found, or the number of
        each.
    nk : int, default 1
        The delay, in samples.
    bends : int, default 4
        The number of rounded bends in f, whose places and widths are estimated.
    seed : int, default 0
        Varies the starts that are tried.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 300))
    >>> x = lfilter([0, 0.5], [1, -0.5], u)
    >>> data = pid.Data(u, lfilter([0.2], [1, -0.8], np.maximum(x, 0)) + 0.002 * e)
    >>> pid.WienerHammerstein((1, 1), bends=1).fit(data).score(data).fit > 95
    array([ True])
    """

    order: int | tuple[int, int] = 4
    nk: Orders = 1
    _: KW_ONLY
    bends: int = 4
    seed: int = 0

    default_horizon: ClassVar[Horizon] = "simulation"
    flags: ClassVar[tuple[Flag, ...]] = (
        Flag("order", "the number of poles of both filters"),
        Flag("bends", "the bends in the curve"),
    )
    start_cost: ClassVar[int] = 60

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        """Each grows from the linear model of its order."""
        nk, found = hints.nk(early=True), {}
        for name, order in ("high order", 6), ("middle order", 3):
            if (hints.inputs, hints.outputs) == (1, 1):
                base = Candidate(StateSpace(order, nk), FREE_RUN)
                found[name] = Candidate(cls(order, nk), FREE_RUN, 1.0, base)
        return found

    def __post_init__(self) -> None:
        if np.shape(self.order) not in ((), (2,)):
            raise SettingError(
                f"order is {self.order!r}; expected a number, or one for each filter."
            )
        for order in np.ravel(self.order).tolist():
            at_most("order", order, HIGHEST_ORDER, 1 if np.ndim(self.order) else 2)
        at_most("bends", self.bends, MOST_BENDS, 1)
        whole_number("seed", self.seed)

    def start(self, data: Data, channels: Channels) -> ChainModel:
        """Try the ways to divide the best linear model's poles and zeros between the filters.

        For each, and for some pairs of low-pass filters, the curve follows by least squares.
        """
        if (len(channels.inputs), len(channels.outputs)) != (1, 1):
            raise DataError(
                f"The data has {len(channels.inputs)} inputs and {len(channels.outputs)} outputs; "
                "a Wiener-Hammerstein chain has one of each. Use HammersteinWiener or "
                "NonlinearStateSpace."
            )
        nk, data = delays(channels, self.nk), most_active_part(data)
        rng = np.random.default_rng(self.seed)
        signals = aligned(data, channels, nk)
        order, (u, y) = int(np.sum(self.order)), signals.stacked()
        firsts = range(1, order) if np.ndim(self.order) == 0 else np.ravel(self.order)[:1].tolist()

        def starts(linear: Transfer) -> list[ChainModel]:
            """The best for each pair of orders, and then the second best."""
            roots, ranked = Roots.of(linear), []
            for first in progress.track("Dividing poles and zeros", firsts):
                pairs = roots.divisions(first, rng)
                seconds = list(low_passes(order - first, u, y, rng))
                for guess in low_passes(first, u, y, rng):
                    pairs += [(guess, seconds[k]) for k in rng.integers(len(seconds), size=2)]
                found = sorted((self._curved(a, b, u, y, rng) for a, b in pairs), key=itemgetter(0))
                ranked += [(rank, *start) for rank, start in enumerate(found)]
            raced = sorted(ranked, key=itemgetter(0, 1))[: max(_STARTS_RACED, len(firsts))]
            return [ChainModel.of(channels, nk, parts) for *_, parts in raced]

        best = race(starts(linear_fit(signals, order)), data)
        # Its curve has taken away the distortion that blurred the linear fit's poles and zeros.
        return race([best, race(starts(_both_filters(best)), data)], data).with_spread_in(data)

    def larger(self, candidate: Candidate) -> Candidate:
        return candidate.grown(bends=min(above(self.bends), MOST_BENDS))

    def search_start(
        self, data: Data, channels: Channels, horizon: Horizon, base: Any
    ) -> ChainModel:
        if base is None:
            return self.start(data, channels)
        if isinstance(base, ChainModel):
            return base.widened(self.bends)
        nk, rng = delays(channels, self.nk), np.random.default_rng(self.seed)
        u, y = aligned(data := most_active_part(data), channels, nk).stacked()
        roots = Roots.of(transfer_of(base, channels.u.std, channels.y.std))
        pairs = [pair for n in range(1, base.layout.order) for pair in roots.divisions(n, rng)]
        parts = min((self._curved(*pair, u, y, rng) for pair in pairs), key=itemgetter(0))[1]
        return ChainModel.of(channels, nk, parts).with_spread_in(data)

    def other_starts(self, data: Data, channels: Channels) -> list[ChainModel]:
        """Divisions of a linear model that was fitted with a disturbance model, and no curve."""
        nk, data = delays(channels, self.nk), most_active_part(data)
        signals, rng = aligned(data, channels, nk), np.random.default_rng(self.seed)
        order, u = int(np.sum(self.order)), signals.stacked()[0]
        roots = Roots.of(linear := linear_fit(signals, order, disturbed=True))
        poles = order // 2 if np.ndim(self.order) == 0 else int(np.ravel(self.order)[0])
        fits = (
            self._curved(*pair, u, linear.outputs(u), rng)
            for pair in roots.divisions(poles, rng)[:2]
        )
        return [ChainModel.of(channels, nk, parts).with_spread_in(data) for _, parts in fits]

    def _curved(
        self, first: Transfer, second: Transfer, u: Matrix, y: Matrix, rng: np.random.Generator
    ) -> tuple[float, list[tuple[Block, Vector]]]:
        """The error and the blocks of the chain with the best curve between these filters."""
        first = first.normalised(u)
        x = first.outputs(u)
        second = second.normalised(x)
        curve, theta = Curves.straight(x, [self.bends], rng)
        responses = second.response(0, 0, curve.features(theta, 0, x[:, 0]))
        theta[curve.linear_entries(0)], error = regress(responses, y[:, 0])
        return error, [Filter.of(*first), (curve, theta), Filter.of(*second)]


def _both_filters(model: ChainModel) -> Transfer:
    """The chain without its curve."""
    numerator = denominator = np.ones(1)
    for block, own, _ in model.filters():
        f, b = (model.theta[own][entries].ravel() for entries in block.entries)
        numerator = np.convolve(numerator, b @ block.powers(0))
        denominator = np.convolve(denominator, np.append(1.0, f) @ block.powers(0))
    return Transfer(numerator[None, None], stabilised(denominator)[None])
