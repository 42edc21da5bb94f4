"""Polynomial NARX models, whose terms are chosen from the data."""

import math
from collections import Counter, defaultdict
from dataclasses import KW_ONLY, dataclass
from itertools import combinations_with_replacement, product
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from priorid.arrays import IndexMatrix, Mask, Matrix, Vector
from priorid.checks import at_most, whole_number
from priorid.compiled import OK, Frame, map_routine, unpack
from priorid.data import Channels, Data, Lags
from priorid.errors import SettingError
from priorid.families.narx.saturating import SATURATE, SaturatingModel, check_saturate
from priorid.families.narx.term_selection import select_terms
from priorid.pem.losses.one_step import feature_gram
from priorid.pem.narx.base import NarxStructure, Terms, every_feature
from priorid.pem.narx.equations import CONSTANT
from priorid.pem.narx.predictor import Box, clip_and_scale
from priorid.pem.priors.base import check_switches
from priorid.pem.search_space import BOTH, ONE_STEP, Candidate, Hints
from priorid.pem.structure import Flag
from priorid.symbolic import Expression, joined

MAX_CANDIDATES = 5_000
MAX_DEGREE = 10
_NO_FACTOR, _HIGHEST_SEARCHED = -1, 5


@dataclass(frozen=True, eq=False, repr=False)
class PolynomialModel(SaturatingModel, kind="pem.polynomial"):
    """The nonlinear features are products of scaled regressors.

    Each row of ``factors`` lists the regressors of one product, and is filled up with -1.
    """

    factors: IndexMatrix

    def __post_init__(self) -> None:
        super().__post_init__()
        factors = self.factors
        if not (
            factors.ndim == 2
            and factors.shape[1] <= MAX_DEGREE
            and factors.dtype.kind == "i"
            and ((factors >= _NO_FACTOR) & (factors < self.lags.size)).all()
        ):
            raise SettingError("factors must be a table of the positions of regressors.")

    @property
    def title(self) -> str:
        return "PolynomialNARX"

    @property
    def nonlinear_size(self) -> int:
        return len(self.factors)

    def nonlinear_map(self) -> Frame:
        size = self.lags.size
        # The position after the last regressor holds a constant 1.
        factors = np.where(self.factors == _NO_FACTOR, size, self.factors)
        box = self.box(self.saturate)
        return _multiply.bind(_Products(box, factors, np.ones(size + 1), np.empty(size)))

    def symbolic_features(self, phi: Expression) -> Expression:
        z = self.symbolic_scaled(phi, self.saturate).elements()
        return joined(*(math.prod(z[i] for i in row if i >= 0) for row in self.factors))

    def terms(self) -> Terms:
        """Multiply the products of scaled regressors out, into products of the user's own."""
        box, regressors = self.box(), self.regressors
        products = [(), *((i,) for i in range(self.lags.size))]
        products += [tuple(row[row != _NO_FACTOR].tolist()) for row in self.factors]
        rows: dict[tuple[int, ...], Vector] = defaultdict(lambda: np.zeros(len(products)))
        for feature, factors in enumerate(products):
            for kept in product((True, False), repeat=len(factors)):
                chosen = list(zip(factors, kept, strict=True))
                weight = math.prod(box.gain[i] * (1 if k else -box.centre[i]) for i, k in chosen)
                rows[tuple(i for i, k in chosen if k)][feature] += weight

        def name(factors: tuple[int, ...]) -> str:
            powers = Counter(factors).items()
            return "*".join(regressors[i] + (f"^{n}" if n > 1 else "") for i, n in powers)

        order = sorted(rows, key=lambda factors: (len(factors), factors))
        return Terms(tuple(name(f) or CONSTANT for f in order), np.array([rows[f] for f in order]))


class _Products(NamedTuple):
    box: Box
    factors: IndexMatrix
    z: Vector
    slope: Vector


@map_routine
def _multiply(frame: int, phi: Vector, features: Vector, jacobian: Matrix) -> int:
    model = unpack(frame, _Products)
    factors, z = model.factors, model.z
    clip_and_scale(model.box, phi, z, model.slope)
    for k in range(features.size):
        value = 1.0
        for a in range(factors.shape[1]):
            value *= z[np.uint64(factors[k, a])]  # Unsigned: no test for a negative index.
        features[k] = value

    jacobian.fill(0.0)
    for k in range(jacobian.shape[0]):
        for a in range(factors.shape[1]):
            if factors[k, a] < phi.size:
                value = model.slope[factors[k, a]]
                for b in range(factors.shape[1]):
                    if b != a:
                        value *= z[factors[k, b]]
                jacobian[k, factors[k, a]] += value
    return OK


