"""Exact DWO for each simulation step, beside a QP solver and a neural network.

python benchmarks/dwo_speed.py
"""

import multiprocessing
import os
import resource
import time
from functools import partial

import numpy as np
import piqp
from scipy import sparse
from timing import best_seconds, network_seconds

import priorid as pid
from priorid.report.demo import PAPER_EXAMPLES
from priorid.systems import example_2


def piqp_seconds(d: np.ndarray, Q: np.ndarray, sigma: float, expected: np.ndarray) -> float:
    """Set up and solve (34), with w split by sign, and the bias as one more unknown."""
    count, size = d.shape
    costs = np.einsum("ti,ij,tj->t", d, Q, d) / (2 * sigma)
    rows = np.vstack([np.ones(count), d.T])
    equalities = np.block([[rows, -rows, np.zeros((size + 1, 1))], [costs, costs, -1]])
    problem = sparse.identity(2 * count + 1, format="csc"), np.zeros(2 * count + 1)
    A, b = sparse.csc_matrix(equalities), np.eye(size + 2)[0]
    began = time.perf_counter()
    solver = piqp.SparseSolver()
    solver.setup(*problem, A, b, x_l=np.zeros(2 * count + 1))
    solver.solve()
    seconds = time.perf_counter() - began
    weights = solver.result.x[:count] - solver.result.x[count:-1]
    assert np.abs(weights - expected).max() < 1e-3, "PIQP solved another problem"
    return seconds


def step_seconds(model: pid.Model, test: pid.Data) -> float:
    """Through ``simulate``, on the test input repeated to 4,000 steps."""
    long = pid.Data(np.tile(test.u, (20, 1)), np.tile(test.y, (20, 1)))
    return best_seconds(lambda: model.simulate(long)) / len(long)


def paper_example(number: int) -> None:
    example = PAPER_EXAMPLES[number - 1]
    train, test = example.data(0)
    model = example.dwo.fit(train)
    prior, run = model.classes[0], model.simulate(test)
    full, near = [], []
    for row in range(20, 200, 6 if number == 1 else 37):
        query = model.explain(run, row)
        d = model.rows.phi - query.target
        kept = np.linalg.norm(d, axis=1) <= query.bandwidth * (1 + 1e-9)
        full.append(piqp_seconds(d, prior.Q, prior.sigma, query.weights))
        near.append(piqp_seconds(d[kept], prior.Q, prior.sigma, query.weights[kept]))
    bounded = {"anchor": "linear", "delta": 10.0, "Delta": 10.0}
    anchored = pid.DWO(example.order, example.order, 1, Q=0.1, sigma=prior.sigma, **bounded)
    step, net = step_seconds(model, test), network_seconds(model.lags.size)
    stepper = model.stepper(test[:5])
    inputs = np.tile(test.u[:, 0], 20).tolist()
    stepped = best_seconds(lambda: [stepper.step(u) for u in inputs]) / len(inputs)
    print(
        f"Example {number}: {step * 1e6:.1f} us a step, {step / net:.2f}x the network's "
        f"{net * 1e6:.1f} us\n"
        f"  PIQP on all rows: {np.mean(full) * 1e3:.2f} ms, {np.mean(full) / step:,.0f}x\n"
        f"  PIQP on the rows within the bandwidth: {np.mean(near) * 1e3:.2f} ms, "
        f"{np.mean(near) / step:,.0f}x\n"
        f"  anchored class: {step_seconds(anchored.fit(train), test) / step:.2f}x the plain one\n"
        f"  the stepper adds {(stepped - step) * 1e6:.1f} us"
    )


def threads_and_learning() -> None:
    train = example_2(samples=100_000).train
    model = PAPER_EXAMPLES[1].dwo.fit(train)
    new = example_2(seed=1, samples=40_000).train
    phi, seconds = model.lags.build(new).phi, {}
    for threads in (1, 2):
        os.environ["NUMBA_NUM_THREADS"] = str(threads)
        seconds[threads] = best_seconds(lambda: model.evaluate(phi), repeats=3)
    del os.environ["NUMBA_NUM_THREADS"]
    print(f"Batches: two threads are {seconds[1] / seconds[2]:.2f}x as fast as one")

    learner, samples = model.learner(), np.hstack([new.u, new.y]).tolist()
    learner.add(*samples[0])
    began = time.perf_counter()
    for u, y in samples:
        learner.add(u, y)
    adding = (time.perf_counter() - began) / len(samples)
    print(
        f"Online, from 100,000 rows: {adding * 1e6:.1f} us a sample, "
        f"{adding / (seconds[1] / len(phi)):.2f}x a prediction"
    )


def near_a_row() -> None:
    """The plain class with little noise, which is nearly a linear program."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 40)), rng.normal(size=300)
    model = pid.DWORegressor(Q=1.0, sigma=1e-4, anchor=None).fit(X, y)
    for hair in (1.0, 1e-3, 1e-6, 1e-10):
        targets = X[:4] + hair * rng.normal(size=(4, 40))
        seconds = best_seconds(partial(model.predict, targets), 2, time.process_time) / 4
        print(f"40 regressors, {hair:g} from a row: {seconds * 1e3:.1f} ms")


def million_rows() -> None:
    train, test = example_2(samples=1_000_000)
    for name, settings in [("Q and sigma", PAPER_EXAMPLES[1].dwo), ("Q", pid.DWO(3, 3, 1, Q=0.1))]:
        settings.fit(train[:500])
        began = time.perf_counter()
        settings.fit(train).simulate(test)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"A million rows, {name} given: {time.perf_counter() - began:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    # First, and in a process of its own, so that the peak memory is its own.
    process = multiprocessing.get_context("spawn").Process(target=million_rows)
    process.start()
    process.join()
    paper_example(1)
    paper_example(2)
    near_a_row()
    threads_and_learning()
