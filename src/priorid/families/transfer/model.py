"""A fitted sum of transfer functions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import IndexMatrix, Indices, Mask, Matrix, require_shape
from priorid.checks import whole_number
from priorid.errors import SettingError
from priorid.families.physical.delayed import DelayedModel
from priorid.families.physical.stages import Affine, Part, Sizes, Stage
from priorid.families.transfer.paths import Continuous, Path, Roots
from priorid.pem.estimable import Transition
from priorid.pem.parameters import ParameterMap, prefixes
from priorid.pem.priors.base import Constraint
from priorid.pem.priors.stable import pole_rows
from priorid.pem.qp import Rows
from priorid.summary import Summary

_NO_GROWTH = "no pole that grows"


@dataclass(frozen=True, eq=False, repr=False)
class FittedTransfer(DelayedModel, kind="pem.physical.transfer"):
    """Each output is the sum of its ``paths``, between deviations from the signals' means.

    theta holds the values of each path, and then an offset for each output. That is added to B u
    in the output's entry of ``offset_paths``. So it gives a stable path a level and an integrating
    one a drift, and a pole can pass from one to the other. A fit keeps the poles, in q, within
    ``radius``.
    """

    structure_name: str
    paths: tuple[Path, ...]
    offset_paths: tuple[int, ...]
    radius: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        inputs, outputs = len(self.inputs), len(self.outputs)
        owners = [self.paths[k].output for k in self.offset_paths if 0 <= k < len(self.paths)]
        if (
            len(self.offset_paths) != outputs
            or owners != list(range(outputs))
            or any(path.input >= inputs or path.output >= outputs for path in self.paths)
        ):
            raise SettingError("The paths do not suit the channels.")
        require_shape("theta", self.theta, sum(path.size for path in self.paths) + outputs)
        if not np.isfinite(self.theta).all():
            raise SettingError("The parameters of a transfer function must be finite.")

    @property
    def title(self) -> str:
        return self.structure_name

    @property
    def hidden_size(self) -> int:
        return sum(path.order for path in self.paths)

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def penalised(self) -> Mask:
        """The numerators. No pole is more plausible for being near an integrator's."""
        numerators = [own[path.order :][: path.nb] for path, own in self._entries()]
        return np.isin(np.arange(self.theta.size), np.concatenate(numerators))

    @property
    def poles(self) -> dict[tuple[str, str], Roots]:
        """The roots of each F by (output, input): in q, or in s with the user's unit of time."""
        poles = {}
        for path, own in self._entries():
            roots = path.roots(self.theta[own])
            roots = roots / (self.dt or 1.0) if isinstance(path, Continuous) else 1 + roots
            poles[self.outputs[path.output], self.inputs[path.input]] = roots
        return poles

    @property
    def dead_times(self) -> Matrix | None:
        times = np.full((len(self.outputs), len(self.inputs)), np.nan)
        for path, own in self._entries():
            if not isinstance(path, Continuous):
                return None
            times[path.output, path.input] = path.dead_time(self.theta[own])
        return times

    def taps(self) -> IndexMatrix:
        entries = self._entries()
        return np.array([(p.input, d) for p, own in entries for d in p.delays(self.theta[own])])

    @cached_property
    def stages(self) -> list[Stage]:
        u, y, inputs = self.channels.u, self.channels.y, self.taps()[:, 0]
        return [self._system.between(1 / u.std[inputs], -(u.mean / u.std)[inputs], y.std, y.mean)]

    def linear_part(self) -> Transition:
        system, size = self._system, self.hidden_size
        matrix, inside = np.zeros((size, size)), (system.places < size).all(axis=1)
        matrix[tuple(system.places[inside].T)] = system.values[inside]
        inside = (system.slope_places[:, :2] < size).all(axis=1)
        (rows, columns, entries), slopes = system.slope_places[inside].T, system.slopes[inside]

        def gradient(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
            result = np.zeros(self.theta.size, dtype=complex)
            np.add.at(result, entries, left[rows] * slopes * right[columns])
            return result

        return Transition(matrix, gradient)

    def parameter_map(self) -> ParameterMap:
        u, y, dt = self.channels.u, self.channels.y, self.dt or 1.0
        outputs, inputs = prefixes(self.outputs), prefixes(self.inputs)
        names, matrix, constants = [], np.zeros((self.theta.size,) * 2), np.zeros(self.theta.size)
        for path, own in self._entries():
            gain = y.std[path.output] / u.std[path.input]
            local, matrix[own[:, None], own], constants[own] = path.parameters(gain, dt)
            names += [outputs[path.output] + inputs[path.input] + name for name in local]
        for j, k in enumerate(self.offset_paths):
            matrix[len(names), len(names)] = y.std[j] * self.paths[k].offset_unit(dt)
            names.append(f"{outputs[j]}offset")
        return ParameterMap(tuple(names), matrix, constants)

    def own_constraints(self) -> list[Constraint]:
        limits = np.tile([-np.inf, np.inf], (self.theta.size, 1))
        for path, own in self._entries():
            if isinstance(path, Continuous) and path.longest_delay is not None:
                limits[own[-1]] = 0.0, path.longest_delay * (self.dt or 1.0)
        constraints = [self.within(limits)] if np.isfinite(limits).any() else []
        if self.radius is not None:
            constraints.append(Constraint(_NO_GROWTH, _pole_limits))
        return constraints

    def equation(self, digits: int = 4) -> str:
        """The transfer functions as a line of text for each output, in the user's units."""
        digits, values = whole_number("digits", digits, 1), self.parameter_map().values(self.theta)
        terms = [[f"{mean:.{digits}g}"] for mean in self.channels.y.mean]
        for k, (path, own) in enumerate(self._entries()):
            above, below = path.texts(values[own], digits)
            mean = self.channels.u.mean[path.input]
            term = f"{above} ({self.inputs[path.input]} {_signed(-mean, digits)})"
            if k == self.offset_paths[path.output]:
                term = f"({term} {_signed(values[path.output - len(terms)], digits)})"
            terms[path.output].append(f"{term} / {below}" if path.order else term)
        sums = (" + ".join(own).replace("+ -", "- ") for own in terms)
        return "\n".join(map("{} = {}".format, self.outputs, sums))

    def summary(self) -> Summary:
        labels = [f"{prefix}equation" for prefix in prefixes(self.outputs)]
        facts = dict(zip(labels, self.equation().split("\n"), strict=False))
        in_samples = not self.dt and isinstance(self.paths[0], Continuous)
        notes = ("The data has no sample time, so times are in samples.",) * in_samples
        return super().summary().extended(facts=facts, notes=notes)

    def _entries(self) -> Iterator[tuple[Path, Indices]]:
        """Each path, and where theta has its values."""
        first = 0
        for path in self.paths:
            yield path, np.arange(first, first := first + path.size)

    @cached_property
    def _system(self) -> Affine:
        """The stage from the scaled taps to the scaled outputs."""
        sizes = Sizes(self.hidden_size, len(self.taps()), len(self.outputs), self.theta.size)
        parts, state, tap = [], 0, sizes.states
        for k, (path, own) in enumerate(self._entries()):
            states = np.arange(state, state := state + path.order)
            taps = np.arange(tap, tap := tap + path.delays(self.theta[own]).size)
            rows = np.append(states, sizes.states + path.output)
            columns = np.concatenate([states, [sizes.states + sizes.inputs], taps])
            if k == self.offset_paths[path.output]:
                own = np.append(own, sizes.parameters - sizes.outputs + path.output)
            parts.append(Part(partial(_with_offset, path), rows, columns, own))
        return Affine.of_parts(sizes, parts, self.theta)


def _pole_limits(model: Any) -> Rows:
    """An initial state could cancel an unstable mode all through the training data."""
    part, size = model.linear_part(), model.theta.size
    if np.abs(np.linalg.eigvals(part.matrix)).max(initial=0.0) < 2 - model.radius:
        return Rows.joined([], size)
    return pole_rows(_NO_GROWTH, part, model.radius, size)


def _with_offset(path: Path, values: NDArray[Any]) -> NDArray[Any]:
    """The path's matrices. Its offset follows its own values, or else is zero."""
    matrices = path.sampled(values[:, : path.size])
    matrices[:, :, path.order] *= values[:, path.size :].sum(axis=1, keepdims=True)
    return matrices


def _signed(value: float, digits: int) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"
