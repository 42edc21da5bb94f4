"""Fit every candidate to every plant once, and keep the predictions for ``search_policy.py``.

python benchmarks/search_table.py TABLE [--data FOLDER] [--seeds FIRST COUNT]

TABLE is a folder, which gets a file for each plant. Several runs may fill it at once.
"""

import argparse
import pickle
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from search_plants import every_plant

import priorid as pid
from priorid.data.lag_space import LagSpace
from priorid.pem.search_space import Hints
from priorid.selection import portfolio
from priorid.selection.folds import CrossValidation
from priorid.selection.scoring import typical
from priorid.selection.training import Trainer
from priorid.validation import Fold
from priorid.validation.errors import nrmse


def tabulate(train: pid.Data, test: pid.Data) -> dict:
    space = LagSpace.of(train, None, None, None, None)
    cv = CrossValidation.of(train, space.history, 10)
    trainer = Trainer(cv.channels)
    future, done = Fold(train, test, cv.whole.init), {}

    def record(model, fold, work, began):
        return {
            "held_out": cv.residuals(model, fold).astype("f4"),
            "whole": nrmse(cv.residuals(model, cv.whole)),
            "is_tame": np.isfinite(cv.whole_error(model)),
            "work": work,
            "seconds": time.process_time() - began,
            "size": model.theta.size,
            "test": cv.residuals(model, future).astype("f4"),
        }

    def row(candidate):
        if candidate in done:
            return done[candidate]
        bases = row(candidate.base)["models"] if candidate.base else [None] * len(cv.folds)
        models, fits = [], []
        for fold, base in zip(cv.folds, bases, strict=True):
            began, model, fit = time.process_time(), None, None
            with suppress(pid.PrioridError, np.linalg.LinAlgError):
                model, work = trainer.fresh(candidate, fold.train, base)
                fit = record(model, fold, work, began)
            models.append(model if fit else None)
            fits.append(fit)
        usable = [k for k, fit in enumerate(fits) if fit and np.isfinite(fit["whole"]).all()]
        found = {"text": str(candidate), "base": str(candidate.base), "fits": fits, "refit": None}
        if usable:
            found["best"] = best = min(usable, key=lambda k: fits[k]["whole"].mean())
            with suppress(pid.PrioridError, np.linalg.LinAlgError):
                began = time.process_time()
                model, work = trainer.further(candidate, models[best], train)
                found["refit"] = record(model, cv.folds[0], work, began)
        done[candidate] = found | {"models": models, "structure": candidate.structure}
        return done[candidate]

    def rows(families, hints):
        named = [(f, *each) for f in families for each in f.search_space(hints).items()]
        return {f"{family.__name__}: {name}": row(each) for family, name, each in named}

    table = rows(portfolio.LINEAR, Hints(space))
    errors = [
        (each["structure"], typical([nrmse(fit["held_out"]) for fit in each["fits"][:2]]).mean())
        for each in table.values()
        if all(fit and fit["is_tame"] for fit in each["fits"][:2])
    ]
    table |= rows(portfolio.FAMILIES, portfolio.informed(Hints(space), errors))
    kept = ("text", "base", "fits", "best", "refit")
    return {
        "rows": len(train),
        "test_std": test.stacked()[1].std(axis=0) / cv.channels.y.std,
        "candidates": {name: {k: found.get(k) for k in kept} for name, found in table.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 2))
    options = parser.parse_args()
    options.table.mkdir(exist_ok=True)
    warnings.simplefilter("ignore")
    for name, make in every_plant(options.data, range(options.seeds[0], sum(options.seeds))):
        with suppress(FileExistsError), (options.table / f"{name}.pickle").open("xb") as file:
            began = time.process_time()
            pickle.dump(tabulate(*make()), file)
            print(f"{name}: {time.process_time() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
