"""Seeded logs as plants produce them: a few moves, loads, controllers and bad readings."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from priorid.arrays import Mask, Matrix, Vector
from priorid.checks import whole_number
from priorid.data import Data
from priorid.errors import SettingError
from priorid.systems.paths import KnownPlant, Path, bent
from priorid.systems.truth import Disturbance, PlantLog

KINDS = (
    "clean",
    "coloured",
    "drift",
    "load-steps",
    "faults",
    "stable-loop",
    "integrating-loop",
    "unstable-loop",
    "correlated",
)
_RUN_IN = 400  # Rows that pass before a log that does not start at rest.
_FEWEST_ROWS = 300


class Change(NamedTuple):
    """From ``row`` on, the first input acts ``gain`` times as strongly, ``delay`` rows later."""

    row: int = 0
    gain: float = 1.0
    delay: int = 0

    def acting(self, drive: Vector, t: int) -> float:
        """What reaches the plant in row t."""
        return float(drive[t] if t < self.row else self.gain * drive[max(t - self.delay, 0)])


_NO_CHANGE = Change()


def plant_log(kind: str, seed: int, rows: int = 1200, change: Change = _NO_CHANGE) -> PlantLog:
    """A log of a random plant, with the truth behind it.

    Parameters
    ----------
    kind
        ``"clean"`` has white noise, and ``"coloured"`` has ARMA noise. ``"drift"`` adds a random
        walk as large as the response, ``"load-steps"`` unmeasured steps, and ``"faults"`` 3% of
        outliers and a frozen stretch. The three loops have a PI controller and a wandering load,
        and log their set point if ``seed`` is even. ``"correlated"`` has two inputs that move
        almost together, and a third with no effect.
    seed
        Fixes the plant, its units, the moves and the disturbances.
    rows
        The length. There are 10 to 20 moves in 1,200 rows, and the sample time is 1.
    change
        A change of the plant during the log. The truth is that from before it.
    """
    if kind not in KINDS:
        raise SettingError(f"kind is {kind!r}; expected one of {', '.join(KINDS)}.")
    rng = np.random.default_rng([KINDS.index(kind), whole_number("seed", seed)])
    whole_number("rows", rows, _FEWEST_ROWS)
    paths = _paths(kind, rng)
    plant = KnownPlant(paths, np.zeros(len(paths)), 0.0)
    curvature = rng.choice([-1, 1]) * rng.uniform(0.15, 0.35) * (rng.random() < 0.25)
    first = _RUN_IN * int(rng.integers(2))

    r, change = None, change._replace(row=first + change.row)
    if kind.endswith("loop"):
        r = _moves(rng, first + rows)[:, 0]
        plant, disturbance, u, y = _closed_loop(kind, rng, plant, curvature, r, change)
    else:
        u = _correlated(rng, first + rows) if kind == "correlated" else _moves(rng, first + rows)
        plant, disturbance, y = _open_loop(kind, rng, plant, curvature, u, first, change)
    u, y = u[first:], y[first:]
    outliers, frozen = np.zeros((2, rows), dtype=bool)
    if kind == "faults":
        y, outliers, frozen = _spoiled(rng, y, disturbance.noise)

    u_unit, y_unit = 10 ** rng.uniform(-1, 2, len(paths)), 10 ** rng.uniform(-1, 2)
    u0, y0 = u_unit * rng.uniform(-2, 10, len(paths)), y_unit * rng.uniform(-5, 30)
    plant = KnownPlant(
        tuple(replace(p, gain=p.gain * y_unit / s) for p, s in zip(paths, u_unit, strict=True)),
        u0,
        y0,
        plant.input_curvature / u_unit[0],
        plant.output_curvature / y_unit,
    )
    load = disturbance.load * (u_unit[0] if disturbance.at == "input" else y_unit)
    disturbance = replace(disturbance, noise=disturbance.noise * y_unit, load=load)
    logged = None if r is None or seed % 2 else y0 + y_unit * r[first:]
    data = Data(u0 + u_unit * u, y0 + y_unit * y, dt=1.0, r=logged)
    return PlantLog(kind, data, plant, disturbance, not first, outliers, frozen)


def _between(rng: Generator, low: float, high: float) -> float:
    """Uniform on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _paths(kind: str, rng: Generator) -> tuple[Path, ...]:
    order, sign = int(rng.integers(1, 4)), float(rng.choice([-1, 1]))
    if kind == "integrating-loop":
        lag = _between(rng, 3, 20)
        lags = (lag, lag * rng.uniform(0.1, 0.6))[: order - 1]
        zero = -lag * rng.uniform(0.2, 0.8) * (order > 1 and rng.random() < 0.25)
        gain = sign / _between(rng, 10, 100)
        return (Path(gain, lags, zero=zero, delay=_delay(rng, 20), integrator=True),)
    if kind == "unstable-loop":  # PI control needs the other lags and the delay to be short.
        lag = _between(rng, 15, 80)
        lags = (-lag, lag * rng.uniform(0.03, 0.08), lag * rng.uniform(0.01, 0.03))[:order]
        return (Path(sign, lags, delay=_delay(rng, 0.12 * lag)),)
    if kind == "correlated":
        one, other = (_stable(rng, min(order, 2), plain=True) for _ in range(2))
        other = replace(other, gain=other.gain * rng.uniform(0.5, 1.5))
        return one, other, replace(one, gain=0.0, delay=0.0)
    path = _stable(rng, order, plain=False)
    return (replace(path, delay=float(rng.integers(101, 131))) if rng.random() < 0.08 else path,)


