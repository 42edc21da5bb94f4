"""What the speed benchmarks share."""

import time
from collections.abc import Callable

import numpy as np


def best_seconds(
    call: Callable[[], object], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The shortest of several calls, after one that fills the caches."""
    call()
    times = []
    for _ in range(repeats):
        began = clock()
        call()
        times.append(clock() - began)
    return min(times)


def network_seconds(inputs: int = 6, clock: Callable[[], float] = time.perf_counter) -> float:
    """One sample through a tanh network with two hidden layers of 256 units, in NumPy."""
    rng = np.random.default_rng(0)
    first, second, last = (rng.normal(size=s) / 16 for s in [(256, inputs), (256, 256), 256])
    biases, samples = rng.normal(size=(2, 256)) / 16, rng.normal(size=(500, inputs))
    one, two = biases

    def run() -> None:
        for x in samples:
            last @ np.tanh(second @ np.tanh(first @ x + one) + two)

    return best_seconds(run, clock=clock) / len(samples)
