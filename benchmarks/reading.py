"""The time to read a long CSV file, over that of ``pandas.read_csv`` and, for tags, ``pivot``.

python benchmarks/reading.py [--rows 10000000] [--kinds short exact ...] [--cpu]
"""

import argparse
import re
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from priorid.data.reading import read, write_csv

KINDS = ("short", "exact", "stamps", "european", "blank", "comment", "tags", "status")
TAGS = ("u", "y", *(f"TI{number}.PV" for number in range(101, 109)))


def write(path: Path, kind: str, rows: int) -> None:
    """A log with four decimals, with all digits, with date stamps, or with decimal commas.

    Or the first of these, with an empty line or a comment after every 100,000 rows.
    """
    u, y = np.random.default_rng(0).normal(size=(2, rows))
    times = np.arange(rows) / 100
    if kind != "exact":
        u, y = u.round(4), y.round(4)
    if kind == "stamps":
        times = np.datetime64("2024-01-01T00:00:00") + np.arange(rows)
    write_csv(path, {"time": times, "u": u, "y": y})
    if kind == "european":
        path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))
    if kind in ("blank", "comment"):
        extra = b"\n" if kind == "blank" else b"# valve, checked\n"
        path.write_bytes(re.sub(rb"\n(?=\d+000,)", b"\n" + extra, path.read_bytes()))


def write_tags(path: Path, kind: str, rows: int) -> None:
    """A row for each of ten tags and each time. Or that with local dates, and some status words."""
    times = pd.date_range("2024-01-01", periods=rows // len(TAGS), freq="s")
    values = np.random.default_rng(0).normal(size=len(times) * len(TAGS)).round(4).astype(str)
    if kind == "status":
        values[99_991::99_991] = "Bad"
    stamps = times.strftime("%d.%m.%Y %H:%M:%S" if kind == "status" else "%Y-%m-%d %H:%M:%S")
    table = {"tag": np.tile(TAGS, len(times)), "time": stamps.repeat(len(TAGS)), "value": values}
    pd.DataFrame(table).to_csv(path, index=False)


def seconds(call: Callable[[], object], clock: Callable[[], float]) -> float:
    """The time of one call."""
    start = clock()
    call()
    return clock() - start


def compare(path: Path, kind: str, clock: Callable[[], float]) -> None:
    """Print the best of five turns for each, and their ratio. pandas is told the dialect."""
    told = {"european": {"sep": ";", "decimal": ","}, "comment": {"comment": "#"}}.get(kind, {})
    calls = (lambda: pd.read_csv(path, **told), lambda: read(path))
    if kind in ("tags", "status"):
        calls = (
            lambda: pd.read_csv(path, na_values="Bad").pivot(index="time", columns="tag"),
            lambda: read(path, TAGS[:5], TAGS[5:]),
        )
    peer, ours = np.min([[seconds(call, clock) for call in calls] for _ in range(5)], axis=0)
    print(f"{kind:<9} priorid {ours:.2f} s, pandas {peer:.2f} s, ratio {ours / peer:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    warnings.filterwarnings("ignore", ".*(Skipped empty|Missing)")
    with tempfile.TemporaryDirectory() as folder:
        for kind in arguments.kinds:
            writer = write_tags if kind in ("tags", "status") else write
            writer(Path(folder, "log.csv"), kind, arguments.rows)
            compare(Path(folder, "log.csv"), kind, clock)
