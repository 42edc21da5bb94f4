"""Between graphs and CasADi's scalar expressions. Importing this module imports CasADi."""

from typing import Any, TypeAlias

import numpy as np

from priorid.errors import SettingError
from priorid.families.grey.graph import Graph, Op

try:
    import casadi as casadi
except ModuleNotFoundError as error:
    raise SettingError(
        "Fitting a grey box and exporting a model need CasADi, which is not installed. Install "
        'it with: pip install "priorid[export]"'
    ) from error

Expression: TypeAlias = Any
"""A ``casadi.SX``."""

_CODES = {op: getattr(casadi, f"OP_{op.name}") for op in Op}
_OPS = {code: op for op, code in _CODES.items()} | {casadi.OP_CONSTPOW: Op.POW}


def as_graph(arguments: Expression, results: Expression) -> Graph:
    """The operations that lead from a column of symbols to a column of expressions."""
    function = casadi.Function("graph", [arguments], [casadi.densify(results)], {"cse": True})
    codes = [function.instruction_id(k) for k in range(function.n_instructions())]
    first_constant = arguments.numel()
    first_operation = first_constant + codes.count(casadi.OP_CONST)
    constants, operations = list[float](), list[tuple[int, int, int]]()
    outputs = np.empty(results.numel(), dtype=np.int64)
    register: dict[int, int] = {}  # CasADi reuses its slots. This is what each holds just now.
    for k, code in enumerate(codes):
        reads, writes = function.instruction_input(k), function.instruction_output(k)
        if code == casadi.OP_INPUT:
            register[writes[0]] = reads[1]
        elif code == casadi.OP_OUTPUT:
            outputs[writes[1]] = register[reads[0]]
        elif code == casadi.OP_CONST:
            register[writes[0]] = first_constant + len(constants)
            constants.append(function.instruction_constant(k))
        elif code in _OPS:
            operations.append((_OPS[code], register[reads[0]], register[reads[-1]]))
            register[writes[0]] = first_operation + len(operations) - 1
        else:
            name = next(n for n, c in vars(casadi).items() if n.startswith("OP_") and c == code)
            raise SettingError(
                f"The equations use CasADi's {name[3:].lower()}, which a model file cannot hold. "
                "Write them with arithmetic, comparisons and elementary functions."
            )
    table = np.array(operations, dtype=np.int64).reshape(-1, 3)
    return Graph(first_constant, np.array(constants, dtype=float), table, outputs)


def as_expression(
    graph: Graph, arguments: Expression, *, finite_slopes: bool = False
) -> Expression:
    """The column of results that ``graph`` gives for a column of arguments.

    With ``finite_slopes`` a root or power of zero, such as the outflow of an empty tank, has the
    same value, but slope zero in place of an infinite or undefined one.
    """
    registers = [*arguments.elements(), *map(casadi.SX, graph.constants.tolist())]
    for op, first, second in graph.operations.tolist():
        a, b = registers[first], registers[second]
        value = (
            casadi.SX.binary(_CODES[op], a, b) if op < Op.NEG else casadi.SX.unary(_CODES[op], a)
        )
        if finite_slopes and op in (Op.SQRT, Op.POW, Op.HYPOT):
            value = casadi.if_else(value != 0, value, 0)
        registers.append(value)
    return casadi.vertcat(*(registers[result] for result in graph.results))
