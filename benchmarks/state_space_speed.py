"""How soon a nonlinear state-space fit reaches jax-sysid's training error, on the same structure.

    python benchmarks/state_space_speed.py DATA PYTHON [--sets ced,emps]

PYTHON is the interpreter of an environment with jax-sysid. Both fit a free run of the first 5,000
samples of a training file, with two more states than outputs, a direct term, and 12 tanh units in
each equation. priorid's time is that of a whole `fit`, with the fewest iterations that suffice.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import sets
from threadpoolctl import threadpool_limits

import priorid as pid

SETS = "hair_dryer,cascaded_tanks,silverbox,winding,glass_furnace"
ROWS, UNITS, RIDGE, LIMITS = 5_000, 12, 1e-6, (2, 3, 4, 6, 8, 16, 32, 64)


def standardised(each: sets.BenchmarkSet) -> pid.Data:
    data = pid.read(each.train_files[0])[:ROWS]
    return pid.Data(*((s - s.mean(axis=0)) / s.std(axis=0) for s in (data.u, data.y)))


def peer(python: str, data: pid.Data) -> tuple[float, float]:
    """CPU seconds and mean squared error."""
    script = Path(__file__).with_name("jax_sysid_fit.py")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(record := Path(folder, "record.npz"), u=data.u, y=data.y)
        command = [python, script, record, str(len(data.outputs) + 2), str(UNITS)]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, error = map(float, printed.split()[-2:])
    return seconds, error


def own(data: pid.Data, iterations: int) -> tuple[float, float]:
    structure = pid.NonlinearStateSpace(len(data.outputs) + 2, 0, units=UNITS, output_units=UNITS)
    began = time.process_time()
    model = structure.fit(
        data, [pid.Ridge(RIDGE)], horizon="simulation", start="free", max_iterations=iterations
    ).bare()
    seconds = time.process_time() - began
    loss = model.loss(data, "simulation")
    return seconds, loss.value(model, loss.initial_states(model)) / len(data.outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("python")
    parser.add_argument("--sets", default=SETS)
    arguments, ratios = parser.parse_args(), {}
    print("set, jax-sysid's seconds and error, priorid's seconds and error, iterations, ratio")
    for each in sets.load(arguments.data, arguments.sets.split(",")):
        data = standardised(each)
        own(data[:200], 1)  # Loads the kernels.
        their_seconds, target = peer(arguments.python, data)
        for iterations in LIMITS:
            seconds, error = own(data, iterations)
            if error <= target:
                break
        ratios[each.name] = seconds / their_seconds if error <= target else np.inf
        print(
            f"{each.name:16} {their_seconds:6.1f} {target:.2e} {seconds:6.2f} {error:.2e} "
            f"{iterations:4} {ratios[each.name]:.3f}",
            flush=True,
        )
    print(f"geometric mean {sets.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