def _stable(rng: Generator, order: int, *, plain: bool) -> Path:
    """A ``plain`` path has neither a resonant pair nor a zero."""
    span = _between(rng, 4, 60)
    shares = np.cumprod([1.0, *rng.uniform(0.15, 0.8, order - 1)])
    lags = tuple((span * shares / shares.sum()).tolist())
    path = Path(float(rng.choice([-1, 1])), lags, delay=_delay(rng, 40))
    if plain or order == 1:
        return path
    if rng.random() < 0.3:
        damping = rng.uniform(0.2, 0.7)
        path = replace(path, lags=lags[2:], pair=(max(damping * span, 1.5), damping))
    if rng.random() < 0.4:
        ratio = rng.choice([-rng.uniform(0.2, 1.0), rng.uniform(0.3, 2.0)])
        path = replace(path, zero=float(ratio * (path.pair or lags)[0]))
    return path


def _delay(rng: Generator, longest: float) -> float:
    delay = longest * rng.random() ** 1.5 * (rng.random() < 0.85)
    return delay if rng.random() < 0.3 else float(round(delay))


def _moves(rng: Generator, rows: int, signals: int = 1, per_1200: int | None = None) -> Matrix:
    """Signals that start at zero, and move at the same uneven times to levels within 1 of it."""
    count = max(round((per_1200 or rng.integers(10, 21)) * rows / 1200), 2)
    holds = np.cumsum(rng.uniform(0.2, 1.8, count + 1))
    levels = np.vstack([np.zeros(signals), rng.uniform(-1, 1, (count, signals))])
    return levels[np.searchsorted(holds / holds[-1], np.arange(rows) / rows)]


def _correlated(rng: Generator, rows: int) -> Matrix:
    one, own = _moves(rng, rows, 2).T
    return np.column_stack([one, one + rng.uniform(0.15, 0.45) * own, _moves(rng, rows)])


def _walk(rng: Generator, rows: int) -> Vector:
    return np.append(0.0, rng.normal(size=rows - 1).cumsum())


def _loaded(noise: float, load: Vector, at: Literal["input", "output"]) -> Disturbance:
    return Disturbance(noise, load=float(np.sqrt(np.mean(np.diff(load) ** 2))), at=at)


def _open_loop(
    kind: str,
    rng: Generator,
    plant: KnownPlant,
    curvature: float,
    u: Matrix,
    first: int,
    change: Change,
) -> tuple[KnownPlant, Disturbance, Vector]:
    """The plant with its nonlinearity, the disturbance, and the output. Rows count from first."""
    from scipy.signal import lfilter

    load_at_input = kind == "load-steps" and rng.random() < 0.7
    if kind == "correlated" or (not load_at_input and rng.random() < 0.5):
        plant = replace(plant, output_curvature=curvature / np.abs(plant.response(u)).max())
    else:
        plant = replace(plant, input_curvature=curvature)
    y = plant.response(u)
    size, white = float(y[first:].std()), rng.normal(size=len(y))
    disturbance = Disturbance(size * _between(rng, 0.01, 0.2))

    if kind == "coloured":
        poles = [np.exp(-1 / _between(rng, 4, 50)), rng.uniform(0.2, 0.8)][: rng.integers(1, 3)]
        c, d = np.array([1.0, rng.uniform(-0.6, 0.5)]), np.poly(poles)
        white = lfilter(c, d, white)
        noise = size * rng.uniform(0.15, 0.6) / white.std()
        disturbance = Disturbance(noise, tuple(c[1:].tolist()), tuple(d[1:].tolist()))
    elif kind in ("drift", "load-steps"):
        if kind == "drift":
            load = _walk(rng, len(y))
            load *= rng.uniform(0.7, 1.3) / load[first:].std()
        else:
            load = _moves(rng, len(y), per_1200=int(rng.integers(3, 9)))[:, 0]
            load *= rng.uniform(0.4, 1.0) / load.std()
        load *= u.std() if load_at_input else size
        y = plant.response(u, load) if load_at_input else y + load
        disturbance = _loaded(disturbance.noise, load, "input" if load_at_input else "output")
    if change.gain != 1 or change.delay:
        drive = bent(u[:, 0], plant.input_curvature)
        added = np.array([change.acting(drive, t) for t in range(len(u))]) - drive
        y = y + plant.response(u, added) - plant.response(u)
    return plant, disturbance, y + disturbance.noise * white


