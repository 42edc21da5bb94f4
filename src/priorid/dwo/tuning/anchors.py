"""The parametric models that DWO may correct: a stable linear part, plus a bounded one.

On a short record the winner of a cross-validation is often lucky, so the anchor is the mean of
the best few. The work is bounded by counts, never by the clock, so the result repeats.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from priorid import progress
from priorid.data import Data, Lags
from priorid.data.lag_space import LagSpace
from priorid.dwo.blend import Blend
from priorid.dwo.tuning.trials import Judge, Trial
from priorid.errors import PrioridError, SettingError
from priorid.families import ARX, NeuralNARX, PolynomialNARX
from priorid.families.narx.arx import ArxModel
from priorid.model import LaggedModel
from priorid.pem import Stable
from priorid.pem.narx.base import NarxModel, NarxStructure
from priorid.validation.excerpts import excerpt

_ITERATIONS = 20
_REFINING_ITERATIONS = 12
_POLISHING_ITERATIONS = 40
_MOST_POLISHING_ROWS = 100_000
_SHORT_RUN = 40
_BLENDED, _BLEND_POOL = 4, 9
_NEAR = 1.5  # A candidate with this many times the best error is out of the race.
_LONG_RECORD = 5_000


class Anchor(NamedTuple):
    """An anchor fitted to all the data, its trial, and the regressors to try for the weights."""

    model: LaggedModel | None
    trial: Trial[Any]
    weight_lags: Sequence[Lags]


_Fits: TypeAlias = Callable[[int], NarxModel]
"""A candidate's model on the fold of this number, or on all the data, fitted when first needed."""
_ALL = -1


class _Candidate(NamedTuple):
    lags: Lags
    trial: Trial[_Fits]
    rank: float  # The folds can all be good while the model that we would keep is not.


def linear_anchor(data: Data, lags: Lags) -> NarxModel:
    """A stable ARX model."""
    return ARX(lags.na, lags.nb, lags.nk).fit(data, [Stable()], max_iterations=_ITERATIONS)


def given_anchor(model: LaggedModel | None, space: LagSpace, judge: Judge) -> Anchor:
    """The user's anchor, or none."""
    if model is None:
        return Anchor(None, judge.untried("no anchor"), space.for_weights(None, 3))
    trial = judge.trial("the given anchor", None, lambda _, fold: model.refitted(fold.train))
    return Anchor(model, trial, space.for_weights(model.lags.nk, 3))


def best_anchors(data: Data, space: LagSpace, judge: Judge, nonlinear: bool) -> list[Anchor]:
    """The best nonlinear anchor, if one is wanted, and some linear ones."""
    pool = _Pool(data, judge)
    linear = pool.fit("Trying linear anchors", (ARX(x.na, x.nb, x.nk) for x in space.all()))
    best = pool.best(1)[0]
    if best.rank == math.inf:
        return [given_anchor(linear_anchor(data, space.all()[0]), space, judge)]
    # Many lags can make a linear model better. They also add to its residuals a part that weights
    # on fewer lags cannot remove, so each choice of those gets an anchor of its own as well.
    own_lags = space.for_weights(best.lags.nk, 3)
    anchors = [pool.anchor(each, [each.lags]) for each in linear if each.lags in own_lags]
    if best.lags not in own_lags:
        anchors.append(pool.anchor(best, space.for_weights(best.lags.nk, 2)[:1]))
    if not nonlinear:
        return anchors

    rows, outputs = len(pool.data), len(data.outputs)
    pool.refine(pool.best(2))
    for degree in (2, 3):
        delay = None if degree == 2 else pool.best(1)[0].lags.nk
        polynomials = [
            PolynomialNARX(lags.na, lags.nb, lags.nk, degree=degree)
            for lags in space.all(delay, (1, 2, 3, 5, 10))[-6:]
            if math.comb(lags.size + degree, degree) <= min(rows, 1_000) / outputs**0.5
        ]
        pool.refine(pool.fit(f"Trying polynomials of degree {degree}", polynomials))

    units = 6 if rows < _LONG_RECORD else 10
    networks = [
        NeuralNARX(lags.na, lags.nb, lags.nk, units=units)
        for lags in space.all(pool.best(1)[0].lags.nk, (1, 2, 3, 5, 10))
        if pool.can_afford((units + outputs) * (lags.size + 2))
    ]
    pool.refine(pool.fit("Trying networks", networks[-3:]))
    pool.refine(pool.best(3), short=True)
    return [pool.blended(space), *anchors]


