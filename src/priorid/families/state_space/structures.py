"""The state-space structures that users fit."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from priorid.checks import whole_number
from priorid.data import Channels, Data, Lags, Orders
from priorid.errors import PrioridError
from priorid.families.state_space.layout import MAX_ORDER, Layout
from priorid.families.state_space.model import StateSpaceModel
from priorid.families.state_space.network import Activation
from priorid.families.state_space.starting import grown, has_free_run, started, warmed_up
from priorid.pem.disturbance.fits import estimated
from priorid.pem.disturbance.noise import Noise
from priorid.pem.losses.base import Horizon
from priorid.pem.options import Options
from priorid.pem.priors.base import Prior
from priorid.pem.priors.ridge import Ridge
from priorid.pem.priors.stable import Stable
from priorid.pem.search_space import (
    BOTH,
    FREE_RUN,
    ONE_STEP,
    Candidate,
    Hints,
    Horizons,
    above,
)
from priorid.pem.structure import Flag, Structure

_CLEARLY_WORSE, _BY_CHANCE = 2.0, 12.0
_MOST_LEAST_ORDER = 6
_SETTLED = 5.0  # Time constants within the record.
_SPARE = 0.15  # Of the step response within the record.
_NETWORKS: list[tuple[str, int, int, Activation, Horizons, float]] = [
    ("own", 5, 2, "softabs", BOTH, 10.0),
    ("low", 5, 2, "tanh", BOTH, 10.0),
    ("high", 3, 0, "softabs", FREE_RUN, 10.0),
    ("middle", 5, 2, "softabs", FREE_RUN, 10.0),
    ("middle", 8, 2, "softabs", BOTH, 3.0),
    ("own", 5, 0, "tanh", BOTH, 30.0),
    ("low", 3, 2, "softabs", BOTH, 30.0),
    ("own", 4, 2, "tanh", FREE_RUN, 3.0),
    ("low", 4, 2, "softabs", FREE_RUN, 3.0),
    ("middle", 4, 2, "tanh", FREE_RUN, 30.0),
]


@dataclass(frozen=True)
class StateSpace(Structure[StateSpaceModel], name="state-space"):
    """A linear state-space model in innovation form.

    Apart from offsets, the model is::

        x(t+1) = A x(t) + B u(t) + K e(t)
        y(t)   = C x(t) + D u(t) + e(t)

    The fit starts from a subspace estimate, and the data chooses its disturbance model; K is fitted
    afterwards. With ``horizon=1``, the default for a time series, it minimises the one-step error
    over K as well. A mode that is unstable or slower than the record stays only if the data needs
    it. ``model.matrices()`` gives A, B, C, D and K.

    Parameters
    ----------
    order : int
        The number of states. Delays do not count.
    nk : int, list or dict, default 1
        The delay of each input, in samples. 0 gives it a direct term D.

    References
    ----------
    L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, sections 4.3 and 10.6.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u) + 0.02 * e)
    >>> pid.StateSpace(1).fit(data).poles.real.round(2)
    array([0.8])
    """

    order: int
    nk: Orders = 1

    default_horizon: ClassVar[Horizon] = "simulation"
    flags: ClassVar[tuple[Flag, ...]] = (Flag("order", "the number of states", default=2),)
    is_linear: ClassVar[bool] = True
    start_cost: ClassVar[int] = 30

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        nk, least = hints.nk(early=True), min(hints.outputs, _MOST_LEAST_ORDER)
        horizons = FREE_RUN if hints.inputs else ONE_STEP
        return {f"{k} more states": Candidate(cls(least + k, nk), horizons) for k in (1, 2, 5, 0)}

    def larger(self, candidate: Candidate) -> Candidate | None:
        return candidate.resized(order=order) if (order := above(self.order)) <= MAX_ORDER else None

    def search_start(
        self, data: Data, channels: Channels, horizon: Horizon, base: Any
    ) -> StateSpaceModel:
        blank = self._blank(channels).for_horizon(horizon)
        if base is None or base.layout.order != self.order:
            return started(blank, data)
        return grown(base, blank.layout, blank.seed, data)

    def __post_init__(self) -> None:
        Layout(self.order, 1, ())

    def layout(self, channels: Channels) -> Layout:
        """The sizes of the model for these channels."""
        return Layout(self.order, len(channels.outputs), Lags.of(channels, 1, 1, self.nk).nk)

    def start(self, data: Data, channels: Channels) -> StateSpaceModel:
        return self.search_start(data, channels, "simulation", None)

    def other_starts(self, data: Data, channels: Channels) -> list[StateSpaceModel]:
        """The subspace estimate that predicts best, which may be unstable."""
        return [self.search_start(data, channels, 1, None).for_horizon("simulation")]

    def estimated(self, data: Data, priors: tuple[Prior, ...], options: Options) -> StateSpaceModel:
        if not options.is_horizon_given and not isinstance(options.noise, Noise):
            is_open = options.noise == "auto" and bool(data.inputs)
            if not (is_open or has_free_run(self._blank(Channels.of(data)), data)):
                options = replace(options, horizon=1, noise=None)

        def start(data: Data, channels: Channels) -> StateSpaceModel:
            blank = self._blank(channels).for_horizon(options.horizon)
            return warmed_up(blank, data, options.max_iterations)

        model = estimated(start, self.other_starts, data, priors, options)
        if model.is_linear and options.horizon == "simulation":
            radius, excess = _pole_limit(model, max(map(len, data.experiments)))
            with suppress(PrioridError):
                if radius < abs(model.poles[0]):
                    held = (*priors, Stable(radius))
                    warm = replace(model.bare(), disturbance=None, report=None)
                    stable = estimated(
                        lambda *_: warm, lambda *_: [warm], data, held, options.as_in(model)
                    )
                    if stable.criteria.fpecr < excess * model.criteria.fpecr:
                        return options.with_choices_of(stable, model)
        return model

    def _blank(self, channels: Channels) -> StateSpaceModel:
        layout = self.layout(channels)
        order, outputs = layout.order, layout.outputs
        return StateSpaceModel(
            channels,
            layout,
            rates=np.ones(order),
            gain=np.zeros((order, outputs)),
            typical_states=np.zeros((1, order)),
            noise=np.ones(outputs),
            seed=0,
            theta=np.zeros(layout.size),
        )


def _pole_limit(model: StateSpaceModel, rows: int) -> tuple[float, float]:
    """A radius to try holding the poles within, and the factor by which FPECR may then grow.

    A spare state fits noise best with a mode that grows or creeps. It hardly shows within the
    record, and yet it ruins longer runs and the gain.
    """
    a, b, c, *_ = model.matrices()
    poles, right = np.linalg.eig(a)
    radius, chance = float(np.exp(-_SETTLED / rows)), 1 + _BY_CHANCE / model.criteria.rows
    if np.abs(poles).max() > 1 and not model.disturbance:
        chance = _CLEARLY_WORSE
    if np.abs(poles).max() > radius:
        with np.errstate(all="ignore"):
            sums = np.abs((1 - poles.astype(complex) ** rows) / (1 - poles))
            seen = np.linalg.norm(c @ right / model.channels.y.std[:, None], axis=0)
            driven = np.linalg.norm(np.linalg.pinv(right) @ b * model.channels.u.std, axis=1)
            shares = sums * seen * driven
            if shares[np.abs(poles) > radius].sum() < _SPARE * shares.sum():
                return radius, chance
    return (np.inf if model.disturbance else 1.0), chance


@dataclass(frozen=True)
class NonlinearStateSpace(StateSpace, name="nonlinear-state-space"):
    """A :class:`StateSpace` model plus a layer of units in each of its equations.

    With g the activation, and apart from offsets, the model is::

        x(t+1) = A x + B u + V g(W [x, u] + b)
        y(t)   = C x + D u + V_y g(W_y [x, u] + b_y)

    ``Ridge()`` is added unless the priors have one.

    Parameters
    ----------
    order : int
        The number of states. Delays do not count.
    nk : int, list or dict, default 1
        The delay of each input, in samples. Only an input with ``nk=0`` acts on y(t) directly.
    units : int, default 8
        The number of units in the state equation.
    output_units : int, default 2
        The number of units in the output equation.
    activation : {"tanh", "softabs"}, default "tanh"
        Units of ``"tanh"`` level off, as friction and saturation do. Those of ``"softabs"``, sqrt(1
        + a^2) - 1, go on in straight lines, and suit products, kinks and rectifiers.
    seed : int, default 0
        Fixes the units' first weights.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> train, test = REACTOR.experiment(500).split(0.7)
    >>> structure = pid.NonlinearStateSpace(2, units=2, output_units=0)
    >>> structure.fit(train, max_iterations=30).score(test).fit > 85
    array([ True])
    """

    _: KW_ONLY
    units: int = 8
    output_units: int = 2
    activation: Activation = "tanh"
    seed: int = 0

    flags: ClassVar[tuple[Flag, ...]] = (
        *StateSpace.flags,
        Flag("units", "the number of units"),
    )
    is_linear: ClassVar[bool] = False

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        """Each grows from the linear model of its order."""
        nk, least = hints.nk(early=True), min(hints.outputs, _MOST_LEAST_ORDER)
        own = max(hints.order, least + 1)
        orders = {"low": least + 1, "middle": least + 2, "own": own, "high": max(least + 5, own)}
        found = {}
        for size, units, outer, activation, horizons, shrinkage in _NETWORKS:
            name = f"{size} order, {units} + {outer} {activation}, ridge {shrinkage:g}"
            structure = cls(
                orders[size], nk, units=units, output_units=outer, activation=activation
            )
            base = Candidate(StateSpace(orders[size], nk), FREE_RUN if hints.inputs else ONE_STEP)
            found[name] = Candidate(structure, horizons, shrinkage, base)
        return found

    def larger(self, candidate: Candidate) -> Candidate:
        return candidate.grown(units=above(self.units))

    def __post_init__(self) -> None:
        Layout(self.order, 1, (), self.units, self.output_units, self.activation)
        whole_number("seed", self.seed)

    def layout(self, channels: Channels) -> Layout:
        linear = super().layout(channels)
        return replace(
            linear, units=self.units, output_units=self.output_units, activation=self.activation
        )

    def completed(self, priors: tuple[Prior, ...]) -> tuple[Prior, ...]:
        return priors if any(isinstance(prior, Ridge) for prior in priors) else (*priors, Ridge())

    def _blank(self, channels: Channels) -> StateSpaceModel:
        return replace(super()._blank(channels), seed=self.seed)
