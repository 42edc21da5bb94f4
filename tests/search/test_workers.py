"""A search runs under each of joblib's backends, and leaves the process as it found it."""

import warnings
from functools import partial
from threading import Event

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import priorid as pid
from priorid.selection.workers import results
from priorid.systems import REACTOR

pytestmark = pytest.mark.slow


def test_jobs_in_threads_leave_the_warnings_and_blas_as_they_were():
    started, first_is_done = [Event(), Event()], Event()

    def job(number):
        if number:
            started[0].wait(30)
        with warnings.catch_warnings(action="ignore"):
            started[number].set()
            (first_is_done if number else started[1]).wait(30)  # The first in is the first out.

    list(results([int], here=True))  # It imports what adds filters of its own.
    with threadpool_limits(2), joblib.parallel_config("threading", n_jobs=2):
        before = list(warnings.filters), threadpool_info()
        for _ in results([partial(job, 0), partial(job, 1)]):
            first_is_done.set()
        assert (warnings.filters, threadpool_info()) == before


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_each_backend_gives_the_same_model(backend):
    data = REACTOR.experiment(120)
    alone = pid.identify(data, effort=0.02, workers=1)
    before = list(warnings.filters)
    with joblib.parallel_config(backend, n_jobs=2):
        model = pid.identify(data, effort=0.02)
        assert dict(results([partial(abs, -3), partial(abs, -4)])) == {0: 3, 1: 4}
    assert warnings.filters == before
    assert np.array_equal(model.simulate(data).y, alone.simulate(data).y)
