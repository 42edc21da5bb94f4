"""DWO on the public sets: with no settings, or about a linear state-space model.

python benchmarks/dwo_accuracy.py DATA [SET ...] [--about-linear] [--rows 16000]

Times are CPU times. A step is for each output, over that of the network of timing.py.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import sets
from timing import best_seconds, network_seconds

import priorid as pid
from priorid.systems import example_1
from priorid.validation.excerpts import excerpt

COLUMNS = "DWO", "its anchor", "best peer", "fit, s", "95% band covers", "step"


def measure(each: sets.BenchmarkSet, about_linear: bool, rows: int) -> dict[str, float]:
    train, settings = excerpt(each.train, rows), pid.DWO()
    if about_linear:
        settings = pid.DWO(anchor=pid.StateSpace(len(train.outputs) + 2, nk=0).fit(train))
    began = time.process_time()
    model = settings.fit(train)
    seconds, runs = time.process_time() - began, each.runs(model)
    error, covered = np.mean([run.scores.nrmse.mean() for run in runs]), []
    for run in () if about_linear else runs:  # Those bands would refit the anchor four times.
        (lower, upper), y = np.array(run.interval(0.95))[:, each.init :], run.data.y[each.init :]
        covered.append(np.mean((lower <= y) & (y <= upper)))

    # The inputs alone are repeated, so that finding the first state is a small part of the time.
    test = runs[0].data[:1_000]
    tiles = -(-2_000 // test.y.size), 1
    long = pid.Data(
        np.tile(test.u, tiles), np.tile(test.y, tiles), inputs=test.inputs, outputs=test.outputs
    )
    step = best_seconds(lambda: model.simulate(long, each.init), 1, time.process_time) / long.y.size
    values = error, each.nrmse(model.anchor), min(each.peers.values()), seconds
    coverage = np.mean(covered or np.nan)
    network = network_seconds(clock=time.process_time)
    return dict(zip(COLUMNS, (*values, coverage, step / network), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--about-linear", action="store_true", help="StateSpace(outputs + 2, nk=0)")
    parser.add_argument("--rows", type=int, default=10**9, help="cut longer records to so many")
    arguments = parser.parse_args()
    pid.DWO(anchor="linear").fit(example_1().train)  # Compiles, or loads the cache.
    print("| set |", " | ".join(COLUMNS), "|")
    results = {}
    for each in sets.load(arguments.data, arguments.sets):
        results[each.name] = row = measure(each, arguments.about_linear, arguments.rows)
        print("|", each.name, "|", " | ".join(f"{v:.3g}" for v in row.values()), "|", flush=True)

    for other in COLUMNS[1:3]:
        ratios = {name: row["DWO"] / row[other] for name, row in results.items()}
        mean, worst = sets.geometric_mean(ratios), max(ratios.values())
        print(f"DWO / {other}: {mean:.3f}, at worst {worst:.2f}")
    for column in COLUMNS[3:]:
        values = [row[column] for row in results.values()]
        print(f"{column}: median {np.median(values):.3g}, at most {max(values):.3g}")


if __name__ == "__main__":
    main()
