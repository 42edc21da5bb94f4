"""Any fitted model, plus a bounded correction by DWO."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import IndexMatrix, Matrix, Vector, require_shape
from priorid.checks import probability, whole_number
from priorid.data import Channels, Data, Lags, Regression
from priorid.dwo.choices import Choices
from priorid.dwo.function_class import FunctionClass
from priorid.dwo.hybrid.anchor import hidden_states, signal_names, signals_on, with_observer
from priorid.dwo.hybrid.online import HybridLearner
from priorid.dwo.hybrid.series import SeriesModel
from priorid.dwo.intervals import calibrated_interval
from priorid.dwo.model import DwoModel
from priorid.dwo.query import Estimates, Query
from priorid.errors import SettingError
from priorid.families.narx.arx import ArxModel
from priorid.model import Dynamics, Interval, Model, Run
from priorid.model.running import starting_point
from priorid.summary import Summary
from priorid.validation import calibrated

_HALF_SAMPLES, _BLOCKS = 10, 24


@dataclass(frozen=True, eq=False, repr=False)
class HybridModel(Model, kind="dwo.hybrid"):
    """y(t) = g(t) + sum_s w_s (y(s) - g(s)), where g is the output of the ``anchor``.

    ``DWO(anchor=model)`` fits one. The weights depend on the anchor's own outputs or states and on
    the inputs, and never on a measured output. They fall to zero away from the data.

    Attributes
    ----------
    anchor
        The model that is corrected, with its parameters as they were.
    predictor
        None if g is the anchor's free run. Otherwise the anchor with an observer: g is its one-step
        prediction, and in a run the correction enters its state as a measurement would.
    correction
        The weighted sum, as a model whose inputs are g, the inputs, and ``mixing`` times the
        anchor's hidden states. It holds the training data.

    Examples
    --------
    >>> import priorid as pid
    >>> from priorid.systems import REACTOR
    >>> train, test = REACTOR.experiment(600).split(0.7)
    >>> linear = pid.StateSpace(2).fit(train)
    >>> hybrid = pid.DWO(anchor=linear).fit(train)
    >>> bool(hybrid.score(test).rmse[0] < linear.score(test).rmse[0])
    True

    References
    ----------
    Roll, Nazin and Ljung (2005), report LiTH-ISY-R-2696, section 5.2.
    """

    anchor: Model
    predictor: Model | None
    mixing: Matrix
    correction: DwoModel

    def __post_init__(self) -> None:
        super().__post_init__()
        for part in (self.anchor, self._source):
            if (part.inputs, part.outputs) != (self.inputs, self.outputs):
                raise SettingError("The anchor must have the model's channels.")
        states = len(self.correction.inputs) - len(self.inputs) - len(self.outputs)
        require_shape("mixing", self.mixing, states, hidden_states(self._source).size)
        if self.correction.lags.na != (0,) * len(self.outputs):
            raise SettingError("The correction must have the model's outputs, and no lags of them.")

    @classmethod
    def of(cls, anchor: Model, data: Data, *, predicts: bool) -> Self:
        """The anchor's errors on ``data``, in a run or as it ``predicts``, with no weights yet."""
        anchor = replace(anchor, calibration=None)
        predictor = with_observer(anchor, data) if predicts else None
        tables = signals_on(predictor or anchor, data, predicts=predicts)
        correction = _passing_on(tables, signal_names(anchor), data)
        mixing = np.eye(hidden_states(anchor).size)
        return cls(Channels.of(data), anchor, predictor, mixing, correction)

    def uncorrected(self) -> Self:
        """The anchor alone, with the same data."""
        own = self.correction
        assert own.anchor is not None
        alone = DwoModel.alone(own.training_data, own.anchor.lags, own.anchor)
        return replace(self, predictor=None, correction=alone)

    def about(self, anchor: Model, data: Data) -> Self:
        """A model with the same classes and regressors, about another anchor and on other data.

        Another fit may have its states in another basis, so they are regressed on this one's.
        """
        predicts, own = self.predictor is not None, self.correction
        anchor, first = replace(anchor, calibration=None), len(own.inputs) - len(self.mixing)
        predictor = with_observer(anchor, data) if predicts else None
        tables, mixing = signals_on(predictor or anchor, data, predicts=predicts), self.mixing
        if getattr(anchor, "is_black_box", True) and any(own.weight_lags.nb[first:]):
            ours = np.vstack(signals_on(self._source, data, predicts=predicts))[:, first:]
            mixing = _regression(np.vstack(tables)[:, first:], ours @ mixing.T)
        elif hidden_states(anchor).size != mixing.shape[1]:
            mixing = np.eye(len(mixing), hidden_states(anchor).size)
        return self._on(data, tables, anchor, predictor, mixing)

    def on(self, data: Data) -> Self:
        """This model, with its anchor as it is, on other data."""
        tables = signals_on(self._source, data, predicts=self.predictor is not None)
        return self._on(data, tables, self.anchor, self.predictor, self.mixing)

    def with_classes(self, classes: Sequence[FunctionClass], choices: Choices) -> Self:
        """This model with other function classes, and the record of how they were chosen."""
        return replace(self, correction=self.correction.with_classes(classes, choices))

    @property
    def history(self) -> int:
        return self._plant.history

    @property
    def default_init(self) -> int:
        return self._plant.default_init

    @property
    def output_history(self) -> int:
        return self._plant.output_history

    @property
    def state_size(self) -> int:
        return self._plant.state_size

    @property
    def is_linear(self) -> bool:
        return self.is_anchor_alone and self.anchor.is_linear

    @property
    def dead_times(self) -> Matrix | None:
        return self.anchor.dead_times

    @property
    def is_anchor_alone(self) -> bool:
        """Whether nothing is corrected, so that this model runs and predicts as its anchor does."""
        own = self.correction
        return own.is_anchor_alone and not own.history and self.predictor is None

    @property
    def title(self) -> str:
        return "DWO"

    @property
    def classes(self) -> tuple[FunctionClass, ...]:
        """The function class of each output's correction."""
        return self.correction.classes

    @property
    def choices(self) -> Choices:
        """What came from the data, and the candidates that were compared."""
        return self.correction.choices

    @property
    def regressors(self) -> tuple[str, ...]:
        """The name of each entry of phi. The anchor's outputs are among them."""
        return self.correction.regressors

    @property
    def weight_regressors(self) -> tuple[str, ...]:
        """Those that the weights depend on, in the order of the rows of Q."""
        return self.correction.weight_regressors

    @property
    def rows(self) -> Regression:
        """The training rows: the weights' regressors, and the anchor's errors."""
        return self.correction.rows

    @cached_property
    def training_data(self) -> Data:
        """The samples that the model weighs."""
        own, first = self.correction, len(self.outputs)
        u = [table[:, first : first + len(self.inputs)] for table in own.u]
        return Data(u, list(own.y), self.dt, inputs=self.inputs, outputs=self.outputs)

    def initial_state(self, history: Data) -> Vector:
        return self._plant.initial_state(history)

    def dynamics(self) -> Dynamics:
        return self._plant.dynamics()

    def without_delays(self) -> tuple[Model, IndexMatrix]:
        return self._plant.without_delays()

    def innovation_form(self) -> Model:
        return self.anchor.innovation_form() if self.is_anchor_alone else self._form

    def plant_state(self, state: Vector) -> Vector:
        return self.anchor.plant_state(state) if self.is_anchor_alone else state[: self.state_size]

    def dynamics_with_bounds(self) -> Dynamics:
        """Those of the innovation form. After the outputs come their worst-case root MSEs."""
        return self._form.series(with_bounds=True).dynamics()

    def evaluate(self, phi: ArrayLike) -> Matrix:
        """The anchor's outputs in each row of ``phi``, corrected: (rows, outputs)."""
        return self.correction.evaluate(phi)

    def estimates(self, phi: ArrayLike) -> Estimates:
        """The value, bias, variance and duality gap at each row of ``phi``, on all cores."""
        return self.correction.estimates(phi)

    def query(self, phi: ArrayLike, output: str | None = None) -> Query:
        """The estimate at one target, with its weights. ``regressors`` names the entries of phi."""
        return self.correction.query(phi, output)

    def explain(self, run: Run, row: int, output: str | None = None) -> Query:
        """The query behind one row of a simulation or prediction that this model made.

        In a prediction or a forecast, what an observer adds to the free run is not in its value.
        """
        run.require_made_by(self)
        return self.query(self.regressors_at(run, row), output)

    def regressors_at(self, run: Run, row: int) -> Vector:
        """The phi from which this model made one row of a simulation or prediction."""
        run.require_made(row)
        data, known = run.data, run.horizon is not None
        form = self._form if known else self._series
        first = run.init - (run.horizon or 1) + 1
        past = run.past[0] if run.past else data[:first]
        state = form.initial_state(past)
        if run.past and (past.u == data.u[0]).all() and not np.ptp(past.y, axis=0).any():
            state = starting_point(form, "steady", data.u[0])[0]
        measured = data.y[first : row + 1].copy()
        measured[max(len(measured) - (run.horizon or len(measured)), 0) :] = np.nan
        series = form.series()
        series.record(state, data.u[first:row], measured)
        return form.regressors(state, series.record(state.copy(), data.u[[row]], None)[0][0])

    def predict_interval(self, phi: ArrayLike, level: float = 0.95) -> Interval:
        """Calibrated bounds, each (targets, outputs), for the noise-free output at ``phi``."""
        own, level = self.correction, probability("level", level)
        return calibrated_interval(own, own.left_out, own.checked(phi), level)

    def learner(self, window: int | None = None, *, continues: bool = False) -> HybridLearner[Self]:
        """A stateful copy that takes new samples, and keeps the last ``window`` rows if given.

        Its first sample starts a new experiment, unless it ``continues`` the training data.
        """
        rows = self.correction.learner(window, continues=continues)
        past = self.training_data.experiments[-1] if continues else None
        return HybridLearner(self._form, rows, lambda own: replace(self, correction=own), past)

    def refitted(self, data: Data) -> Self:
        """A model with the same classes on other data, to which a parametric anchor is refitted."""
        data = self.channels.match(data)
        model = self.about(self.anchor.refitted(data), data)
        return calibrated(model, model.refitted, data).prepared()

    def draws(self, n: int = 200, seed: int = 0) -> list[Model]:
        """The anchor's draws, each corrected from a random half of the blocks of the data."""
        drawn = self._source.draws(n, seed)
        if self.is_anchor_alone:
            return drawn
        rng = np.random.default_rng(whole_number("seed", seed))
        halves = [_half(self.correction, rng) for _ in range(min(n, _HALF_SAMPLES))]
        return [
            type(self)(
                self.channels,
                anchor,
                self.predictor and anchor,
                self.mixing if self.mixing.size else np.eye(0, hidden_states(anchor).size),
                halves[k % len(halves)],
            )
            for k, anchor in enumerate(drawn)
        ]

    def compact(self) -> Model:
        """The anchor's own, without the correction."""
        return self.anchor.compact()

    def bare(self) -> Self:
        predictor = self.predictor and self.predictor.bare()
        return replace(self, calibration=None, anchor=self.anchor.bare(), predictor=predictor)

    def prepared(self) -> Self:
        """This model with its trees built, so that bad data fails now and no prediction waits."""
        self.correction.prepared()
        return self

    def summary(self) -> Summary:
        own = self.anchor.summary()
        summary = self.choices.describe(
            self.correction, super().summary().extended(tables=own.tables)
        )
        facts = {label: fact for label, fact in summary.facts.items() if label != "lags"}
        facts["anchor"] = own.title
        if not self.is_anchor_alone:
            facts["corrects"] = "its run" if self.predictor is None else "its predictor"
        return replace(summary, facts=facts)

    @property
    def _source(self) -> Model:
        return self.predictor or self.anchor

    @property
    def _plant(self) -> Model:
        return self.anchor if self.is_anchor_alone else self._series

    @cached_property
    def _series(self) -> SeriesModel:
        own, is_fed_back = self.correction, self.predictor is not None or self.is_anchor_alone
        return SeriesModel(
            self.channels, self._source, own.lags, own.predictor, self.mixing, is_fed_back
        )

    @cached_property
    def _form(self) -> SeriesModel:
        """Regressors must stay those of a free run, so measurements correct a second anchor."""
        if self.is_anchor_alone:
            form = self.anchor.innovation_form()
            mixing = np.eye(len(self.mixing), hidden_states(form).size)
            return replace(self._series, anchor=form, mixing=mixing)
        if self.predictor is None:
            return replace(self._series, observer=self.anchor.innovation_form())
        return self._series

    def _on(
        self,
        data: Data,
        tables: list[Matrix],
        anchor: Model,
        predictor: Model | None,
        mixing: Matrix,
    ) -> Self:
        own, first = self.correction, len(self.inputs) + len(self.outputs)
        tables = [np.hstack([table[:, :first], table[:, first:] @ mixing.T]) for table in tables]
        plain = _passing_on(tables, own.inputs, data)
        correction = own.about(plain.anchor, plain.training_data)
        channels = Channels.of(data)
        return type(self)(channels, anchor, predictor, mixing, correction, findings=self.findings)


