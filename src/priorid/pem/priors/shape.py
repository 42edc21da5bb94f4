"""Monotone and convex responses: enforced at sample points, and continued beyond them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from priorid.arrays import Indices, Matrix, Tensor, Vector
from priorid.checks import at_most
from priorid.data import Data
from priorid.errors import SettingError
from priorid.model import Linearization
from priorid.model.levels import Levels, as_levels, channel
from priorid.model.steady import RestFinder
from priorid.pem.continuation import Continuation
from priorid.pem.losses.one_step import predictions
from priorid.pem.narx.base import NarxModel
from priorid.pem.parametric import ParametricModel
from priorid.pem.priors.base import Constraint, Prior, Range, as_range, check_switches
from priorid.pem.priors.gain import Path
from priorid.pem.priors.operating_point import OperatingPoint
from priorid.pem.qp import Rows

_LINES = 20
MAX_POINTS = 1_000
# How far beyond its range, in such ranges, the user's own equations are checked for their shape.
_BEYOND = np.geomspace(0.01, 1_000, 100)
_ROUNDING = 1e-7


class _Tangent(NamedTuple):
    y: Vector
    line: Continuation


@dataclass(frozen=True)
class _Curves(ABC):
    """A model's outputs along ``lines``, (lines, points, signals), on which one signal moves."""

    lines: Tensor
    index: int
    seen: tuple[float, float]
    """The range of that signal in the data."""

    @abstractmethod
    def values(self, model: Any) -> tuple[Tensor, Tensor]:
        """The outputs, (lines, points, outputs), and their gradients by theta."""

    @abstractmethod
    def tangents(self, model: Any, line: Matrix, beyond: Matrix, side: int) -> Iterator[_Tangent]:
        """At the last two points of ``line`` on this side, and then at the points ``beyond``."""

    def holders(self, model: Any, output: int) -> Indices:
        """The arguments of a tangent that hold this output, and move with it."""
        return np.empty(0, dtype=np.int64)


class _StaticCurves(_Curves):
    def values(self, model: ParametricModel) -> tuple[Tensor, Tensor]:
        rests = [OperatingPoint.at_rest(model, line) for line in self.lines]
        values = np.array([[point.y for point in line] for line in rests])
        return values, np.array([[point.output_gradient for point in line] for line in rests])

    def tangents(
        self, model: ParametricModel, line: Matrix, beyond: Matrix, side: int
    ) -> Iterator[_Tangent]:
        finder, step, part = RestFinder(model), model.dynamics().step, model.continued_part()

        def tangent(rest: Linearization) -> _Tangent:
            return _Tangent(rest.y, Continuation.at_rest(rest, self.index, side).part(*part))

        for point in OperatingPoint.at_rest(model, line)[::side][-2:]:
            yield tangent(rest := Linearization.of(model.channels, step, point.state, point.u))
        for u in beyond:
            further = finder.near(rest.state, u)
            if further is None or further.is_stable != rest.is_stable:
                return
            yield tangent(rest := further)

    def holders(self, model: ParametricModel, output: int) -> Indices:
        terms = model.lags.terms if isinstance(model, NarxModel) else ()
        return np.flatnonzero([signal == output for signal, _ in terms])


class _Predictions(_Curves):
    def values(self, model: NarxModel) -> tuple[Tensor, Tensor]:
        values, slopes = predictions(model, np.concatenate(self.lines))
        shape = *self.lines.shape[:2], len(model.outputs)
        return values.reshape(shape), slopes.reshape(*shape, -1)

    def tangents(
        self, model: NarxModel, line: Matrix, beyond: Matrix, side: int
    ) -> Iterator[_Tangent]:
        direction, drivers = side * np.eye(line.shape[1])[self.index], np.array([self.index])
        phi = np.vstack([line[::side][-2:], beyond])
        for point, y, slopes in zip(phi, model.evaluate(phi), model.slopes(phi), strict=True):
            if not np.isfinite([*y, *slopes.ravel()]).all():
                return
            yield _Tangent(y, Continuation(point, direction, slopes, drivers))


