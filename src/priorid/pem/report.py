"""What a model remembers of its fit. It holds no training data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from priorid.arrays import Vector
from priorid.errors import SettingError
from priorid.pem.criteria import Criteria, assess
from priorid.pem.disturbance.noise import Disturbance, Noise
from priorid.pem.losses.base import Horizon, errors_name
from priorid.pem.optimiser import Solution
from priorid.pem.parameters import listing
from priorid.pem.parametrised import P
from priorid.pem.priors.base import Constraint, Penalty, Prior
from priorid.pem.qp import constrained_step
from priorid.pem.quadratic import Metric
from priorid.storage import Storable
from priorid.summary import Cell, Summary, Table

_TOUCHING = 1e-5
_MOST_PARAMETERS_SHOWN = 100


@dataclass(frozen=True)
class PriorRecord(Storable, kind="pem.prior_record"):
    """A prior in words. ``weight`` is None for a constraint; ``note`` says how it is enforced."""

    description: str
    weight: float | None
    chosen: bool
    note: str


@dataclass(frozen=True)
class Method(Storable, kind="pem.method"):
    """The disturbance model's structure, the loss and the start of a fit.

    ``chosen`` names those of ``"noise"``, ``"loss"`` and ``"start"`` that the data chose.
    """

    noise: Noise | None
    loss: Literal["squared", "robust"]
    start: Literal["steady", "free"]
    chosen: tuple[str, ...]

    def facts(self, disturbance: Disturbance | None) -> dict[str, Cell]:
        """In words."""
        texts = {
            "noise": ("disturbance", repr(disturbance) if disturbance else "none modelled"),
            "loss": ("loss", self.loss),
            "start": ("start", "at rest" if self.start == "steady" else "from an estimated state"),
        }
        return {
            label: text + " (chosen by the data)" * (name in self.chosen)
            for name, (label, text) in texts.items()
        }


@dataclass(frozen=True, eq=False)
class FitReport(Storable, kind="pem.report"):
    """How a parametric model was fitted, and how well."""

    horizon: Horizon
    iterations: int
    converged: bool
    criteria: Criteria
    standard_errors: Vector
    priors: tuple[PriorRecord, ...]
    active: tuple[str, ...]
    """The constraints that hold the estimate where it is."""
    unidentified: tuple[str, ...]
    """The parameters that the data and the active constraints do not determine."""
    method: Method | None = None
    """None for a fit to the squared errors at ``horizon`` and nothing else."""
    _priors: tuple[Prior, ...] = field(default=(), init=False, repr=False)

    @classmethod
    def of(
        cls,
        solution: Solution[P],
        rows: int,
        horizon: Horizon,
        priors: tuple[Prior, ...],
        terms: Sequence[Penalty | Constraint],
        method: Method | None = None,
    ) -> "FitReport":
        """Assess a solution. ``terms`` are the ``priors``, bound to its structure."""
        local, model = solution.local, solution.model
        cost, held = local.cost(solution.weights), local.rows.values > -_TOUCHING
        active = local.rows.where(held)
        if not active.equal.all():  # Of those that touch, only the ones that push count.
            step = constrained_step(Metric(cost.hessian), cost.gradient, active)
            active = active.where(step.active) if step else active
        criteria, influence, unpenalised = assess(
            local.loss, rows, cost.hessian, active.jacobian, model.channels.y.std
        )

        names, matrix, _ = model.parameter_map()
        errors = np.sqrt(influence.variances(local.loss.errors(0 * model.theta), matrix))
        freedom = np.linalg.norm(matrix @ unpenalised.undetermined.T, axis=1)
        unknown = freedom > 1e-6 * np.linalg.norm(matrix, axis=1)
        errors[unknown] = np.inf

        weights = iter(solution.weights.tolist())
        records = tuple(
            PriorRecord(term.label, next(weights), term.weight is None, term.note)
            if isinstance(term, Penalty)
            else PriorRecord(term.label, None, False, term.note)
            for term in terms
        )
        report = cls(
            horizon,
            solution.iterations,
            solution.converged,
            criteria,
            errors,
            records,
            tuple(dict.fromkeys(active.labels)),
            tuple(names[index] for index in np.flatnonzero(unknown)),
            method,
        )
        object.__setattr__(report, "_priors", priors)
        return report

    @property
    def weights(self) -> Vector:
        """The weight of each penalty, in the order in which they were given."""
        return np.array([prior.weight for prior in self.priors if prior.weight is not None])

    def live_priors(self) -> tuple[Prior, ...]:
        """The priors themselves, which a model file holds only in words."""
        if len(self._priors) != len(self.priors):
            described = "; ".join(prior.description for prior in self.priors)
            raise SettingError(
                f"A model file holds its priors only in words ({described}). To refit a model "
                "that was loaded, pass them again."
            )
        return self._priors

    def after(self, iterations: int) -> "FitReport":
        """This report, for a fit that started where so many earlier iterations had ended."""
        return self._keeping_priors(replace(self, iterations=self.iterations + iterations))

    def with_method(self, method: Method) -> "FitReport":
        """This report with another record of the method."""
        return self._keeping_priors(replace(self, method=method))

    def with_standard_errors(self, errors: Vector) -> "FitReport":
        """This report, for parameters that have learned since the fit."""
        return self._keeping_priors(replace(self, standard_errors=errors, unidentified=()))

    def _keeping_priors(self, report: "FitReport") -> "FitReport":
        object.__setattr__(report, "_priors", self._priors)
        return report

    def shortfall(self) -> str:
        """What to tell the user about a fit that did not converge."""
        return (
            f"The fit stopped after {self.iterations} iterations, before it had converged. The "
            "model meets its constraints, but a larger max_iterations may improve it."
        )

    def added_to(
        self,
        summary: Summary,
        parameters: Mapping[str, float],
        errors: Mapping[str, float],
        disturbance: Disturbance | None,
    ) -> Summary:
        """``summary`` with the fit's facts, parameters, priors and caveats."""
        criteria = self.criteria
        facts: dict[str, Cell] = {
            **(self.method.facts(disturbance) if self.method else {}),
            "fitted to": f"{errors_name(self.horizon)} errors of {criteria.rows:,} rows",
            "mean squared error": criteria.mse,
            "FPECR": criteria.fpecr,
            "degrees of freedom": criteria.d1,
        }
        if self.active:
            active = listing(self.active, quoted=False)
            facts["active constraints"] = f"{active} ({criteria.active_constraints} independent)"
        elif any(prior.weight is None for prior in self.priors):
            facts["active constraints"] = "none"

        rows = tuple(zip(parameters, parameters.values(), errors.values(), strict=True))
        tables = [
            Table("Parameters", ("name", "value", "standard error"), rows[:_MOST_PARAMETERS_SHOWN])
        ]
        if self.priors:
            uses = tuple((prior.description, _role(prior), prior.weight) for prior in self.priors)
            tables.append(Table("Priors", ("prior", "role", "weight"), uses))
        notes = self._notes()
        if len(rows) > _MOST_PARAMETERS_SHOWN:
            notes.append(f"model.parameters has all {len(rows):,} parameters.")
        return summary.extended(facts=facts, tables=tuple(tables), notes=tuple(notes))

    def _notes(self) -> list[str]:
        notes = [] if self.converged else [self.shortfall()]
        wanders = self.method and self.method.noise and self.method.noise.integrated
        levels = [name for name in self.unidentified if name.endswith(("constant", "offset"))]
        if wanders and levels and len(levels) == len(self.unidentified):
            notes.append(
                f"A wandering disturbance leaves {listing(levels)} open. It is set so that the "
                "disturbance averages zero over the log."
            )
        elif self.unidentified:
            notes.append(
                f"The data does not identify {listing(self.unidentified)}: other values fit it "
                "equally well. A richer input, fewer terms or a prior would settle them."
            )
        notes += [f"{prior.description}: {prior.note}" for prior in self.priors if prior.note]
        notes.append(
            "FPECR assumes white residuals. "
            + (
                "It estimates the one-step error, not the error of a free run."
                if self.horizon == 1
                else "Those of runs seldom are, and then it is too small: judge the free run on "
                "held-out data."
            )
        )
        return notes


def _role(prior: PriorRecord) -> str:
    if prior.weight is None:
        return "constraint"
    return "penalty, weighted by FPECR" if prior.chosen else "penalty"
