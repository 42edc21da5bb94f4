"""What to know about a data set before fitting a model to it."""

from collections.abc import Iterator

import numpy as np

from priorid.arrays import Vector
from priorid.data.channels import Scaling
from priorid.data.dataset import Data, require_data
from priorid.data.dynamics import Moments, repeats
from priorid.data.health import marker_notes, stuck_stretch, suspected_marker
from priorid.summary import Cell, Summary, Table

_LOW_ORDER = 10
_MOST_PAIRS = 400


def diagnose(data: Data) -> Summary:
    """Describe the channels, and look for markers, stuck sensors, delays, feedback and poor inputs.

    Delays, feedback and excitation come from linear regressions, so they are a guide for a
    nonlinear plant and no proof.

    Parameters
    ----------
    data : Data
        The log to check.

    Returns
    -------
    Summary
        It prints as text, and ``as_json()`` gives the same as a dict.

    Examples
    --------
    >>> u, e = np.random.default_rng(0).normal(size=(2, 300))
    >>> report = pid.diagnose(pid.Data(u, np.roll(u, 3) + 0.1 * e))
    >>> report.as_json()["tables"]["Likely delays"][0]["nk"]
    3
    """
    u, y = require_data(data).stacked()
    columns = dict(zip(data.inputs + data.outputs, [*u.T, *y.T], strict=True))
    lengths = sorted(map(len, data.experiments))
    spread = f" in {len(lengths):,} experiments of {lengths[0]:,} to {lengths[-1]:,}"
    facts = {
        "Samples": f"{len(data):,}" + (spread if len(lengths) > 1 else ""),
        "Sample time": "not known" if data.dt is None else f"{data.dt:g}",
    }
    channels = Table(
        "Channels",
        ("name", "role", "min", "max", "mean", "std", "missing"),
        tuple(_describe(name, column, data) for name, column in columns.items()),
    )
    notes = [note for note in marker_notes(data) if not any(note in old for old in data.notes)]
    notes += [note for name, column in columns.items() for note in _faults(name, column)]
    summary = Summary("Data", facts, (channels,), (*data.notes, *notes))

    moving = [name for name, column in columns.items() if _varies(column)]
    inputs, outputs = ([n for n in names if n in moving] for names in (data.inputs, data.outputs))
    if not inputs or not outputs:
        return summary
    if len(inputs) * len(outputs) > _MOST_PAIRS:
        return summary.extended(notes=("Choose fewer channels to see their delays and feedback.",))
    if not (moments := Moments.of(data.matched(inputs, outputs, None))):
        return summary.extended(notes=("Too few complete rows to judge delays or excitation.",))
    signals = {name: columns[name] for name in inputs}
    excitation, poor_inputs = _excitation(moments, signals)
    delays, loops = _delays(moments, signals, outputs)
    return summary.extended(tables=(excitation, delays), notes=(*poor_inputs, *loops))


def _varies(column: Vector) -> bool:
    return bool(np.fmin.reduce(column) < np.fmax.reduce(column))


def _describe(name: str, column: Vector, data: Data) -> tuple[Cell, ...]:
    role = "input" if name in data.inputs else "output" if data.inputs else ""
    if (missing := int(np.isnan(column).sum())) == len(column):
        return name, role, None, None, None, None, missing
    scale = Scaling.of(column[:, None])
    std = scale.std.item() if _varies(column) else 0.0
    return name, role, scale.low.item(), scale.high.item(), scale.mean.item(), std, missing


def _faults(name: str, column: Vector) -> Iterator[str]:
    if not _varies(column):
        state = "has no values" if np.isnan(column).all() else "never changes"
        yield f"{name!r} {state}, so it tells nothing about the plant."
    elif (stretch := stuck_stretch(column)) and column[stretch[0]] != suspected_marker(column):
        start, length = stretch
        extreme = column[start] in (np.nanmin(column), np.nanmax(column))
        yield (
            f"{name!r} stays at {column[start]:g} for {length:,} samples from sample {start:,}. "
            f"Unless the plant was at rest, it is {'at a limit' if extreme else 'stuck'} there."
        )


def _excitation(moments: Moments, inputs: dict[str, Vector]) -> tuple[Table, list[str]]:
    rows, notes = [], []
    for index, (name, column) in enumerate(inputs.items()):
        column = column[~np.isnan(column)]
        order, shared = moments.excitation_order(index), moments.shared_variance(index)
        levels, moves = len(np.unique(column)), int(np.count_nonzero(np.diff(column)))
        verdict = "good"
        if levels == 2:
            verdict = "linear models only"
            notes.append(f"{name!r} has two levels, which cannot show a nonlinear static curve.")
        if moves < 5:
            verdict = "poor"
            notes.append(f"{name!r} moves too seldom to fit a model and to check it.")
        elif order < min(_LOW_ORDER, moments.depth):
            verdict = "poor"
            notes.append(
                f"{name!r} holds few frequencies, enough for about {order} parameters. Use a "
                "richer input, or decimate if it is sampled much faster than it changes."
            )
        if shared > 0.95:
            verdict = "poor"
            notes.append(
                f"{name!r} moves with the other inputs ({shared:.1%} of its variance), so their "
                "effects are hard to tell apart."
            )
        rows.append((name, levels, moves, order, verdict))
    return Table("Excitation", ("input", "levels", "moves", "order", "verdict"), tuple(rows)), notes


def _delays(
    moments: Moments, inputs: dict[str, Vector], outputs: list[str]
) -> tuple[Table, list[str]]:
    rows, notes = [], []
    for j, (input, signal) in enumerate(inputs.items()):
        loops = [
            y
            for i, y in enumerate(outputs)
            if moments.granger_causes(i, j) or moments.opposes(i, j)
        ]
        if loops and repeats(signal):
            loops = []
        rich = moments.excitation_order(j) >= min(_LOW_ORDER, moments.depth)
        for i, output in enumerate(outputs):
            # In a loop, y(t) moves u(t) at once, which would pass for an effect with no delay.
            delay = moments.delay(i, j, least=int(bool(loops))) if rich else None
            rows.append((input, output, delay, "likely" if output in loops else "no sign"))
        if loops:
            notes.append(
                f"{input!r} seems to react to {', '.join(map(repr, loops))}, as under feedback. A "
                "model may then learn the controller: keep nk at 1 or more, and check a free run."
            )
    if any(delay is None for _, _, delay, _ in rows):
        notes.append(f"Where nk is empty, no linear effect shows within {moments.depth} samples.")
    return Table("Likely delays", ("input", "output", "nk", "feedback"), tuple(rows)), notes
