"""The settings of a DWO model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix
from priorid.checks import whole_number
from priorid.data import Data, Orders
from priorid.data.dataset import require_data
from priorid.dwo.model import DwoModel
from priorid.errors import SettingError
from priorid.model import LaggedModel, Model

PerOutput: TypeAlias = ArrayLike | Mapping[str, ArrayLike] | None
Anchor: TypeAlias = Literal["auto", "linear", "zero"] | LaggedModel | None


@dataclass(frozen=True, eq=False)
class DWO:
    """Direct Weight Optimization: each prediction is a weighted sum of logged outputs.

    The weights minimise the worst mean squared error over a class of functions, equation (20).
    Whatever is left at None is chosen from the data. All numbers are in the user's units, and a
    dict by output name gives each output its own.

    Parameters
    ----------
    na, nb, nk
        The regressors y(t-1)..y(t-na) and u(t-nk)..u(t-nk-nb+1).
    max_history
        The longest lag that the search may use. By default 10, or more if the data shows a
        longer dead time.
    Q
        The bound on curvature of (26): a number, a diagonal or a matrix, which may be singular.
        ``"local"`` estimates it at each target from a cubic fit, as section 7.3 does.
    sigma
        The standard deviation of the noise. It may be zero.
    Ce
        The bound on a disturbance, equation (27).
    anchor
        A fitted NARX model that DWO corrects (section 5.2). ``"auto"`` picks a stable one from
        the data, ``"linear"`` an ARX model, and ``"zero"`` is a = b = 0. None gives the plain
        class (33), with no bounds on value or gradient.
    delta, Delta, R
        The bounds of (35) on how far the value and the gradient are from the anchor's. R is the
        identity if only Delta is given.
    a, b
        The value and gradient that (35) centres on, in place of an anchor.
    basis
        F of (22): a function from rows of regressors, (N, n), to rows of features, (N, d).
    """

    na: Orders | None = None
    nb: Orders | None = None
    nk: Orders | None = None
    _: KW_ONLY
    max_history: int | None = None
    Q: PerOutput = None
    sigma: PerOutput = None
    Ce: PerOutput = 0.0
    anchor: Anchor = "auto"
    delta: PerOutput = None
    Delta: PerOutput = None
    R: PerOutput = None
    a: PerOutput = None
    b: PerOutput = None
    basis: Callable[[Matrix], Matrix] | None = None

    def __post_init__(self) -> None:
        if self.max_history is not None:
            whole_number("max_history", self.max_history, 1)
        if isinstance(self.Q, str) and not self.has_local_Q:
            raise SettingError(f'Q is {self.Q!r}; expected numbers, "local" or None.')
        if self.basis is not None and (not callable(self.basis) or self.has_local_Q):
            raise SettingError("basis must be a function of phi, and does not go with a local Q.")
        self._check_anchor()

    @property
    def has_local_Q(self) -> bool:
        """Whether Q is estimated at each target."""
        return isinstance(self.Q, str) and self.Q == "local"

    @property
    def is_plain(self) -> bool:
        """Whether there are no bounds on value and gradient."""
        return self.anchor is None or self.basis is not None

    @property
    def needs_lags(self) -> bool:
        """Whether a setting only makes sense for one number of regressors."""
        values = [
            own
            for value in (self.Q, self.R, self.b)
            for own in (value.values() if isinstance(value, Mapping) else [value])
        ]
        return self.basis is not None or any(
            np.iterable(v) and not isinstance(v, str) for v in values
        )

    @property
    def searches_anchor(self) -> bool:
        """Whether the anchor is to come from the data."""
        centred = self.a is not None or self.b is not None
        return self.anchor in ("auto", "linear") and not (centred or self.is_plain)

    @property
    def is_self_tuning(self) -> bool:
        """Whether the lags, the anchor and the whole function class are left to the data."""
        given = self.na, self.nb, self.nk, self.Q, self.sigma, self.delta, self.Delta, self.R
        is_undisturbed = isinstance(self.Ce, Real) and not self.Ce
        return self.searches_anchor and is_undisturbed and all(value is None for value in given)

    def fit(self, data: Data, priors: object = ()) -> DwoModel:
        """A new model of ``data``, which it keeps. Priors belong on an anchor, and are refused."""
        require_data(data)
        if priors:
            raise SettingError(
                "DWO takes its prior knowledge as a function class, and no priors. Fit a model "
                "with them and pass it as anchor=; delta bounds how far DWO may stray from it."
            )
        from priorid.dwo.tuning.search import fit  # A loaded model has no need of pem's optimiser.

        return fit(self, data)

    def _check_anchor(self) -> None:
        anchor = self.anchor
        if isinstance(anchor, Model) and not isinstance(anchor, LaggedModel):
            raise SettingError(
                f"The anchor is a {anchor.title} model, which has hidden states. An "
                "anchor must be a function of past inputs and outputs, as NARX models are."
            )
        if not isinstance(anchor, LaggedModel) and anchor not in ("auto", "linear", "zero", None):
            raise SettingError(
                f'anchor is {anchor!r}; expected a fitted model, "auto", "linear", "zero" or None.'
            )
        bounds = [name for name in ("delta", "Delta", "R", "a", "b") if self._states(name)]
        if bounds and self.is_plain:
            cause = "anchor=None" if self.basis is None else "A basis"
            raise SettingError(
                f"{cause} has no bounds on value or gradient, so it takes no {bounds[0]}. For "
                'bounds about zero or about a and b, use anchor="zero" and no basis.'
            )
        if {"a", "b"} & set(bounds) and anchor not in ("auto", "zero"):
            raise SettingError("a and b take the place of an anchor: give them or it, not both.")

    def _states(self, name: str) -> bool:
        value = getattr(self, name)
        return value is not None and not np.array_equal(value, math.inf)
