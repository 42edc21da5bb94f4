"""Replay the search on the table of ``search_table.py``: order the candidates, and test each rule.

python benchmarks/search_policy.py TABLE

An error is the test NRMSE over that of the best single candidate in hindsight, as a geometric mean
over the plants. Each plant is replayed with a list that was derived without it.
"""

import argparse
import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from priorid.selection.scoring import Policy, mixed, typical
from priorid.validation.errors import nrmse

BUDGET = 4.5  # The seconds of a search, over those of its linear candidates.
_GROUPS, _WORST, _LEAST_COST = 3, 5.0, 0.03
_LINEAR = ("ARX", "StateSpace")


@dataclass(frozen=True)
class Rules:
    """The policy, and the rules that are not numbers in it."""

    policy: Policy = Policy()  # noqa: RUF009
    drops_wild: bool = True
    refits: bool = True
    checks_refit: bool = True
    prefers_linear: bool = True


class Plant:
    """One plant's table."""

    def __init__(self, path: Path) -> None:
        found = pickle.loads(path.read_bytes())
        self.name, self.rows, self.std = path.stem, found["rows"], found["test_std"]
        self.candidates = {
            name: each for name, each in found["candidates"].items() if any(each["fits"])
        }
        for each in self.candidates.values():
            for fit in filter(None, [*each["fits"], each["refit"]]):
                fit["errors"] = nrmse(fit["held_out"].astype(float))
        refits = [each["refit"] for each in self.candidates.values() if each["refit"]]
        self.best = min(self.error(fit["test"]) for fit in refits)

    def error(self, residuals):
        return (nrmse(residuals.astype(float)) / self.std).mean()

    def replay(self, names: list[str], rules: Rules) -> tuple[float, float]:
        """The test error over the best, and the seconds."""
        policy, by_text = rules.policy, {}
        for name in filter(self.candidates.__contains__, names):
            by_text.setdefault(name if "Nonlinear" in name else self.candidates[name]["text"], name)
        tried = [self.candidates[name] | {"name": name} for name in by_text.values()]

        def usable(fit):
            return fit and (fit["is_tame"] or not rules.drops_wild) and fit["whole"].mean() < np.inf

        def score(each, folds):
            fits = each["fits"][:folds]
            errors = [fit["errors"] if usable(fit) else np.inf * self.std for fit in fits]
            return typical(errors)

        def seconds(candidates, folds):
            return sum(f["seconds"] for each in candidates for f in each["fits"][folds] if f)

        tried.sort(key=lambda each: score(each, 2).mean())
        linear = [each["name"] for each in tried if each["name"].startswith(_LINEAR)][:2]
        kept = [e for k, e in enumerate(tried) if k < policy.survivors or e["name"] in linear]
        spent = seconds(tried, slice(2)) + seconds(kept, slice(2, 4))
        kept = [each for each in kept if all(map(usable, each["fits"]))]
        if not kept:
            return _WORST, spent
        kept.sort(key=lambda each: score(each, 4).mean())
        is_linear = [each["name"].startswith(_LINEAR) and rules.prefers_linear for each in kept]
        residuals = np.array([np.vstack([f["held_out"] for f in e["fits"]]) for e in kept], float)
        scores = np.array([score(each, 4) for each in kept])
        weights = policy.weights(
            scores, residuals, is_linear.index(True) if any(is_linear) else None
        )

        runs, members = [], np.flatnonzero(weights.any(axis=1))
        for each in (kept[k] for k in members):
            fit, refit = min(each["fits"], key=lambda fit: fit["whole"].mean()), each["refit"]
            if rules.refits and refit:
                is_harmed = not usable(refit) or refit["whole"].mean() > 2 * fit["whole"].mean()
                fit = fit if is_harmed and rules.checks_refit else refit
                spent += refit["seconds"]
            runs.append(fit["test"])
        own = np.array([typical([f["errors"] for f in kept[k]["fits"]]) for k in members])
        limit = policy.tolerance * np.sum(weights[members] * own, axis=0)
        return min(self.error(averaged(runs, weights[members], limit)) / self.best, _WORST), spent


def averaged(runs, weights, tolerance):
    """As ``Average`` does it."""
    runs = np.nan_to_num(np.array(runs, dtype=float), posinf=1e6, neginf=-1e6)
    order = np.argsort(runs, axis=0)
    below = np.take_along_axis(np.broadcast_to(weights[:, None], runs.shape), order, 0).cumsum(0)
    middle = np.take_along_axis(order, (below >= 0.5 - 1e-9).argmax(axis=0)[None], 0)
    median = np.take_along_axis(runs, middle, 0)
    return mixed(weights, median + np.clip(runs - median, -tolerance, tolerance))


def outcomes(plants, names, rules=Rules()):
    """The logarithms of each plant's error and seconds: (2, plants)."""
    return np.log([plant.replay(names, rules) for plant in plants]).T


def derived(plants: list[Plant]) -> list[str]:
    """All linear candidates, and then whichever gains most for its time, within the budget."""
    every = list(dict.fromkeys(name for plant in plants for name in plant.candidates))
    names = [name for name in every if name.startswith(_LINEAR)]
    error, seconds = outcomes(plants, names).mean(axis=1)
    limit = seconds + np.log(BUDGET)
    while seconds < limit and (others := [name for name in every if name not in names]):
        found = np.array([outcomes(plants, [*names, name]).mean(axis=1) for name in others])
        best = np.argmax((error - found[:, 0]) / np.maximum(found[:, 1] - seconds, _LEAST_COST))
        names, (error, seconds) = [*names, others[best]], found[best]
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    files = sorted(parser.parse_args().table.glob("*.pickle"))
    plants = [Plant(path) for path in files if path.stat().st_size]
    print(*(name for name in derived(plants) if not name.startswith(_LINEAR)), sep="\n")

    groups = [plants[k::_GROUPS] for k in range(_GROUPS)]
    lists = [derived([plant for plant in plants if plant not in group]) for group in groups]

    def left_out(rules):
        return np.hstack([outcomes(*pair, rules) for pair in zip(groups, lists, strict=True)])

    def with_policy(**changes):
        return Rules(replace(Policy(), **changes))

    errors, seconds = left_out(Rules())
    print(f"\n{len(plants)} plants: an error of {np.exp(errors.mean()):.3f}")
    for label, rules in {
        "no pruning": with_policy(survivors=99),
        "one member": with_policy(members=1),
        "no sharper weights": with_policy(powers=Policy().powers[:1]),
        "no tolerance": with_policy(tolerance=np.inf),
        "wild fits kept": Rules(drops_wild=False),
        "no refit": Rules(refits=False),
        "refits unchecked": Rules(checks_refit=False),
        "no preference for the linear model": Rules(prefers_linear=False),
    }.items():
        worse, slower = left_out(rules) - [errors, seconds]
        spread = worse.std() / np.sqrt(len(worse))
        print(f"{label}: error {worse.mean():+.1%} ± {spread:.1%}, time {slower.mean():+.0%}")


if __name__ == "__main__":
    main()
