"""From held-out residuals to errors, and from those to the weights of an average."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from priorid.arrays import Matrix, Tensor, Vector
from priorid.validation.errors import nrmse

_FAILED = 1e3
_BLOCKS = 12


@dataclass(frozen=True)
class Policy:
    """How candidates are scored, pruned and averaged. ``benchmarks/search_policy.py`` tests each.

    Attributes
    ----------
    survivors
        How many candidates go on from the first half of the folds to the rest.
    members, least_share
        The most members of an average, and the least weight of one beside the heaviest.
    powers
        A weight is the held-out NRMSE to minus the first of these powers. The next takes over if
        its average is clearly better.
    margin
        The standard errors by which one model must beat another to be clearly better.
    tolerance
        How far a member may stray from the members' median, in held-out RMSEs.
    """

    survivors: int = 8
    members: int = 6
    least_share: float = 0.05
    powers: tuple[float, ...] = (4.0, 16.0)
    margin: float = 1.0
    tolerance: float = 2.0

    def weights(self, errors: Matrix, residuals: Tensor, linear: int | None) -> Matrix:
        """Each candidate's share in each output, (candidates, outputs).

        ``errors`` is (candidates, outputs), and ``residuals`` is (candidates, rows, outputs). The
        candidate ``linear`` gets all the weight, unless the average beats it.
        """
        best = self._shares(errors, self.powers[0])
        for power in self.powers[1:]:
            sharper = self._shares(errors, power)
            if self.beats(mixed(sharper, residuals), mixed(best, residuals)):
                best = sharper
        if linear is None or self.beats(mixed(best, residuals), residuals[linear]):
            return best
        return np.broadcast_to(np.arange(len(errors))[:, None] == linear, errors.shape) * 1.0

    def beats(self, residuals: Matrix, others: Matrix) -> bool:
        """Whether the mean of the :meth:`gains` is above its standard error times ``margin``."""
        gains = self.gains(residuals, others)
        return bool(gains.mean() > self.margin * gains.std() / np.sqrt(max(len(gains) - 1, 1)))

    @staticmethod
    def gains(residuals: Matrix, others: Matrix) -> Vector:
        """By how much log(NRMSE) is lower than the others', in each of some blocks of rows."""
        rows = np.flatnonzero(~np.isnan(residuals).all(axis=1))
        blocks = np.array_split(rows, min(_BLOCKS, len(rows)))
        ratios = [nrmse(others[b]).mean() / nrmse(residuals[b]).mean() for b in blocks]
        return np.log(np.clip(np.nan_to_num(ratios, nan=1.0), 1 / _FAILED, _FAILED))

    def _shares(self, errors: Matrix, power: float) -> Matrix:
        shares = (errors / errors.min(axis=0)) ** -power + 1e-300
        merit = (shares / shares.sum(axis=0)).mean(axis=1)
        places = np.argsort(np.argsort(-merit, kind="stable"))
        shares[(places >= self.members) | (merit < self.least_share * merit.max())] = 0.0
        return shares / shares.sum(axis=0)


def typical(errors: Sequence[Vector] | Matrix) -> Vector:
    """The geometric mean over the folds, so that the hardest block does not decide alone."""
    return np.exp(np.log(np.minimum(errors, _FAILED)).mean(axis=0))


def mixed(weights: Matrix, residuals: Tensor) -> Matrix:
    """The residuals of the average."""
    used = weights.any(axis=1)
    return np.einsum("co,cro->ro", weights[used], residuals[used])
