"""A penalty on the distance from a model that is already known."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from priorid import progress
from priorid.arrays import Matrix
from priorid.data import Data
from priorid.errors import DataError, DivergenceError, SettingError
from priorid.model import Model
from priorid.pem.losses.base import Horizon
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Penalty, Prior, check_weight
from priorid.pem.quadratic import Quadratic

_RUNS, _RUN_SAMPLES = 24, 50
_HOLDS = (1, 3, 10, 30)
# A run is cut where it leaves the training range by this many times that range.
_FARTHEST = 1.0


@dataclass(frozen=True)
class NearModel(Prior):
    """A penalty on the difference from the behaviour of a known model.

    The known model is run from points of the training data, under random inputs that cover their
    range. The penalty is the mean squared error of the new model on those runs.

    Parameters
    ----------
    model : Model
        A model of any kind and order, with the same channels.
    weight : float, optional
        By default, the one that minimises FPECR.

    References
    ----------
    T. A. Johansen, "Constrained and regularized system identification", 1998.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> old = pid.ARX(1, 1).fit(data)
    >>> pid.ARX(2, 2).fit(data[:20], [pid.NearModel(old, weight=1)]).linearize().gain.round(1)
    array([[2.]])
    """

    model: Model
    _: KW_ONLY
    weight: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise SettingError(f"NearModel got {self.model!r}; expected a fitted model.")
        check_weight(self.weight)

    def bind(self, model: ParametricModel, data: Data) -> Penalty:
        horizon: Horizon = "simulation" if model.has_hidden_state else 1
        loss = model.loss(self._runs(model, data), horizon)

        def quadratic(model: ParametricModel) -> Quadratic:
            return loss.expand(model, loss.initial_states(model)).total

        note = f"The models are compared at {loss.rows:,} sample points."
        return Penalty(str(self), self.weight, quadratic, loss.is_quadratic, note)

    def _runs(self, model: ParametricModel, data: Data) -> Data:
        """Runs of the known model, each after as much measured history as ``model`` needs."""
        rng, u, y = np.random.default_rng(0), model.channels.u, model.channels.y
        history = max(self.model.default_init, model.history, 1)
        lead_in = 0 if model.has_hidden_state else model.history
        stretches = data.split_at_gaps(history).experiments
        samples, reach = _RUN_SAMPLES + model.history, _FARTHEST * (y.high - y.low + y.std)

        us, ys = [], []
        for hold in _HOLDS * (_RUNS // len(_HOLDS)):
            stretch = stretches[rng.integers(len(stretches))]
            past = stretch[rng.integers(len(stretch) - history + 1) :][:history]
            levels = rng.uniform(u.low, u.high, (samples, len(model.inputs)))
            plan = np.repeat(levels, hold, axis=0)[:samples]
            outputs = self._forecast(past, plan)
            is_near = ((y.low - reach < outputs) & (outputs < y.high + reach)).all(axis=1)
            if kept := int(np.cumprod(is_near).sum()):
                us.append(np.vstack([past.u[history - lead_in :], plan[:kept]]))
                ys.append(np.vstack([past.y[history - lead_in :], outputs[:kept]]))
        if not us:
            raise DataError(
                "The model in NearModel leaves the range of the training data at once. Check "
                "that it describes the same plant in the same units."
            )
        return Data(us, ys, data.dt, inputs=data.inputs, outputs=data.outputs)

    def _forecast(self, past: Data, u: Matrix) -> Matrix:
        """The known model's outputs, in the order of the data's channels."""
        known = self.model
        try:
            with progress.listening(None):
                y = known.forecast(past, Data(u, dt=past.dt, inputs=past.inputs)).y
        except DivergenceError as error:
            return self._forecast(past, u[: error.step]) if error.step else past.y[:0]
        return Data(y=y, outputs=known.outputs).matched((), past.outputs, None).y
