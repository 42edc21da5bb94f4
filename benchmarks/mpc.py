"""Predictive control on identified models, beside CasADi with IPOPT: cost and time a step.

    python benchmarks/mpc.py [--plant reactor|cell|mixer] [--seed 0]

Each model is fitted to 2,000 noisy samples of a simulated plant. All controllers have the same
cost, bounds, horizon of 20, set points and noise. The cost is that of the plant's true outputs,
over that of an MPC that knows the true equations and reads the true state.

The peer is IPOPT on the neural NARX model: single shooting, which is faster here than multiple
shooting, exact Hessians, a warm start of primal and dual variables, and no printing. Its time is
that of the solver's call alone. It has no Kalman filter; of three rates for averaging its one-step
errors, the one with the least cost is reported. Times are CPU times.
"""

import argparse
import time

import casadi
import numpy as np

import priorid as pid
from priorid.control.export import to_casadi
from priorid.data import Channels
from priorid.systems import CELL, MIXER, REACTOR

PLANTS = {"reactor": REACTOR, "cell": CELL, "mixer": MIXER}
HORIZON, MOVE_WEIGHT, SAMPLES, LAGS, HOLD = 20, 0.1, 2000, 3, 50
IPOPT = {
    "print_level": 0,
    "sb": "yes",
    "tol": 1e-4,
    "warm_start_init_point": "yes",
    "warm_start_bound_push": 1e-6,
    "warm_start_mult_bound_push": 1e-6,
    "mu_init": 1e-5,
}


class Ipopt:
    """MPC on ``advance(x, u, bias) -> (next x, the y that is measured there)``."""

    def __init__(self, advance, state, u, plant, channels):
        self.u, self.seconds, y_std, u_std = u, [], channels.y.std, channels.u.std
        plan = casadi.SX.sym("plan", u.size, HORIZON)
        given = [casadi.SX.sym("given", each.size) for each in (state, u, y_std, y_std)]
        (x, before, bias, setpoint), cost = given, 0
        for scaled in casadi.horzsplit(plan):
            x, y = advance(x, scaled * u_std, bias)
            cost += casadi.sumsqr((y - setpoint) / y_std)
            cost += MOVE_WEIGHT * casadi.sumsqr(scaled - before / u_std)
            before = scaled * u_std
        problem = {"x": casadi.vec(plan), "p": casadi.vcat(given), "f": cost}
        self.solver = casadi.nlpsol("mpc", "ipopt", problem, {"print_time": False, "ipopt": IPOPT})
        levels = {"lbx": plant.u_min, "ubx": plant.u_max, "x0": u}
        self.arguments = {key: casadi.DM(np.tile(v / u_std, HORIZON)) for key, v in levels.items()}
        self.plant, self.u_std = plant, u_std

    def step(self, state, bias, setpoint):
        given = casadi.DM(np.concatenate([state, self.u, bias, setpoint]))
        began = time.thread_time()
        answer = self.solver(p=given, **self.arguments)
        self.seconds.append(time.thread_time() - began)
        stages = {key: answer[key].full().reshape(HORIZON, -1) for key in ("x", "lam_x")}
        for key, rows in stages.items():
            self.arguments[key + "0"] = casadi.DM(np.append(rows[1:], rows[-1]))
        self.u = np.clip(stages["x"][0] * self.u_std, self.plant.u_min, self.plant.u_max)
        return self.u


