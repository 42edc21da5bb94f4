"""A fitted process model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from priorid.arrays import IndexMatrix, Indices, Mask, Matrix, Tensor, Vector, require_shape
from priorid.checks import whole_number
from priorid.errors import SettingError
from priorid.families.physical.delayed import LONGEST_DELAY, DelayedModel
from priorid.families.physical.hold import ROUNDING
from priorid.families.physical.stages import Affine, Part, Sizes, Stage
from priorid.families.process.form import Form
from priorid.pem.parameters import ParameterMap, prefixes
from priorid.pem.priors.base import Constraint
from priorid.summary import Summary

_SHORTEST_LAG, _LEAST_DAMPING = 1e-3, 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class FittedProcess(DelayedModel, kind="pem.physical.process"):
    """Each output is the sum of a path of this ``form`` from each input, and of a constant.

    ``scale * theta`` holds the parameters of each path, output by output, and then the constants,
    for scaled signals and times in samples. The paths to an output share one integrator, and then
    its constant is a drift. ``longest_delay`` is in samples.
    """

    form: Form
    scale: Vector
    longest_delay: float

    def __post_init__(self) -> None:
        super().__post_init__()
        size = len(self.outputs) * (len(self.inputs) * len(self.form.names) + 1)
        require_shape("theta", self.theta, size)
        require_shape("scale", self.scale, size)
        if not (self.inputs and 0 <= self.longest_delay <= LONGEST_DELAY):
            raise SettingError(f"Expected inputs, and dead times of 0 to {LONGEST_DELAY} samples.")
        if not np.isfinite(self.scale * self.theta).all():
            raise SettingError("The parameters of a process model must be finite.")

    @property
    def title(self) -> str:
        return "ProcessModel"

    @property
    def hidden_size(self) -> int:
        return len(self.outputs) * (len(self.inputs) * self.form.poles + self.form.integrator)

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def penalised(self) -> Mask:
        """The gains. No time constant is more plausible for being short."""
        return np.isin(np.arange(self.theta.size), self._entries[..., 0])

    @cached_property
    def paths(self) -> Tensor:
        """The parameters within their limits: (outputs, inputs, names), scaled and in samples."""
        return np.clip((self.scale * self.theta)[self._entries], *self._path_limits().T)

    @property
    def dead_times(self) -> Matrix:
        return self.paths[..., -1] * self.form.delay

    def taps(self) -> IndexMatrix:
        """Path by path, the one or two samples of its input that its dead time lies between."""
        delay = self.form.delay
        whole = np.floor(self.paths[..., -1] * delay + ROUNDING).astype(np.int64)
        return np.array(
            [(i, d + k) for (_, i), d in np.ndenumerate(whole) for k in range(1 + delay)]
        )

    @cached_property
    def stages(self) -> list[Stage]:
        u, y, inputs = self.channels.u, self.channels.y, self.taps()[:, 0]
        sizes = Sizes(self.hidden_size, inputs.size, len(self.outputs), self.theta.size)
        values = np.append(self.paths, (self.scale * self.theta)[-len(self.outputs) :])
        system = Affine.of_parts(sizes, self._parts(sizes), values / self.scale)
        return [system.between(1 / u.std[inputs], -(u.mean / u.std)[inputs], y.std, y.mean)]

    def parameter_map(self) -> ParameterMap:
        u, y, form = self.channels.u, self.channels.y, self.form
        outputs, inputs = prefixes(self.outputs), prefixes(self.inputs)
        names = ["".join(parts) for parts in product(outputs, inputs, form.names)]
        names += [output + ("drift" if form.integrator else "constant") for output in outputs]
        matrix, gains = np.diag(self._units() * self.scale), self._entries[..., 0]
        matrix[-len(gains) :] -= u.mean @ matrix[gains]
        offset = np.append(np.zeros(self._entries.size), y.mean * (not form.integrator))
        return ParameterMap(tuple(names), matrix, offset)

    def in_usual_form(self) -> Self:
        """With the longest time constant first."""
        own = self._entries[..., np.isin(self.form.names, self.form.lags)]
        order = np.argsort(-(self.scale * self.theta)[own], axis=-1, kind="stable")
        source = np.arange(self.theta.size)
        source[own] = np.take_along_axis(own, order, axis=-1)
        return replace(self, theta=self.theta[source], scale=self.scale[source])

    def own_constraints(self) -> list[Constraint]:
        limits = np.tile([-np.inf, np.inf], (self.theta.size, 1))
        limits[self._entries] = self._path_limits()
        return [self.within(limits * self._units()[:, None])]

    def equation(self, digits: int = 4) -> str:
        """The transfer functions as a line of text for each output, in the user's units."""
        values, lines = self.parameter_map().values(self.theta), []
        digits = whole_number("digits", digits, 1)
        within_limits = self.paths * self._units()[self._entries]  # Rounding may have crossed one.
        for j, output in enumerate(self.outputs):
            paths = zip(self.inputs, within_limits[j], strict=True)
            terms = [f"{self.form.text(path, digits)} {name}" for name, path in paths]
            terms.append(
                f"{values[self._entries.size + j]:.{digits}g}" + " t" * self.form.integrator
            )
            lines.append(f"{output} = {' + '.join(terms)}".replace("+ -", "- "))
        return "\n".join(lines)

    def summary(self) -> Summary:
        labels = [f"{prefix}equation" for prefix in prefixes(self.outputs)]
        facts = dict(zip(labels, self.equation().split("\n"), strict=False))
        notes = () if self.dt else ("The data has no sample time, so times are in samples.",)
        return super().summary().extended(facts=facts, notes=notes)

    @cached_property
    def _entries(self) -> NDArray[np.int64]:
        """Where theta has the paths' parameters: (outputs, inputs, names)."""
        outputs = len(self.outputs)
        return np.arange(self.theta.size - outputs).reshape(outputs, len(self.inputs), -1)

    def _path_limits(self) -> Matrix:
        limits = dict.fromkeys(("Tw", *self.form.lags), (_SHORTEST_LAG, np.inf))
        limits |= {"Zeta": (_LEAST_DAMPING, np.inf), "Td": (0.0, self.longest_delay)}
        return np.array([limits.get(name, (-np.inf, np.inf)) for name in self.form.names])

    def _units(self) -> Vector:
        """From scaled signals and samples to the user's units, for each parameter."""
        dt = self.dt or 1.0
        output = self.channels.y.std / dt**self.form.integrator
        units = np.ones(self._entries.shape) * [dt if n[0] == "T" else 1 for n in self.form.names]
        units[..., 0] = output[:, None] / self.channels.u.std
        return np.append(units, output)

    def _parts(self, sizes: Sizes) -> Iterator[Part]:
        """The paths and the constants. Each path's lags come first, then each output's level."""
        form, taps = self.form, 1 + self.form.delay
        one = sizes.states + sizes.inputs
        for j, paths in enumerate(self._entries):
            level = np.arange(form.integrator) + sizes.states - sizes.outputs + j
            for i, own in enumerate(paths):
                path = j * len(paths) + i
                states = np.append(path * form.poles + np.arange(form.poles), level)
                columns = np.append(states, sizes.states + path * taps + np.arange(taps))
                matrices = partial(self._path_matrices, own, is_first=i == 0)
                yield Part(matrices, np.append(states, sizes.states + j), columns, own)
            own = np.array([self._entries.size + j])
            row = level if form.integrator else np.array([sizes.states + j])
            yield Part(partial(_constant, self.scale[own]), row, np.array([one]), own)

    def _path_matrices(self, own: Indices, thetas: NDArray[Any], *, is_first: bool) -> NDArray[Any]:
        matrices = self.form.sampled(thetas * self.scale[own])
        if self.form.integrator and not is_first:  # The first path carries the shared level on.
            matrices[:, :, self.form.poles] = 0.0
        return matrices


def _constant(scale: Vector, thetas: NDArray[Any]) -> NDArray[Any]:
    return (scale * thetas)[:, None]
