"""A fitted grey box. It runs from its graphs, with neither CasADi nor the user's function."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from priorid import symbolic
from priorid.arrays import Matrix, Tensor, Vector, require_shape
from priorid.checks import at_most
from priorid.compiled import DIVERGED, OK, Frame, inlined, step_routine, unpack
from priorid.data import Data
from priorid.errors import SettingError
from priorid.families.grey.graph import Graph, Program, execute
from priorid.families.physical.base import PhysicalModel
from priorid.pem.continuation import continued_step, continued_symbolic_step
from priorid.pem.parameters import ParameterMap, Parameters
from priorid.pem.priors.base import Constraint
from priorid.summary import Summary
from priorid.symbolic import Expression, joined

Method: TypeAlias = Literal["discrete", "runge-kutta", "rosenbrock"]

MOST_SUBSTEPS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class GreyBoxModel(PhysicalModel, kind="pem.physical.grey_box"):
    """The user's equations, with the parameters ``parameter_scale * theta``.

    Both graphs take (state, u, parameters, h), where h is the sample time over ``substeps``.
    ``advance`` gives the state after h, and y before it. ``advance_with_slopes`` gives the same,
    and then the rows of their Jacobian by (state, u, parameters).
    """

    state_names: tuple[str, ...]
    parameter_names: tuple[str, ...]
    parameter_scale: Vector
    parameter_limits: Matrix
    method: Method
    substeps: int
    advance: Graph
    advance_with_slopes: Graph

    is_black_box = False

    def __post_init__(self) -> None:
        super().__post_init__()
        states, parameters = len(self.state_names), len(self.parameter_names)
        require_shape("theta", self.theta, parameters)
        require_shape("parameter_scale", self.parameter_scale, parameters)
        require_shape("parameter_limits", self.parameter_limits, parameters, 2)
        at_most("substeps", self.substeps, MOST_SUBSTEPS, 1)
        rows, columns = states + len(self.outputs), states + len(self.inputs) + parameters
        for graph, results in (
            (self.advance, rows),
            (self.advance_with_slopes, rows * (1 + columns)),
        ):
            if not isinstance(graph, Graph) or graph.arguments != columns + 1:
                raise SettingError("A graph does not suit the model's states and parameters.")
            require_shape("A graph's results", graph.results, results)

    @property
    def title(self) -> str:
        return "GreyBox"

    @property
    def hidden_size(self) -> int:
        return len(self.state_names)

    @property
    def constants(self) -> Vector:
        """The graphs' last arguments: the parameters and h."""
        return np.append(self.parameter_scale * self.theta, (self.dt or 1.0) / self.substeps)

    def estimate_state(self, history: Data) -> Parameters:
        """The states by name, as estimated for the sample that follows ``history``."""
        return Parameters(self.state_names, self.initial_state(self.channels.match(history)))

    def parameter_map(self) -> ParameterMap:
        scale = self.parameter_scale
        return ParameterMap(self.parameter_names, np.diag(scale), np.zeros(scale.size))

    def own_constraints(self) -> list[Constraint]:
        return [self.within(self.parameter_limits)]

    def free_step(self) -> Frame:
        rows, columns = self.advance.results.size, self.advance.arguments - 1
        fields = _GreyBox(
            self.advance.program(self.constants),
            self.advance_with_slopes.program(self.constants),
            self.substeps,
            self.parameter_scale,
            np.empty((2, rows, columns)),
        )
        return continued_step(_step.bind(fields), self.continuations)

    def symbolic_step(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        return continued_symbolic_step(self._symbolic_substeps, self.continuations, x, u)

    def _symbolic_substeps(self, x: Expression, u: Expression) -> tuple[Expression, Expression]:
        from priorid.families.grey.expressions import as_expression

        size = self.state_size
        symbols = [symbolic.SX.sym("x", size), symbolic.SX.sym("u", u.numel())]
        results = as_expression(self.advance, joined(*symbols, self.constants))
        substep = symbolic.Function("substep", symbols, [results[:size], results[size:]])
        x, y = substep(x, u)
        for _ in range(self.substeps - 1):
            x = substep(x, u)[0]
        return x, y

    def summary(self) -> Summary:
        facts = {"states": ", ".join(self.state_names)}
        if self.method != "discrete":
            facts["integrator"] = f"{self.method.title()}, steps a sample: {self.substeps}"
        return super().summary().extended(facts=facts)


class _GreyBox(NamedTuple):
    advance: Program
    advance_with_slopes: Program
    substeps: int
    parameter_scale: Vector
    slopes: Tensor  # (2, state + outputs, state + inputs + parameters): before and after a substep


@step_routine
def _step(frame: int, state: Vector, u: Vector, y: Vector, jacobian: Matrix) -> int:
    box = unpack(frame, _GreyBox)
    program = box.advance_with_slopes if jacobian.size else box.advance
    registers, results, size = program.registers, program.results, state.size
    for i in range(u.size):
        registers[size + i] = u[i]
    for substep in range(box.substeps):
        for i in range(size):
            registers[i] = state[i]
        execute(program)
        for i in range(size):
            state[i] = registers[results[i]]
            if not np.isfinite(state[i]):
                return DIVERGED
        if substep == 0:
            for j in range(y.size):
                y[j] = registers[results[size + j]]
        if jacobian.size:
            _chain(program, size, substep, box.slopes[substep % 2], box.slopes[1 - substep % 2])

    known = size + u.size
    for row in range(jacobian.shape[0]):
        slopes = box.slopes[box.substeps % 2 if row < size else 1, row]
        for column in range(jacobian.shape[1]):
            scale = 1.0 if column < known else box.parameter_scale[column - known]
            jacobian[row, column] = scale * slopes[column]
    return OK


@inlined
def _chain(program: Program, size: int, substep: int, before: Matrix, after: Matrix) -> None:
    """The Jacobian after one more substep. The rows of y are those of the first."""
    rows, columns = after.shape
    for row in range(size if substep else rows):
        own = program.results[rows + row * columns :]
        for column in range(columns):
            after[row, column] = (
                0.0 if substep and column < size else program.registers[own[column]]
            )
        for i in range(size if substep else 0):
            slope = program.registers[own[i]]
            for column in range(columns):
                after[row, column] += slope * before[i, column]
