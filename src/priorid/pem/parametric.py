"""The base of every family's model: an estimable model that can also fit itself anew."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from priorid.data import Data
from priorid.model import Model
from priorid.pem import fitting
from priorid.pem.disturbance.disturbed import Disturbed
from priorid.pem.disturbance.fits import refit
from priorid.pem.estimable import Estimable
from priorid.pem.learner import Learner
from priorid.pem.losses.base import Horizon
from priorid.pem.priors.base import Prior

_QUICK_ITERATIONS = 10


@dataclass(frozen=True, eq=False, repr=False)
class ParametricModel(Estimable):
    """A model that is a function of a vector ``theta``. :class:`Structure` has the contract."""

    def innovation_form(self) -> Model:
        return Disturbed.of(self, self.disturbance) if self.disturbance else self

    def refit(
        self,
        data: Data,
        priors: Sequence[Prior] | None = None,
        *,
        horizon: Horizon | None = None,
        warm: bool = False,
        max_iterations: int | None = None,
    ) -> Self:
        """Fit the same terms, regimes and scaling to other data.

        The priors, their weights and the horizon are those of this fit, unless given. So are the
        disturbance model's structure and the loss, unless a horizon is given.
        ``warm=True`` starts from this model's parameters.
        """
        report, data = self._fitted(), self.channels.match(data)
        weights = None
        if priors is None:
            priors, weights = report.live_priors(), report.weights
        if report.method and horizon is None:
            start = self if warm else self.restarted(data)
            return refit(start, data, priors, report, max_iterations, weights, warm=warm)
        horizon = report.horizon if horizon is None else horizon
        start = replace(self, disturbance=None, findings=()).for_horizon(horizon)
        start = start if warm else start.restarted(data)
        return fitting.fit(start, data, priors, horizon, max_iterations, weights, warm=warm)

    def learner(
        self, forgetting: float = 0.995, *, priors: Sequence[Prior] | None = None
    ) -> Learner[Self]:
        """A stateful copy whose parameters follow the plant as samples arrive.

        It minimises sum_s forgetting^(t - s) e(s)^2 and the penalties, under the constraints, where
        e are the errors that the fit minimised. The disturbance model stays as it is. While the
        inputs rest it neither learns nor forgets, so it does not wind up.

        Parameters
        ----------
        forgetting : float, default 0.995
            It remembers about 1 / (1 - forgetting) samples in which the plant moves.
        priors : sequence of Prior, optional
            By default those of the fit, with their weights. A loaded model needs them again, but
            for ``Stable`` and ``Ridge``.

        Returns
        -------
        Learner
            With ``add(u, y)``, ``predict(u)``, ``restart()``, ``parameters`` and ``snapshot()``.

        Examples
        --------
        >>> import priorid as pid
        >>> from priorid.systems import REACTOR
        >>> old, new = REACTOR.experiment(600).split(0.5)
        >>> learner = pid.ARX(2, 2).fit(old, [pid.Stable()]).learner(0.99)
        >>> learner.add(new.u, new.y)
        >>> learner.snapshot().title
        'ARX'

        References
        ----------
        L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, section 11.4.
        """
        return Learner(self, forgetting, priors)

    def refitted(self, data: Data) -> Self:
        if self.report is None:
            return self
        return self.refit(data, warm=True, max_iterations=_QUICK_ITERATIONS)
