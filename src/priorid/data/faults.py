"""Readings of an output that the plant did not make: outliers and frozen stretches."""

from dataclasses import dataclass

import numpy as np

from priorid.arrays import Mask
from priorid.data.dataset import Data, require_data
from priorid.data.flat import frozen_rows
from priorid.data.outliers import outlying_rows
from priorid.errors import DataError


@dataclass(frozen=True, eq=False)
class Faults:
    """Bad readings, as masks of shape (rows, outputs) over the rows of ``Data.stacked``."""

    outputs: tuple[str, ...]
    outliers: Mask
    frozen: Mask

    @property
    def findings(self) -> tuple[str, ...]:
        """A sentence for each output and kind of fault."""
        sentences = []
        for name, *masks in zip(self.outputs, self.outliers.T, self.frozen.T, strict=True):
            for kind, mask in zip(("outlier", "frozen reading"), masks, strict=True):
                if count := int(mask.sum()):
                    found = f"{count:,} {kind}s, the first" if count > 1 else f"1 {kind},"
                    sentences.append(
                        f"{name!r} has {found} in row {mask.argmax()}, taken as missing."
                    )
        return tuple(sentences)

    def removed(self, data: Data) -> Data:
        """``data`` with the bad readings missing, or ``data`` itself if there are none."""
        bad, y = self.outliers | self.frozen, data.stacked()[1]
        if y.shape != bad.shape:
            raise DataError(
                f"The outputs have shape {y.shape}; expected {bad.shape}. Give the data in which "
                "the faults were found."
            )
        return data.with_outputs(np.where(bad, np.nan, y)) if bad.any() else data


def faults(data: Data) -> Faults:
    """Find the outliers and the frozen stretches in each output.

    An outlier is one of up to ten readings in a row that leave the signal abruptly and return to
    it, by five noise deviations or more, and that neither the inputs nor the output's past explain.
    A frozen stretch repeats one value exactly where the output should have moved. Rest,
    quantisation, saturation, held samples, transients and load steps are data.
    """
    shape = (len(require_data(data)), len(data.outputs))
    outliers, frozen, first = np.zeros(shape, dtype=bool), np.zeros(shape, dtype=bool), 0
    for part in data.experiments:
        rows = slice(first, first + len(part))
        for j, y in enumerate(part.y.T):
            outliers[rows, j] = outlying_rows(part.u, y)
            frozen[rows, j] = frozen_rows(np.where(outliers[rows, j], np.nan, y))
        first = rows.stop
    return Faults(data.outputs, outliers, frozen)
