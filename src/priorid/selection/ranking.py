"""Ranking orders or structures by one criterion."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, get_args, runtime_checkable

import numpy as np

from priorid import progress
from priorid.data import Channels, Data
from priorid.errors import DataError, PrioridError, SettingError
from priorid.families.narx.arx import FIR
from priorid.pem.criteria import Criteria
from priorid.pem.descent import checked_horizon
from priorid.pem.losses.base import Horizon, errors_name
from priorid.pem.narx.base import NarxStructure
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Prior, as_priors
from priorid.pem.structure import Structure
from priorid.summary import Summary, Table
from priorid.validation import Fold, blocked_folds, held_out_error, hold_out
from priorid.validation.bootstrap import bootstrap_folds

Resampling = Literal["hold-out", "cv", "bootstrap"]
Criterion = Literal["fpecr", "fpe", "fpec", "fper", "aic", "mdl", "gcv", Resampling]

_HELD_OUT_SHARE = 0.3
_DEFAULT_FOLDS = {"cv": 5, "bootstrap": 20}


@runtime_checkable
class Fittable(Protocol):
    """A structure, or the settings of DWO."""

    def fit(self, data: Data, priors: Any = (), /) -> Any: ...


class Candidate(NamedTuple):
    """A structure, its model and its score; or, if it could not be fitted, the reason."""

    structure: Any
    model: Any
    score: float
    failure: str = ""

    @property
    def freedom(self) -> float | None:
        """A parametric model's degrees of freedom."""
        return self.model.criteria.d1 if isinstance(self.model, ParametricModel) else None


