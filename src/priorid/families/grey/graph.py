"""A function as a list of arithmetic operations: data that a file can hold and a kernel can run."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from priorid.arrays import IndexMatrix, Indices, Vector, require_shape
from priorid.checks import whole_number
from priorid.compiled import inner
from priorid.errors import SettingError
from priorid.storage import Storable


class Op(IntEnum):
    """All that a graph can do. The names are CasADi's, and the numbers are in model files."""

    # On two operands.
    ADD, SUB, MUL, DIV, POW, FMOD, FMIN, FMAX, HYPOT, ATAN2, COPYSIGN = range(11)
    LT, LE, EQ, NE, AND, OR, IF_ELSE_ZERO = range(11, 18)
    # On one.
    NEG, TWICE, SQ, SQRT, INV, FABS, SIGN, FLOOR, CEIL, NOT = range(100, 110)
    EXP, EXPM1, LOG, LOG1P, ERF = range(110, 115)
    SIN, COS, TAN, ASIN, ACOS, ATAN, SINH, COSH, TANH, ASINH, ACOSH, ATANH = range(115, 127)


class Program(NamedTuple):
    """A graph with the registers for one thread. The caller writes the arguments to the first."""

    operations: IndexMatrix
    results: Indices
    registers: Vector


@dataclass(frozen=True, eq=False)
class Graph(Storable, kind="pem.physical.graph"):
    """Registers hold the arguments, then the ``constants``, then the value of each operation.

    A row of ``operations`` is an :class:`Op` and two earlier registers; an operation on one
    operand ignores the second. ``results`` are registers too.
    """

    arguments: int
    constants: Vector
    operations: IndexMatrix
    results: Indices

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape("constants", self.constants, np.size(self.constants))
        require_shape("operations", self.operations, len(self.operations), 3)
        require_shape("results", self.results, np.size(self.results))
        if not self.operations.dtype.kind == self.results.dtype.kind == "i":
            raise SettingError("A graph's operations and results must be whole numbers.")
        if not np.isin(self.operations[:, 0], list(Op)).all():
            raise SettingError("A graph holds an operation that is not on the list.")
        given = whole_number("The number of arguments", self.arguments) + self.constants.size
        operands, own = self.operations[:, 1:], given + np.arange(len(self.operations))
        if ((operands < 0) | (operands >= own[:, None])).any():
            raise SettingError("An operation of a graph reads a register that is not yet written.")
        if ((self.results < 0) | (self.results >= given + own.size)).any():
            raise SettingError("A result of a graph is not among its registers.")

    def program(self, last_arguments: Vector) -> Program:
        """Fresh registers, with the arguments that stay the same from run to run in place."""
        registers = np.zeros(self.arguments + self.constants.size + len(self.operations))
        known = np.concatenate([last_arguments, self.constants])
        registers[self.arguments - last_arguments.size :][: known.size] = known
        return Program(self.operations, self.results, registers)


@inner
def execute(program: Program) -> None:
    """Fill the registers of the operations."""
    operations, registers = program.operations, program.registers
    first = registers.size - operations.shape[0]
    for i in range(operations.shape[0]):
        # Unsigned indices spare the test for a negative one, which is a third of the work.
        op = operations[i, 0]
        a, b = registers[np.uint64(operations[i, 1])], registers[np.uint64(operations[i, 2])]
        if op == Op.MUL.value:
            value = a * b
        elif op == Op.ADD.value:
            value = a + b
        elif op == Op.SUB.value:
            value = a - b
        else:
            value = _of_two(op, a, b) if op < Op.NEG.value else _of_one(op, a)
        registers[np.uint64(first + i)] = value


@inner
def _of_two(op: int, a: float, b: float) -> float:
    if op == Op.DIV.value:
        return a / b
    if op == Op.IF_ELSE_ZERO.value:
        return b if a != 0 else 0.0
    if op == Op.POW.value:
        return math.pow(a, b)
    if op == Op.FMOD.value:
        return np.fmod(a, b)
    if op == Op.FMIN.value:
        return np.fmin(a, b)
    if op == Op.FMAX.value:
        return np.fmax(a, b)
    if op == Op.HYPOT.value:
        return math.hypot(a, b)
    if op == Op.ATAN2.value:
        return math.atan2(a, b)
    if op == Op.COPYSIGN.value:
        return math.copysign(a, b)
    if op == Op.LT.value:
        return 1.0 if a < b else 0.0
    if op == Op.LE.value:
        return 1.0 if a <= b else 0.0
    if op == Op.EQ.value:
        return 1.0 if a == b else 0.0
    if op == Op.NE.value:
        return 1.0 if a != b else 0.0
    if op == Op.AND.value:
        return 1.0 if (a != 0) & (b != 0) else 0.0
    return 1.0 if (a != 0) | (b != 0) else 0.0


@inner
def _of_one(op: int, a: float) -> float:
    if op == Op.NEG.value:
        return -a
    if op == Op.TWICE.value:
        return 2 * a
    if op == Op.SQ.value:
        return a * a
    if op == Op.SQRT.value:
        return math.sqrt(a)
    if op == Op.INV.value:
        return 1 / a
    if op == Op.FABS.value:
        return abs(a)
    if op == Op.SIGN.value:
        return np.sign(a)
    if op == Op.FLOOR.value:
        return np.floor(a)
    if op == Op.CEIL.value:
        return np.ceil(a)
    if op == Op.NOT.value:
        return 1.0 if a == 0 else 0.0
    if op == Op.EXP.value:
        return math.exp(a)
    if op == Op.EXPM1.value:
        return math.expm1(a)
    if op == Op.LOG.value:
        return math.log(a)
    if op == Op.LOG1P.value:
        return math.log1p(a)
    if op == Op.ERF.value:
        return math.erf(a)
    if op == Op.SIN.value:
        return math.sin(a)
    if op == Op.COS.value:
        return math.cos(a)
    if op == Op.TAN.value:
        return math.tan(a)
    if op == Op.ASIN.value:
        return math.asin(a)
    if op == Op.ACOS.value:
        return math.acos(a)
    if op == Op.ATAN.value:
        return math.atan(a)
    if op == Op.SINH.value:
        return math.sinh(a)
    if op == Op.COSH.value:
        return math.cosh(a)
    if op == Op.TANH.value:
        return math.tanh(a)
    if op == Op.ASINH.value:
        return math.asinh(a)
    if op == Op.ACOSH.value:
        return math.acosh(a)
    return math.atanh(a)