@dataclass(frozen=True)
class _Shape(Prior):
    input: str | None = None
    _: KW_ONLY
    output: str | None = None
    over: Range | None = None
    at: Levels | None = None
    points: int = 41

    order: ClassVar[int]

    def __post_init__(self) -> None:
        at_most("points", self.points, MAX_POINTS, 3)
        if self.over is not None:
            as_range("over", self.over)

    @property
    @abstractmethod
    def _sign(self) -> float:
        """This times each difference of the shape's order is at least zero."""

    def _constraint(self, model: ParametricModel, data: Data) -> Constraint:
        label, output = str(self), channel(self.output, model.outputs, "output", self)
        curves = self._curves(model, data)
        scale = -self._sign * self.points ** (self.order - 1) / model.channels.y.std[output]

        def rows(model: ParametricModel) -> Rows:
            along = curves.values(model)
            values, slopes = (np.diff(each[:, :, output], self.order, axis=1) for each in along)
            return Rows.of(label, scale * values.ravel(), scale * slopes.reshape(values.size, -1))

        note = "" if model.is_linear else self._note(model, curves)
        if isinstance(curves, _Predictions) and getattr(model, "is_linear_in_theta", False):
            return Constraint.on_theta(label, rows(model.with_theta(0 * model.theta)), note)
        return Constraint(label, rows, note=note)

    def continued(self, model: ParametricModel, data: Data) -> ParametricModel:
        if model.is_linear:
            return model
        curves, lines = self._curves(model, data), list(model.continuations)
        output = channel(self.output, model.outputs, "output", self)
        row, plain = output - len(model.outputs), replace(model, continuations=())
        for side in self._open_sides(curves):
            if (found := self._edge(plain, curves, side)) is None:
                continue
            (line, least), sign = found, self._outward_sign(side)
            # Of two priors on one signal, the one whose edge comes first serves both.
            if other := next(filter(line.has_same_direction, lines), None):
                if other.reach < line.reach:
                    continue
                lines.remove(other)
                if other.reach == line.reach:  # Convex must not undo what Monotone has done.
                    line, least = (
                        other,
                        min(least, 0.0)
                        if sign * other.slope(row) <= _ROUNDING * abs(least)
                        else least,
                    )
            if sign * line.slope(row) < least:  # The curve turned after the last sample point.
                line = line.with_slope(row, sign * least, curves.holders(model, output))
            lines.append(line)
        return replace(model, continuations=tuple(lines))

    def _edge(
        self, model: ParametricModel, curves: _Curves, side: int
    ) -> tuple[Continuation, float] | None:
        """Where the model goes on straight, and the least signed slope that keeps the shape."""
        output, sign = channel(self.output, model.outputs, "output", self), self._outward_sign(side)
        row, levels = output - len(model.outputs), curves.lines[0, ::side, curves.index]
        further = (
            levels[-1] + (levels[-1] - levels[0]) * _BEYOND[: 0 if model.is_black_box else None]
        )
        steps, paths, slopes = np.abs(np.diff([*levels[-2:], *further])), [], []
        for line in curves.lines:
            beyond = np.tile(line[0], (len(further), 1))
            beyond[:, curves.index] = further
            ys, path = zip(*curves.tangents(model, line, beyond, side), strict=True)
            if not path[0].drivers.size:
                return None
            chords = np.diff(np.array(ys)[:, output]) / steps[: len(path) - 1]
            paths.append(path[1:])
            slopes.append(sign * np.column_stack([chords, [each.slope(row) for each in path[1:]]]))

        edge = min(map(self._last_in_shape, slopes))
        chords, tangents = np.array([each[edge] for each in slopes]).T
        if self.order == 1:
            return paths[np.argsort(tangents)[len(paths) // 2]][edge], 0.0
        return paths[tangents.argmax()][edge], chords.max()

    def _last_in_shape(self, slopes: Matrix) -> int:
        """From the signed slopes of the chord to each point and of the tangent there."""
        changes = np.diff(slopes.ravel(), self.order - 1)
        is_wrong = ~(changes >= -_ROUNDING * np.abs(slopes).max(axis=1)[0])
        # The turn may lie before the first wrong slope, so step back.
        return max(int(is_wrong.argmax()) // 2 - 1, 0) if is_wrong.any() else len(slopes) - 1

    def _outward_sign(self, side: int) -> float:
        return self._sign * side**self.order

    def _open_sides(self, curves: _Curves) -> list[int]:
        """Those on which the shape holds up to the end of the data, and so beyond."""
        ends = curves.lines[0, [0, -1], curves.index]
        return [
            s
            for s, end, seen in zip((-1, 1), ends, curves.seen, strict=True)
            if s * end >= s * seen
        ]

    def _curves(self, model: ParametricModel, data: Data) -> _Curves:
        kind: type[_Curves] = _StaticCurves
        if isinstance(model, NarxModel) and self.input in model.regressors:
            if self.at is not None:
                raise SettingError(
                    f"{self} holds along lines through training samples, so at= does not go with "
                    "it."
                )
            kind, index = _Predictions, model.regressors.index(str(self.input))
            scaling, through = (
                model.lags.scaling(model.channels),
                model.sample_regressors(data, _LINES),
            )
            u, y = data.stacked()
            signal = [*y.T, *u.T][model.lags.terms[index][0]]
        else:
            scaling, index = model.channels.u, channel(self.input, model.inputs, "input", self)
            through = as_levels(
                "at", {} if self.at is None else self.at, model.inputs, scaling.mean
            )
            signal = data.stacked()[0][:, index]

        # A refit keeps the scaling of its first data, and may be given a wider range.
        seen = (
            np.nanmin(signal, initial=scaling.low[index]),
            np.nanmax(signal, initial=scaling.high[index]),
        )
        low, high = seen if self.over is None else as_range("over", self.over)
        if not 0 < high - low < np.inf:
            raise SettingError(
                f"{self} would hold from {low:g} to {high:g}; give a finite range with over=."
            )
        lines = np.repeat(through[:, None], self.points, axis=1)
        lines[:, :, index] = np.linspace(low, high, self.points)
        return kind(lines, index, seen)

    def _note(self, model: ParametricModel, curves: _Curves) -> str:
        low, high = curves.lines[0, [0, -1], curves.index]
        where = f"{self.points} levels from {low:.4g} to {high:.4g}"
        if isinstance(curves, _Predictions):
            where = f"{where}, on lines through {len(curves.lines)} samples"
        else:
            where = f"the steady states at {where}"
        note = f"Enforced at sample points only: {where}."
        if sides := self._open_sides(curves):
            which = "Beyond" if len(sides) == 2 else "Above" if sides == [1] else "Below"
            when = "" if model.is_black_box else ", from where they would lose that shape"
            note += f" {which} them a straight line takes over from the equations{when}."
        return note


@dataclass(frozen=True)
class Monotone(_Shape):
    """The constraint that the steady output never falls when an input rises.

    Beyond the levels at which it is enforced, the model goes on with its slope at the edge, unless
    ``over`` ends inside the data.

    Parameters
    ----------
    input : str, optional
        The input, if there are several. If it names a regressor, such as ``"u(t-1)"``, it is the
        one-step prediction that has the shape.
    output : str, optional
        The output, if there are several.
    over : (low, high), optional
        The range of the input. By default that of the training data.
    at : float, array_like or dict, optional
        The levels of the other inputs. By default their means.
    points : int, default 41
        The number of levels at which it is enforced.
    decreasing : bool, default False
        The output never rises instead.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> train, test = REACTOR.experiment(500).split(0.7)
    >>> model = pid.PolynomialNARX(2, 2).fit(train, [pid.Stable(), pid.Monotone()])
    >>> bool((np.diff(model.static_curve([60, 80, 100, 120]).y[:, 0]) >= 0).all())
    True
    """

    _: KW_ONLY
    decreasing: bool = False

    order = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_switches(self, "decreasing")

    @property
    def _sign(self) -> float:
        return -1.0 if self.decreasing else 1.0

    def bind(self, model: ParametricModel, data: Data) -> Constraint:
        if model.is_linear and self.input in (None, *model.inputs):
            label, path = str(self), Path(self, model, self.input, self.output, None)
            ends = (-np.inf, 0.0) if self.decreasing else (0.0, np.inf)
            return Constraint(label, lambda model: path.gain_rows(label, model, *ends))
        return self._constraint(model, data)


@dataclass(frozen=True)
class Convex(_Shape):
    """The constraint that the steady output is convex in an input.

    Beyond the levels at which it is enforced, the model goes on with its slope at the edge, unless
    ``over`` ends inside the data.

    Parameters
    ----------
    input : str, optional
        The input, if there are several. If it names a regressor, such as ``"u(t-1)"``, it is the
        one-step prediction that has the shape.
    output : str, optional
        The output, if there are several.
    over : (low, high), optional
        The range of the input. By default that of the training data.
    at : float, array_like or dict, optional
        The levels of the other inputs. By default their means.
    points : int, default 41
        The number of levels at which it is enforced.
    concave : bool, default False
        The output is concave instead.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> train, test = REACTOR.experiment(500).split(0.7)
    >>> model = pid.PolynomialNARX(2, 2).fit(train, [pid.Stable(), pid.Convex()])
    >>> bool((np.diff(model.static_curve([90, 98, 106]).gain.ravel()) >= 0).all())
    True
    """

    _: KW_ONLY
    concave: bool = False

    order = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_switches(self, "concave")

    @property
    def _sign(self) -> float:
        return -1.0 if self.concave else 1.0

    def bind(self, model: ParametricModel, data: Data) -> Constraint:
        if model.is_linear:
            self.refuse(model, "a nonlinear one, since a straight line is convex already")
        return self._constraint(model, data)
