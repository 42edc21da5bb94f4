"""From simulated plant logs, through identify and tune_pid, to the true loop.

    python benchmarks/tuning.py [--seeds 4] [--first-seed 0] [--kind stable-loop]

The settings are tried on the true plant, linearised at the log's mean input, with polynomials that
share no code with the tuning. SIMC is the PI rule with tau_c = dead time, from the true lags by
the half rule; a resonant pair counts as two lags of Tw, and a lead as cancelling the nearest lag.
A log for which tune_pid gives no settings is counted apart. Where SIMC is unstable, there is no
ratio of errors.
"""

import argparse
import warnings

import numpy as np
from scipy.signal import lfilter

import priorid as pid
from priorid.systems.logs import KINDS, plant_log


def true_loop(b, a, settings):
    """The peak sensitivity, and the absolute error after a load. Both are inf if it is unstable."""
    kc, ti, td = settings
    change, smoothing = np.array([1.0, -1.0]), np.array([1 + td / 10, -td / 10])
    top = kc * (np.convolve(change + 0.5 / ti, smoothing) + td * np.convolve(change, change))
    bottom = np.convolve(change, smoothing)
    opened = np.convolve(a, bottom)
    closed = np.polynomial.polynomial.polyadd(opened, np.convolve(b, top))
    if np.abs(np.roots(closed)).max() >= 1:
        return np.inf, np.inf
    delay = np.exp(-1j * np.geomspace(1e-4, np.pi, 5000))
    peak = np.abs(np.polyval(opened[::-1], delay) / np.polyval(closed[::-1], delay)).max()
    return peak, np.abs(lfilter(np.convolve(b, bottom), closed, np.ones(100_000))).sum()


def simc(path, gain):
    """Skogestad's PI settings (2003), with the rules T1 to T3 for a lead."""
    lags = sorted([*path.lags, *path.pair[:1] * 2], reverse=True)
    delay = path.delay + 0.5 + max(-path.zero, 0)
    if path.integrator:
        delay += sum(lags[:1]) / 2 + sum(lags[1:])
        return 1 / (2 * gain * delay), 8 * delay, 0.0
    if path.zero > 0:
        lag = lags.pop(int(np.argmin(np.abs(np.log(np.array(lags) / path.zero)))))
        late = delay + sum(lags[1:2]) / 2 + sum(lags[2:])
        if path.zero >= lag or path.zero >= 5 * late:
            gain *= max(path.zero / max(lag, late), min(path.zero / lag, 1))
        else:
            kept = min(lag, 5 * late)
            gain, lags = gain * kept / lag, sorted([*lags, kept - path.zero], reverse=True)
    lag, delay = lags[0] + sum(lags[1:2]) / 2, delay + sum(lags[1:2]) / 2 + sum(lags[2:])
    return lag / (2 * gain * delay), min(lag, 8 * delay), 0.0


def trial(kind, seed):
    """The true peak sensitivity over the bound, and the error over that of SIMC. NaN if refused."""
    log = plant_log(kind, seed)
    path, gain = log.plant.paths[0], log.plant.gains(log.data.u.mean(axis=0))[0]
    b, a = path.sampled[0] * gain / path.gain, path.sampled[1]
    try:
        with warnings.catch_warnings(action="ignore"):
            model = pid.identify(log.data, workers=1)
            tuning = pid.tune_pid(model, inputs=model.inputs[0])
    except pid.SettingError as error:
        print(f"{kind} {seed}: {error}", flush=True)
        return np.nan, np.nan, np.nan
    peak, error = true_loop(b, a, tuning.settings)
    rule = np.inf if path.is_unstable else true_loop(b, a, simc(path, gain))[1]
    ratio = error / rule if rule < np.inf else np.nan
    bound, form = tuning.max_sensitivity, "PID" if tuning.Td else "PI"
    print(f"{kind} {seed}: {form}, Ms {peak:.2f} for {bound:g}, error {ratio:.2f}", flush=True)
    return peak / bound, ratio, bound


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--kind", choices=KINDS)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    kinds = [options.kind] if options.kind else KINDS
    peaks, ratios, bounds = np.array([trial(kind, seed) for seed in seeds for kind in kinds]).T
    tuned = ~np.isnan(peaks)
    print(f"Tuned {tuned.sum()} of {tuned.size}; {np.sum(bounds > 1.6)} to a bound above 1.6")
    print(f"Stable: {np.isfinite(peaks).sum()}; within 1.2 of the bound: {np.sum(peaks <= 1.2)}")
    print(f"Median error over SIMC's: {np.nanmedian(ratios):.2f}")
