"""Records with nothing wrong in them that a rule for bad readings could mistake."""

import numpy as np
from scipy.signal import lfilter

ROWS = 1_200


def lag(u, pole, delay=1):
    return lfilter(np.append(np.zeros(delay), 1 - pole), [1, -pole], u)


def steps(rng, hold=80):
    levels = rng.uniform(-1, 1, ROWS // hold + 1)
    return np.repeat(np.append(0, levels), hold)[:ROWS]


def noisy(rng, y):
    return y + 10 ** rng.uniform(-3, -1.3) * rng.normal(size=len(y))


def stepped(rng):
    u = steps(rng)
    return u, lag(u, rng.uniform(0, 0.95), rng.integers(1, 60))


def pulsed(rng):
    u = np.zeros(ROWS)
    for row in rng.integers(20, ROWS - 150, rng.choice([1, 2, 5, 15])):
        u[row : row + rng.integers(1, 6)] = rng.uniform(0.5, 2)
    return u, lag(u, rng.choice([0, 0.3, 0.7]), rng.choice([1, 3, 12, 40, 110]))


def excited(rng):
    u = rng.normal(size=ROWS)
    return u, lag(u, rng.uniform(0.2, 0.9), rng.choice([1, 2, 25]))


def ringing(rng):
    u, radius, angle = steps(rng, 150), rng.uniform(0.5, 0.97), rng.uniform(0.3, 2.5)
    a = np.array([1, -2 * radius * np.cos(angle), radius**2])
    return u, lfilter(np.append(np.zeros(rng.integers(1, 40)), a.sum()), a, u)


def kicking(rng):
    u, y = stepped(rng)
    return u, y + rng.choice([-2, 2]) * lag(np.diff(u, prepend=0), rng.uniform(0, 0.5), 1)


def early_step(rng):
    u = 1.0 * (np.arange(ROWS) >= rng.integers(1, 6))
    return u, lag(u, rng.choice([0, 0.5, 0.9]), rng.integers(1, 6))


def released(rng):
    return np.zeros(ROWS), rng.uniform(0.4, 0.98) ** np.arange(ROWS)


def loaded(rng):
    u, y = stepped(rng)
    return u, y + lag(steps(rng, 170), rng.choice([0, 0.6]))


def cubic(rng):
    u = rng.normal(size=ROWS)
    return u, lag(u + 0.3 * u**3, rng.uniform(0.2, 0.8))


def squared(rng):
    u, y = excited(rng)
    return u, y + y**2


def dead_zone(rng):
    u = steps(rng)
    return u, lag(u - u.clip(-0.4, 0.4), rng.choice([0, 0.5]))


def sticking(rng):
    u = lag(steps(rng, 40), 0.95) if rng.random() < 0.5 else np.abs(np.arange(ROWS) % 173 - 80) / 80
    y, slips = np.full(ROWS, u[0]), False
    for t in range(2, ROWS):
        slips = abs(u[t] - y[t - 1]) > 0.2 or (
            slips and (u[t] - u[t - 1]) * (u[t - 1] - u[t - 2]) > 0
        )
        y[t] = u[t] if slips else y[t - 1]
    return u, y


def held(rng, y):
    every = rng.choice([2, 3, 5, 10, 30])
    return np.repeat(noisy(rng, y)[::every], every)[: len(y)]


def quantised(rng, y):
    quantum = 10 ** rng.uniform(-2.5, -0.7)
    return np.round(y / quantum + rng.choice([0, 0.1, 0.3, 1]) * rng.normal(size=len(y))) * quantum


def saturated(rng, y):
    return noisy(rng, y).clip(*np.quantile(y, [0.15, 0.8]))


def with_gaps(rng, y):
    return np.where(rng.random(len(y)) < rng.choice([0.01, 0.1, 0.7]), np.nan, noisy(rng, y))


PLANTS = (
    *(stepped, pulsed, excited, ringing, kicking, early_step),
    *(released, loaded, cubic, squared, dead_zone, sticking),
)
SENSORS = {
    "exact": lambda _, y: y,
    "noisy": noisy,
    "quantised": quantised,
    "held": held,
    "saturated": saturated,
    "with gaps": with_gaps,
}
