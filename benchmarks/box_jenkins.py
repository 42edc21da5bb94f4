"""Box-Jenkins fits beside those of SIPPY (``sippy-unipi``): time and accuracy.

    python benchmarks/box_jenkins.py [--peer-python PYTHON] [--samples 300,1000,3000] [--seeds 10]

Both get the true orders and the same seeded records, and use their defaults. Each runs in a
process of its own on one thread, and is warmed up on a short record. A time is the mean CPU time
of a fit. An error is the relative error of the plant's step response over 50 samples, as a root
mean square over the seeds.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from itertools import product

import numpy as np
from scipy.signal import lfilter

STEPS, WARM_UP = 50, 200
# B after its nk zeros, C, D and F.
PLANTS = {
    "second order": ([0, 1, 0.5], [1, 0.5], [1, -0.9], [1, -1.5, 0.7]),
    "third order": ([0, 0, 0, 0.5, 0.3], [1, 0.6, 0.2], [1, -1.3, 0.5], [1, -1.9, 1.38, -0.4]),
}


def record(plant, samples, seed):
    """A binary input, and noise with a third of the response's standard deviation."""
    (b, c, d, f), rng = plant, np.random.default_rng(seed)
    u = np.repeat(rng.choice([-1.0, 1.0], samples), 4)[:samples]
    response, noise = lfilter(b, f, u), lfilter(c, d, rng.normal(size=samples))
    return u, response + noise * response.std() / noise.std() / 3


def priorid(u, y, nb, nc, nd, nf, nk):
    import priorid as pid

    values = pid.BoxJenkins(nb, nc, nd, nf, nk).fit(pid.Data(u, y)).parameters
    b, f = ([values[f"{name}{k + 1}"] for k in range(n)] for name, n in [("b", nb), ("f", nf)])
    return [0] * nk + b, [1, *f]


def sippy(u, y, nb, nc, nd, nf, nk):
    from sippy_unipi import system_identification

    # Its delay counts from one sample, and its numerator starts at 1/q.
    model = system_identification(y, u, "BJ", BJ_orders=[nb, nc, nd, nf, nk - 1])
    return [0, *model.NUMERATOR[0][0]], model.DENOMINATOR[0][0]


def measure(contender, name, samples, seeds):
    b, c, d, f = plant = PLANTS[name]
    nk = int(np.flatnonzero(b)[0])
    fit, orders = globals()[contender], (len(b) - nk, len(c) - 1, len(d) - 1, len(f) - 1, nk)
    fit(*record(plant, WARM_UP, seeds), *orders)
    records = [record(plant, samples, seed) for seed in range(seeds)]
    began = time.process_time()
    models = [fit(*signals, *orders) for signals in records]
    seconds = (time.process_time() - began) / seeds
    truth, *found = (lfilter(*model, np.ones(STEPS)) for model in [(b, f), *models])
    return seconds, np.sqrt(np.mean((found - truth) ** 2) / np.mean(truth**2))


def in_a_process(python, *arguments):
    command = [python, __file__, "--measure", json.dumps(arguments)]
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | threads)
    return json.loads(done.stdout.splitlines()[-1])


def compare(peer_python, sizes, seeds):
    print(f"{'':14}{'samples':>8}{'ms':>8}{'SIPPY':>8}{'ratio':>8}{'error':>8}{'SIPPY':>8}")
    for name, samples in product(PLANTS, sizes):
        ours, error = in_a_process(sys.executable, "priorid", name, samples, seeds)
        theirs, their_error = in_a_process(peer_python, "sippy", name, samples, seeds)
        times = f"{1e3 * ours:8.0f}{1e3 * theirs:8.0f}{theirs / ours:8.1f}"
        print(f"{name:14}{samples:8}{times}{error:8.2%}{their_error:8.2%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--samples", default="300,1000,3000")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*json.loads(options.measure))))
    else:
        compare(options.peer_python, list(map(int, options.samples.split(","))), options.seeds)
