"""Fit every candidate to every plant once, and keep the predictions for ``search_policy.py``.

python benchmarks/search_table.py TABLE [--data FOLDER] [--seeds FIRST COUNT]

TABLE is a folder, which gets a file for each plant. Several runs may fill it at once.
"""

import argparse
import pickle
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from search_plants import every_plant

import priorid as pid
from priorid.data.lag_space import LagSpace
from priorid.pem.search_space import Hints
from priorid.selection import training
from priorid.selection.folds import CrossValidation
from priorid.validation import Fold

LINEAR = (pid.ARX, pid.StateSpace)
OTHERS = (pid.PolynomialNARX, pid.LocalLinear, pid.NeuralNARX, pid.NonlinearStateSpace)
OTHERS += (pid.ProcessModel, pid.HammersteinWiener, pid.WienerHammerstein)


def rms(residuals):
    return np.sqrt(np.nanmean(np.square(residuals), axis=0))


def tabulate(train: pid.Data, test: pid.Data) -> dict:
    space = LagSpace.of(train, None, None, None, None)
    cv = CrossValidation.of(train, space.history, 10)
    future, done = Fold(train, test, cv.whole.init), {}

    def record(model, fold, work, began):
        return {
            "held_out": cv.residuals(model, fold).astype("f4"),
            "whole": rms(cv.residuals(model, cv.whole)),
            "is_tame": cv.is_tame(model),
            "chatter": cv.chatter(model),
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
                if candidate.structure.start_cost >= 100 and models and models[0]:
                    model, work = training.further(candidate, models[0], fold.train, ())
                else:
                    model, work = training.fresh(candidate, fold.train, cv.channels, (), base)
                fit = record(model, fold, work, began)
            models.append(model if fit else None)
            fits.append(fit)
        usable = [k for k, fit in enumerate(fits) if fit and np.isfinite(fit["whole"]).all()]
        found = {"text": str(candidate), "base": str(candidate.base), "fits": fits, "refit": None}
        if usable:
            found["best"] = best = min(usable, key=lambda k: fits[k]["whole"].mean())
            with suppress(pid.PrioridError, np.linalg.LinAlgError):
                began = time.process_time()
                model, work = training.further(candidate, models[best], train, ())
                found["refit"] = record(model, cv.folds[0], work, began)
        done[candidate] = found | {"models": models, "structure": candidate.structure}
        return done[candidate]

    def rows(families, hints):
        named = [(f, *each) for f in families for each in f.search_space(hints).items()]
        unwanted = ("one pole", "two poles and a zero")
        return {f"{f.__name__}: {name}": row(c) for f, name, c in named if name not in unwanted}

    def error(found):
        parts = [fit["held_out"] for fit in found["fits"] if fit]
        return rms(np.vstack(parts)).mean() if len(parts) == len(cv.folds) else np.inf

    table = rows(LINEAR, Hints(space))
    sizes = {}
    for family, size in (pid.StateSpace, lambda s: s.order), (pid.ARX, lambda s: np.max(s.na)):
        own = [found for found in table.values() if type(found["structure"]) is family]
        good = [found for found in own if error(found) <= 1.1 * min(map(error, own))]
        sizes[family] = int(min(size(found["structure"]) for found in good))
    table |= rows(OTHERS, replace(Hints(space), order=sizes[pid.StateSpace], depth=sizes[pid.ARX]))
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
