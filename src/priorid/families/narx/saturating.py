"""NARX models whose nonlinear part stops growing some way beyond the training data."""

from dataclasses import dataclass

from priorid.checks import nonnegative
from priorid.pem.narx.base import NarxModel
from priorid.summary import Summary

SATURATE = 0.5
"""By default a nonlinear part follows each regressor over twice its training range."""


def check_saturate(saturate: float | None) -> None:
    """Refuse a margin that is neither None nor a number of at least zero."""
    if saturate is not None:
        nonnegative("saturate", saturate)


@dataclass(frozen=True, eq=False, repr=False)
class SaturatingModel(NarxModel):
    """The nonlinear features see the regressors clipped to ``box(saturate)``."""

    saturate: float | None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_saturate(self.saturate)

    @property
    def is_bounded(self) -> bool:
        return self.saturate is not None

    def summary(self) -> Summary:
        if not self.nonlinear_size or self.saturate is None:
            return super().summary()
        but = "Short of a prior's straight line, the" if self.continuations else "The"
        note = (
            f"{but} equation holds until a signal is {self.saturate:.0%} of its training range "
            "beyond that range. From there on the model is linear in that signal."
        )
        return super().summary().extended(notes=(note,))
