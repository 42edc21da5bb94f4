"""One model of each kind, shared by threads and sent to other processes."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from storage import keep
from threadpoolctl import threadpool_info, threadpool_limits

import priorid as pid
from priorid.blas import one_blas_thread

SAVED = sorted(keep.SAVED.glob("*.priorid"))
DATA = keep.plant(200, seed=2)
IN_A_NEW_PROCESS = """
import pickle, sys
from concurrent.futures import ThreadPoolExecutor
from storage import keep

models, data = pickle.load(sys.stdin.buffer)
with ThreadPoolExecutor(4) as pool:
    found = [list(pool.map(keep.outputs, [model] * 4, [data] * 4)) for model in models]
pickle.dump(found, sys.stdout.buffer)
"""


def assert_alike(found, expected):
    """DWO's answers depend, within their certified gap, on how rows are shared out."""
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("file", SAVED, ids=lambda file: file.stem)
def test_threads_share_a_model_from_its_first_use(file):
    records = [keep.plant(300, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(keep.outputs, [keep.load(file)] * 4, records))
    assert_alike(found, [keep.outputs(keep.load(file), record) for record in records])


@pytest.mark.parametrize("file", SAVED, ids=lambda file: file.stem)
def test_a_copy_outlives_its_original(file):
    model = keep.load(file)
    expected, twin = keep.outputs(model, DATA), copy.deepcopy(model)
    del model
    assert_alike(keep.outputs(twin, DATA), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.slow
def test_a_process_forked_after_use_runs_and_fits(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    models, long = [keep.load(file) for file in SAVED], keep.plant(20_000, seed=0)

    def work():
        fitted = pid.ARX(2, 2).fit(long, horizon=10)
        return [keep.outputs(model, DATA) for model in [fitted, *models]]

    expected, context = work(), multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(work()), daemon=True)
    child.start()
    theirs.close()
    assert ours.poll(120), "The child hangs."
    for found, outputs in zip(ours.recv(), expected, strict=True):
        assert_alike(found, outputs)
    child.join()


@pytest.mark.slow
def test_a_new_process_takes_pickled_models_that_are_not_yet_calibrated():
    # Pickle cannot hold the lambdas of a basis.
    models = [keep.fitted(name) for name in keep.MAKERS if "basis" not in name]
    done = subprocess.run(
        [sys.executable, "-c", IN_A_NEW_PROCESS],
        input=pickle.dumps((models, DATA)),
        cwd=Path(__file__).parents[1],
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    for model, found in zip(models, pickle.loads(done.stdout), strict=True):
        assert_alike(found, [keep.outputs(model, DATA)] * 4)


@pytest.mark.parametrize("file", SAVED, ids=lambda file: file.stem)
def test_an_experiment_runs_alike_alone_and_after_others(file):
    model, records = keep.load(file), [keep.plant(40, seed) for seed in range(3)]
    for run in (lambda data: model.simulate(data, 20)), (lambda data: model.predict(data, 3, 20)):
        together = [part.y for part in run(pid.Data.concat(records)).experiments]
        np.testing.assert_array_equal(together, [run(record).y for record in records])


def test_blas_gets_its_threads_back_after_limits_that_overlap():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before
