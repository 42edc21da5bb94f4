"""The block bootstrap: fit on blocks drawn with replacement, and score those left out.

Blocks keep the dependence between neighbouring samples (Künsch, 1989).
"""

from itertools import pairwise

import numpy as np

from priorid.checks import whole_number
from priorid.data import Data
from priorid.errors import DataError
from priorid.validation.splits import Fold, runnable_stretches

_BLOCKS = 10


def bootstrap_folds(
    data: Data, samples: int, init: int, seed: int = 0, complete: int | None = None
) -> list[Fold]:
    """``samples`` resamplings of about ten blocks that do not overlap (Carlstein's scheme).

    Each block is an experiment of its own that opens with the ``init`` rows before it, so no
    join is ever taken for dynamics. ``complete`` is as in :func:`runnable_stretches`.
    """
    stretches = runnable_stretches(data, init, complete)
    length = max(sum(len(part) - init for part in stretches) / _BLOCKS, 1)
    blocks: list[Data] = []
    for part in stretches:
        count = max(round((len(part) - init) / length), 1)
        edges = np.linspace(init, len(part), count + 1).astype(int)
        blocks += [part[a - init : b] for a, b in pairwise(edges)]
    runs = [runnable_stretches(block, init, complete) for block in blocks]
    if len(blocks) < 2 or not any(runs):
        raise DataError(
            f"Too few rows to bootstrap: {len(data)} samples do not give two blocks with {init} "
            "rows to start from. Use more data or fewer lags."
        )

    rng, folds = np.random.default_rng(whole_number("seed", seed)), list[Fold]()
    while len(folds) < whole_number("The number of bootstrap samples", samples, 1):
        drawn = np.sort(rng.integers(len(blocks), size=len(blocks)))
        if test := [run for index, own in enumerate(runs) if index not in drawn for run in own]:
            folds.append(Fold(Data.concat(blocks[i] for i in drawn), Data.concat(test), init))
    return folds
