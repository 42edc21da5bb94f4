"""NARX models on the user's own basis functions."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from priorid.arrays import Matrix, Vector, require_shape
from priorid.compiled import Frame, python_map
from priorid.data import Channels, Data, Scaling
from priorid.errors import DataError, SettingError
from priorid.pem.narx.base import NarxModel, NarxStructure, Terms, every_feature
from priorid.pem.narx.equations import CONSTANT
from priorid.pem.parameters import position
from priorid.pem.priors.base import check_switches
from priorid.storage import UserFunction
from priorid.symbolic import Expression

_CHECKED_POINTS = 20
_DIFFERENCE_STEP = 1e-5  # Standard deviations.


class Regressors(dict[str, Any]):
    """The values of the regressors by name, as a basis function gets them."""

    def __missing__(self, name: str) -> Any:
        return position(name, list(self), "regressor")


@dataclass(frozen=True, eq=False, repr=False)
class BasisModel(NarxModel, kind="pem.basis"):
    """The nonlinear features are the user's functions, each scaled by ``basis_scaling``."""

    basis: tuple[UserFunction, ...]
    basis_scaling: Scaling

    is_black_box = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape("The scaling of the basis", self.basis_scaling.mean, len(self.basis))

    @property
    def title(self) -> str:
        return "BasisNARX"

    @property
    def nonlinear_size(self) -> int:
        return len(self.basis)

    @property
    def is_bounded(self) -> bool:
        return False

    def nonlinear_features(self, phi: Matrix) -> Matrix:
        return self._scaled(_finite_values(self.basis, self.regressors, phi))

    def nonlinear_map(self) -> Frame:
        size, names = self.lags.size, self.regressors
        steps = _DIFFERENCE_STEP / self.box().gain
        stencil = np.vstack([np.zeros(size), np.diag(steps), -np.diag(steps)])

        def evaluate(phi: Vector, features: Vector, jacobian: Matrix) -> None:
            points = phi + (stencil if jacobian.size else stencil[:1])
            values = self._scaled(_values(self.basis, names, points))
            features[:] = values[0]
            if jacobian.size:
                sides = np.array([values[1 : 1 + size] - features, features - values[1 + size :]])
                # At the edge of a function's domain, one side has to do.
                sides = np.where(np.isfinite(sides), sides, sides[::-1])
                jacobian[:] = sides.mean(axis=0).T / steps

        return python_map(np.errstate(all="ignore")(evaluate), size, len(self.basis), size)

    def symbolic_features(self, phi: Expression) -> Expression:
        from priorid.families.grey.expressions import as_expression
        from priorid.families.grey.tracing import Equations

        def functions(_x: Any, values: Any, _p: Any) -> tuple[list[Any], list[Any]]:
            regressors = Regressors(zip(self.regressors, values, strict=True))
            return [], [term.function(regressors) for term in self.basis]

        ranges, names = self.lags.scaling(self.channels), [term.name for term in self.basis]
        points = np.random.default_rng(0).uniform(
            ranges.low, ranges.high, (_CHECKED_POINTS, phi.numel())
        )
        try:
            graph = Equations(functions, (), self.regressors, (), names).traced(
                np.vstack([ranges.mean, points])
            )
        except (SettingError, TypeError, IndexError, AttributeError) as error:
            raise SettingError(
                f"The basis functions {names} cannot be exported, since they must work on single "
                f"numbers and on symbols. {error}"
            ) from error
        values, scaling = as_expression(graph, phi, finite_slopes=True), self.basis_scaling
        return (values - scaling.mean * self.centred) / scaling.std

    def terms(self) -> Terms:
        gain = 1 / self.basis_scaling.std
        offsets = -self.basis_scaling.mean * self.centred * gain
        return super().terms().extended([term.name for term in self.basis], gain, offsets)

    def _scaled(self, values: Matrix) -> Matrix:
        return (values - self.basis_scaling.mean * self.centred) / self.basis_scaling.std


def _values(basis: tuple[UserFunction, ...], names: tuple[str, ...], phi: Matrix) -> Matrix:
    columns = phi.T.view()
    columns.flags.writeable = False
    regressors = Regressors(zip(names, columns, strict=True))
    values = np.empty((len(phi), len(basis)))
    for index, term in enumerate(basis):
        try:
            values[:, index] = term.function(regressors)
        except SettingError:
            raise
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise SettingError(
                f"The basis function {term.name!r} failed: {error}. It is given an array for each "
                "regressor, by name, and must return one of the same length. Use NumPy's "
                "functions, such as np.sqrt and np.where."
            ) from error
    return values


def _finite_values(basis: tuple[UserFunction, ...], names: tuple[str, ...], phi: Matrix) -> Matrix:
    with np.errstate(all="ignore"):
        values = _values(basis, names, phi)
    if not np.isfinite(values).all():
        row, index = np.argwhere(~np.isfinite(values))[0]
        where = ", ".join(
            f"{name} = {value:g}" for name, value in zip(names, phi[row], strict=True)
        )
        raise DataError(
            f"The basis function {basis[index].name!r} is {values[row, index]} at {where}; "
            "expected a finite number. Keep its argument in its domain, as np.maximum(x, 0) does."
        )
    return values


@dataclass(frozen=True)
class BasisNARX(NarxStructure[BasisModel]):
    """An :class:`ARX` model plus a weighted sum of your own functions of the regressors.

    Parameters
    ----------
    na : int, list or dict
        The number of past samples of each output: one for all, one for each, or by name.
    nb : int, list or dict, optional
        The number of samples of each input. Leave it out for a time series.
    nk : int, list or dict, default 1
        The delay of each input, in samples.
    basis : dict of str to callable
        The functions, each by the name of its coefficient. A function gets a dict with an array for
        each regressor, in the data's units, and must use NumPy's functions.
    linear : bool, default True
        Whether the regressors themselves are terms too.
    constant : bool, default True
        Whether there is a constant term.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> u = np.random.default_rng(0).uniform(0, 4, 200)
    >>> data = pid.Data(u, lfilter([0, 0.3], [1, -0.8], np.sqrt(u)))
    >>> basis = {"flow": lambda r: np.sqrt(r["u(t-1)"])}
    >>> round(pid.BasisNARX(1, 1, basis=basis).fit(data).parameters["flow"], 3)
    0.3
    """

    _: KW_ONLY
    basis: Mapping[str, Callable[[Mapping[str, Any]], Any]]
    linear: bool = True
    constant: bool = True

    def __post_init__(self) -> None:
        check_switches(self, "linear", "constant")
        basis = self.basis if isinstance(self.basis, Mapping) else {}
        if not basis or not all(isinstance(n, str) and callable(f) for n, f in basis.items()):
            raise SettingError(
                f"basis is {self.basis!r}; expected functions by name, such as "
                '{"outflow": lambda r: np.sqrt(r["y(t-1)"])}.'
            )

    def start(self, data: Data, channels: Channels) -> BasisModel:
        lags = self.lags(channels)
        names = lags.names(channels)
        if taken := set(self.basis) & {CONSTANT, *(names if self.linear else ())}:
            raise SettingError(
                f"The model already has a term {taken.pop()!r}; rename the function."
            )
        basis = tuple(UserFunction(name, function) for name, function in self.basis.items())
        scaling = Scaling.of(_finite_values(basis, names, lags.build(data).phi))
        selected = every_feature(channels, lags, len(basis), self.constant)
        selected[:, 1 : 1 + lags.size] = self.linear
        theta = np.zeros(selected.sum())
        return BasisModel(channels, lags, selected, self.constant, basis, scaling, theta=theta)