@dataclass(frozen=True)
class PolynomialNARX(NarxStructure[PolynomialModel], name="polynomial"):
    """A constant plus a few products of past outputs and inputs, chosen from the data.

    Terms are added by forward selection on the one-step error, and then exchanged for better ones.

    Parameters
    ----------
    na : int, list or dict
        The number of past samples of each output: one for all, one for each, or by name.
    nb : int, list or dict, optional
        The number of samples of each input. Leave it out for a time series.
    nk : int, list or dict, default 1
        The delay of each input, in samples.
    degree : int, default 2
        The most regressors in one product.
    terms : int or "all", optional
        How many terms to choose for each output, beside the constant. By default, as many as
        minimise MDL. ``"all"`` keeps every candidate, which suits a fit with penalties.
    cross_terms : bool, default True
        ``False`` leaves only the powers of single regressors: an additive model.
    centred : bool, default True
        Form the products from deviations about the mean, so that the choice does not depend on
        where a sensor has its zero. The equation is then multiplied out, and can show terms of
        lower degree beside those chosen. ``False`` multiplies the signals themselves.
    saturate : float or None, default 0.5
        The nonlinear terms see each regressor only up to this share of its training range beyond
        that range, so they stay bounded. ``None`` lets them grow.

    References
    ----------
    S. Chen, S. A. Billings and W. Luo, "Orthogonal least squares methods and their application to
    non-linear system identification", International Journal of Control 50(5), 1989.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 1], [1, -0.8], 0.4 * u + 0.1 * u**2))
    >>> model = pid.PolynomialNARX(na=1, nb=1, degree=2).fit(data)
    >>> round(model.parameters["u(t-1)^2"], 3)
    0.1
    """

    _: KW_ONLY
    degree: int = 2
    terms: int | Literal["all"] | None = None
    cross_terms: bool = True
    centred: bool = True
    saturate: float | None = SATURATE

    flags: ClassVar[tuple[Flag, ...]] = (
        *NarxStructure.flags,
        Flag("degree", "the highest degree"),
        Flag("terms", "the number of terms, which the data chooses by default"),
    )

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        short, own = hints.orders(2), hints.orders(max(hints.depth, 3))
        additive: dict[str, Any] = {"degree": 3, "cross_terms": False, "terms": "all"}
        return {
            "short quadratic, one-step": Candidate(cls(*short), ONE_STEP),
            "short cubic": Candidate(cls(*short, degree=3), BOTH),
            "quadratic, one-step": Candidate(cls(*own), ONE_STEP),
            "quadratic": Candidate(cls(*hints.orders(3)), BOTH),
            "long cubic": Candidate(cls(*hints.orders(4), degree=3), BOTH),
            "short additive": Candidate(cls(*short, **additive), BOTH, 3.0),
            "additive, one-step": Candidate(cls(*own, **additive), ONE_STEP, 3.0),
        }

    def larger(self, candidate: Candidate) -> Candidate | None:
        return (
            candidate.resized(degree=self.degree + 1) if self.degree < _HIGHEST_SEARCHED else None
        )

    def __post_init__(self) -> None:
        at_most("degree", self.degree, MAX_DEGREE, 1)
        if isinstance(self.terms, str):
            if self.terms != "all":
                raise SettingError(f'terms is {self.terms!r}; expected a number, "all" or None.')
        elif self.terms is not None:
            whole_number("terms", self.terms, 1)
        check_switches(self, "cross_terms", "centred")
        check_saturate(self.saturate)

    def start(self, data: Data, channels: Channels) -> PolynomialModel:
        lags = self.lags(channels)
        factors = self._candidates(lags)
        selected = every_feature(channels, lags, len(factors))
        full = self._model(channels, lags, selected, factors)
        if self.terms == "all":
            return full

        rows = lags.build(data)
        gram, moments = feature_gram(full.features, full.scaled_outputs, rows)
        powers = np.mean(np.square(full.scaled_outputs(rows.y)), axis=0)
        selected = np.zeros_like(selected)
        for used, moment, power in zip(selected, moments.T, powers, strict=True):
            used[select_terms(gram, moment, power, len(rows.y), self.terms)] = True
        kept = selected.sum(axis=0) > 0
        kept[: 1 + lags.size] = True
        return self._model(channels, lags, selected[:, kept], factors[kept[1 + lags.size :]])

    def _candidates(self, lags: Lags) -> IndexMatrix:
        every = math.comb(lags.size + self.degree, self.degree) - 1
        count = every if self.cross_terms else lags.size * self.degree
        if count > MAX_CANDIDATES:
            raise SettingError(
                f"Degree {self.degree} in {lags.size} regressors gives {count:,} candidate terms; "
                f"the limit is {MAX_CANDIDATES:,}. Lower the degree, na or nb."
            )
        if self.terms is not None and self.terms != "all" and self.terms > count:
            raise SettingError(f"terms is {self.terms}, and there are only {count} candidates.")
        rows = [
            factors + (_NO_FACTOR,) * (self.degree - degree)
            for degree in range(2, self.degree + 1)
            for factors in (
                combinations_with_replacement(range(lags.size), degree)
                if self.cross_terms
                else [(i,) * degree for i in range(lags.size)]
            )
        ]
        return np.array(rows, dtype=np.int64).reshape(-1, self.degree)

    def _model(
        self, channels: Channels, lags: Lags, selected: Mask, factors: IndexMatrix
    ) -> PolynomialModel:
        theta = np.zeros(selected.sum())
        return PolynomialModel(
            channels, lags, selected, self.centred, self.saturate, factors, theta=theta
        )
