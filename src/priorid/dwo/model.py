"""A fitted DWO model: the training data, a function class for each output, and an anchor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from priorid.checks import probability
from priorid.data import Channels, Data, Lags
from priorid.dwo.choices import Choices
from priorid.dwo.function_class import LEAST_SIGMA, FunctionClass
from priorid.dwo.intervals import LeftOutAnswers, calibrated_interval, worst_case_interval
from priorid.dwo.online import Learner
from priorid.dwo.query import Query
from priorid.dwo.weighted import WeightedSum, joint_lags, residual_rows
from priorid.errors import SettingError
from priorid.model import Interval, LaggedModel, Model, Run
from priorid.storage import UserFunction
from priorid.summary import Summary
from priorid.validation import calibrated


@dataclass(frozen=True, eq=False, repr=False)
class DwoModel(WeightedSum, kind="dwo.model"):
    """A weighted sum of logged outputs, on measured regressors. :class:`DWO` fits one.

    ``choices`` tells what came from the data.
    """

    choices: Choices

    @classmethod
    def of(
        cls,
        data: Data,
        lags: Lags,
        classes: Sequence[FunctionClass],
        anchor: LaggedModel | None,
        basis: UserFunction | None = None,
        has_local_Q: bool = False,
    ) -> Self:
        """The model of these settings on ``data``."""
        u, y = (tuple(part.u for part in data.experiments), tuple(p.y for p in data.experiments))
        anchor = anchor and replace(anchor, calibration=None)
        settings = tuple(classes), anchor, basis, has_local_Q, Choices()
        return cls(Channels.of(data), joint_lags(lags, anchor), lags, u, y, *settings)

    @classmethod
    def alone(cls, data: Data, lags: Lags, anchor: LaggedModel | None, min_rows: int = 1) -> Self:
        """The model in which no sample has a weight, and sigma is the size of the errors."""
        errors = np.sqrt(np.mean(residual_rows(data, lags, anchor, min_rows).y ** 2, axis=0))
        sigmas = np.maximum(errors, LEAST_SIGMA * Channels.of(data).y.std).tolist()
        return cls.of(data, lags, [FunctionClass.of_zero(lags.size, s) for s in sigmas], anchor)

    def about(self, anchor: LaggedModel | None, data: Data) -> Self:
        """A model with the same classes and regressors, about another anchor and on other data."""
        model = self.of(data, self.weight_lags, self.classes, anchor, self.basis, self.has_local_Q)
        return replace(model, choices=self.choices, has_local_sigma=self.has_local_sigma)

    def with_classes(self, classes: Sequence[FunctionClass], choices: Choices) -> Self:
        """This model with other function classes, and the record of how they were chosen."""
        return replace(self, classes=tuple(classes), choices=choices)

    def explain(self, run: Run, row: int, output: str | None = None) -> Query:
        """The query behind one row of a simulation or prediction that this model made."""
        run.require_made_by(self)
        return self.query(self.regressors_at(run, row), output)

    def predict_interval(self, phi: ArrayLike, level: float = 0.95) -> Interval:
        """Lower and upper bounds, each (targets, outputs), for f itself at the rows of ``phi``."""
        phi, level = self.checked(phi), probability("level", level)
        if self.choices.class_is_stated:
            return worst_case_interval(self, phi, level)
        return calibrated_interval(self, self.left_out, phi, level)

    def learner(self, window: int | None = None, *, continues: bool = False) -> Learner[Self]:
        """A stateful copy that takes new samples, and keeps the last ``window`` rows if given.

        Its first sample starts a new experiment, unless it ``continues`` the training data.
        """
        return Learner(self, window, continues)

    def refitted(self, data: Data) -> Self:
        """A model with the same classes on other data, to which a parametric anchor is refitted."""
        data = self.channels.match(data)
        model = self.about(self.anchor and self.anchor.refitted(data), data)
        return calibrated(model, model.refitted, data).prepared()

    def draws(self, n: int = 200, seed: int = 0) -> list[Model]:
        if self.anchor is None or not self.is_anchor_alone:
            raise SettingError(
                "A DWO model has no parameters to draw. Its runs and predict_interval have bounds."
            )
        return self.anchor.draws(n, seed)

    def compact(self) -> Model:
        """The anchor's own, without the correction."""
        if self.anchor is None:
            raise SettingError(
                "This DWO model has no anchor, so no parametric model stands in for it. Fit one, "
                "such as with identify."
            )
        return self.anchor.compact()

    def bare(self) -> Self:
        return replace(self, calibration=None, anchor=self.anchor and self.anchor.bare())

    def prepared(self) -> Self:
        """This model with its trees built, so that bad data fails now and no prediction waits."""
        self.smoothers  # noqa: B018
        return self

    @property
    def title(self) -> str:
        return "DWO"

    def summary(self) -> Summary:
        return self.choices.describe(self, super().summary())

    @cached_property
    def left_out(self) -> LeftOutAnswers:
        """Answers at left-out training rows, which calibrate :meth:`predict_interval`."""
        return LeftOutAnswers(self, self.choices.reach)
