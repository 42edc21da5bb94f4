"""What ``identify`` returns."""

import math
from dataclasses import dataclass, replace

from priorid.errors import SettingError
from priorid.model import Model
from priorid.model.average import Average
from priorid.storage import Storable
from priorid.summary import Cell, Summary, Table

SIMPLEST = "best linear model"
_SHOWN = 10


@dataclass(frozen=True)
class Entry(Storable, kind="search.entry"):
    """A candidate's place: its NRMSE on held-out runs, and its share in the average."""

    description: str
    error: float
    parameters: int | None
    weight: float
    remark: str


@dataclass(frozen=True, eq=False, repr=False)
class IdentifiedModel(Average, kind="search.identified"):
    """The average of the best candidates, with the record of the search.

    Attributes
    ----------
    simplest : Model or None
        The best linear model, unless the priors or the families allow none.
    held_out_error : float
        The NRMSE of free runs on blocks that the members were not fitted to.
    single_error : float or None
        That of :meth:`compact`, if it is known.
    rivals : tuple of Model
        Other structures that the data does not rule out. They have a share in the draws.
    """

    entries: tuple[Entry, ...]
    simplest: Model | None
    held_out_error: float
    notes: tuple[str, ...]
    rivals: tuple[Model, ...] = ()
    rival_weights: tuple[float, ...] = ()
    single: Model | None = None
    single_error: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.rivals) != len(self.rival_weights) or sum(self.rival_weights) > 1:
            raise SettingError("Each rival needs a weight, and those may add up to 1 at most.")

    def draws(self, n: int = 200, seed: int = 0) -> list[Model]:
        if not self.rivals:
            return super().draws(n, seed)
        own = self.weights.mean(axis=1) * (1 - sum(self.rival_weights))
        return Average.of([*self.members, *self.rivals], [*own, *self.rival_weights]).draws(n, seed)

    def compact(self) -> Model:
        found = self.single or super().compact()
        return replace(found, findings=self.findings or found.findings)

    @property
    def title(self) -> str:
        count = len(self.members)
        return f"Average of {count} models" if count > 1 else self.members[0].title

    @property
    def leaderboard(self) -> Table:
        """Every candidate, the best first."""
        return _table(self.entries)

    def summary(self) -> Summary:
        shown = tuple(
            entry
            for place, entry in enumerate(self.entries)
            if place < _SHOWN or entry.weight or entry.remark.startswith(SIMPLEST)
        )
        facts: dict[str, Cell] = {
            "held-out NRMSE": self.held_out_error,
            "candidates": len(self.entries),
        }
        if self.single:
            facts["compact()"] = f"{self.single.title}, held-out NRMSE {self.single_error:.4g}"
        if len(self.members) == 1:
            facts = {**self.members[0].summary().facts, **facts}
        return Model.summary(self).extended(None, facts, (_table(shown),), self.notes)


def _table(entries: tuple[Entry, ...]) -> Table:
    rows = tuple(
        (
            entry.description,
            None if math.isnan(entry.error) else entry.error,
            entry.parameters,
            round(entry.weight, 3) or None,
            entry.remark,
        )
        for entry in entries
    )
    return Table("Leaderboard", ("model", "held-out NRMSE", "parameters", "weight", "remark"), rows)
