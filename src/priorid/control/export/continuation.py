"""A model's straight lines beyond the levels of a shape prior, in CasADi's symbols."""

from collections.abc import Callable, Sequence

import numpy as np

from priorid.control.export.vectors import Expression, casadi, joined, picked, times
from priorid.pem.continuation import Continuation

Step = Callable[[Expression, Expression], tuple[Expression, Expression]]


def continued_map(
    function: Callable[[Expression], Expression], lines: Sequence[Continuation], z: Expression
) -> Expression:
    """``function`` at ``z``, going on along each of ``lines``."""
    if not lines:
        return function(z)
    line, distance = lines[-1], z - lines[-1].point
    excess = casadi.fmax(casadi.mmax(picked(distance * line.direction, line.drivers)), 0)
    low, high = (excess * limit(line.direction, 0.0) for limit in (np.minimum, np.maximum))
    d = casadi.fmin(casadi.fmax(distance, low), high)
    return continued_map(function, lines[:-1], z - d) + times(line.jacobian, d)


def continued_step(
    step: Step, lines: Sequence[Continuation], x: Expression, u: Expression
) -> tuple[Expression, Expression]:
    """The next state and the outputs of ``step``, going on along each of ``lines``."""

    def parted(column: Expression) -> tuple[Expression, Expression]:
        entries = column.elements()
        return joined(*entries[: x.numel()]), joined(*entries[x.numel() :])

    return parted(continued_map(lambda z: joined(*step(*parted(z))), lines, joined(x, u)))