class Trial:
    """One plant's training data and set points, on which every controller is run."""

    def __init__(self, plant, seed=0, changes=12):
        self.plant, self.seed, self.data = plant, seed, plant.experiment(SAMPLES, seed)
        self.channels = Channels.of(self.data)
        self.measured = list(plant.outputs.values())
        # The set points are the rests along a closed tour of the inputs' ranges.
        turns = np.outer(np.arange(1, changes + 1), np.arange(1, len(plant.inputs) + 1)) / changes
        shares = 0.5 + 0.4 * np.sin(2 * np.pi * turns)
        rests = [self._rest(plant.u_min + s * (plant.u_max - plant.u_min)) for s in shares]
        self.setpoints = np.repeat(rests, HOLD, axis=0)

    def _rest(self, u):
        running = self.plant.simulator()
        running.record(np.tile(u, (150, 1)))
        return running.state[self.measured]

    def start(self):
        """The running plant, and its last samples."""
        running, middle = self.plant.simulator(self.seed + 200), self.plant.u_min + self.plant.u_max
        return running, running.record(np.tile(middle / 2, (40, 1)))

    def cost(self, running, recent, control):
        """The mean cost of ``control(y, setpoint) -> u``."""
        u, y = [recent.u[-1]], []
        for setpoint in self.setpoints:
            u.append(control(running.y, setpoint))
            running(u[-1])
            y.append(running.state[self.measured])
        assert ((self.plant.u_min <= np.array(u)) & (np.array(u) <= self.plant.u_max)).all()
        errors, moves = (y - self.setpoints) / self.channels.y.std, np.diff(u, axis=0)
        total = np.sum(errors**2) + MOVE_WEIGHT * np.sum((moves / self.channels.u.std) ** 2)
        return total / len(y)

    def ideal(self):
        """The cost and the times of IPOPT on the true equations and the true state."""
        (running, recent), no_bias = self.start(), np.zeros(len(self.measured))

        def advance(x, u, _bias):
            x, u = (np.array(casadi.vertsplit(each), dtype=object) for each in (x, u))
            following = casadi.vertcat(*self.plant.advance(x, u))
            return following, following[self.measured]

        mpc = Ipopt(advance, running.state, recent.u[-1], self.plant, self.channels)
        cost = self.cost(running, recent, lambda _, r: mpc.step(running.state, no_bias, r))
        return cost, mpc.seconds

    def ours(self, model):
        """The cost and the times of ``pid.MPC`` on ``model``."""
        (running, recent), plant, seconds = self.start(), self.plant, []
        mpc = pid.MPC(model, HORIZON, u_min=plant.u_min, u_max=plant.u_max, move_weight=MOVE_WEIGHT)
        mpc.reset(recent)

        def control(y, setpoint):
            began = time.thread_time()
            u = mpc.step(y, setpoint)
            seconds.append(time.thread_time() - began)
            return u

        return self.cost(running, recent, control), seconds

    def peer(self, model, averaging):
        """The cost and the times of IPOPT on a NARX model with nk=1 and ``LAGS`` of each kind.

        Its state is the measured lags. One-step errors, averaged, are added to its predictions.
        """
        (running, recent), step = self.start(), to_casadi(model)
        outputs, inputs = len(model.outputs), len(model.inputs)

        def advance(x, u, bias):
            ys = casadi.reshape(x[: outputs * LAGS], LAGS, outputs)
            us = casadi.vertcat(u.T, casadi.reshape(x[outputs * LAGS :], LAGS - 1, inputs))
            y = step(casadi.veccat(ys, us), u)[1] + bias
            return casadi.veccat(casadi.vertcat(y.T, ys[:-1, :]), us[:-1, :]), y

        ys, us, bias = recent.y[::-1][:LAGS], recent.u[::-1][:LAGS], np.zeros(outputs)
        mpc = Ipopt(advance, np.append(ys.T, us[:-1].T), us[0], self.plant, self.channels)

        def control(y, setpoint):
            nonlocal ys, us, bias
            bias = bias + averaging * (y - model.evaluate(np.append(ys.T, us.T))[0] - bias)
            ys = np.vstack([y, ys[:-1]])
            us = np.vstack([mpc.step(np.append(ys.T, us[:-1].T), bias, setpoint), us[:-1]])
            return us[0]

        return self.cost(running, recent, control), mpc.seconds


def compare(name, seed):
    trial = Trial(PLANTS[name], seed)
    linear = pid.ARX(LAGS, LAGS, 1).fit(trial.data)
    neural = pid.NeuralNARX(LAGS, LAGS, 1).fit(trial.data, horizon=HORIZON, max_iterations=60)
    dwo = pid.DWO(LAGS, LAGS, 1).fit(trial.data)
    trial.ours(dwo)  # Compiles.

    ideal = trial.ideal()[0]
    peer = min(trial.peer(neural, averaging) for averaging in (0.03, 0.1, 0.3))
    results = {
        "IPOPT, neural NARX": peer,
        "priorid, DWO": trial.ours(dwo),
        "priorid, neural NARX": trial.ours(neural),
        "priorid, ARX": trial.ours(linear),
    }
    print(f"\n{name:22} cost/ideal  cost/peer  median us  p99 us  speed-up  p99/peer's median")
    usual = np.median(peer[1])
    for label, (cost, seconds) in results.items():
        median, slow = np.percentile(seconds, [50, 99])
        print(
            f"{label:22} {cost / ideal:10.3f} {cost / peer[0]:10.3f} {1e6 * median:10.0f} "
            f"{1e6 * slow:7.0f} {usual / median:9.1f} {slow / usual:18.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plant", choices=PLANTS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in [options.plant] if options.plant else PLANTS:
        compare(name, options.seed)
