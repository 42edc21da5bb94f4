"""What a model remembers of how well its parameters are known. It holds no training data."""

from dataclasses import dataclass

import numpy as np

from priorid.arrays import Matrix, require_shape
from priorid.storage import Storable


@dataclass(frozen=True, eq=False)
class Uncertainty(Storable, kind="pem.uncertainty"):
    """theta has the covariance ``factor @ factor.T``.

    Where that Gaussian would cross a constraint, or leave a curved valley of the loss,
    ``samples`` hold rows of moves of theta that were drawn from it and then corrected.
    """

    factor: Matrix
    samples: Matrix

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape("samples", self.samples, len(self.samples), len(self.factor))

    def moves(self, count: int, rng: np.random.Generator) -> Matrix:
        """Plausible changes of theta, (count, theta). Samples repeat once they are used up."""
        if len(self.samples):
            return self.samples[np.resize(rng.permutation(len(self.samples)), count)]
        return rng.normal(size=(count, self.factor.shape[1])) @ self.factor.T
