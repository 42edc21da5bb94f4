"""Intervals for the function itself, from the worst-case bias and the variance."""

import numpy as np

from priorid.arrays import Matrix, Vector
from priorid.data import Envelope
from priorid.dwo.blend import Blend
from priorid.dwo.left_out import left_out_answers, spread_rows
from priorid.dwo.query import half_width
from priorid.dwo.solver.certificate import Answer
from priorid.dwo.weighted import WeightedSum
from priorid.model import Interval, LaggedModel
from priorid.model.calibration import widened

_HELD_OUT_ROWS = 2_000
# Cross-validation finds a typical curvature. The largest is 2^0.5 times that even for a sinusoid.
_BIAS_FACTORS = 2 ** np.arange(0.5, 7, 0.25)


def worst_case_interval(model: WeightedSum, phi: Matrix, level: float) -> Interval:
    """value +- the ``level`` quantile of |N(bias, variance)|, for each row of ``phi``."""
    value, bias, variance, _, _ = model.estimates(phi)
    half = half_width(bias, np.sqrt(variance), level)
    return Interval(value - half, value + half, "worst-case")


def calibrated_interval(
    model: WeightedSum, held_out: "LeftOutAnswers", phi: Matrix, level: float
) -> Interval:
    """The same for an estimated class, which may be wrong.

    The bias is scaled up until held-out outputs are covered, the anchor's own variance is added,
    and the interval widens outside the data, where an estimated delta says nothing.
    """
    value, bias, variance, _, _ = model.estimates(phi)
    bias = bias * [held_out.bias_factor(j, level) for j in range(len(model.outputs))]
    half = half_width(bias, np.sqrt(variance + held_out.anchor_variance), level)
    half = widened(half, held_out.envelope.distance(phi), model.channels.y.std)
    return Interval(value - half, value + half, "calibrated")


class LeftOutAnswers:
    """A model's answers at training rows that were each left out, with the rows near them."""

    def __init__(self, model: WeightedSum, reach: int) -> None:
        phi, values = model.rows.phi, model.rows.y
        rows = spread_rows(len(phi), _HELD_OUT_ROWS)
        self.envelope = Envelope.of(model.lags.build(model.training_data).phi)
        self._sigma = np.array([prior.sigma for prior in model.classes])
        parameters = _parameter_count(model.anchor) / len(model.outputs)
        self.anchor_variance: Vector = self._sigma**2 * parameters / len(phi)
        self._values = values[rows]
        self._answers: list[Answer] = [
            left_out_answers(each, phi, rows, reach) for each in model.smoothers
        ]

    def bias_factor(self, output: int, level: float) -> float:
        """The least factor on the bias at which the intervals, with the noise, cover enough."""
        answers = self._answers[output]
        known = ~np.isnan(answers.value)
        errors = np.abs(self._values[:, output] - answers.value)[known]
        se = self._sigma[output] * np.sqrt(1 + answers.squared_weights[known])
        # Falling short by one binomial standard error is no evidence against the class.
        needed = level * len(errors) - np.sqrt(level * (1 - level) * len(errors))
        for factor in _BIAS_FACTORS:
            if np.sum(errors <= half_width(factor * answers.bias[known], se, level)) >= needed:
                break
        return float(factor)


def _parameter_count(anchor: LaggedModel | None) -> int:
    if isinstance(anchor, Blend):
        return max(map(_parameter_count, anchor.members))
    return np.size(getattr(anchor, "theta", ()))
