"""Logs of plants whose gain is known."""

import numpy as np
from scipy.signal import lfilter, lsim

import priorid as pid


def step_test(gain, lags, before, after, noise=0.0, seed=0, levels=(0.0, 1.0)):
    """A single step. The noise is a share of the response."""
    t = np.arange(before + after, dtype=float)
    u = np.where(t < before, *levels)
    denominator = np.poly(-1 / np.array(lags)) * np.prod(lags)
    y = lsim(([gain], denominator), u - u[0], t, interp=False)[1]
    y += np.random.default_rng(seed).normal(0, noise * np.ptp(y), t.size)
    return pid.Data(u, 20 + y, dt=1.0)


def under_p_control(pole, seed, rows=1500):
    """y+ = pole y + 0.4 u + e, with u = -y + dither."""
    rng, y, u = np.random.default_rng(seed), np.zeros(rows + 1), np.zeros(rows)
    for t in range(rows):
        u[t] = -y[t] + 0.6 * rng.normal()
        y[t + 1] = pole * y[t] + 0.4 * u[t] + 0.3 * rng.normal()
    return pid.Data(u, y[:rows])


def lag(seed, disturbance=None, rows=600, delay=1, hold=40):
    """A gain of 2 and a pole at 0.9, with white noise through the filter ``disturbance``."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1, 1, rows // hold), hold)
    noise = lfilter(*(disturbance or ([0.05], [1])), rng.normal(size=u.size))
    return pid.Data(u, lfilter([0] * delay + [0.2], [1, -0.9], u) + noise)


WANDERING, COLOURED = ([0.06, -0.02], [1, -1]), ([0.08], [1, -0.95])


def gain_of(model):
    return model.linearize().gain[0, 0]
