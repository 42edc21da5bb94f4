"""The plants on which the search's policy is chosen: random ones, and splits of training files."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import sets
from scipy import signal

import priorid as pid
from priorid.systems.logs import plant_log

_TEST_ROWS, _MOST_VALUES, _MOST_ROWS = 800, 3_200, 1_800
_LOGS = ("clean", "coloured", "drift", "load-steps")
_OVERSAMPLED = {"emps": 10, "battery": 20}  # Or a short split would hold no whole move.
_LEFT_OUT = ("ball_beam", "tclab")  # The survey takes these, and the search never sees them.


def lag(rng, u, order=2, damping=(0.4, 1.5)):
    """A random stable filter of unit gain."""
    poles = [-rng.uniform(0.1, 0.8)] * (order % 2)
    for _ in range(order // 2):
        poles += list(rng.uniform(0.12, 0.9) * np.roots([1, 2 * rng.uniform(*damping), 1]))
    a = np.poly(np.exp(poles)).real
    b = np.append(np.zeros(rng.integers(1, 4)), [1, rng.uniform(0, 0.8)])
    return signal.lfilter(b * a.sum() / b.sum(), a, u)


def curve(rng, x):
    """A saturation, a dead zone, a bend or a kink."""
    x, size = x / 0.6, rng.uniform(0.5, 1.2)
    shapes = np.tanh(x * size), x - np.clip(x, -size / 2, size / 2), np.exp(size * x / 2)
    return [*shapes, np.maximum(x, size * x / 4)][rng.integers(4)]


def stepped(rates: Callable, states: int, u: np.ndarray) -> np.ndarray:
    """The states of dx/dt = rates(x, u), by four semi-implicit Euler steps a sample."""
    x, path = np.zeros(states), []
    for now in u:
        path.append(x.copy())
        for _ in range(4):
            for i in range(states):
                x[i] += rates(x, now)[i] / 4
    return np.array(path)


def hammerstein(rng, u):
    return lag(rng, curve(rng, u[:, 0]), rng.integers(1, 4))


def wiener(rng, u):
    return curve(rng, lag(rng, u[:, 0], rng.integers(2, 4)))


def chain(rng, u):
    return lag(rng, curve(rng, lag(rng, u[:, 0], 2)), rng.integers(1, 3))


def friction(rng, u):
    w, dry = rng.uniform(0.15, 0.4), rng.uniform(0.1, 0.3)

    def rates(x, u):
        return w * (u[0] - x[1] - 0.5 * x[0] - dry * np.tanh(8 * x[0])), w * x[0]

    return stepped(rates, 2, u)[:, 1]


def hysteresis(rng, u):
    w, yielding = rng.uniform(0.2, 0.5), rng.uniform(0.8, 2.0)

    def rates(x, u):
        stored = w * (x[0] - yielding * abs(x[0]) * x[2])
        return w * (u[0] - 0.5 * x[1] - x[2] - 0.3 * x[0]), w * x[0], stored

    return stepped(rates, 3, u)[:, 1]


def tanks(rng, u):
    a, b = rng.uniform(0.08, 0.3, 2)

    def rates(x, u):
        flows = np.sqrt(np.maximum(x + 1, 0))
        return a * (max(1 + 0.7 * u[0], 0) - flows[0]), b * (flows[0] - flows[1])

    return np.minimum(stepped(rates, 2, u)[:, 1], rng.uniform(0.7, 2.0))


def modes(rng, u):
    (w, v), hardening = rng.uniform(0.3, 0.8, 2), rng.uniform(0.05, 0.3)

    def rates(x, u):
        first = w * (u[0] - x[1] - hardening * x[1] ** 3 - 0.15 * x[0])
        return first, w * x[0], 2 * v * (x[1] - x[3] - 0.2 * x[2]), 2 * v * x[2]

    return stepped(rates, 4, u)[:, [1, 3]] @ [1.0, 0.3]


def products(rng, u):
    a, b = rng.uniform(0.1, 0.4, 2)

    def rates(x, u):
        return a * (u[0] - x[0] * np.exp(0.5 * u[1])), b * (x[0] * (1 + 0.4 * u[1]) + u[1] - x[1])

    return stepped(rates, 2, u)


def linear(rng, u):
    return np.column_stack([sum(rng.normal() * lag(rng, each) for each in u.T) for _ in range(2)])


PLANTS = {hammerstein: 1, wiener: 1, chain: 1, friction: 1, hysteresis: 1, tanks: 1, modes: 1}
PLANTS |= {products: 2, linear: 3}


def random_plant(plant: Callable, seed: int) -> tuple[pid.Data, pid.Data]:
    """A training and a test log. The moves, the length and the noise vary with the seed."""
    rng = np.random.default_rng([seed, list(PLANTS).index(plant)])
    rows = int(rng.choice([250, 500, 1000]))
    shape, hold = (rows + _TEST_ROWS, PLANTS[plant]), rng.choice([3, 6, 10])
    moves = np.cumsum(rng.random(shape) < 1 / hold, axis=0)
    u = np.take_along_axis(rng.uniform(-1.2, 1.2, (shape[0] + 1, shape[1])), moves, axis=0)
    if rng.random() < 0.4:
        u = signal.lfilter(*signal.butter(2, 1.2 / hold), rng.normal(size=shape), axis=0)
        u *= 0.65 / u.std()
    y = plant(rng, u).reshape(len(u), -1)
    noise = signal.lfilter([1], [1, -rng.choice([0, 0.6, 0.95])], rng.normal(size=y.shape), axis=0)
    level = rng.uniform(0.2, 0.5) if plant is linear else 10 ** rng.uniform(-2, -0.8)
    return pid.Data(u, y + level * y.std(axis=0) * noise / noise.std()).split(rows)


def training_split(each: sets.BenchmarkSet) -> tuple[pid.Data, pid.Data]:
    """The first 70% of a short piece of the training files, and the rest."""
    data = each.train
    if every := _OVERSAMPLED.get(each.name):
        kept = [(e.u[: len(e) // every * every], e.y[:-every:every]) for e in data.experiments]
        us = [u.reshape(-1, every, u.shape[1]).mean(axis=1)[: len(y)] for u, y in kept]
        data = pid.Data(us, [y for _, y in kept])
    rows, parts = min(_MOST_VALUES // len(data.outputs), _MOST_ROWS), data.experiments
    if len(parts) == 2 and len(data) < rows:
        trains, tests = zip(*(part.split(0.7) for part in parts), strict=True)
        return pid.Data.concat(trains), pid.Data.concat(tests)
    if len(parts) > 2 and len(parts[-1]) < rows / 2:
        return pid.Data.concat(parts[:-1]), parts[-1]
    return parts[-1][-rows:].split(0.7)


def every_plant(folder: Path | None, seeds: range) -> Iterator[tuple[str, Callable]]:
    """Names, each with a function that makes its training and test logs."""
    for each in sets.load(folder) if folder else []:
        if each.name not in _LEFT_OUT:
            yield each.name, lambda each=each: training_split(each)
    for seed in seeds:
        for plant in PLANTS:
            yield f"{plant.__name__}-{seed}", lambda p=plant, s=seed: random_plant(p, s)
        kind = _LOGS[seed % len(_LOGS)]
        yield f"{kind}-{seed}", lambda k=kind, s=seed: plant_log(k, s).data.split(0.7)
