"""A fitted chain of blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from priorid.arrays import IndexMatrix, Mask, Vector, require_shape
from priorid.checks import at_most
from priorid.data import Channels
from priorid.errors import SettingError
from priorid.families.chains.blocks import Block, Curves, Filter
from priorid.families.physical.delayed import LONGEST_DELAY, DelayedModel
from priorid.families.physical.stages import Affine, Stage
from priorid.pem.estimable import Transition
from priorid.pem.parameters import ParameterMap
from priorid.pem.priors.base import Constraint
from priorid.pem.priors.stable import Stable
from priorid.pem.qp import Rows
from priorid.summary import Summary

_FORMS = {
    (Curves, Filter, Curves): "HammersteinWiener",
    (Filter, Curves, Filter): "WienerHammerstein",
}


@dataclass(frozen=True, eq=False, repr=False)
class ChainModel(DelayedModel, kind="pem.physical.chain"):
    """The scaled inputs, delayed by ``nk``, pass through the ``blocks`` to the scaled outputs.

    The parameters are those of the filters: out(t) = a1 out(t-1) + .. + b0 in(t) + b1 in(t-1) + ..
    """

    nk: tuple[int, ...]
    blocks: tuple[Block, ...]

    def __post_init__(self) -> None:
        if tuple(map(type, self.blocks)) not in _FORMS:
            raise SettingError("The blocks form no known chain.")
        super().__post_init__()
        sizes = [block.sizes for block in self.blocks]
        given = [len(self.inputs), *(size.outputs for size in sizes)]
        taken = [*(size.inputs for size in sizes), len(self.outputs)]
        if given != taken or len(self.nk) != len(self.inputs):
            raise SettingError("The blocks and delays do not suit each other and the channels.")
        require_shape("theta", self.theta, sum(size.parameters for size in sizes))
        for delay in self.nk:
            at_most("nk", delay, LONGEST_DELAY)

    @classmethod
    def of(
        cls, channels: Channels, nk: tuple[int, ...], parts: Sequence[tuple[Block, Vector]]
    ) -> "ChainModel":
        """The chain of these blocks, each with its parameters."""
        blocks, thetas = zip(*parts, strict=True)
        states = sum(block.sizes.states for block in blocks)
        return cls(
            channels,
            nk,
            blocks,
            theta=np.concatenate(thetas),
            state_guess=np.zeros(states),
            state_spread=np.ones(states),
            observer_gain=np.zeros((states, len(channels.outputs))),
        )

    def widened(self, *bends: int) -> "ChainModel":
        """The same function with so many bends in each of its blocks of curves."""
        counts, parts = iter(bends), [(block, self.theta[own]) for block, own in self._parts()]
        blocks, thetas = zip(
            *(b.widened(t, next(counts)) if isinstance(b, Curves) else (b, t) for b, t in parts),
            strict=True,
        )
        return replace(self, blocks=blocks, theta=np.concatenate(thetas), report=None)

    @property
    def title(self) -> str:
        return _FORMS[tuple(map(type, self.blocks))]  # type: ignore[index]

    @property
    def hidden_size(self) -> int:
        return sum(block.sizes.states for block in self.blocks)

    @property
    def is_linear(self) -> bool:
        return not self.penalised.any()

    @property
    def penalised(self) -> Mask:
        return np.concatenate([block.penalised for block in self.blocks])

    @property
    def curves(self) -> dict[str, Callable[[ArrayLike], NDArray[np.float64]]]:
        """The static curves as functions: by channel name, or ``"middle"`` between two filters."""
        first, middle, last = ((block, self.theta[own]) for block, own in self._parts())
        if isinstance(middle[0], Curves):
            return {"middle": _Curve(*middle, 0)}
        curves, u, y = dict[str, Callable[..., Any]](), self.channels.u, self.channels.y
        for i, name in enumerate(self.inputs):
            curves[name] = _Curve(*first, i, before=(u.mean[i], u.std[i]))
        for j, name in enumerate(self.outputs):
            curves[name] = _Curve(*last, j, after=(y.mean[j], y.std[j]))
        return curves

    @property
    def poles(self) -> dict[str, NDArray[np.complex128]]:
        """The filters' poles: by output name, or ``"first"`` and ``"second"``."""
        poles = [p for block, own, _ in self.filters() for p in block.poles(self.theta[own])]
        return dict(zip((n for *_, names in self.filters() for n in names), poles, strict=True))

    def linear_part(self) -> Transition:
        """The filters' own dynamics. A curve has bounded slopes, so these decide stability."""
        matrix, places, first = np.zeros((self.hidden_size,) * 2), [], 0
        for block, own, _ in self.filters():
            for rate, entries in zip(block.rates, own.start + block.entries[0], strict=True):
                states = slice(first, first := first + block.order)
                matrix[states, states] = np.eye(block.order) + rate * np.eye(block.order, k=1)
                matrix[states, states.start] -= rate * self.theta[entries]
                places.append((states, entries, rate))

        def gradient(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
            result = np.zeros(self.theta.size, dtype=complex)
            for states, entries, rate in places:
                result[entries] = -rate * left[states] * right[states.start]
            return result

        return Transition(matrix, gradient)

    def taps(self) -> IndexMatrix:
        return np.array(list(enumerate(self.nk)))

    @cached_property
    def stages(self) -> list[Stage]:
        u, y = self.channels.u, self.channels.y
        own = [block.stage(self.theta[part]) for block, part in self._parts()]
        entry, last = Affine.scaling(1 / u.std, -u.mean / u.std), Affine.scaling(y.std, y.mean)
        return self.continued([entry, *own, last])

    def parameter_map(self) -> ParameterMap:
        names, rows, offsets, select = list[str](), [], [], np.eye(self.theta.size)
        for block, own, labels in self.filters():
            units = 1.0  # A filter at an end of the chain works in the user's units.
            if block is not self.blocks[1]:
                units = 1 / self.channels.u.std[0] if own.start == 0 else self.channels.y.std[0]
            for j, (label, f, b) in enumerate(zip(labels, *block.entries, strict=True)):
                prefix = f"{label}: " if label not in self.outputs or len(labels) > 1 else ""
                powers = block.powers(j).T
                names += [f"{prefix}a{k + 1}" for k in range(block.order)]
                rows.append(-powers[1:, 1:] @ select[own][f])
                offsets += [*-powers[1:, 0], *np.zeros(b.size)]
                for name, entries in zip(self.inputs, b, strict=True):
                    source = f"{name}: " if block.inputs > 1 else ""
                    names += [f"{prefix}{source}b{k}" for k in range(block.order + 1)]
                    rows.append(units * powers @ select[own][entries])
        return ParameterMap(tuple(names), np.vstack(rows), np.array(offsets))

    def own_constraints(self) -> list[Constraint]:
        """Stable filters, the bends' limits, and a value for each gain, which is arbitrary.

        An initial state could cancel an unstable mode all through the training data.
        """
        parts, select = [], np.eye(self.theta.size)
        for block, own in self._parts():
            if isinstance(block, Curves):
                rows = block.limits()
                parts.append(rows._replace(jacobian=rows.jacobian @ select[own]))
                continue
            numerators = own.start + block.entries[1]
            for group in *numerators, *numerators.transpose(1, 0, 2):
                direction = self.theta[group.ravel()] @ select[group.ravel()]
                if (size := float(np.linalg.norm(direction))) > 0:
                    parts.append(Rows.between("a filter's gain", 0.0, direction / size, size, size))
        form = Constraint.on_theta("the chain's form", Rows.joined(parts, self.theta.size))
        return [form, Stable().bind(self, None)]  # type: ignore[arg-type]

    def summary(self) -> Summary:
        forms = [
            f"filter of order {block.order}"
            if isinstance(block, Filter)
            else f"curves with {', '.join(map(str, block.bends))} bends"
            for block in self.blocks
        ]
        facts = {"delay nk": ", ".join(map(str, self.nk)), "blocks": " > ".join(forms)}
        note = "model.curves has the curves. How the gain divides between the blocks is arbitrary."
        return super().summary().extended(facts=facts, notes=(note,))

    def _parts(self) -> Iterator[tuple[Block, slice]]:
        first = 0
        for block in self.blocks:
            yield block, slice(first, first := first + block.sizes.parameters)

    def filters(self) -> list[tuple[Filter, slice, Sequence[str]]]:
        """Each filter, its part of theta, and a name for each of its outputs."""
        filters = [(block, own) for block, own in self._parts() if isinstance(block, Filter)]
        labels = [self.outputs] if len(filters) == 1 else [("first",), ("second",)]
        return [(*pair, names) for pair, names in zip(filters, labels, strict=True)]


@dataclass(frozen=True, eq=False)
class _Curve:
    """One channel's curve, between signals with these means and standard deviations."""

    block: Any
    theta: Vector
    channel: int
    before: tuple[float, float] = (0.0, 1.0)
    after: tuple[float, float] = (0.0, 1.0)

    def __call__(self, x: ArrayLike) -> NDArray[np.float64]:
        scaled = (np.asarray(x, dtype=float) - self.before[0]) / self.before[1]
        values = self.block.values(self.theta, self.channel, scaled.ravel())
        return self.after[0] + self.after[1] * values.reshape(scaled.shape)