def _passing_on(tables: list[Matrix], names: Sequence[str], data: Data) -> DwoModel:
    """The model of these signals whose outputs are the first of them, which are the anchor's."""
    y, outputs = [part.y for part in data.experiments], len(data.outputs)
    signals = Data(tables, y, data.dt, inputs=names, outputs=data.outputs)
    channels = Channels.of(signals)
    lags = Lags.of(signals, 0, [int(k < outputs) for k in range(len(names))], 0)
    selected = np.eye(outputs, 1 + outputs, 1, dtype=bool)
    identity = ArxModel(
        channels, lags, selected, False, theta=channels.u.std[:outputs] / channels.y.std
    )
    return DwoModel.alone(signals, lags, identity)


def _regression(x: Matrix, y: Matrix) -> Matrix:
    """M in y = M x + constant, by least squares on the rows without a NaN."""
    known = ~(np.isnan(x).any(axis=1) | np.isnan(y).any(axis=1))
    x = x[known] - x[known].mean(axis=0)
    scale = np.linalg.norm(x, axis=0) + 1e-300
    return np.linalg.lstsq(x / scale, y[known], rcond=1e-8)[0].T / scale


def _half(model: DwoModel, rng: np.random.Generator) -> DwoModel:
    """An estimate from half of the data is as far from the whole's as that is from the truth."""
    data = model.training_data
    y = data.stacked()[1].copy()
    blocks = np.array_split(np.flatnonzero(~np.isnan(data.stacked()[0][:, 0] + y[:, 0])), _BLOCKS)
    for first in range(0, _BLOCKS, 2):
        y[blocks[first + rng.integers(2)]] = np.nan
    return replace(model, y=tuple(part.y for part in data.with_outputs(y).experiments))


Corrected: TypeAlias = DwoModel | HybridModel
"""What ``DWO`` fits. Both have weights, ``explain``, intervals for the function and a learner."""
