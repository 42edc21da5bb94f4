"""A whole family in one file, of which priorid knows nothing."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from priorid import Data, symbolic
from priorid.compiled import OK, map_routine, unpack
from priorid.pem import Flag, NarxModel, NarxStructure
from priorid.pem.narx.base import every_feature
from priorid.pem.narx.predictor import Box


@map_routine
def _rectify(frame, phi, features, jacobian):
    box = unpack(frame, Box)
    jacobian.fill(0.0)
    for i in range(phi.size):
        z = (phi[i] - box.centre[i]) * box.gain[i]
        features[i] = abs(z)
        if jacobian.size:
            jacobian[i, i] = box.gain[i] if z > 0 else -box.gain[i]
    return OK


@dataclass(frozen=True, eq=False, repr=False)
class RectifiedModel(NarxModel, kind="test.rectified"):
    """The nonlinear features are the absolute values of the scaled regressors."""

    is_bounded = False

    @property
    def nonlinear_size(self):
        return self.lags.size

    def nonlinear_map(self):
        return _rectify.bind(self.box())

    def symbolic_features(self, phi):
        return symbolic.fabs(self.symbolic_scaled(phi))

    def terms(self):
        names = [f"|{name}|" for name in self.regressors]
        return super().terms().extended(names, self.box().gain, np.zeros(len(names)))


@dataclass(frozen=True)
class Rectified(NarxStructure, name="rectified"):
    """An ARX model plus the absolute value of each input, and of each output if asked."""

    _: KW_ONLY
    rectify_outputs: bool = True

    flags = (*NarxStructure.flags, Flag("rectify_outputs", "rectify the inputs alone", bool))

    def start(self, data, channels):
        lags = self.lags(channels)
        selected = every_feature(channels, lags, lags.size)
        selected[:, 1 + lags.size :][:, : sum(lags.na)] = self.rectify_outputs
        return RectifiedModel(channels, lags, selected, False, theta=np.zeros(selected.sum()))


def rectifier(samples=300, seed=0, noise=0.0):
    """y(t) = 0.6 y(t-1) + 0.3 u(t-1) + 0.8 |u(t-1)|, measured with noise."""
    rng = np.random.default_rng(seed)
    u, y = rng.normal(size=samples), np.zeros(samples)
    for t in range(1, samples):
        y[t] = 0.6 * y[t - 1] + 0.3 * u[t - 1] + 0.8 * abs(u[t - 1])
    return Data(u, y + noise * rng.normal(size=samples))
