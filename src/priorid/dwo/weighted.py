"""The estimate as a weighted sum of training outputs, with its weights, bias and variance."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Indices, Matrix, Vector
from priorid.compiled import Frame, evaluate_rows
from priorid.data import Data, Lags, Regression
from priorid.data.signals import positions
from priorid.dwo.function_class import FunctionClass
from priorid.dwo.index import Index
from priorid.dwo.left_out import spread_rows
from priorid.dwo.local_cubic import LocalCubic
from priorid.dwo.predictor import bind_predictor
from priorid.dwo.query import Estimates, Query
from priorid.dwo.scan import Scan
from priorid.dwo.solver.certificate import ANSWER_SIZE, Answer
from priorid.errors import DataError, SettingError
from priorid.model import Dynamics, LaggedModel, lag_dynamics
from priorid.storage import UserFunction


@dataclass(frozen=True, eq=False, repr=False)
class WeightedSum(LaggedModel):
    """yhat(phi*) = g(phi*) + sum_t w_t (y(t) - g(phi(t))), with the minimax weights of (20).

    g is the ``anchor``, or zero. The weights are found anew for each target, over all the rows
    of the training data ``u`` and ``y`` (one matrix for each experiment), and depend on the
    regressors ``weight_lags``. ``lags`` holds those and the anchor's.
    """

    weight_lags: Lags
    u: tuple[Matrix, ...]
    y: tuple[Matrix, ...]
    classes: tuple[FunctionClass, ...]
    anchor: LaggedModel | None
    basis: UserFunction | None
    has_local_Q: bool
    has_local_sigma: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if [len(prior.Q) for prior in self.classes] != [self.weight_lags.size] * len(self.outputs):
            raise SettingError("There must be a class for each output, in the model's regressors.")
        parts = [self.weight_lags, *([self.anchor.lags] if self.anchor else [])]
        if any(
            (len(part.na), len(part.nb)) != (len(self.outputs), len(self.inputs)) for part in parts
        ):
            raise SettingError("The weights and the anchor must have the model's channels.")
        if self.lags != joint_lags(self.weight_lags, self.anchor):
            raise SettingError("The model's lags are not those of its weights and its anchor.")
        if self.basis is not None and not all(prior.is_plain for prior in self.classes):
            raise SettingError("A basis takes no bounds on value and gradient.")
        self.training_data  # noqa: B018  Checks the arrays.

    @cached_property
    def training_data(self) -> Data:
        """The samples that the model weighs."""
        return Data(list(self.u), list(self.y), self.dt, inputs=self.inputs, outputs=self.outputs)

    @cached_property
    def rows(self) -> Regression:
        """The training rows: the weights' regressors, and the outputs less the anchor and ``a``."""
        rows = residual_rows(self.training_data, self.weight_lags, self.anchor)
        centres = [prior.a for prior in self.classes]
        return rows._replace(y=rows.y - centres) if any(centres) else rows

    @cached_property
    def smoothers(self) -> tuple[Index | Scan, ...]:
        """Each output's rows, arranged for the solver."""
        phi, basis = self.rows.phi, self.basis.function if self.basis else None
        if self.has_fixed_class:
            return Index.of_each(phi, self.rows.y, self.classes, len(phi))
        scans = []
        for y, prior in zip(self.rows.y.T, self.classes, strict=True):
            Q = sigma = None
            if self.has_local_Q or self.has_local_sigma:
                cubic = LocalCubic(phi, y, for_sigma=self.has_local_sigma)
                Q = cubic.Q if self.has_local_Q else None
                sigma = cubic.sigma if self.has_local_sigma else None
            scans.append(Scan(phi, y, prior, basis, Q, sigma))
        return tuple(scans)

    @property
    def has_fixed_class(self) -> bool:
        """Whether there is no basis, and Q and sigma are the same at every target."""
        return self.basis is None and not (self.has_local_Q or self.has_local_sigma)

    @cached_property
    def weight_columns(self) -> Indices:
        """Which entries of phi the weights depend on."""
        return self.lags.columns(self.weight_lags)

    @property
    def weight_regressors(self) -> tuple[str, ...]:
        """The names of those entries, in the order of the rows of Q."""
        return self.weight_lags.names(self.channels)

    @property
    def is_anchor_alone(self) -> bool:
        """Whether delta is 0 for every output, so that no sample has a weight."""
        return not any(prior.delta or prior.a for prior in self.classes)

    def predictor(self) -> Frame:
        solvers = [smoother.solver() for smoother in self.smoothers]
        anchor, columns = None, np.empty(0, dtype=np.int64)
        if self.anchor is not None:
            anchor, columns = self.anchor.predictor(), self.lags.columns(self.anchor.lags)
        return bind_predictor(anchor, columns, solvers, self.weight_columns, self.classes)

    def dynamics_with_bounds(self) -> Dynamics:
        """Dynamics whose step writes, after the outputs, each one's worst-case root MSE."""
        return lag_dynamics(self.lags, self.predictor(), extras=len(self.outputs))

    def estimates(self, phi: ArrayLike) -> Estimates:
        """The value, bias, variance and duality gap at each row of ``phi``, on all cores."""
        phi = self.checked(phi)
        value, bias, squares, gap, support = self._answers(phi[:, self.weight_columns])
        variance = squares * [prior.sigma**2 for prior in self.classes]
        return Estimates(value + self._offsets(phi), bias, variance, gap, support)

    def query(self, phi: ArrayLike, output: str | None = None) -> Query:
        """The estimate at one target, with its weights. ``regressors`` names the entries of phi."""
        j, phi = self._output_number(output), self.checked(phi)
        if len(phi) != 1:
            raise DataError(f"query takes one target, not {len(phi)}. For many, use estimates.")
        target = phi[0, self.weight_columns]
        answer, weights = self.smoothers[j].weigh(target)
        distances = np.linalg.norm(self.rows.phi[weights != 0] - target, axis=1)
        return Query(
            self.outputs[j],
            target,
            float(answer.value + self._offsets(phi)[0, j]),
            float(answer.bias),
            float(answer.squared_weights) * self.classes[j].sigma ** 2,
            float(answer.gap),
            float(distances.max(initial=0.0)),
            weights,
            self.rows.experiment,
            self.rows.sample,
        )

    def corrections(self, most: int) -> tuple[dict[str, Vector], Matrix, Matrix]:
        """At so many rows: each signal at its least lag, the errors, and their estimates."""
        rows, lags, data = self.rows, self.weight_lags, self.training_data
        chosen = spread_rows(len(rows.y), most)
        starts = np.cumsum([0, *map(len, self.y)])
        samples = starts[rows.experiment[chosen]] + rows.sample[chosen]
        table, used = np.hstack(data.stacked()[::-1]), dict(reversed(lags.terms))
        least = [used.get(j) for j in range(len(self.outputs))]
        least += [used.get(len(self.outputs) + i, 0) for i in range(len(self.inputs))]
        signals = {
            f"{name}(t-{lag})" if lag else f"{name}(t)": column[samples - lag]
            for name, lag, column in zip(self.outputs + self.inputs, least, table.T, strict=True)
            if lag is not None and not np.isnan(column[samples - lag]).any()
        }
        return signals, rows.y[chosen], self._answers(rows.phi[chosen]).value

    def _answers(self, phi: Matrix) -> Answer:
        """Each field is (targets, outputs)."""
        answers = [evaluate_rows(each.solver, phi, ANSWER_SIZE)[0] for each in self.smoothers]
        return Answer(*np.transpose(answers, (2, 1, 0)))

    def _offsets(self, phi: Matrix) -> Matrix:
        offsets = np.tile([prior.a for prior in self.classes], (len(phi), 1))
        if self.anchor is not None:
            return offsets + self.anchor.evaluate(phi[:, self.lags.columns(self.anchor.lags)])
        return offsets

    def _output_number(self, output: str | None) -> int:
        if output is None and len(self.outputs) > 1:
            raise SettingError(f"Name the output with output=: one of {list(self.outputs)}.")
        return 0 if output is None else positions([output], self.outputs, "output")[0]


def joint_lags(lags: Lags, anchor: LaggedModel | None) -> Lags:
    """The regressors of the weights and of the anchor together."""
    return lags if anchor is None else lags.union(anchor.lags)


def residual_rows(
    data: Data, lags: Lags, anchor: LaggedModel | None, min_rows: int = 1
) -> Regression:
    """The rows of ``data`` in the regressors ``lags``, with the anchor taken off the outputs."""
    joint = joint_lags(lags, anchor)
    rows = joint.build(data, min_rows)
    if anchor is None:
        return rows

    def part(of: Lags) -> Matrix:
        return rows.phi if of == joint else np.ascontiguousarray(rows.phi[:, joint.columns(of)])

    return rows._replace(phi=part(lags), y=rows.y - anchor.evaluate(part(anchor.lags)))
