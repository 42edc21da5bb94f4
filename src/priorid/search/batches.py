"""Large batches of runs and predictions, spread over processes or machines."""

from functools import partial
from typing import NamedTuple

import numpy as np

from priorid import progress
from priorid.arrays import Matrix
from priorid.checks import whole_number
from priorid.data import Data
from priorid.model import Model, Run
from priorid.selection.workers import results, working

_JOBS, _LEAST_ROWS = 64, 2_000  # The model travels with every job.


class _Piece(NamedTuple):
    experiment: int
    data: Data
    overlap: int  # Rows that the piece before has already predicted.


def run_batch(
    model: Model,
    data: Data,
    horizon: int | None = None,
    init: int | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Run:
    """Make a large simulation or prediction on several processes or machines.

    Experiments run side by side. So do the rows of a prediction, if the model's state is a window
    of past samples and none is missing.

    Parameters
    ----------
    model : Model
        Any model that can be pickled.
    data : Data
        Inputs and measured outputs.
    horizon : int, optional
        As in :meth:`Model.predict`. By default the run is free.
    init : int, optional
        As in :meth:`Model.simulate`.
    workers : int, optional
        The number of processes, as in :func:`identify`.
    scheduler : str, optional
        The address of a Dask scheduler.

    Returns
    -------
    Run
        The same as ``model.simulate`` or ``model.predict`` gives.

    Examples
    --------
    >>> from priorid.systems import REACTOR
    >>> data = REACTOR.experiment(300)
    >>> model = pid.ARX(2, 2).fit(data)
    >>> np.allclose(pid.run_batch(model, data, 5, workers=1).y, model.predict(data, 5).y)
    True
    """
    data = model.channels.match(data)
    init = model.default_init if init is None else whole_number("init", init)
    unscored = init if horizon is None else init + whole_number("horizon", horizon, 1) - 1
    size, pieces = max(len(data) // _JOBS, _LEAST_ROWS), []
    for number, part in enumerate(data.experiments):
        divides = (
            horizon and model.has_finite_memory and not np.isnan(np.hstack(part.stacked())).any()
        )
        step = size if divides else len(part)
        for first in range(0, max(len(part) - unscored, 1), step):
            pieces.append(
                _Piece(number, part[first : first + unscored + step], unscored * (first > 0))
            )

    bare, size = model.bare(), -(-len(pieces) // _JOBS)
    jobs = [
        partial(_run, bare, pieces[a : a + size], horizon, init)
        for a in range(0, len(pieces), size)
    ]
    done: dict[int, list[Matrix]] = {}
    with working(workers, scheduler):
        for number, outputs in results(jobs):
            done[number] = outputs
            progress.report("Predicting", len(done), len(jobs))
    parts: list[list[Matrix]] = [[] for _ in data.experiments]
    for piece, y in zip(pieces, (y for number in sorted(done) for y in done[number]), strict=True):
        parts[piece.experiment].append(y[piece.overlap :])
    return Run(model, data, tuple(map(np.concatenate, parts)), unscored, horizon)


def _run(model: Model, pieces: list[_Piece], horizon: int | None, init: int) -> list[Matrix]:
    with progress.listening(None):
        if horizon is None:
            return [model.simulate(piece.data, init).y for piece in pieces]
        return [model.predict(piece.data, horizon, init).y for piece in pieces]
