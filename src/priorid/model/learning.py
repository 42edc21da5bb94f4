"""An average whose members learn as samples arrive."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from priorid.arrays import Matrix, Vector

T = TypeVar("T")


class AverageLearner(Generic[T]):
    """Has the methods of its members' ``learners``. Get one from :meth:`Average.learner`."""

    def __init__(
        self, learners: Sequence[Any], weights: Matrix, joined: Callable[[list[Any]], T]
    ) -> None:
        self._learners, self._weights, self._joined = learners, weights, joined

    @property
    def is_learning(self) -> bool:
        """False while the inputs rest."""
        return any(each.is_learning for each in self._learners)

    def add(self, u: ArrayLike, y: ArrayLike) -> None:
        """Take the next sample, or a block of them, (N, channels). NaN marks a missing value."""
        for each in self._learners:
            each.add(u, y)

    def restart(self) -> None:
        """Begin a new experiment: the next sample does not follow the last."""
        for each in self._learners:
            each.restart()

    def predict(self, u: ArrayLike = ()) -> Vector:
        """The y(t) to expect from the next input u(t), after the samples so far."""
        return np.sum(self._weights * [each.predict(u) for each in self._learners], axis=0)

    def snapshot(self) -> T:
        """An immutable average of the members as they are now."""
        return self._joined([each.snapshot() for each in self._learners])
