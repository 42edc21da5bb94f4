"""Moving a model onto its constraints, and naming those that contradict each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from priorid.errors import ConvergenceError, DivergenceError, SettingError
from priorid.pem.parametrised import P, Parametrised
from priorid.pem.priors.base import Constraint
from priorid.pem.qp import Rows, constrained_step
from priorid.pem.quadratic import Metric

# Newton's method aims for the first, and settles for the second when rounding stops it.
_EXACT, _ACCEPTABLE = 1e-12, 1e-9
_STEPS_FROM_AFAR = 50
# A model with smaller parameters is more nearly linear, stable and at rest.
_SHRINKAGES = (1.0, 0.9, 0.5, 0.1, 0.0)


@dataclass(frozen=True)
class Feasible(Generic[P]):
    """A model that meets the constraints, and their linearisation there."""

    model: P
    rows: Rows


@dataclass(frozen=True)
class Constraints:
    """G(theta) = 0 and K(theta) <= 0: the rows of ``terms``, but for the ``waived`` labels."""

    terms: Sequence[Constraint]
    waived: frozenset[str] = frozenset()

    def linear(self) -> "Constraints":
        """Only those that are linear in theta."""
        return replace(self, terms=[term for term in self.terms if term.is_linear])

    def rows(self, model: Parametrised) -> Rows | None:
        """The linearisation at ``model``, or None if a constraint has no value there."""
        terms = [term for term in self.terms if term.label not in self.waived]
        if not terms:
            return Rows.joined([], model.theta.size)
        try:
            with np.errstate(all="ignore"):
                rows = Rows.joined([term.rows(model) for term in terms], model.theta.size)
        except (ConvergenceError, DivergenceError, np.linalg.LinAlgError):
            return None
        sizes = np.abs(rows.values) + np.abs(rows.jacobian).max(axis=1, initial=0.0)
        if not np.isfinite(sizes).all():
            return None
        # A row that says 0 = 0, such as the curvature of a line, is nothing but rounding error.
        kept = sizes > _ACCEPTABLE
        if self.waived:
            kept &= ~np.isin(rows.labels, list(self.waived))
        return rows if kept.all() else rows.where(kept)

    def hold_at(self, model: Parametrised) -> bool:
        """Whether ``model`` meets them."""
        rows = self.rows(model)
        return rows is not None and bool(rows.violations.max(initial=0.0) <= _ACCEPTABLE)

    def restore(self, model: P, metric: Metric, steps: int) -> Feasible[P] | None:
        """A model near ``model`` in ``metric`` that meets the constraints, by Newton's method."""
        no_gradient, previous = np.zeros(model.theta.size), np.inf
        for _ in range(steps):
            if (rows := self.rows(model)) is None:
                return None
            violation = rows.violations.max(initial=0.0)
            if violation <= _EXACT or previous / 2 <= violation <= _ACCEPTABLE:
                return Feasible(model, rows)
            step = constrained_step(metric, no_gradient, rows)
            if step is None and not all(term.is_linear for term in self.terms):
                # Far from a solution the linearisations may conflict where the constraints do not.
                worst = rows.where(rows.violations == violation)
                step = constrained_step(metric, no_gradient, worst)
            if step is None or not np.abs(step.move).max() < 1e12:
                return None
            model, previous = model.with_theta(model.theta + step.move), violation
        return None

    def enter(self, model: P, metric: Metric) -> Feasible[P]:
        """A first model that meets the constraints, or an error that names those in conflict."""
        if found := self._search(model, metric):
            return found
        for term in self.terms:
            alone = Constraints([term])
            if alone.rows(model) is None and not alone._search(model, metric):
                raise SettingError(
                    f"{term.label} has no finite value for the first {model.title} model, and no "
                    "model was found that meets it. Check its values, or its function."
                )
        linear = self.linear()
        suspects = self if linear._search(model, metric) else linear
        names = suspects._conflict(model, metric)
        if len(names) == 1:
            raise SettingError(
                f"No {model.title} model was found that meets {names[0]}. Check its values, or "
                "give the model more terms."
            )
        verdict = "contradict each other" if suspects is linear else "could not be met together"
        raise SettingError(
            f"These constraints {verdict}: {'; '.join(names)}. Remove or loosen one of them."
        )

    def _search(self, model: P, metric: Metric) -> Feasible[P] | None:
        is_linear = all(term.is_linear for term in self.terms)
        for shrinkage in _SHRINKAGES[:1] if is_linear else _SHRINKAGES:
            start = model.with_theta(shrinkage * model.theta)
            if found := self.restore(start, metric, _STEPS_FROM_AFAR) or self.restore(
                start, Metric(np.eye(model.theta.size)), _STEPS_FROM_AFAR
            ):
                return found
        return None

    def _conflict(self, model: Parametrised, metric: Metric) -> list[str]:
        """Labels that cannot hold together, though they can without any one of them."""
        rest = self
        for term in self.terms:
            fewer = replace(rest, terms=[other for other in rest.terms if other is not term])
            rest = rest if fewer._search(model, metric) else fewer
        labels = [
            label
            for term in rest.terms
            for label in (term.rows(model).labels if term.is_linear else [term.label])
        ]
        for label in dict.fromkeys(labels):
            fewer = replace(rest, waived=rest.waived | {label})
            rest = rest if fewer._search(model, metric) else fewer
        return [label for label in dict.fromkeys(labels) if label not in rest.waived]
