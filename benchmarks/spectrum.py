"""How often the bands of spectrum hold the true frequency response, on simulated plant logs.

    python benchmarks/spectrum.py [--seeds 40] [--first-seed 100]

Only linear plants count, and loops only if their set point is logged. A point is shown if its
radius is under half its gain, as in the plots. The error is the median of |found / true - 1| there.
"""

import argparse

import numpy as np

import priorid as pid
from priorid.systems.logs import KINDS, plant_log


def measured(log):
    found, rows = pid.spectrum(log.data), []
    delay = np.exp(-1j * found.frequencies)
    for i, path in enumerate(log.plant.paths):
        b, a = path.sampled
        true = np.polyval(b[::-1], delay) / np.polyval(a[::-1], delay)
        miss, radius = np.abs(found.response[:, 0, i] - true), found.radius[:, 0, i]
        shown = found.is_clear[:, 0, i]
        rows += zip(miss <= radius, shown, miss / np.maximum(np.abs(true), 1e-300), strict=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    for kind in KINDS:
        logs = (plant_log(kind, options.first_seed + k) for k in range(options.seeds))
        logs = [g for g in logs if g.is_linear and (g.data.setpoints or "loop" not in kind)]
        held, shown, errors = np.array([row for log in logs for row in measured(log)]).T
        print(
            f"{kind:17} {len(logs):3} logs: held {held.mean():.1%}, shown {shown.mean():.0%}, "
            f"of those held {held[shown > 0].mean():.1%}, error {np.median(errors[shown > 0]):.1%}"
        )


if __name__ == "__main__":
    main()
