"""Linear models: ARX, FIR and ARMAX."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from priorid import progress
from priorid.data import Channels, Data, Orders
from priorid.errors import SettingError
from priorid.pem.disturbance.noise import Noise
from priorid.pem.narx.base import NarxModel, NarxStructure, every_feature
from priorid.pem.priors.base import check_switches
from priorid.pem.priors.smooth import SmoothImpulse
from priorid.pem.search_space import ONE_STEP, Candidate, Hints, orders_of
from priorid.pem.structure import Flag
from priorid.validation.excerpts import excerpt

_SEARCHED_LAGS, _MOST_SEARCHED = (1, 2, 3, 4, 6, 10, 20, 50), 600
_LONG_ORDER, _ROWS_PER_LAG, _STARTING_ROWS = 40, 10, 10_000


@dataclass(frozen=True, eq=False, repr=False)
class ArxModel(NarxModel, kind="pem.arx"):
    """y(t) is a linear function of phi(t), plus a constant."""

    @property
    def title(self) -> str:
        return "ARX" if any(self.lags.na) else "FIR"

    @property
    def is_linear(self) -> bool:
        return True


@dataclass(frozen=True, eq=False, repr=False)
class ArmaxModel(ArxModel, kind="pem.armax"):
    """An ARX plant, whose ``disturbance`` is a moving average in its equation."""

    @property
    def title(self) -> str:
        return "ARMAX"


@dataclass(frozen=True)
class ARX(NarxStructure[ArxModel], name="arx"):
    """A linear model of past outputs and inputs, fitted by least squares.

    The model is::

        y(t) = a_1 y(t-1) + .. + a_na y(t-na) + b_1 u(t-nk) + .. + b_nb u(t-nk-nb+1) + constant

    With several outputs, each depends on the past of all. The a_i have the opposite sign to
    MATLAB's.

    Parameters
    ----------
    na : int, list or dict
        The number of past samples of each output: one for all, one for each, or by name.
    nb : int, list or dict, optional
        The number of samples of each input. Leave it out for a time series.
    nk : int, list or dict, default 1
        The delay of each input, in samples.
    constant : bool, default True
        Whether there is a constant term. Without one, the model passes through the origin.

    References
    ----------
    L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, section 4.2.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> print(pid.ARX(na=1, nb=1, constant=False).fit(data).equation())
    y(t) = 0.8 y(t-1) + 0.4 u(t-1)
    """

    _: KW_ONLY
    constant: bool = True

    smoothness = SmoothImpulse
    is_linear: ClassVar[bool] = True
    start_cost: ClassVar[int] = 2

    @classmethod
    def search_space(cls, hints: Hints) -> dict[str, Candidate]:
        """Each number of lags at each likely delay. The static model cannot drift on any data."""
        found = {}
        for delays, nk in zip(("likely", "usual"), hints.lags.delays, strict=False):
            for depth in _SEARCHED_LAGS:
                lags = hints.lags.at(depth, nk)
                if lags in hints.lags.all() and lags.size * hints.outputs <= _MOST_SEARCHED:
                    found[f"{depth} lags, {delays} delays"] = cls._with(*orders_of(lags))
        if hints.inputs and hints.lags.na is None:
            found["static"] = cls._with(0, *hints.orders(1)[1:])
        return found or {"least": cls._with(*orders_of(hints.lags.all()[0]))}

    @classmethod
    def _with(cls, na: Orders, nb: Orders, nk: Orders) -> Candidate:
        return Candidate(cls(na, nb, nk=nk), ONE_STEP, 3.0)

    def __post_init__(self) -> None:
        check_switches(self, "constant")

    def start(self, data: Data, channels: Channels) -> ArxModel:
        lags = self.lags(channels)
        selected = every_feature(channels, lags, constant=self.constant)
        return ArxModel(channels, lags, selected, self.constant, theta=np.zeros(selected.sum()))


@dataclass(frozen=True)
class FIR(ARX, name="fir"):
    """A finite impulse response: an :class:`ARX` model with no past outputs.

    The model is::

        y(t) = b_1 u(t-nk) + .. + b_nb u(t-nk-nb+1) + constant

    Parameters
    ----------
    na : int, default 0
        Must be 0, so give the other orders by keyword.
    nb : int, list or dict, default 20
        The number of coefficients of each input. It must cover the settling time.
    nk : int, list or dict, default 1
        The delay of each input, in samples.
    constant : bool, default True
        Whether there is a constant term.

    See Also
    --------
    SmoothImpulse : The penalty that makes a long response well determined.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> data = pid.Data(u, lfilter([0, 0.4], [1, -0.8], u))
    >>> model = pid.FIR(nb=40).fit(data)
    >>> [round(model.parameters[f"u(t-{lag})"], 2) for lag in (1, 2, 3)]
    [0.4, 0.32, 0.26]
    """

    na: Orders = 0
    nb: Orders = 20

    flags = ()

    @classmethod
    def _with(cls, na: Orders, nb: Orders, nk: Orders) -> Candidate:
        return super()._with(0, nb, nk)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not np.array_equal(self.na, 0):  # type: ignore[arg-type]
            raise SettingError(
                f"na is {self.na!r}, but an FIR model has no past outputs. Write FIR(nb=..., "
                "nk=...), or use ARX."
            )


@dataclass(frozen=True)
class _ArmaxOrders:
    """As the last base of a dataclass, this puts nc before nk."""

    na: Orders
    nb: Orders | None = None
    nc: int = 1


@dataclass(frozen=True)
class ARMAX(ARX, _ArmaxOrders, name="armax"):
    """An :class:`ARX` model whose equation error is a moving average.

    The model is A(q) y = B(q) u + C(q) e, with C = 1 + c_1 q^-1 + .. + c_nc q^-nc. The noise shares
    the plant's poles, so the plant may be integrating or unstable, and under feedback.
    ``model.disturbance.C`` has the coefficients of each output.

    Parameters
    ----------
    na : int, list or dict
        The number of past samples of each output.
    nb : int, list or dict, optional
        The number of samples of each input. Leave it out for a time series.
    nc : int, default 1
        The order of C.
    nk : int, list or dict, default 1
        The delay of each input, in samples.
    constant : bool, default True
        Whether there is a constant term.

    References
    ----------
    L. Ljung, System Identification: Theory for the User, 2nd ed., 1999, section 4.2.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u, e = np.random.default_rng(0).normal(size=(2, 1000))
    >>> y = lfilter([0, 0.4], [1, -0.8], u) + lfilter([1, 0.5], [1, -0.8], 0.1 * e)
    >>> pid.ARMAX(na=1, nb=1, nc=1).fit(pid.Data(u, y)).disturbance.C.round(1)
    array([[1. , 0.5]])
    """

    flags: ClassVar[tuple[Flag, ...]] = (
        *NarxStructure.flags,
        Flag("nc", "the order of the noise's numerator C"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.default_noise()

    @classmethod
    def _with(cls, na: Orders, nb: Orders, nk: Orders) -> Candidate:
        return Candidate(cls(na, nb, nc=2, nk=nk))

    def default_noise(self) -> Noise:
        return Noise(self.nc, 0, at="equation")

    def start(self, data: Data, channels: Channels) -> ArmaxModel:
        return ArmaxModel(**super().start(data, channels).stored_fields())

    def other_starts(self, data: Data, channels: Channels) -> list[ArxModel]:
        """By Hannan and Rissanen (1982): the errors of a long ARX model stand in for e."""
        data, model = excerpt(data, _STARTING_ROWS), self.start(data, channels)
        lags, outputs = model.lags, len(channels.outputs)
        more = min(_LONG_ORDER, len(data) // (_ROWS_PER_LAG * len(lags.depths)))
        with progress.listening(None):
            long = ARX(max(lags.na) + more, max(lags.nb, default=0) + more, lags.nk).fit(data)
            parts = [part for part in data.experiments if len(part) > long.default_init]
            u = [np.hstack([part.u, part.y - long.predict(part).y]) for part in parts]
            taken = max(map(len, channels.inputs + channels.outputs))
            inputs = channels.inputs + tuple("e" * taken + str(j) for j in range(outputs))
            extended = Data(u, [part.y for part in parts], inputs=inputs, outputs=data.outputs)
            nb, nk = lags.nb + (self.nc,) * outputs, lags.nk + (1,) * outputs
            found = ARX(lags.na, nb, nk, constant=self.constant).fit(extended).parameters
        names, matrix, offset = model.parameter_map()
        values = np.array([found[name] for name in names])
        return [model.with_theta(np.linalg.solve(matrix, values - offset))]
