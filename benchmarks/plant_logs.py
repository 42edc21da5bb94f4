"""Step responses and their intervals on simulated plant logs, beside a fit that knows the truth.

python benchmarks/plant_logs.py [--kinds clean drift] [--seeds FIRST COUNT] [--methods process]

An error is the relative RMS error of a step response. A ratio is (error + 0.02) over
(the reference's + 0.02). A log is lost if it is over 50% off while the reference is under 25%.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
from plant_reference import reference

import priorid as pid
from priorid.summary import Table
from priorid.systems.logs import KINDS, plant_log
from priorid.systems.truth import PlantLog

METHODS = ("identify", "process", "state-space")
FLOOR = 0.02
WORST = 10.0  # The error that counts for a fit that fails or runs away.


class Result(NamedTuple):
    kind: str
    error: float
    reference: float
    seconds: float
    gain_covered: float  # Shares, or NaN where there is no interval.
    step_covered: float

    @property
    def ratio(self) -> float:
        return (self.error + FLOOR) / (self.reference + FLOOR)

    @property
    def is_lost(self) -> bool:
        return self.error > 0.5 and self.reference < 0.25


def fitted(method: str, log: PlantLog) -> pid.Model | None:
    """The default fit, or None if the method cannot express the plant."""
    if method == "identify":
        return pid.identify(log.data, workers=1)
    if method == "process":
        return log.process_model and pid.ProcessModel(**log.process_model).fit(log.data)
    return log.state_space and pid.StateSpace(*log.state_space).fit(log.data)


def covered(draws: list[np.ndarray], true: np.ndarray) -> float:
    """The share of values in their 95% interval, but for zeros that are certain, as in a delay."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0, method="closest_observation")
    tiny = 1e-9 * np.abs(true).max()
    counts = np.abs([low, high, true]).max(axis=0) > tiny
    return float(np.mean(((low - tiny <= true) & (true <= high + tiny))[counts]))


def gains_of(model: pid.Model, log: PlantLog) -> np.ndarray:
    try:
        return np.nan_to_num(model.linearize(u=log.level).gain[0], nan=np.inf)
    except pid.PrioridError:
        return np.full(len(log.gains), np.inf)


def coverage(model: pid.Model, log: PlantLog, count: int) -> tuple[float, float]:
    """Of the gains, and of the points of the step responses."""
    if not (count and hasattr(model, "draws")):
        return np.nan, np.nan
    draws, inputs = model.draws(count, seed=0), range(len(log.gains))
    steps = [np.concatenate([log.step_of(each, i) for i in inputs]) for each in (log.plant, *draws)]
    gain = covered([gains_of(draw, log) for draw in draws], log.gains) if log.settles else np.nan
    return gain, covered(steps[1:], steps[0])


def measure(method: str, log: PlantLog, best: float, draws: int) -> Result | None:
    began, error, shares = time.process_time(), WORST, (np.nan, np.nan)
    try:
        if (model := fitted(method, log)) is None:
            return None
        seconds, error = time.process_time() - began, min(WORST, log.step_error(model))
        shares = coverage(model, log, draws)
    except pid.PrioridError as failure:
        seconds = time.process_time() - began
        print(f"{method} failed: {failure}")
    return Result(log.kind, error, best, seconds, *shares)


def described(log: PlantLog) -> str:
    path, at = log.plant.paths[0], log.disturbance.at
    traits = {
        "resonant": path.pair,
        "zero": path.zero,
        "nonlinear": not log.is_linear,
        f"{at} load": at,
        "at rest": log.starts_at_rest,
    }
    sizes = f"order {log.order}, lags {path.time_constant:.0f}, delay {log.delay:.3g}"
    return ", ".join([sizes, *(name for name, has in traits.items() if has)])


def summarised(name: str, results: list[Result]) -> tuple[object, ...]:
    _, errors, references, seconds, *shares = zip(*results, strict=True)
    known = [[share for share in each if not np.isnan(share)] for each in shares]
    return (
        name,
        len(results),
        float(np.median(errors)),
        float(np.median(references)),
        float(np.exp(np.mean([np.log(result.ratio) for result in results]))),
        sum(result.is_lost for result in results),
        float(np.mean(seconds)),
        *(f"{np.mean(each):.0%}" if each else "-" for each in known),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 4), metavar=("FIRST", "COUNT"))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--draws", type=int, default=200, help="0 leaves out the intervals")
    options = parser.parse_args()

    results: dict[str, list[Result]] = {method: [] for method in options.methods}
    for kind in options.kinds:
        for seed in range(options.seeds[0], sum(options.seeds)):
            log = plant_log(kind, seed)
            best = log.step_error(reference(log))
            for method, own in results.items():
                if result := measure(method, log, best, options.draws):
                    own.append(result)
                    shares = f" covers {result.gain_covered:.2f} {result.step_covered:.2f}"
                    print(
                        f"{kind:16} {seed:3} {method:11} error {result.error:6.3f} reference "
                        f"{best:.3f} ratio {result.ratio:5.2f} {result.seconds:5.1f} s"
                        f"{shares * (result.step_covered >= 0)}{' LOST' * result.is_lost}"
                        f" ({described(log)})",
                        flush=True,
                    )

    columns = ("kind", "logs", "median error", "reference", "ratio", "lost", "CPU s")
    for method, own in results.items():
        groups = {kind: [r for r in own if r.kind == kind] for kind in options.kinds} | {"all": own}
        rows = tuple(summarised(name, group) for name, group in groups.items() if group)
        print(f"\n{Table(method, (*columns, 'gain covered', 'step covered'), rows)}")


if __name__ == "__main__":
    main()
