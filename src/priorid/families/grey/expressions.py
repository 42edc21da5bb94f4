"""Between graphs and CasADi's scalar expressions. Importing this module imports CasADi."""

import numpy as np

from priorid import symbolic
from priorid.errors import SettingError
from priorid.families.grey.graph import Graph, Op
from priorid.symbolic import Expression

_CODES = {op: getattr(symbolic, f"OP_{op.name}") for op in Op}
_OPS = {code: op for op, code in _CODES.items()} | {symbolic.OP_CONSTPOW: Op.POW}


def as_graph(arguments: Expression, results: Expression) -> Graph:
    """The operations that lead from a column of symbols to a column of expressions."""
    function = symbolic.Function("graph", [arguments], [symbolic.densify(results)], {"cse": True})
    codes = [function.instruction_id(k) for k in range(function.n_instructions())]
    first_constant = arguments.numel()
    first_operation = first_constant + codes.count(symbolic.OP_CONST)
    constants, operations = list[float](), list[tuple[int, int, int]]()
    outputs = np.empty(results.numel(), dtype=np.int64)
    register: dict[int, int] = {}  # CasADi reuses its slots. This is what each holds just now.
    for k, code in enumerate(codes):
        reads, writes = function.instruction_input(k), function.instruction_output(k)
        if code == symbolic.OP_INPUT:
            register[writes[0]] = reads[1]
        elif code == symbolic.OP_OUTPUT:
            outputs[writes[1]] = register[reads[0]]
        elif code == symbolic.OP_CONST:
            register[writes[0]] = first_constant + len(constants)
            constants.append(function.instruction_constant(k))
        elif code in _OPS:
            operations.append((_OPS[code], register[reads[0]], register[reads[-1]]))
            register[writes[0]] = first_operation + len(operations) - 1
        else:
            name = next(n for n, c in symbolic.operation_codes().items() if c == code)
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
    registers = [*arguments.elements(), *map(symbolic.SX, graph.constants.tolist())]
    for op, first, second in graph.operations.tolist():
        a, b = registers[first], registers[second]
        value = (
            symbolic.SX.binary(_CODES[op], a, b)
            if op < Op.NEG
            else symbolic.SX.unary(_CODES[op], a)
        )
        if finite_slopes and op in (Op.SQRT, Op.POW, Op.HYPOT):
            value = symbolic.if_else(value != 0, value, 0)
        registers.append(value)
    return symbolic.vertcat(*(registers[result] for result in graph.results))
