"""The regressors that a search tries."""

from dataclasses import dataclass

from priorid.data.dataset import Data
from priorid.data.dynamics import Moments
from priorid.data.lags import Lags, Orders
from priorid.errors import DataError, SettingError

_ORDERS = (1, 2, 3, 4, 6, 8, 10, 14, 20, 30, 50)
_HISTORY = 10
_LONG_DELAY = 7  # From here on, the default history would leave too few lags after the delay.
_ROWS_PER_REGRESSOR = 5
_MOST_FOR_WEIGHTS = 16


@dataclass(frozen=True)
class LagSpace:
    """The lags that agree with what the user gave, at each order and each likely delay."""

    data: Data
    na: Orders | None
    nb: Orders | None
    delays: tuple[Orders, ...]
    history: int
    has_given_delays: bool

    @classmethod
    def of(
        cls,
        data: Data,
        na: Orders | None,
        nb: Orders | None,
        nk: Orders | None,
        max_history: int | None,
    ) -> "LagSpace":
        delays = (nk,) if nk is not None else _likely_delays(data, max_history)
        shortest = [
            Lags.of(data, 1 if na is None else na, 1 if nb is None else nb, each) for each in delays
        ]
        needed = min(lags.history for lags in shortest)
        if max_history is not None and needed > max_history:
            raise SettingError(
                f"The lags need {needed} past samples; max_history is {max_history}."
            )
        longest_delay = max((k for lags in shortest for k in lags.nk), default=0)
        history = max(_HISTORY + longest_delay * (longest_delay >= _LONG_DELAY), needed)
        # Short experiments must keep some rows after their history.
        longest = max(map(len, data.experiments))
        history = max(min(max_history or history, longest // 3), needed)
        return cls(data, na, nb, delays, history, nk is not None)

    @property
    def longest(self) -> int:
        """The longest history of any of these lags."""
        return max(lags.history for lags in self.all())

    def for_weights(self, nk: tuple[int, ...] | None, count: int) -> list[Lags]:
        """Up to ``count`` lags for DWO's weights, at the delays ``nk`` if those are allowed.

        Near neighbours are scarce in many dimensions, and slow to find.
        """
        allowed = [Lags.of(self.data, 1, 1, each).nk for each in self.delays]
        every = self.all(
            nk if nk in allowed else allowed[0], (1, 2, 3, 6) if count > 2 else (1, 2, 4)
        )
        fitting = [lags for lags in every if lags.size <= _MOST_FOR_WEIGHTS] or every[:1]
        outputs = len(self.data.outputs)
        # Several outputs are often the whole state, and then one lag is enough.
        chosen = fitting[: outputs > 1] + fitting[-max(min(count, 4 // outputs), 1) :]
        return list(dict.fromkeys(chosen))

    def at(self, order: int, nk: Orders) -> Lags:
        """The lags of this order, cut to the history."""
        delays = Lags.of(self.data, 1, 1, nk).nk
        nb = [max(min(order, self.history + 1 - delay), 1) for delay in delays]
        na = min(order, self.history)
        return Lags.of(
            self.data, na if self.na is None else self.na, nb if self.nb is None else self.nb, nk
        )

    def all(self, nk: Orders | None = None, orders: tuple[int, ...] = _ORDERS) -> list[Lags]:
        """The distinct lags at these orders that the data has rows for, smallest first."""
        delays = self.delays if nk is None else (nk,)
        every = list(dict.fromkeys(self.at(order, each) for order in orders for each in delays))
        fitting = [lags for lags in every if lags.history <= self.history] or every
        most = len(self.data) / _ROWS_PER_REGRESSOR
        return [lags for lags in fitting if lags.size <= most] or fitting[:1]


def _likely_delays(data: Data, max_history: int | None) -> tuple[Orders, ...]:
    """Each input's delay as linear regression sees it, and one sample, which is safe."""
    usual = (1,) * len(data.inputs)
    try:
        moments = Moments.of(data) if data.inputs else None
    except DataError:
        moments = None
    if moments is None:
        return (usual,)
    found = []
    for i in range(len(data.inputs)):
        outputs, least = range(len(data.outputs)), moments.least_delay(i)
        delays = [delay for j in outputs if (delay := moments.delay(j, i, least)) is not None]
        delay = min(delays, default=1)
        found.append(delay if max_history is None else min(delay, max_history))
    return tuple(dict.fromkeys([tuple(found), usual]))