class _Pool:
    """The candidates so far."""

    def __init__(self, data: Data, judge: Judge) -> None:
        self._all_data, self.data, self._judge = data, excerpt(data, judge.training_rows), judge
        self.candidates: list[_Candidate] = []

    def best(self, count: int) -> list[_Candidate]:
        return sorted(self.candidates, key=lambda candidate: candidate.rank)[:count]

    def fit(self, task: str, structures: Iterable[NarxStructure[Any]]) -> list[_Candidate]:
        """Add each structure, fitted to one-step errors."""
        return [self._fit(structure) for structure in progress.track(task, list(structures))]

    def can_afford(self, parameters: int) -> bool:
        """Whether to iterate on this many. A step takes time as outputs x parameters^2."""
        return parameters * len(self.data.outputs) ** 0.5 <= min(120 + len(self.data) / 40, 350)

    def refine(self, candidates: Sequence[_Candidate], short: bool = False) -> None:
        """Add each candidate again, trained on the errors of free runs, or of ``short`` ones."""
        for candidate in progress.track("Training anchors on free runs", list(candidates)):
            if any(candidate.lags.na):
                self._refine(candidate, short)

    def anchor(self, candidate: _Candidate, weight_lags: Sequence[Lags]) -> Anchor:
        label, fits = candidate.trial.label, candidate.trial.recipe
        trial = self._judge.trial(label, None, lambda n, _: fits(n))
        return Anchor(self.polished(candidate), trial, weight_lags)

    def blended(self, space: LagSpace) -> Anchor:
        """The mean of a few candidates near the best, chosen greedily by how they do together."""
        options = self.best(_BLEND_POOL)
        chosen = [options.pop(0)]
        options = [option for option in options if option.rank < _NEAR * chosen[0].rank]
        alone = error = chosen[0].trial.error
        while options and len(chosen) < _BLENDED:
            errors = [self._blend([*chosen, option]).error for option in options]
            option = options.pop(int(np.argmin(errors)))
            # On a short record a mean is worth a slightly worse score. A long one can be believed.
            if min(errors) < (1.05 * alone if len(self.data) < _LONG_RECORD else 0.95 * error):
                chosen, error = [*chosen, option], min(errors)
        weight_lags = space.for_weights(chosen[0].lags.nk, 2)
        members = [self.polished(candidate) for candidate in chosen]
        if len(members) == 1 or not _is_stable(members):
            return Anchor(members[0], chosen[0].trial, weight_lags)
        return Anchor(Blend.of(members), self._blend(chosen), weight_lags)

    def polished(self, candidate: _Candidate) -> NarxModel:
        """The candidate on more of a long record than the trials could afford."""
        model, steps = candidate.trial.recipe(_ALL), _POLISHING_ITERATIONS
        if len(self.data) < len(self._all_data):
            data = excerpt(self._all_data, _MOST_POLISHING_ROWS)
            with suppress(PrioridError):
                return model.refit(data, warm=True, max_iterations=steps)
        return model

    def _fit(self, structure: NarxStructure[Any]) -> _Candidate:
        @cache
        def fits(fold: int) -> NarxModel:
            data = self._training_data(fold)
            if isinstance(structure, NeuralNARX) and fold != _ALL:  # Choose its ridge only once.
                return fits(_ALL).refit(data, max_iterations=_ITERATIONS)
            return structure.fit(data, [Stable()], max_iterations=_ITERATIONS)

        lags = structure.lags(self.data)
        return self._add(f"{type(structure).__name__} ({lags})", lags, fits)

    def _refine(self, candidate: _Candidate, short: bool) -> None:
        @cache
        def fits(fold: int) -> NarxModel:
            model, data = candidate.trial.recipe(fold), self._training_data(fold)
            if not self.can_afford(model.theta.size):
                raise SettingError("The model is too large to train on runs.")
            data = _in_pieces(data, _SHORT_RUN, model.history) if short else data
            steps = _REFINING_ITERATIONS * (1 if len(self.data) < _LONG_RECORD else 2)
            return model.refit(data, horizon="simulation", warm=True, max_iterations=steps)

        self._add(candidate.trial.label, candidate.lags, fits)

    def _training_data(self, fold: int) -> Data:
        return self.data if fold == _ALL else self._judge.folds[fold].train

    def _add(self, label: str, lags: Lags, fits: _Fits) -> _Candidate:
        limit = _NEAR * min((known.trial.error for known in self.candidates), default=math.inf)
        trial, rank = self._judge.trial(label, fits, lambda n, _: fits(n), limit), math.inf
        if trial.error < limit:
            rank = trial.error + self._judge.trial(label, fits, lambda *_: fits(_ALL)).error / 2
        self.candidates.append(_Candidate(lags, trial, rank))
        return self.candidates[-1]

    def _blend(self, members: Sequence[_Candidate]) -> Trial[None]:
        return self._judge.trial(
            f"a mean of {len(members)} models",
            None,
            lambda n, _: Blend.of([member.trial.models[n] for member in members]),
        )


def _in_pieces(data: Data, length: int, history: int) -> Data:
    """Runs of ``length`` samples that do not overlap, each after its own history."""
    length = max(length, len(data) // 200)
    return Data.concat(
        part[start : start + history + length]
        for part in data.experiments
        for start in range(0, len(part), length)
    )


def _is_stable(members: Sequence[NarxModel]) -> bool:
    """Whether the mean of the linear parts is stable. That each of them is does not settle it."""
    joint = Blend.of(members).lags
    selected = np.ones((len(joint.na), 1 + joint.size), dtype=bool)
    gains = np.zeros(selected.shape)
    for member in members:
        linear = member.coefficients[:, 1 : 1 + member.lags.size]
        gains[:, 1 + joint.columns(member.lags)] += linear / len(members)
    mean = ArxModel(members[0].channels, joint, selected, True, theta=gains.ravel())
    part = mean.linear_part()
    return part is not None and bool(np.abs(np.linalg.eigvals(part.matrix)).max(initial=0.0) < 1)
