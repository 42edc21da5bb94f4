"""How far a point is outside the region that some rows cover."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from priorid.arrays import IndexMatrix, Mask, Matrix, Vector, require_shape
from priorid.data.channels import Scaling
from priorid.errors import SettingError
from priorid.storage import Storable

_BLOCK_ROWS = 2_048
_CELLS = 16  # Along each column's range.
_MOST_PAIRED = 12  # Beyond so many columns, each has a grid of its own.


@dataclass(frozen=True, eq=False)
class Envelope(Storable, kind="data.envelope"):
    """The range of some rows along each column and along each principal direction.

    The principal directions catch a point whose values were each seen, but never together.
    Holes inside those ranges show on a coarse grid over each of the ``pairs`` of columns, of which
    ``occupied`` tells the cells that hold a row.
    """

    scaling: Scaling
    directions: Matrix  # (columns, directions), of unit length in the scaled columns
    low: Vector
    high: Vector
    pairs: IndexMatrix = field(default_factory=lambda: np.empty((0, 2), dtype=np.int64))
    occupied: Mask = field(default_factory=lambda: np.empty((0, _CELLS, _CELLS), dtype=bool))

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape("directions", self.directions, len(self.scaling.mean), len(self.low))
        require_shape("high", self.high, len(self.low))
        require_shape("pairs", self.pairs, len(self.pairs), 2)
        require_shape("occupied", self.occupied, len(self.pairs), _CELLS, _CELLS)
        if not np.isin(self.pairs, np.arange(len(self.scaling.mean))).all():
            raise SettingError(f"pairs is {self.pairs.tolist()}; expected numbers of columns.")

    @classmethod
    def of(cls, rows: Matrix, gridded: int = 0) -> "Envelope":
        """The envelope of ``rows``, (N, columns), with the holes in the first ``gridded`` columns.

        Rows with a NaN do not extend it.
        """
        scaling, size = Scaling.of(rows), rows.shape[1]
        gram = np.zeros((size, size))
        for block in _blocks(rows, scaling):
            block[np.isnan(block)] = 0.0
            gram += block @ block.T
        directions = np.hstack([np.eye(size), np.linalg.eigh(gram)[1]])
        pairs = np.repeat(np.arange(gridded), 2).reshape(-1, 2)
        if 1 < gridded <= _MOST_PAIRED:
            pairs = np.array([*combinations(range(gridded), 2)])
        low, high = np.zeros((2, 2 * size))
        occupied = np.zeros((len(pairs), _CELLS + 1, _CELLS + 1), dtype=bool)
        for block in _blocks(rows, scaling):
            along = directions.T @ block
            low = np.fmin(low, np.fmin.reduce(along, axis=1))
            high = np.fmax(high, np.fmax.reduce(along, axis=1))
            occupied.put(_places(block, scaling, pairs), True)
        return cls(scaling, directions, low - 1e-9, high + 1e-9, pairs, occupied[:, 1:, 1:].copy())

    def distance(self, rows: Matrix) -> Vector:
        """How far each row is outside, or into a hole, in standard deviations. 0 for a NaN."""
        middle, reach = (self.high + self.low)[:, None] / 2, (self.high - self.low)[:, None] / 2
        distances = [np.empty(0)]
        for block in _blocks(rows, self.scaling):
            overshoot = np.abs(self.directions.T @ block - middle) - reach
            depths = self._depths.take(_places(block, self.scaling, self.pairs))
            distances.append(np.fmax(overshoot.max(axis=0), depths.max(axis=0, initial=0.0)))
        return np.concatenate(distances)

    @cached_property
    def _depths(self) -> Vector:
        """The distance of each cell from the occupied ones and their neighbours."""
        scaling, steps = self.scaling, np.arange(_CELLS)
        widths = (scaling.high - scaling.low) / scaling.std / _CELLS
        apart = np.maximum(np.abs(steps[:, None] - steps) - 1, 0)
        depths = np.zeros((len(self.pairs), _CELLS + 1, _CELLS + 1))
        for depth, (a, b), occupied in zip(depths, self.pairs, self.occupied, strict=True):
            if occupied.any():
                i, j = np.nonzero(occupied)
                each = np.maximum(widths[a] * apart[:, None, i], widths[b] * apart[None, :, j])
                depth[1:, 1:] = each.min(axis=2)
        return depths.ravel()


def _places(block: Matrix, scaling: Scaling, pairs: IndexMatrix) -> IndexMatrix:
    """Each row's cell in each grid, numbered through. A grid's first line is for NaNs."""
    used = slice(pairs.max(initial=-1) + 1)
    low, high = scaling.scaled(np.array([scaling.low, scaling.high]))[:, used, None]
    with np.errstate(over="ignore"):
        # Levels often lie on the edge of a cell, where rounding must not choose the side.
        share = (block[used] - low) * (_CELLS / np.maximum(high - low, 1e-9)) + 1e-6
    cells = np.fmax(np.clip(share, 0, _CELLS - 1) + 1, 0).astype(np.int64)
    grids = np.arange(len(pairs))[:, None]
    return (grids * (_CELLS + 1) + cells[pairs[:, 0]]) * (_CELLS + 1) + cells[pairs[:, 1]]


def _blocks(rows: Matrix, scaling: Scaling) -> Iterator[Matrix]:
    """Scaled, transposed pieces that fit the cache. NumPy is slow along a short last axis."""
    for first in range(0, len(rows), _BLOCK_ROWS):
        yield scaling.scaled(np.asfortranarray(rows[first : first + _BLOCK_ROWS])).T
