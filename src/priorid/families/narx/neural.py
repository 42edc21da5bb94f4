"""Neural NARX models: a linear part plus one layer of tanh units."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from priorid import symbolic
from priorid.arrays import Matrix, Vector
from priorid.checks import whole_number
from priorid.compiled import OK, Frame, Handle, call_map, map_routine, unpack
from priorid.data import Channels, Data
from priorid.errors import SettingError
from priorid.families.narx.arx import ARX
from priorid.pem.losses.base import Horizon
from priorid.pem.losses.one_step import LeastSquares
from priorid.pem.narx.base import NarxModel, NarxStructure, Terms, every_feature
from priorid.pem.narx.equations import sum_text, under
from priorid.pem.narx.predictor import Box, Predictor, clip_and_scale, predict
from priorid.pem.parameters import ParameterMap
from priorid.pem.priors.base import Prior
from priorid.pem.priors.ridge import Ridge
from priorid.pem.search_space import BOTH, ONE_STEP, Candidate, Hints, above
from priorid.pem.structure import Flag
from priorid.symbolic import Expression, joined, times

MAX_WEIGHTS = 5_000


@dataclass(frozen=True, eq=False, repr=False)
class NeuralModel(NarxModel, kind="pem.neural"):
    """The nonlinear features are tanh(inner @ [1, z]). theta ends with ``inner``, unit by unit."""

    units: int
    seed: int

    @property
    def title(self) -> str:
        return "NeuralNARX"

    @property
    def nonlinear_size(self) -> int:
        return self.units

    @property
    def inner_size(self) -> int:
        return self.units * (1 + self.lags.size)

    @property
    def least_ridge(self) -> float:
        """A prior variance of at most 0.1 for each weight.

        FPECR sees only the tangent model. Left alone it lets huge units cancel each other on the
        training data, and nowhere else.
        """
        return 10.0

    @property
    def inner(self) -> Matrix:
        """The bias and weights of each unit: (units, 1 + regressors)."""
        return self.theta[-self.inner_size :].reshape(self.units, -1)

    def nonlinear_map(self) -> Frame:
        size = self.lags.size
        return _activate.bind(_Layer(self.box(), self.inner, np.ones(1 + size), np.empty(size)))

    def equation_map(self) -> Frame:
        fields = self.predictor_fields()
        return _network.bind(_Network(predict.bind(fields), fields))

    def symbolic_features(self, phi: Expression) -> Expression:
        return symbolic.tanh(times(self.inner, joined(1, self.symbolic_scaled(phi))))

    def restarted(self, data: Data) -> Self:
        """The best linear model, beside random units that do not yet reach the output."""
        size, rows = self.lags.size, self.lags.build(data)
        linear = ARX(self.lags.na, self.lags.nb, self.lags.nk).start(data, self.channels)
        coefficients = np.zeros(self.selected.shape)
        coefficients[:, : 1 + size] = LeastSquares(linear, rows).solution.reshape(-1, 1 + size)

        rng = np.random.default_rng(self.seed)
        inner = np.column_stack(
            [rng.uniform(-1, 1, self.units), rng.normal(size=(self.units, size))]
        )
        # Lags are correlated, so measure how widely the data drives each unit.
        sample = linear.features(rows.phi[:: 1 + len(rows.phi) // 2_000])[:, 1:]
        inner[:, 1:] *= 0.7 / np.maximum((sample @ inner[:, 1:].T).std(axis=0), 0.5)[:, None]
        return self.with_theta(np.concatenate([coefficients.ravel(), inner.ravel()]))

    def terms(self) -> Terms:
        names = [f"unit {number + 1}" for number in range(self.units)]
        return super().terms().extended(names, np.ones(self.units), np.zeros(self.units))

    def parameter_map(self) -> ParameterMap:
        names, matrix, offset = super().parameter_map()
        linear = super().terms()
        names += tuple(f"unit {n + 1}: {name}" for n in range(self.units) for name in linear.names)
        inner = np.zeros((self.inner_size, self.theta.size))
        inner[:, -self.inner_size :] = np.kron(np.eye(self.units), linear.matrix)
        return ParameterMap(names, np.vstack([matrix, inner]), np.pad(offset, (0, len(inner))))

    def right_side(self, parameters: Mapping[str, float], digits: int) -> str:
        everything = self.parameters
        units = {
            name: f"tanh({sum_text(under(everything, f'{name}: '), digits)})"
            for name in self.terms().names[-self.units :]
        }
        own = {units.get(name, name): parameters[name] for name in self.terms().names}
        return sum_text(own, digits)


class _Layer(NamedTuple):
    box: Box
    inner: Matrix
    z: Vector  # 1, then the scaled regressors
    slope: Vector


@map_routine
def _activate(frame: int, phi: Vector, features: Vector, jacobian: Matrix) -> int:
    layer = unpack(frame, _Layer)
    clip_and_scale(layer.box, phi, layer.z[1:], layer.slope)
    for unit in range(features.size):
        total = 0.0
        for i in range(layer.z.size):
            total += layer.inner[unit, i] * layer.z[i]
        features[unit] = 1 - 2 / (math.exp(2 * total) + 1)  # tanh, in half of libm's time.
    for unit in range(jacobian.shape[0]):
        for i in range(phi.size):
            jacobian[unit, i] = (
                (1 - features[unit] ** 2) * layer.inner[unit, 1 + i] * layer.slope[i]
            )
    return OK


class _Network(NamedTuple):
    predictor: Handle
    fields: Predictor


@map_routine
def _network(frame: int, phi: Vector, y: Vector, jacobian: Matrix) -> int:
    """The shared predictor, and then the derivatives by the weights inside the units."""
    network = unpack(frame, _Network)
    status = call_map(network.predictor, phi, y, jacobian)
    if jacobian.shape[1] > phi.size:
        model, width = network.fields, 1 + phi.size
        for j in range(y.size):
            for unit in range(model.features.size - width):
                slope = model.y_std[j] * model.coefficients[j, width + unit]
                slope *= 1 - model.features[width + unit] ** 2
                row = jacobian[j, phi.size + model.owners.shape[0] + unit * width :]
                for i in range(width):
                    row[i] = slope * model.features[i]
    return status


@dataclass(frozen=True)
class NeuralNARX(NarxStructure[NeuralModel], name="neural"):
    """An :class:`ARX` model plus one layer of tanh units.

    For the regressors phi, the model is::

        y(t) = theta' phi + constant + sum_i v_i tanh(w_i' phi + b_i)

    A network needs its weights held small, so ``Ridge()`` is added unless the priors have one.
    ``Ridge(0)`` turns it off.

    Parameters
    ----------
    na : int, list or dict
        The number of past samples of each output: one for all, one for each, or by name.
    nb : int, list or dict, optional
        The number of samples of each input. Leave it out for a time series.
    nk : int, list or dict, default 1
        The delay of each input, in samples.
    units : int, default 8
        The number of tanh units.
    seed : int, default 0
        Fixes their first weights.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> train, test = REACTOR.experiment(500).split(0.7)
    >>> model = pid.NeuralNARX(2, 2, units=3).fit(train)
    >>> model.score(test).fit > 85
    array([ True])
    """

    _: KW_ONLY
    units: int = 8
    seed: int = 0

    flags: ClassVar[tuple[Flag, ...]] = (
        *NarxStructure.flags,
        Flag("units", "the number of units"),
    )

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        return {
            "two lags": Candidate(cls(*hints.orders(2), units=5), BOTH, 10.0),
            "four lags": Candidate(cls(*hints.orders(4), units=5), BOTH, 10.0),
            "ten lags, one-step": Candidate(cls(*hints.orders(10), units=5), ONE_STEP, 30.0),
        }

    def larger(self, candidate: Candidate) -> Candidate:
        return candidate.grown(units=above(self.units))

    def search_start(
        self, data: Data, channels: Channels, horizon: Horizon, base: Any
    ) -> NeuralModel:
        model = self.start(data, channels)
        if base is None:
            return model
        coefficients = np.pad(base.coefficients, [(0, 0), (0, self.units - base.units)])
        inner = np.vstack([base.inner, model.inner[base.units :]])
        return model.with_theta(np.concatenate([coefficients.ravel(), inner.ravel()]))

    def __post_init__(self) -> None:
        whole_number("units", self.units, 1)
        whole_number("seed", self.seed)

    def completed(self, priors: tuple[Prior, ...]) -> tuple[Prior, ...]:
        return priors if any(isinstance(prior, Ridge) for prior in priors) else (*priors, Ridge())

    def start(self, data: Data, channels: Channels) -> NeuralModel:
        lags, outputs = self.lags(channels), len(channels.outputs)
        size = (outputs + self.units) * (1 + lags.size) + outputs * self.units
        if size > MAX_WEIGHTS:
            raise SettingError(
                f"{self.units} units on {lags.size} regressors have {size:,} weights; the limit is "
                f"{MAX_WEIGHTS:,}. Use fewer units or lags."
            )
        selected = every_feature(channels, lags, self.units)
        blank = NeuralModel(
            channels, lags, selected, True, self.units, self.seed, theta=np.zeros(size)
        )
        return blank.restarted(data)
