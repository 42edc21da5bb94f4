"""What tuning chose, and how a DWO model describes itself."""

from dataclasses import dataclass

import numpy as np

from priorid.dwo.weighted import WeightedSum
from priorid.storage import Storable
from priorid.summary import Cell, Summary, Table

_LISTED_TRIALS = 8
_ALONE = (
    "No correction clearly helped on held-out data, so the anchor predicts alone. To correct it "
    "all the same, as for online learning, state delta."
)


@dataclass(frozen=True)
class Choices(Storable, kind="dwo.choices"):
    """Which settings came from the data, and the candidates that were compared.

    Each of ``trials`` is a description and its NRMSE on held-out training data, the
    chosen one first. Cross-validation left out ``reach`` rows on either side of each target.
    The errors are those of free runs, unless the choice ``is_by_predictions``.
    """

    estimated: tuple[str, ...] = ()
    trials: tuple[tuple[str, float], ...] = ()
    reach: int = 0
    is_by_predictions: bool = False

    @property
    def class_is_stated(self) -> bool:
        """Whether the user gave the whole function class, so that its guarantee is theirs."""
        return not set(self.estimated) - {"lags"}

    def describe(self, model: WeightedSum, summary: Summary) -> Summary:
        anchor = model.anchor
        facts = {
            "lags": str(model.weight_lags),
            "anchor": "none" if anchor is None else f"{anchor.title} ({anchor.lags})",
            "training samples": f"{len(model.training_data):,}",
            "chosen from the data": ", ".join(self.estimated) or "nothing",
        }
        if model.basis is not None:
            facts["basis"] = model.basis.name
        rows = tuple(
            (output, prior.sigma, prior.Ce, prior.delta, prior.Delta)
            for output, prior in zip(model.outputs, model.classes, strict=True)
        )
        tables = [Table("Function class", ("output", "sigma", "Ce", "delta", "Delta"), rows)]
        if model.has_local_sigma:
            facts["sigma"] = "from a local cubic fit at each target; below is a typical one"
        if model.has_local_Q:
            facts["Q"] = "from a local cubic fit at each target"
        elif not model.is_anchor_alone:
            diagonals = np.transpose([np.diag(prior.Q) for prior in model.classes]).tolist()
            names = model.weight_regressors
            cells: list[tuple[Cell, ...]] = [(n, *q) for n, q in zip(names, diagonals, strict=True)]
            tables.append(Table("Diagonal of Q", ("regressor", *model.outputs), tuple(cells)))
        if self.trials:
            runs = "One-step predictions" if self.is_by_predictions else "Free runs"
            title = f"{runs} on held-out training data"
            tables.append(Table(title, ("candidate", "NRMSE"), self.trials[:_LISTED_TRIALS]))
        notes = (_ALONE,) * (model.is_anchor_alone and "delta" in self.estimated)
        return summary.extended(facts=facts, tables=tuple(tables), notes=notes)
