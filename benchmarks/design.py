"""A designed second test against random steps and a multi-level PRBS, on nonlinear plants.

    python benchmarks/design.py [--seeds 4] [--first-seed 100] [--plant tanks] [--limits]

A first test of 150 samples steps over the middle half of the inputs' range. A model is fitted to
it, and each second test has 300 samples over the whole range. The same structure is then fitted to
both logs, and scored by the RMS error of its free run against the noise-free plant, under 2,000
fresh samples of random steps. Random steps have uniform levels, and last half a settling time on
average. The PRBS has five levels and is told the true settling time.

With --limits, the output must keep within the middle 70% of its range. Then only the design is
played, and what counts is whether a measurement broke the limits.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import priorid as pid
from priorid.systems import CELL, MIXER, REACTOR, Plant
from priorid.systems.paths import Path, bent

FIRST, SECOND, SCORED = 150, 300, 2000


class Case(NamedTuple):
    """Inputs run from -1 to 1. ``response`` is free of noise, and starts at rest under zero."""

    response: Callable
    inputs: int
    settling: float
    fit: Callable


def chain(rng, *, at_input):
    """A lag or a resonant pair with a dead time, and a curve before or after it."""
    span, delay = rng.uniform(3, 8), int(rng.integers(4))
    path = Path(1.0, (span, span * rng.uniform(0.1, 0.6)), delay=delay)
    if rng.random() < 0.4:
        path = Path(1.0, pair=(span * (damping := rng.uniform(0.3, 0.7)), damping), delay=delay)
    a, b = rng.uniform(1, 2.5), rng.uniform(-0.4, 0.4)
    curves = [
        lambda x: np.tanh(a * (x - b)) + np.tanh(a * b),
        lambda x: bent(x, np.sign(b) * a / 2),
        lambda x: x - 0.8 * np.clip(x, b / 2 - 0.3, b / 2 + 0.3),
    ]
    curve = curves[rng.integers(3)]
    bends = {"output_bends" if at_input else "input_bends": 0}
    structure = pid.HammersteinWiener(2, delay + 1, **bends)

    def response(u):
        return path.response(curve(u[:, 0])) if at_input else curve(path.response(u[:, 0]))

    return Case(response, 1, 4 * path.time_constant + delay, structure.fit)


def sampled(plant, settling, structure, priors=()):
    low, high = plant.u_min, plant.u_max
    outputs, state = list(plant.outputs.values()), np.array(plant.start, dtype=float)
    for _ in range(10 * int(settling)):
        state = plant.advance(state, (low + high) / 2)

    def response(u):
        x, rows = state, []
        for row in (low + high) / 2 + u * (high - low) / 2:
            rows.append(x[outputs])
            x = plant.advance(x, row)
        return np.array(rows)

    return Case(response, len(low), settling, lambda data: structure(data, priors))


def polynomial(order, degree):
    structure = pid.PolynomialNARX(order, order, degree=degree)
    return lambda data, _: structure.fit(data, [pid.Ridge()], horizon="simulation")


def tanks(rng):
    a, b = rng.uniform(0.2, 0.6, 2)

    def rates(x, u):
        first, second = np.sqrt(np.maximum(x, 0))
        return np.array([a * (u[0] - first), b * (first - second)])

    plant = Plant(rates, {"u": (0.3, 1.7)}, {"y": 1}, (0,), (1, 1), dt=1.0, substeps=1)
    return sampled(plant, 6 * (1 / a + 1 / b), polynomial(2, 2))


def spring(rng):
    damping, cubic = rng.uniform(0.2, 0.5), rng.uniform(0.3, 1.5)

    def rates(x, u):
        return np.array([x[1], u[0] - x[0] - cubic * x[0] ** 3 - 2 * damping * x[1]])

    plant = Plant(rates, {"u": (-1, 1)}, {"y": 0}, (0,), (0, 0), dt=0.5, substeps=1)
    return sampled(plant, 8 / damping, polynomial(2, 3))


def exchanger(rng):
    """Its time constant and gain fall as the flow rises. The model is DWO about an ARX model."""
    rate, share = rng.uniform(0.1, 0.25), rng.uniform(0.4, 0.8)

    def response(u):
        y, flow = np.zeros(len(u)), lfilter([0.5], [1, -0.5], u[:, 0])
        for t in range(1, len(u)):
            y[t] = y[t - 1] + rate * (flow[t - 1] - (1 + share * flow[t - 1]) * y[t - 1])
        return y

    return Case(response, 1, 5 / rate, pid.DWO(2, 2, 1, anchor="linear").fit)


PLANTS = {
    "hammerstein": lambda rng: chain(rng, at_input=True),
    "wiener": lambda rng: chain(rng, at_input=False),
    "tanks": tanks,
    "reactor": lambda rng: sampled(REACTOR, 30, polynomial(2, 2)),
    "spring": spring,
    "cell": lambda rng: sampled(CELL, 50, polynomial(2, 2)),
    "mixer": lambda rng: sampled(MIXER, 25, polynomial(1, 2)),
    "exchanger": exchanger,
}


def random_steps(rng, samples, case):
    moves = np.cumsum(rng.random((samples, case.inputs)) < 2 / case.settling, axis=0)
    return np.take_along_axis(rng.uniform(-1, 1, (samples + 1, case.inputs)), moves, axis=0)


class Trial:
    """One plant, with its first test and first model."""

    def __init__(self, name, seed):
        self.seed, self.rng = seed, np.random.default_rng([list(PLANTS).index(name), seed])
        self.case = case = PLANTS[name](self.rng)
        self.scored_u = random_steps(self.rng, SCORED, case)
        self.scored_u[0] = 0
        self.scored_y = case.response(self.scored_u).reshape(SCORED, -1)
        self.spread = self.scored_y.std(axis=0)
        self.noise = self.spread * np.exp(self.rng.uniform(np.log(0.02), np.log(0.1)))
        half = np.full(case.inputs, 0.5)
        self.first = self.played(pid.signals.steps(FIRST, -half, half, case.settling, seed=seed), 1)
        self.model = case.fit(self.first)

    def played(self, u, noise_seed, start=0.0):
        rest = np.full((4 * int(self.case.settling), self.case.inputs), start)
        y = self.case.response(np.vstack([rest, u]))[len(rest) :].reshape(len(u), -1)
        rng = np.random.default_rng([self.seed, noise_seed])
        return pid.Data(u, y + self.noise * rng.normal(size=y.shape))

    def error(self, second):
        """Of the model of both logs, in standard deviations of the outputs."""
        try:
            model = self.case.fit(pid.Data.concat([self.first, second]))
            y = model.simulate(pid.Data(self.scored_u, self.scored_y), init=30).y
        except pid.PrioridError:
            return np.inf
        return np.mean(np.sqrt(np.mean((y - self.scored_y) ** 2, axis=0)) / self.spread)

    def designed(self, samples=SECOND, **limits):
        return pid.design(samples, u_min=-1, u_max=1, model=self.model, data=self.first, **limits)

    def others(self):
        ones = np.ones(self.case.inputs)
        prbs = pid.signals.prbs(SECOND, -ones, ones, self.case.settling, levels=5, seed=self.seed)
        steps = random_steps(np.random.default_rng(self.seed), SECOND, self.case)
        return [self.error(self.played(u, 2)) for u in (steps, prbs)]

    def output_limits(self):
        """The middle 70% of the range, or more if the first test went further."""
        low, high = self.scored_y.min(axis=0), self.scored_y.max(axis=0)
        inset, seen = 0.15 * (high - low), self.first.y
        return np.minimum(low + inset, seen.min(axis=0)), np.maximum(high - inset, seen.max(axis=0))


def accuracy(trial):
    plan = trial.designed()
    expected = np.mean(plan.error_after / trial.spread)
    return [trial.error(trial.played(plan.u, 2, plan.start)), *trial.others(), expected]


def safety(trial):
    """Whether the limits were broken, the share of their range that was used, and the CPU time."""
    (low, high), began = trial.output_limits(), time.process_time()
    try:
        plan = trial.designed(500, y_min=low, y_max=high)
    except pid.SettingError:
        return [np.nan] * 3
    seconds, y = time.process_time() - began, trial.played(plan.u, 2, plan.start).y
    return [((y < low) | (y > high)).any(), np.mean(np.ptp(y, axis=0) / (high - low)), seconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--plant", choices=PLANTS, action="append")
    parser.add_argument("--limits", action="store_true")
    options, table = parser.parse_args(), {}
    warnings.simplefilter("ignore", pid.StoppedShortWarning)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name in options.plant or PLANTS:
        measure = safety if options.limits else accuracy
        table[name] = np.array([measure(Trial(name, seed)) for seed in seeds], dtype=float)
        print(line(name, table[name], options.limits), flush=True)
    print(line("all", np.vstack([*table.values()]), options.limits))


def line(name, rows, limits):
    if limits:
        broken, used, seconds = rows[~np.isnan(rows[:, 0])].T
        return (
            f"{name:12} broken {broken.sum():.0f} of {len(broken)}, refused {len(rows) - len(used)}"
            f", range used {np.median(used):.0%}, CPU s {np.median(seconds):.1f} "
            f"(most {seconds.max():.1f})"
        )
    design, steps, prbs, expected = np.minimum(rows.T, 10.0)
    return (
        f"{name:12} design/steps {np.median(design / steps):.2f}, PRBS/steps "
        f"{np.median(prbs / steps):.2f}, better than steps {np.sum(design < steps)} of {len(rows)}"
        f", error/expected {np.median(design / expected):.2f}"
    )


if __name__ == "__main__":
    main()
