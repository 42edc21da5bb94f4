"""``identify`` on the public benchmark sets, beside the published records and the peers.

python benchmarks/records.py FOLDER [--sets ced emps] [--seeds 3]

Each set gets the same call, in one process. Its test files are read only to score the result.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sets

import priorid as pid
from priorid.summary import Table

# The best published black box on each test file: its RMSE, the unit, and that unit in the file's.
RECORDS = {
    ("silverbox", "test_multisine"): (0.301, "mV", 1e-3),
    ("silverbox", "test_arrow_full"): (0.26, "mV", 1e-3),
    ("silverbox", "test_arrow_no_extrapolation"): (0.259, "mV", 1e-3),
    ("wiener_hammerstein", "test"): (0.241, "mV", 1e-3),
    ("cascaded_tanks", "test"): (0.30, "V", 1.0),
    ("emps", "test"): (1.8, "mm", 1e-3),
    ("ced", "test_low"): (0.062, "ticks/s", 1.0),
    ("ced", "test_high"): (0.047, "ticks/s", 1.0),
    ("bouc_wen", "test"): (0.0187, "mm", 1e-3),
}
_STEPS = 2_000


class Result(NamedTuple):
    nrmse: float
    seconds: float  # Of CPU time.
    compact: float  # Its NRMSE over the whole model's.
    step: float  # Of the compact model, in microseconds.
    coverage: float  # Of the 95% band of a free run.
    width: float  # Its median half width, over the RMSE.
    rmse: list[float]  # Of the first output, on each test file.


def measure(each: sets.BenchmarkSet, seed: int, effort: float) -> Result:
    train, began = each.train, time.process_time()
    model = pid.identify(train, effort=effort, seed=seed, workers=1)
    seconds = time.process_time() - began
    try:
        runs, small = each.runs(model), model.compact()
        covered, widths = np.mean([band(run, each.init) for run in runs], axis=0)
        nrmse, rmse = each.nrmse(model), [run.rmse[0] for run in runs]
        ratio, step = each.nrmse(small) / nrmse, step_time(small, runs[0].data, each.init)
        result = Result(nrmse, seconds, ratio, step, covered, widths, rmse)
    except pid.PrioridError as error:
        print(f"{each.name}: {error}")
        result = Result(np.inf, seconds, *[np.nan] * 4, [np.inf] * len(each.test_files))
    figures = " ".join(f"{value:.4g}" for value in [*result[:-1], *result.rmse])
    print(f"{each.name}, seed {seed}: {figures} ({model.title})", flush=True)
    return result


def band(run: pid.Run, init: int) -> tuple[float, float]:
    lower, upper = (end[init:] for end in run.interval(0.95))
    y = run.data.y[init:]
    halves = np.median(upper - lower, axis=0) / 2
    return np.mean((lower <= y) & (y <= upper)), np.mean(halves / run.rmse)


def step_time(model: pid.Model, data: pid.Data, init: int) -> float:
    stepper, rows = model.stepper(data[:init]), list(data.u[init : init + _STEPS])
    stepper.step(rows.pop(0))
    began = time.process_time()
    for u in rows:
        stepper.step(u)
    return 1e6 * (time.process_time() - began) / len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--effort", type=float, default=1.0)
    options = parser.parse_args()

    rows, records, ratios = [], [], {"the best peer": {}, "SysIdentPy": {}}
    for each in sets.load(options.folder, options.sets):
        results = [measure(each, seed, options.effort) for seed in range(options.seeds)]
        error, *others = np.median([result[:-1] for result in results], axis=0).tolist()
        best = min(each.peers.values())
        rows.append((each.name, error, error / best, error / each.peers["arx"], *others))
        ratios["the best peer"][each.name] = error / best
        ratios["SysIdentPy"][each.name] = error / min(each.peers["sysidentpy"], 1.5)
        for number, file in enumerate(each.test_files):
            if (each.name, file.stem) in RECORDS:
                record, unit, size = RECORDS[each.name, file.stem]
                ours = [result.rmse[number] / size for result in results]
                spread = float(np.median(ours)), min(ours), max(ours)
                records.append((each.name, file.stem, unit, *spread, record))

    columns = ("set", "NRMSE", "/ best peer", "/ ARX", *Result._fields[1:-1])
    print(f"\n{Table('Medians over the seeds', columns, tuple(rows))}\n")
    if records:
        columns = ("set", "test", "unit", "median", "least", "most", "published")
        print(
            f"{Table('Test RMSE beside the best published black box', columns, tuple(records))}\n"
        )
    if any(row[0] not in sets.UNAVERAGED for row in rows):
        for peer, by_set in ratios.items():
            print(f"Geometric mean of the ratio to {peer}: {sets.geometric_mean(by_set):.3f}")


if __name__ == "__main__":
    main()
