"""Whether the default MPC settles, on random plants whose models are exact.

    python benchmarks/settling.py [--plants 300] [--seed 0] [--horizon N]

The five kinds of plant take turns, and every other one of each kind has bounds on its input and,
half of the time, on its moves. Each loop goes from rest through three set points that the bounds
can hold, so it starts each time from a state that they can recover. A loop has settled if its last
20 errors at each set point are below 0.1% of the output's scale, and every status was ok.
"""

import argparse
import warnings
from collections import Counter

import control
import numpy as np

import priorid as pid

KINDS = "inverse response", "dead time", "resonant", "integrating", "unstable"


def random_plant(kind, rng):
    """A model at a sample time of 1, and the number of samples that it is given to settle."""
    s, lag = control.tf("s"), np.exp(rng.uniform(np.log(3), np.log(60)))
    second, delay = 1 / (1 + lag * rng.uniform(0.05, 1) * s), rng.choice([0, rng.uniform(0, 6)])
    if kind == "inverse response":
        system = (1 - lag * rng.uniform(0.1, 3) * s) / (1 + lag * s) * second
    elif kind == "dead time":
        system, delay = second / (1 + lag * s), rng.uniform(5, 60)
    elif kind == "resonant":
        system = 1 / (1 + rng.uniform(0.02, 0.6) * lag / 4 * s + (lag / 4 * s) ** 2)
    elif kind == "integrating":
        system = second / (lag * s)
    else:
        system, delay = second / (lag * s - 1), min(delay, lag / 2)
    gain = rng.choice([-1, 1]) * 10 ** rng.uniform(-2, 2)
    return pid.from_control(gain * system, dt=1.0, delay=delay), int(300 + 30 * lag + 3 * delay)


def settles(number, seed=0, horizon=None):
    """Run one plant. Returns its kind, and whether it settled on every set point."""
    rng, kind = np.random.default_rng([seed, number]), KINDS[number % len(KINDS)]
    (model, samples), bounds = random_plant(kind, rng), {}
    low, high = -rng.uniform(0.5, 3), rng.uniform(0.5, 3)
    if number // len(KINDS) % 2:
        bounds = {"u_min": low, "u_max": high, "du_max": rng.choice([np.inf, rng.uniform(0.1, 1)])}
    scale, rests = model.channels.y.std[0], 0.9 * rng.uniform(low, high, 3)
    setpoints = rests * (scale if kind == "integrating" else model.linearize(0.0).gain[0, 0])
    if horizon:
        horizon += model.history
    mpc = pid.MPC(model, horizon, **bounds)
    mpc.reset(u=0.0)
    with warnings.catch_warnings(action="ignore", category=pid.ControlWarning):
        loop = mpc.run(model, np.repeat(setpoints, samples))
    errors = np.abs(loop.y - loop.setpoint).reshape(3, samples)[:, -20:]
    return kind, errors.max() < 1e-3 * scale and all(status.ok for status in loop.statuses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plants", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--horizon", type=int, help="beyond the dead time; by default MPC's own")
    options = parser.parse_args()
    results = [settles(n, options.seed, options.horizon) for n in range(options.plants)]
    tried, settled = Counter(k for k, _ in results), Counter(k for k, ok in results if ok)
    for kind in KINDS:
        print(f"{kind:18} {settled[kind]} of {tried[kind]}")
    print("Not settled:", [n for n, (_, ok) in enumerate(results) if not ok])
