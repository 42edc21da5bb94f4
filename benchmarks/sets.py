"""The public benchmark sets, read from a folder that holds one subfolder for each."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import priorid as pid

UNAVERAGED = ("ball_beam",)  # A stability test, on which nearly every peer explodes.


@dataclass(frozen=True)
class BenchmarkSet:
    """A set's files, the rows that may start a run, and each peer's NRMSE on it."""

    name: str
    train_files: list[Path]
    test_files: list[Path]
    init: int
    peers: dict[str, float]

    @property
    def train(self) -> pid.Data:
        return pid.read(self.train_files)

    def runs(self, model: pid.Model) -> list[pid.Run]:
        return [model.simulate(pid.read(file), self.init) for file in self.test_files]

    def nrmse(self, model: pid.Model) -> float:
        """The mean over outputs, and then over test files."""
        return float(np.mean([run.scores.nrmse.mean() for run in self.runs(model)]))


def load(folder: Path, names: list[str] | None = None) -> list[BenchmarkSet]:
    """The sets in ``folder``, or those named, smallest first."""
    with (folder / "peers.csv").open() as file:
        rows = list(csv.DictReader(file))
    sets = []
    for name in names or {row["set"] for row in rows}:
        scores: dict[str, list[float]] = {}
        for row in rows:
            if row["set"] == name:
                scores.setdefault(row["peer"], []).append(float(row["nrmse"]))
        train, test = (sorted((folder / name).glob(f"{part}*.csv")) for part in ("train", "test"))
        peers = {peer: float(np.mean(values)) for peer, values in scores.items()}
        init = next(int(row["init_window"]) for row in rows if row["set"] == name)
        sets.append(BenchmarkSet(name, train, test, init, peers))
    return sorted(sets, key=lambda each: sum(file.stat().st_size for file in each.train_files))


def geometric_mean(ratios: dict[str, float]) -> float:
    """Over the sets that count."""
    return float(
        np.exp(np.mean([np.log(r) for name, r in ratios.items() if name not in UNAVERAGED]))
    )
