"""What ``identify`` returns."""

from dataclasses import dataclass

from priorid.model import Model
from priorid.model.average import Average
from priorid.storage import Storable
from priorid.summary import Summary, Table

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

    ``simplest`` is the best linear model, unless the priors allow none. ``held_out_error`` is the
    NRMSE of runs of the best few candidates, averaged, on blocks that they were not fitted to.
    """

    entries: tuple[Entry, ...]
    simplest: Model | None
    held_out_error: float
    notes: tuple[str, ...]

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
            if place < _SHOWN or entry.weight or entry.remark == SIMPLEST
        )
        facts = {"held-out NRMSE": self.held_out_error, "candidates": len(self.entries)}
        return Model.summary(self).extended(None, facts, (_table(shown),), self.notes)


def _table(entries: tuple[Entry, ...]) -> Table:
    rows = tuple(
        (
            entry.description,
            entry.error,
            entry.parameters,
            round(entry.weight, 3) or None,
            entry.remark,
        )
        for entry in entries
    )
    return Table("Leaderboard", ("model", "held-out NRMSE", "parameters", "weight", "remark"), rows)
