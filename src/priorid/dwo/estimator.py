"""The estimator of a DWO model."""

from dataclasses import dataclass

from priorid.data import Data
from priorid.data.dataset import require_data
from priorid.dwo.hybrid.model import Corrected
from priorid.dwo.settings import Settings
from priorid.errors import SettingError


@dataclass(frozen=True, eq=False)
class DWO(Settings):
    """Direct Weight Optimization: each prediction is a weighted sum of logged outputs.

    The weights minimise the worst mean squared error over a class of functions, equation (20).
    Whatever is left at None is chosen from the data. All numbers are in the user's units, and a
    dict by output name gives each output its own.

    Parameters
    ----------
    na, nb, nk
        The regressors y(t-1)..y(t-na) and u(t-nk)..u(t-nk-nb+1). About a model with hidden
        states, its own outputs at t..t-na+1 take the place of the measured ones.
    max_history
        The longest lag that the search may use. By default 10, or more if the data shows a
        longer dead time.
    Q
        The bound on curvature of (26): a number, a diagonal or a matrix, which may be singular.
        ``"local"`` estimates it at each target from a cubic fit, as section 7.3 does.
    sigma
        The standard deviation of the noise. It may be zero. ``"local"`` estimates it at each
        target, from the errors of that cubic fit.
    Ce
        The bound on a disturbance, equation (27).
    anchor
        Any fitted model, which DWO corrects (section 5.2). ``"auto"`` searches for one in
        the data, ``"linear"`` an ARX model, and ``"zero"`` is a = b = 0. None gives the plain
        class (33), with no bounds on value or gradient.
    corrects
        What of a fitted anchor: ``"run"`` adds to its free run, and ``"predictor"`` to its
        one-step prediction, from which the correction enters its state as a measurement would.
        By default held-out errors decide. NARX, integrating and unstable anchors have their
        predictors corrected.
    delta, Delta, R
        The bounds of (35) on how far the value and the gradient are from the anchor's. R is the
        identity if only Delta is given.
    a, b
        The value and gradient that (35) centres on, in place of an anchor.
    basis
        F of (22): a function from rows of regressors, (N, n), to rows of features, (N, d).

    Returns
    -------
    DwoModel or HybridModel
        From :meth:`fit`. The first weighs measured regressors, and the second the signals of an
        anchor with a state of its own.

    References
    ----------
    J. Roll, A. Nazin and L. Ljung, Non-linear system identification via direct weight
    optimization, report LiTH-ISY-R-2696, 2005.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import example_1
    >>> train, test = example_1()
    >>> model = pid.DWO(2, 2, 1, Q=0.1, sigma=0.1, anchor=None).fit(train)
    >>> bool(model.score(test).fit[0] > 85)
    True
    """

    def fit(self, data: Data, priors: object = ()) -> Corrected:
        """A new model of ``data``, which it keeps. Priors belong on an anchor, and are refused."""
        require_data(data)
        if priors:
            raise SettingError(
                "DWO takes its prior knowledge as a function class, and no priors. Fit a model "
                "with them and pass it as anchor=; delta bounds how far DWO may stray from it."
            )
        from priorid.dwo.tuning.search import fit  # A loaded model has no need of pem's optimiser.

        return fit(self, data)