@dataclass(frozen=True, repr=False)
class Ranking:
    """Candidates from best to worst. ``measure`` says what their scores are."""

    candidates: tuple[Candidate, ...]
    criterion: str
    measure: str

    @property
    def best(self) -> Any:
        """The model with the lowest score."""
        return next(candidate.model for candidate in self.candidates if candidate.model)

    def summary(self) -> Summary:
        """The ranking as a table."""
        rows = tuple((str(c.structure), c.score, c.freedom) for c in self.candidates)
        table = Table("Candidates", ("structure", self.criterion, "degrees of freedom"), rows)
        notes = tuple(f"{c.structure} failed: {c.failure}" for c in self.candidates if c.failure)
        return Summary("Ranking", {self.criterion: self.measure}, (table,), notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def rank(
    structures: Iterable[Fittable],
    data: Data,
    priors: Sequence[Prior] = (),
    *,
    criterion: Criterion | None = None,
    horizon: Horizon | None = None,
    score_horizon: Horizon = "simulation",
    folds: int | None = None,
    seed: int = 0,
) -> Ranking:
    """Fit each structure with the same priors, and rank the models. One that fails comes last.

    Parameters
    ----------
    structures : iterable of Structure or DWO
        The candidates.
    data : Data
        The log that they are fitted to.
    priors : sequence of Prior, optional
        The same for all. DWO takes none.
    criterion : str, optional
        A field of :class:`Criteria`, for which all candidates are fitted to the same rows. Or
        ``"hold-out"``, ``"cv"`` (blocked cross-validation) or ``"bootstrap"`` (of blocks), which
        repeat the whole fit on part of the data and score the rest. By default ``"fpecr"``, or
        ``"cv"`` if DWO is among the candidates.
    horizon : int or "simulation", optional
        The errors that the structures are fitted to.
    score_horizon : int or "simulation", default "simulation"
        The errors on held-out data: those of a free run, or of k-step predictions.
    folds : int, optional
        The number of blocks (5) or of bootstrap samples (20).
    seed : int, default 0
        That of the bootstrap samples.

    Returns
    -------
    Ranking
        ``best`` is the model with the lowest score, and ``candidates`` has them all in order.

    References
    ----------
    T. A. Johansen, Constrained and regularized system identification, 1998.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import MIXER
    >>> pid.rank([pid.FIR(nb=1), pid.ARX(2, 2)], MIXER.experiment(200)).best.title
    'ARX'
    """
    structures, priors, y_std = _checked(structures), as_priors(priors), Channels.of(data).y.std
    is_parametric = all(isinstance(structure, Structure) for structure in structures)
    criterion = ("fpecr" if is_parametric else "cv") if criterion is None else criterion
    if not (isinstance(criterion, str) and criterion in get_args(Criterion)):
        raise SettingError(f"criterion is {criterion!r}; expected one of {get_args(Criterion)}.")
    if not (is_parametric or criterion in get_args(Resampling)):
        raise SettingError(f'DWO has no parameters, and so no {criterion}. Use criterion="cv".')
    ahead = checked_horizon(score_horizon)
    horizon = None if horizon is None else checked_horizon(horizon)
    candidates = [Candidate(structure, None, np.inf) for structure in structures]

    def fit(candidate: Candidate, part: Data) -> Any:
        structure, plain = candidate.structure, dict[str, Any]()
        if not isinstance(structure, Structure):
            return structure.fit(part, priors)
        if criterion not in get_args(Resampling) and structure.default_noise() == "auto":
            plain = {"noise": None, "loss": "squared"}  # Criteria compare errors of one kind.
        return structure.fit(part, priors, horizon=horizon, **plain)

    if criterion not in get_args(Resampling):
        planned = _common_horizon([horizon or s.default_horizon for s in structures], criterion)
        own_rows = _on_the_same_rows(structures, data, planned)
        candidates = _each(
            "Ranking", candidates, lambda c: c._replace(model=fit(c, own_rows(c.structure)))
        )
        return _by_field(candidates, criterion)

    # What a run needs to start from is known only of a fitted model.
    candidates = _each("Fitting candidates", candidates, lambda c: c._replace(model=fit(c, data)))
    splits = _splits(data, criterion, [c.model for c in candidates if c.model], folds, seed)

    def scored(candidate: Candidate) -> Candidate:
        trains = [fold.train for fold in splits]
        if criterion == "bootstrap":  # The rows that open a block may end one that is left out.
            unneeded = splits[0].init - _lead_in(candidate.structure, data)
            trains = [train.cut(unneeded) for train in trains]
        steps = None if ahead == "simulation" else ahead
        errors = [
            held_out_error(fit(candidate, train), fold, y_std, steps)
            for train, fold in zip(trains, splits, strict=True)
        ]
        return candidate._replace(score=float(np.sqrt(np.mean(np.square(errors)))))

    measure = f"{errors_name(ahead)} RMSE on held-out data, over the output's standard deviation"
    return _ranking(_each("Ranking", candidates, scored), criterion, measure)


def _checked(structures: Iterable[Fittable]) -> list[Any]:
    given = list(structures) if isinstance(structures, Iterable) else []
    if not given or not all(isinstance(s, Fittable) and not isinstance(s, type) for s in given):
        raise SettingError("rank expects a list of structures, such as [ARX(1, 1), ARX(2, 2)].")
    return given


def _each(
    task: str, candidates: list[Candidate], advance: Callable[[Candidate], Candidate]
) -> list[Candidate]:
    """Advance those that have not failed. If none is left, raise the first error."""
    results, errors = [], []
    for candidate in progress.track(task, candidates):
        try:
            with progress.listening(None):
                results.append(candidate if candidate.failure else advance(candidate))
        except PrioridError as error:
            errors.append(error)
            results.append(Candidate(candidate.structure, None, np.inf, str(error)))
    if all(candidate.failure for candidate in results):
        raise errors[0]
    return results


def _ranking(candidates: list[Candidate], criterion: str, measure: str) -> Ranking:
    ordered = sorted(candidates, key=lambda c: (c.score, c.freedom or np.inf))
    return Ranking(tuple(ordered), criterion, measure)


def _by_field(candidates: list[Candidate], criterion: str) -> Ranking:
    reports = [c.model.report for c in candidates if c.model and c.model.report]
    horizon = _common_horizon([report.horizon for report in reports], criterion)
    fewest = min(report.criteria.rows for report in reports)

    def score(criteria: Criteria) -> float:
        # A sum over the rows would favour more rows or fewer, depending on the output's unit.
        share = fewest / criteria.rows if criterion in ("aic", "mdl") else 1.0
        return share * float(getattr(criteria, criterion))

    candidates = [c._replace(score=score(c.model.criteria)) if c.model else c for c in candidates]
    measure = f"from the {errors_name(horizon)} errors of the fit, if they are white"
    return _ranking(candidates, criterion, measure)


def _common_horizon(horizons: list[Horizon], criterion: str) -> Horizon:
    if len(set(horizons)) > 1:
        raise SettingError(
            f"These structures are fitted to different errors by default, so their {criterion} "
            'cannot be compared. Give one horizon for all, or use criterion="cv".'
        )
    return horizons[0]


def _lead_in(structure: Structure[Any], data: Data) -> int:
    """How many rows of an experiment only start its fit. A hidden state is estimated instead."""
    if isinstance(structure, NarxStructure):
        with suppress(SettingError):  # Then it will fail to fit, as it does with too many lags.
            if (history := structure.lags(data).history) < max(map(len, data.experiments)):
                return history
    return 0


def _on_the_same_rows(
    structures: list[Structure[Any]], data: Data, horizon: Horizon
) -> Callable[[Structure[Any]], Data]:
    """Each structure's data, without the rows that only a shorter history could use."""
    longest = max(_lead_in(structure, data) for structure in structures)
    if all(_lead_in(structure, data) == longest for structure in structures):
        return lambda _: data
    # A missing output stops one-step errors on lags. Runs and hidden states go on through it.
    on_lags = horizon == 1 and all(isinstance(s, NarxStructure) for s in structures)
    parts = data.split_at_gaps(outputs=False)
    if on_lags and not all(isinstance(structure, FIR) for structure in structures):
        with suppress(DataError):
            parts = data.split_at_gaps(longest + 1)
    return lambda structure: parts.cut(longest - _lead_in(structure, data))


def _splits(
    data: Data, criterion: str, models: list[Any], folds: int | None, seed: int
) -> list[Fold]:
    """Folds on which all the ``models`` can run."""
    init = max(1, *(model.default_init for model in models))
    complete = max(model.output_history for model in models)
    if criterion == "hold-out":
        return [hold_out(data, _HELD_OUT_SHARE, init, complete)]
    count = _DEFAULT_FOLDS[criterion] if folds is None else folds
    if criterion == "cv":
        return blocked_folds(data, count, init, complete)
    return bootstrap_folds(data, count, init, seed, complete)