def _closed_loop(
    kind: str, rng: Generator, plant: KnownPlant, curvature: float, r: Vector, change: Change
) -> tuple[KnownPlant, Disturbance, Matrix, Vector]:
    """The plant with its nonlinearity, the disturbance, the input and the output."""
    path, quiet = plant.paths[0], np.zeros(len(r))
    controller = _tuned(rng, path)
    u, y = _controlled(path, 0.0, controller, r, quiet, quiet)
    at_input = kind != "stable-loop" or rng.random() < 0.6
    load = _walk(rng, len(r))
    load *= rng.uniform(0.3, 1.0) * (u if at_input else y).std() / load.std()
    noise = float(y.std()) * _between(rng, 0.01, 0.1)
    added = noise * rng.normal(size=len(r))
    signals = (r, load, added) if at_input else (r, quiet, added + load)
    curvature /= np.abs(_controlled(path, 0.0, controller, *signals)[0]).max()
    u, y = _controlled(path, curvature, controller, *signals, change)
    disturbance = _loaded(noise, load, "input" if at_input else "output")
    return replace(plant, input_curvature=curvature), disturbance, u[:, None], y


def _tuned(rng: Generator, path: Path) -> tuple[float, float]:
    """Kc and Ti after the SIMC rules, with the loop still stable at 1.6 times the gain."""
    slowest = 0.0 if path.integrator else (path.pair or path.lags)[0]
    late = path.delay + 0.5 + max(-path.zero, 0.0) + sum(path.lags[not path.integrator :])
    if path.is_unstable:
        late = max(late, -slowest * rng.uniform(0.08, 0.2))
        return slowest / (2.2 * late * path.gain), late * rng.uniform(10, 16)
    closed = max(late, slowest / 4, 3.0) * rng.uniform(2.0, 3.5)
    reset = 4 * closed if path.integrator else slowest
    gain, (b, a) = (slowest or 1.0) / (closed * path.gain), path.sampled
    opened = np.convolve(b, [1 + 1 / reset, -1])
    poles = np.pad(np.convolve(a, [1, -1]), (0, len(b) - len(a)))
    while np.abs(np.roots(poles + 1.6 * gain * opened)).max() >= 1:
        gain *= 0.7
    return gain, reset


def _controlled(
    path: Path,
    curvature: float,
    controller: tuple[float, float],
    r: Vector,
    load: Vector,
    added: Vector,
    change: Change = _NO_CHANGE,
) -> tuple[Vector, Vector]:
    """The input and the measured output, with ``load`` at the input and ``added`` to the output."""
    (b, a), (gain, reset) = path.sampled, controller
    drive, true = np.zeros(len(r) + len(b)), np.zeros(len(r) + len(a))
    (u, curved), total = np.zeros((2, len(r))), 0.0
    for t in range(1, len(r)):
        now = b[:0:-1] @ drive[t + 1 : t + len(b)] - a[:0:-1] @ true[t + 1 : t + len(a)]
        error = r[t] - now - added[t]
        total += error
        u[t] = gain * (error + total / reset)
        curved[t] = bent(u[t], curvature)
        true[t + len(a)], drive[t + len(b)] = now, change.acting(curved, t) + load[t]
    return u, true[len(a) :] + added


def _spoiled(rng: Generator, y: Vector, noise: float) -> tuple[Vector, Mask, Mask]:
    """The readings with outliers and a frozen stretch, and the rows of each."""
    rows, read = len(y), y.copy()
    outliers, frozen = np.zeros((2, rows), dtype=bool)
    length = int(rows * rng.uniform(0.03, 0.12))
    start = int(rng.integers(rows // 10, rows - length - 10))
    read[start : start + length], frozen[start : start + length] = y[start - 1], True
    largest = _between(rng, 2, 30) * y.std()
    while outliers.sum() < 0.03 * rows:
        row = int(rng.integers(rows))
        run = slice(row, row + rng.choice([1, 2, 3, 5], p=[0.75, 0.12, 0.08, 0.05]))
        if not frozen[max(row - 1, 0) : run.stop + 1].any():
            read[run] = y[run] + rng.choice([-1, 1]) * _between(rng, 6 * noise, largest)
            outliers[run] = True
    return read, outliers, frozen
