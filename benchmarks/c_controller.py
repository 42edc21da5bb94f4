"""The controller in C beside the one in Python: cost, time a step, and size on a Cortex-M4.

    python benchmarks/c_controller.py [--plant reactor|cell|mixer]

The plants, set points and noise are those of mpc.py, and the model is a neural NARX. The C is
compiled for this processor, as the kernels in Python are, and its time includes the call through
ctypes. "Tight" adds a rate bound and an output bound that both act.
Sizes need arm-none-eabi-gcc, and are of a whole program at -Os.
"""

import argparse
import ctypes
import runpy
import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import priorid as pid

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"]
PROGRAM = """
#include "loop.h"
static loop_controller controller;
static double u[LOOP_INPUTS], y[LOOP_OUTPUTS], setpoint[LOOP_OUTPUTS], known[1];
const unsigned long controller_size = sizeof controller;
int main(void) {
  loop_reset(&controller, u, y, known);
  return loop_step(&controller, y, setpoint, known, 1, 0, u);
}
"""


def write(mpc, folder):
    (folder / "loop.c").write_text(pid.to_c(mpc, "loop"))
    (folder / "loop.h").write_text(pid.to_c(mpc, "loop", header=True))
    (folder / "main.c").write_text(PROGRAM)


class Compiled:
    """The C of a controller, through ctypes."""

    def __init__(self, mpc, folder, optimisation=("-O3", "-march=native")):
        write(mpc, folder)
        options = [*STRICT, *optimisation, "-shared", "-fPIC", "-o", "loop.so"]
        subprocess.run(["cc", *options, "loop.c", "main.c", "-lm"], cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "loop.so"))
        self.memory = np.empty(
            ctypes.c_ulong.in_dll(self.library, "controller_size").value // 8 + 1
        )
        self.u, self.seconds = np.empty(len(mpc.inputs)), []

    def reset(self, u, y, disturbance=0.0):
        given = [np.array(each, dtype=float) for each in (u, y, disturbance)]
        return self.library.loop_reset(*(each.ctypes for each in (self.memory, *given)))

    def step(self, y, setpoint, disturbance=0.0, rows=1, applied=None):
        given = [np.array(each, dtype=float) for each in (y, setpoint, disturbance, applied)]
        memory, u, *others = (each.ctypes._as_parameter_ for each in (self.memory, self.u, *given))
        arguments = memory, *others[:3], rows, None if applied is None else others[3], u
        began = time.perf_counter()
        self.status = self.library.loop_step(*arguments)
        self.seconds.append(time.perf_counter() - began)
        return self.u.copy()


def cortex_m4(mpc, folder):
    """The bytes of flash and of static RAM, and the symbols of a whole program."""
    write(mpc, folder)
    lean = ["-ffunction-sections", "-Wl,--gc-sections", "--specs=nano.specs", "--specs=nosys.specs"]

    def run(tool, *arguments):
        return subprocess.check_output([f"arm-none-eabi-{tool}", *arguments], cwd=folder, text=True)

    run("gcc", *STRICT, *CORTEX_M4, *lean, "loop.c", "main.c", "-lm", "-o", "loop.elf")
    text, data, zeroed = map(int, run("size", "loop.elf").splitlines()[1].split()[:3])
    return text + data, data + zeroed, run("nm", "loop.elf").split()


def compare(trial, model, folder, **settings):
    """The cost of the C over that of Python, and the times of both."""
    mpc = pid.MPC(model, 20, u_min=trial.plant.u_min, u_max=trial.plant.u_max, **settings)
    compiled, seconds = Compiled(mpc, folder), []

    def timed(y, setpoint):
        began = time.perf_counter()
        u = mpc.step(y, setpoint)
        seconds.append(time.perf_counter() - began)
        return u

    running, recent = trial.start()
    mpc.reset(u=recent.u[-1])
    compiled.reset(recent.u[-1], running.y)
    cost = trial.cost(running, recent, timed)
    return mpc, trial.cost(*trial.start(), compiled.step) / cost, compiled.seconds, seconds


if __name__ == "__main__":
    benchmark = runpy.run_path(str(Path(__file__).with_name("mpc.py")))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plant", choices=benchmark["PLANTS"])
    chosen = parser.parse_args().plant
    print(f"{'':16} cost, C / Python  speed-up: median   mean  C, us  flash, kB  RAM, kB")
    for name in [chosen] if chosen else benchmark["PLANTS"]:
        trial = benchmark["Trial"](benchmark["PLANTS"][name])
        model = pid.NeuralNARX(3, 3, 1).fit(trial.data, horizon=20, max_iterations=60)
        tight = {
            "du_max": 0.1 * (trial.plant.u_max - trial.plant.u_min),
            "y_max": np.quantile(trial.setpoints, 0.8, axis=0),
        }
        for label, settings in (name, {}), (f"{name}, tight", tight):
            with TemporaryDirectory() as folder:
                mpc, ratio, ours, python = compare(trial, model, Path(folder), **settings)
                sizes = (
                    cortex_m4(mpc, Path(folder))[:2] if shutil.which("arm-none-eabi-gcc") else ()
                )
            print(
                f"{label:16} {ratio:16.4f} {np.median(python) / np.median(ours):17.2f} "
                f"{np.mean(python) / np.mean(ours):6.2f} {1e6 * np.median(ours):6.0f}",
                *(f"{size / 1e3:9.0f}" for size in sizes),
                flush=True,
            )
