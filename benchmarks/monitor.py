"""False alarms and detections of monitor, on simulated plant logs.

    python benchmarks/monitor.py [--seeds 12] [--first-seed 100] [--kind drift] [--keep FOLDER]

A state-space model of the plant's order and delay is fitted to the first 1,200 rows of a log, also
where the plant is curved, or with --identify whatever identify finds. monitor gets the next 1,200:
unchanged, with the gain 30% higher or lower from a random row in their first half, and with a dead
time that is longer by half the plant's time constant (in a loop, by a tenth).

The reference is told the row of the change. It could find the change if its gains from the first
1,200 rows and from the rows after the change differ the right way, by 1.96 standard errors.
--running also feeds the unchanged rows to a running monitor.
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from plant_reference import reference_gain

import priorid as pid
from priorid.systems.logs import KINDS, Change, plant_log

ROWS = 1200


def part(log, start, stop):
    rows, at_rest = slice(start, stop), log.starts_at_rest and not start
    bad = {"outliers": log.outliers[rows], "frozen": log.frozen[rows]}
    return replace(log, data=log.data[rows], starts_at_rest=at_rest, **bad)


def fitted(log, identify, path):
    if path and path.exists():
        return pid.load(path)
    straight = replace(log, plant=replace(log.plant, input_curvature=0, output_curvature=0))
    model = (
        pid.identify(log.data, workers=1)
        if identify
        else pid.StateSpace(*straight.state_space).fit(log.data)
    )
    if path:
        model.save(path)
    return model


def changed_logs(kind, seed, log):
    """The row of the change, the new gain, and the logs with that and with a longer dead time."""
    row, gain = int(np.random.default_rng(seed).integers(ROWS // 2)), (0.7, 1.3)[seed // 2 % 2]
    delay = max(round(log.plant.paths[0].time_constant * (0.1 if "loop" in kind else 0.5)), 2)
    changes = Change(ROWS + row, gain), Change(ROWS + row, delay=delay)
    return row, gain, *(plant_log(kind, seed, 2 * ROWS, change) for change in changes)


def evidence(log, changed, row, gain):
    """By how many standard errors the reference's gains differ, the right way."""
    (old, a), (new, b) = map(reference_gain, (part(log, 0, ROWS), part(changed, ROWS + row, None)))
    return np.sign(gain - 1) * (new - old) / np.hypot(a, b)


def measured(kind, seed, options):
    log = plant_log(kind, seed, 2 * ROWS)
    path = options.keep and options.keep / f"{kind}-{seed}{'-i' * options.identify}.priorid"
    model = fitted(part(log, 0, ROWS), options.identify, path)
    row, gain, stronger, later = changed_logs(kind, seed, log)
    verdicts = [pid.monitor(model, log.data[ROWS:])]
    began = time.process_time()
    verdicts += [pid.monitor(model, each.data[ROWS:]) for each in (stronger, later)]
    seconds, running = (time.process_time() - began) / 2, np.nan
    if options.running:
        watch, rows = pid.monitor(model), zip(log.data.u[ROWS:], log.data.y[ROWS:], strict=True)
        running = any(watch.update(u, y).changed for u, y in rows)
    same, *others = verdicts
    named = [
        each.changed and each.changes[0].kinds == (kind,)
        for each, kind in zip(others, ("gain", "dead time"), strict=True)
    ]
    miss = abs(others[0].row - row) if others[0].changed else np.nan
    z, found = evidence(log, stronger, row, gain), [each.changed for each in others]
    return same.changed, running, z, *found, *named, miss, seconds


def line(name, rows):
    false, running, z, gain, delay, gain_named, delay_named, miss, seconds = rows.T
    shares = (f"{gain[z > least].sum():.0f}/{np.sum(z > least)}" for least in (1.96, 4))
    return (
        f"{name:17} false alarms {false.sum():.0f}/{len(rows)} (running {running.sum():.0f}), gain "
        f"found {next(shares)} (z > 4: {next(shares)}), "
        f"named {gain_named.sum():.0f}/{gain.sum():.0f}, "
        f"onset off by {np.nanmedian([*miss, np.nan]):.0f}, dead time found {delay.sum():.0f}, "
        f"named {delay_named.sum():.0f}, CPU s {np.median(seconds):.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--kind", choices=KINDS, action="append")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the models")
    parser.add_argument("--identify", action="store_true")
    parser.add_argument("--running", action="store_true")
    options, table = parser.parse_args(), []
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for kind in options.kind or KINDS:
        table.append(np.array([measured(kind, seed, options) for seed in seeds], dtype=float))
        print(line(kind, table[-1]), flush=True)
    print(line("all", np.vstack(table)))


if __name__ == "__main__":
    main()
