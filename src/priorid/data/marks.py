"""Stretches of a log that were chosen by eye: to fit, to test on, or to leave out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from priorid.checks import whole_number
from priorid.data.dataset import Data, require_data, true_runs
from priorid.errors import DataError, SettingError

Kind: TypeAlias = Literal["fit", "test", "bad"]
Stretches: TypeAlias = Sequence[tuple[int, int]]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, kw_only=True)
class Marks:
    """Stretches of a log to fit, to test on, and to leave out.

    A stretch is ``(start, stop)``, in samples as in a slice, with the experiments end to end as
    ``plot.data`` shows them. Where stretches overlap, bad wins over test, and test over fit.

    Parameters
    ----------
    fit
        What to fit. Without any, all that has no other mark.
    test
        What to score models on, and not to fit.
    bad
        What to leave out of both, such as a shutdown.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import REACTOR
    >>> marks = pid.Marks(test=[(700, 1000)], bad=[(200, 250)])
    >>> train, test = marks.split(REACTOR.experiment(1000))
    >>> [len(part) for part in train.experiments], len(test)
    ([200, 450], 300)
    """

    fit: Stretches = ()
    test: Stretches = ()
    bad: Stretches = ()

    def __post_init__(self) -> None:
        for kind in KINDS:
            object.__setattr__(self, kind, _checked(kind, getattr(self, kind)))

    def marked(self, kind: Kind | None, start: int, stop: int) -> "Marks":
        """These marks, with samples ``start:stop`` as ``kind`` alone, or unmarked for None."""
        if kind is not None and kind not in KINDS:
            raise SettingError(f"kind is {kind!r}; expected one of {KINDS}, or None.")
        ((start, stop),) = _checked("The stretch", [(start, stop)])
        changed: dict[str, Stretches] = {}
        for own in KINDS:
            cut = [
                p for a, b in getattr(self, own) for p in ((a, min(b, start)), (max(a, stop), b))
            ]
            changed[own] = [(a, b) for a, b in cut if a < b] + [(start, stop)] * (own == kind)
        return Marks(**changed)

    def moved(self, moves: Sequence[tuple[tuple[int, int], tuple[int, int]]]) -> "Marks":
        """These marks for data in which each first stretch of ``moves`` has become the second.

        That follows resampling, and joining or dropping experiments. Other marks are dropped.
        """
        changed: dict[str, Stretches] = {}
        for kind in KINDS:
            ends = [np.interp(each, *move) for each in getattr(self, kind) for move in moves]
            changed[kind] = [(round(a), round(b)) for a, b in ends if round(a) < round(b)]
        return Marks(**changed)

    def split(self, data: Data) -> tuple[Data, Data | None]:
        """The data to fit, and that to test on, or None if there is none.

        Each unbroken stretch becomes an experiment, so no model runs across what was left out.
        """
        labels = np.full(len(require_data(data)), -1 if self.fit else 0, dtype=np.int8)
        for label, kind in enumerate(KINDS):
            for start, stop in getattr(self, kind):
                if stop > len(data):
                    raise DataError(
                        f"The {kind} stretch {start}:{stop} ends after the data, which has "
                        f"{len(data):,} samples. Stretches count samples, not time."
                    )
                labels[start:stop] = label
        experiments = data.experiments
        each = np.split(labels, np.cumsum([len(part) for part in experiments])[:-1])
        train, test = (
            [
                part[a:b]
                for part, own in zip(experiments, each, strict=True)
                for a, b in true_runs(own == label)
            ]
            for label in (0, 1)
        )
        if not train:
            raise DataError("Every sample is marked as test or bad. Leave some to fit.")
        return Data.concat(train), Data.concat(test) if test else None


def _checked(name: str, stretches: Stretches) -> Stretches:
    """In order, with those that touch joined."""
    try:
        pairs = [(start, stop) for start, stop in stretches]
    except (TypeError, ValueError):
        raise SettingError(
            f"{name} is {stretches!r}; expected a list of (start, stop), such as [(100, 250)]."
        ) from None
    for start, stop in pairs:
        whole_number(f"The stop of {name}", stop, whole_number(f"The start of {name}", start) + 1)
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(pairs):
        if joined and start <= joined[-1][1]:
            start, stop = joined[-1][0], max(stop, joined.pop()[1])
        joined.append((int(start), int(stop)))
    return tuple(joined)
