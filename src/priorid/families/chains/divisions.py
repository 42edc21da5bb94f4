"""The ways in which the poles and zeros of one filter can be divided between two."""

from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import Indices, Mask
from priorid.families.chains.linear import Transfer

_DRAWS, _MOST_DIVISIONS = 2_000, 128
_CANCELLING = 0.2  # Of a pole's distance from the unit circle.
_SPARE_POLE = 0.4

Groups = list[NDArray[Any]]
"""Roots that stay together: a real one, or a complex one and its conjugate."""


class Roots(NamedTuple):
    """The poles and zeros of a filter with one input and one output."""

    poles: Groups
    zeros: Groups

    @classmethod
    def of(cls, transfer: Transfer) -> "Roots":
        """A pole that a zero cancels has only fitted noise, and becomes a spare real one."""
        poles, spare = _groups(transfer.denominators[0]), 0
        zeros = _groups(np.trim_zeros(transfer.numerators[0, 0]))
        for i, j in product(range(len(poles)), range(len(zeros))):
            pole, zero = poles[i], zeros[j]
            if 0 < len(pole) == len(zero) and (
                abs(pole[0] - zero[0]) < _CANCELLING * (1 - abs(pole[0]))
            ):
                poles[i], zeros[j], spare = pole[:0], zero[:0], spare + len(pole)
        poles += [np.array([_SPARE_POLE / (k + 1)]) for k in range(spare)]
        return cls(list(filter(len, poles)), list(filter(len, zeros)))

    def divisions(self, first: int, rng: np.random.Generator) -> list[tuple[Transfer, Transfer]]:
        """Pairs of proper filters, the first with ``first`` poles: all, or a sample of many."""
        second, degree = sum(map(len, self.poles)) - first, sum(map(len, self.zeros))
        degrees = rng.integers(max(degree - second, 0), min(degree, first) + 1, _DRAWS)
        poles, poles_suit = _drawn(self.poles, np.full(_DRAWS, first), rng)
        zeros, zeros_suit = _drawn(self.zeros, degrees, rng)
        if not poles_suit.any():
            return self._replace(poles=_parted(self.poles)).divisions(first, rng)
        if not (suits := poles_suit & zeros_suit).any():
            return self._replace(zeros=_parted(self.zeros)).divisions(first, rng)
        sides = rng.permutation(np.unique(np.hstack([poles, zeros])[suits], axis=0))
        return [(self._filter(side), self._filter(~side)) for side in sides[:_MOST_DIVISIONS]]

    def _filter(self, taken: Mask) -> Transfer:
        """The filter with the groups that are ``taken``, of the poles and then the zeros."""
        denominator = _polynomial(self.poles, taken)
        numerator = _polynomial(self.zeros, taken[len(self.poles) :])
        padded = np.pad(numerator, (0, denominator.size - numerator.size))
        return Transfer(padded[None, None], denominator[None])


def _groups(polynomial: NDArray[Any]) -> Groups:
    return [np.unique([root, root.conjugate()]) for root in np.roots(polynomial) if root.imag >= 0]


def _polynomial(groups: Groups, taken: Mask) -> NDArray[Any]:
    return np.atleast_1d(np.poly(np.concatenate([[], *compress(groups, taken)]))).real


def _drawn(groups: Groups, counts: Indices, rng: np.random.Generator) -> tuple[Mask, Mask]:
    """For each count: random groups with at most that many roots, and whether they have as many."""
    sizes = np.array([len(group) for group in groups], dtype=np.int64)
    shuffles = np.argsort(rng.random((counts.size, sizes.size)), axis=1)
    taken = np.empty(shuffles.shape, dtype=bool)
    np.put_along_axis(taken, shuffles, sizes[shuffles].cumsum(axis=1) <= counts[:, None], axis=1)
    return taken, taken @ sizes == counts


def _parted(groups: Groups) -> Groups:
    """With the complex pair that is most nearly real as two real roots."""
    pairs = [k for k, group in enumerate(groups) if len(group) == 2]
    k = min(pairs, key=lambda k: abs(groups[k][0].imag / (1 - groups[k][0])))
    return [*groups[:k], *groups[k + 1 :], *groups[k].real[:, None]]
