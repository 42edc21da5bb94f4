"""A linear model with dead times, behind curves on its inputs or before curves on its outputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from priorid.arrays import IndexMatrix, Indices, Mask, Matrix, Vector, require_shape
from priorid.checks import at_most
from priorid.data import Scaling
from priorid.errors import SettingError
from priorid.families.physical.delayed import DelayedModel
from priorid.families.physical.stages import Hinges, Sizes, Stage
from priorid.pem.estimable import Transition
from priorid.pem.parameters import ParameterMap
from priorid.pem.priors.base import Constraint
from priorid.pem.qp import Rows
from priorid.summary import Summary

_MOST_KNOTS = 20


@dataclass(frozen=True, eq=False, repr=False)
class CurvedModel(DelayedModel, kind="pem.physical.curved"):
    """y = g(linear(f(u))). Make one with :meth:`about`.

    With v in standard deviations from its mean, a curve is v + sum_k w_k (h_k(v) - h_k(0)). The
    h_k(v) = sqrt((v - b_k)^2 + s^2) have knots b_k evenly over the training range, and s is their
    spacing. So one knot gives about a parabola, which goes on straight far outside the data.
    theta holds the w of each input, the theta of ``linear``, and then the w of each output.
    """

    linear: DelayedModel
    input_knots: int
    output_knots: int

    def __post_init__(self) -> None:
        super().__post_init__()
        at_most("input_knots", self.input_knots, _MOST_KNOTS)
        at_most("output_knots", self.output_knots, _MOST_KNOTS)
        if (self.inputs, self.outputs) != (self.linear.inputs, self.linear.outputs):
            raise SettingError("The linear model must have the model's channels.")
        require_shape("theta", self.theta, self._own.stop + self.output_knots * len(self.outputs))

    @classmethod
    def about(cls, linear: DelayedModel, input_knots: int, output_knots: int) -> Self:
        """The same function as ``linear``, with curves that are still straight."""
        added = input_knots * len(linear.inputs), output_knots * len(linear.outputs)
        return cls(
            linear.channels,
            replace(linear.bare(), report=None, disturbance=None, findings=()),
            input_knots,
            output_knots,
            theta=np.pad(linear.theta, added),
            state_guess=linear.state_guess,
            state_spread=linear.state_spread,
            observer_gain=linear.observer_gain,
        )

    @property
    def title(self) -> str:
        sides = ["input"] * bool(self.input_knots) + ["output"] * bool(self.output_knots)
        return f"{self.linear.title} with {' and '.join(sides)} curves"

    @cached_property
    def dynamic_part(self) -> DelayedModel:
        """``linear`` with this model's parameters."""
        return self.linear.with_theta(self.theta[self._own])

    @property
    def has_linear_dynamics(self) -> bool:
        return True

    @property
    def hidden_size(self) -> int:
        return self.linear.hidden_size

    @property
    def penalised(self) -> Mask:
        return ~np.isin(np.arange(self.theta.size), np.arange(self.theta.size)[self._own])

    @property
    def dead_times(self) -> Matrix | None:
        return self.dynamic_part.dead_times

    def taps(self) -> IndexMatrix:
        return self.dynamic_part.taps()

    @cached_property
    def stages(self) -> list[Stage]:
        first, _, last = np.split(self.theta, [self._own.start, self._own.stop])
        before = [_curves(self.channels.u, self.taps()[:, 0], first)] if first.size else []
        after = [_curves(self.channels.y, np.arange(len(self.outputs)), last)] if last.size else []
        return self.continued([*before, *self.dynamic_part.stages, *after])

    def linear_part(self) -> Transition | None:
        """A curve has bounded slopes, so the linear model decides stability."""
        if (part := self.dynamic_part.linear_part()) is None:
            return None
        added = self._own.start, self.theta.size - self._own.stop
        return Transition(part.matrix, lambda *vectors: np.pad(part.gradient(*vectors), added))

    def parameter_map(self) -> ParameterMap:
        names, matrix, offset = self.linear.parameter_map()
        bends = [f"{name}: bend {k + 1}" for name in self.inputs for k in range(self.input_knots)]
        bends += [
            f"{name}: bend {k + 1}" for name in self.outputs for k in range(self.output_knots)
        ]
        select = np.eye(self.theta.size)
        matrix = np.vstack([matrix @ select[self._own], select[self.penalised]])
        return ParameterMap((*names, *bends), matrix, np.pad(offset, (0, len(bends))))

    def own_constraints(self) -> list[Constraint]:
        select = np.eye(self.theta.size)[self._own]

        def lifted(term: Constraint) -> Constraint:
            def rows(model: CurvedModel) -> Rows:
                own = term.rows(model.dynamic_part)
                return own._replace(jacobian=own.jacobian @ select)

            return replace(term, rows=rows)

        return list(map(lifted, self.dynamic_part.own_constraints()))

    def summary(self) -> Summary:
        facts = {k: v for k, v in self.dynamic_part.summary().facts.items() if "equation" in k}
        note = "The equation is that of the linear part. static_curve() shows the curves' effect."
        return super().summary().extended(facts=facts, notes=(note,))

    @property
    def _own(self) -> slice:
        """Where theta has that of ``linear``."""
        first = self.input_knots * len(self.inputs)
        return slice(first, first + self.linear.theta.size)


def _curves(scaling: Scaling, channels: Indices, theta: Vector) -> Hinges:
    """The curve of each of these channels, in the user's units. A channel may come twice."""
    weights = theta.reshape(len(scaling.mean), -1)
    knots, values, at_means = weights.shape[1], [], []
    for i in channels:
        spacing = max(scaling.high[i] - scaling.low[i], scaling.std[i]) / knots
        places = scaling.low[i] + spacing * (np.arange(knots) + 0.5)
        at_means.append(np.hypot(scaling.mean[i] - places, spacing))
        bends = np.column_stack([weights[i], places, np.full(knots, spacing)])
        values += [-weights[i] @ at_means[-1], 1.0, *bends.ravel()]
    sizes = Sizes(0, channels.size, channels.size, theta.size)
    columns = (channels[:, None] * knots + np.arange(knots)).ravel()
    return Hinges(
        sizes, np.full(channels.size, knots), np.array(values), columns, np.ravel(at_means)
    )
