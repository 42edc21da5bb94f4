"""DWO mends a grey box that lacks one effect, and shows what that effect is.

A tank drains by Torricelli's law. Nobody told the modeller of a second outlet, 1.2 m up its wall.

    python examples/mend_grey_box.py [PICTURE]
"""

import sys

import numpy as np

import priorid as pid


def logged(seed, samples=1_000):
    """The real tank, under random steps of the pump, with 1 cm of noise on its level."""
    rng = np.random.default_rng(seed)
    pump, level = np.repeat(rng.uniform(0.2, 2.2, samples // 25), 25), np.ones(samples)
    for t in range(1, samples):
        h = level[t - 1]
        for _ in range(10):
            h += 0.1 * (0.1 * pump[t - 1] - 0.1 * h**0.5 - 0.1 * max(h - 1.2, 0) ** 0.5)
        level[t] = h
    return pid.Data({"pump": pump}, {"level": level + rng.normal(0, 0.01, samples)}, dt=1.0)


def tank(x, u, p):
    return {"level": p.inflow * u.pump - p.outlet * np.sqrt(x.level)}, {"level": x.level}


def tank_with_second_outlet(x, u, p):
    rates, outputs = tank(x, u, p)
    rates["level"] -= p.second_outlet * np.sqrt(np.fmax(x.level - p.height, 0) + 1e-6)
    return rates, outputs


def fitted(equations, data, **guesses):
    guesses |= {"inflow": 0.1, "outlet": 0.1}
    box = pid.GreyBox(equations, {"level": 1.0}, guesses, bounds={"level": (0.01, None)})
    return box.fit(data, noise=None)


def main(picture=None):
    train, test = logged(seed=0), logged(seed=1)
    box = fitted(tank, train)
    hybrid = pid.DWO(anchor=box).fit(train)
    print(hybrid, end="\n\n")
    axes = pid.plot.correction(hybrid)
    if picture:
        axes[0, 0].figure.savefig(picture, dpi=80)

    # The correction follows the level, and turns down sharply a little above 1 m.
    complete = fitted(tank_with_second_outlet, train, second_outlet=0.05, height=1.0)
    models = {"grey box": box, "with DWO": hybrid, "with the second outlet": complete}
    errors = {name: 100 * model.score(test).rmse[0] for name, model in models.items()}
    for name, error in errors.items():
        print(f"{name}: free-run RMSE on new data {error:.1f} cm")
    return errors


if __name__ == "__main__":
    main(*sys.argv[1:2])
