"""From the user's Python function to a graph that is known to give the same numbers."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from priorid import symbolic
from priorid.arrays import Matrix, Vector
from priorid.errors import SettingError
from priorid.families.grey.expressions import as_expression, as_graph
from priorid.families.grey.graph import Graph
from priorid.pem.parameters import UnknownName, listing, position

_REMEDY = (
    "The equations are called with symbols, so use NumPy's functions in place of the math "
    "module's and of float(), np.fmax and np.fmin in place of max and min, and "
    "casadi.if_else(condition, a, b) in place of if. To compute with all of x, take np.array(x)."
)
_AGREEMENT = 1e-7


class _UnknownAttribute(UnknownName, AttributeError):
    """np.sum(x) and its like first look for a method of that name."""


class Named:
    """States, inputs or parameters: ``x.level``, ``x["level"]``, ``x[0]`` or ``a, b = x``."""

    def __init__(self, noun: str, names: Sequence[str], values: Sequence[Any]) -> None:
        self.__noun, self.__names, self.__values = noun, names, values

    def __getitem__(self, key: str | int | slice) -> Any:
        if isinstance(key, str):
            key = position(key, self.__names, self.__noun)
        return self.__values[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # NumPy asks which of its protocols we have.
            raise AttributeError(name)
        try:
            return self[name]
        except UnknownName as error:
            raise _UnknownAttribute(*error.args) from None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__values)

    def __len__(self) -> int:
        return len(self.__values)


class Equations(NamedTuple):
    """The user's function, and the names of what it takes and gives."""

    function: Callable[[Any, Any, Any], Any]
    states: Sequence[str]
    inputs: Sequence[str]
    parameters: Sequence[str]
    outputs: Sequence[str]

    def traced(self, points: Matrix) -> Graph:
        """The graph from (states, inputs, parameters) to (rates or next states, outputs).

        It is checked against the function at each row of ``points``. The first is the user's guess.
        """
        at_guess = self._numbers(points[0])  # A plain mistake shows here, as its own exception.
        if not np.isfinite(at_guess).all():
            names = np.array([*self.states, *self.outputs])[~np.isfinite(at_guess)].tolist()
            raise SettingError(
                f"The equations give no finite value for {listing(names)} at the guessed states "
                "and parameters, under the first input. Guess values at which they are defined."
            )
        symbols = symbolic.SX.sym("argument", points.shape[1])
        try:
            results = symbolic.vertcat(*map(symbolic.SX, self._call(symbols.elements())))
        except Exception as error:
            cause = str(error).strip().splitlines() or [type(error).__name__]
            raise SettingError(f"The equations cannot be traced ({cause[0]}). {_REMEDY}") from error
        if symbolic.Function("traced", [symbols], [results], {"allow_free": True}).has_free():
            raise SettingError(
                "The equations use CasADi symbols of their own. Make them parameters."
            )

        graph = as_graph(symbols, results)
        if np.isnan(graph.constants).any():
            raise SettingError(f"The equations turn a symbol into a plain number. {_REMEDY}")
        self._compare(
            symbolic.Function("traced", [symbols], [as_expression(graph, symbols)]), points
        )
        return graph

    def _compare(self, traced: Any, points: Matrix) -> None:
        expected = np.array([self._numbers(point) for point in points])
        found = np.array([traced(point).full()[:, 0] for point in points])
        defined = np.isfinite(expected)
        expected[~defined] = found[~defined] = 0.0
        slack = _AGREEMENT * (np.abs(expected) + np.median(np.abs(expected), axis=0))
        for point, result in np.argwhere(~(np.abs(found - expected) <= slack))[:1]:
            raise SettingError(
                f"Traced, the equations give {found[point, result]:.9g} for "
                f"{[*self.states, *self.outputs][result]!r} where a call with numbers gives "
                f"{expected[point, result]:.9g}. They must depend on their arguments alone: no "
                f"random numbers, counters or tests of type. {_REMEDY}"
            )

    def _numbers(self, point: Vector) -> Vector:
        results = self._call(list(point))
        try:
            return np.array([np.asarray(value, dtype=float).item() for value in results])
        except (TypeError, ValueError) as error:
            raise SettingError(
                f"The equations return {results!r}; expected one number for each of "
                f"{listing([*self.states, *self.outputs])}."
            ) from error

    def _call(self, arguments: Sequence[Any]) -> list[Any]:
        inputs, parameters = len(self.states), len(self.states) + len(self.inputs)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", category=FutureWarning, module="casadi")
            returned = self.function(
                Named("state", self.states, arguments[:inputs]),
                Named("input", self.inputs, arguments[inputs:parameters]),
                Named("parameter", self.parameters, arguments[parameters:]),
            )
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise SettingError(
                f"The equations return {returned!r}; expected a pair: the states' rates (or "
                "their next values), and the outputs."
            )
        changes, outputs = returned
        return _ordered(changes, self.states, "state") + _ordered(outputs, self.outputs, "output")


def _ordered(values: Any, names: Sequence[str], noun: str) -> list[Any]:
    """One value for each name, from a dict, a sequence, a CasADi vector or a lone value."""
    if isinstance(values, Mapping):
        for name in values:
            position(name, names, noun)
        if missing := [name for name in names if name not in values]:
            raise UnknownName(f"The equations return nothing for the {noun} {listing(missing)}.")
        return [values[name] for name in names]
    if isinstance(values, symbolic.SX | symbolic.DM):
        values = values.elements()
    elif isinstance(values, np.ndarray):
        values = values.ravel()
    elif not isinstance(values, Sequence | Named):
        values = [values]
    if len(values) != len(names):
        raise SettingError(
            f"The equations return {len(values)} values for the {len(names)} {noun}s "
            f"{listing(names)}. Return a pair: ([one for each state], [one for each output])."
        )
    return list(values)
