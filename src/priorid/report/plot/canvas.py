"""What the plots share: their axes, their labels and their legends."""

import textwrap
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from numpy.typing import NDArray

from priorid.errors import SettingError
from priorid.model import Model
from priorid.summary import printable

T = TypeVar("T")
Panels: TypeAlias = NDArray[Any]
"""An array of axes."""
Target: TypeAlias = Axes | Sequence[Any] | Panels | FigureBase | None
Several: TypeAlias = T | Sequence[T] | Mapping[str, T]

MEASURED, GUIDE = "0.15", "0.75"
MOST_PANELS = 120
_WIDTH, _MARGIN = 9.0, 0.9  # Inches


def panels(ax: Target, rows: int, columns: int = 1, height: float = 2.0, **sharing: Any) -> Panels:
    """A (rows, columns) array of axes: those given, or new ones that are ``height`` inches high."""
    if ax is not None and not isinstance(ax, FigureBase):
        given = np.array(ax, dtype=object)
        if given.size != rows * columns or not all(isinstance(a, Axes) for a in given.flat):
            raise SettingError(f"ax must be a figure, or {rows} by {columns} Matplotlib axes.")
        return given.reshape(rows, columns)
    if rows * columns > MOST_PANELS:
        raise SettingError(
            f"This plot would have {rows * columns:,} panels; the limit is {MOST_PANELS}."
        )
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained")
        ax.set_size_inches(fitting_size(rows, columns, height))
    elif isinstance(ax, Elastic):
        ax.set_size_inches(fitting_size(rows, columns, height))
    grid = ax.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
        axes.set_axisbelow(True)
    ax.align_ylabels()
    return grid


class Elastic(Figure):
    """A figure that pyplot does not know of, and whose size is left to the plot that fills it."""


def fitting_size(rows: int, columns: int, height: float) -> tuple[float, float]:
    """The inches in which a grid stays readable."""
    return max(_WIDTH, 1.9 * columns), _MARGIN + height * max(rows * 0.8, min(rows, 2), 1.4)


def plain(text: str, width: int = 24, lines: int = 2) -> str:
    """A user's text as a short label, which Matplotlib will not take for a formula."""
    folded = textwrap.wrap(printable(text), width)
    if folded[lines:]:
        folded[lines - 1 :] = [" ".join(folded[lines - 1 :])[: width - 1] + "…"]
    return "\n".join(folded).replace("$", r"\$")


def time_label(dt: float | None) -> str:
    """What an axis of multiples of ``dt`` shows."""
    return "sample" if dt is None else "time"


def label_grid(grid: Panels, rows: Sequence[str], columns: Sequence[str], along: str = "") -> None:
    """Name the ``rows`` at the left, and the ``columns`` below, after what they run ``along``."""
    for axes, text in zip(grid[:, 0], rows, strict=True):
        axes.set_ylabel(plain(text, 18, 3))
    for axes, text in zip(grid[-1], columns, strict=True):
        name = plain(text, max(80 // len(columns), 20), 3)
        axes.set_xlabel((" " if len(columns) < 3 else "\n").join(filter(None, (along, name))))


def legend(axes: Axes, entries: Mapping[str, Artist], columns: int = 4) -> None:
    """A legend above ``axes``, where it hides nothing."""
    labels = [" " * label.startswith("_") + plain(label, 60, 1) for label in entries]
    axes.legend(
        list(entries.values()),
        labels,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=max(1, min(columns, 130 // (max(map(len, labels)) + 6))),
        frameon=False,
        borderaxespad=0.1,
        borderpad=0.1,
        fontsize="small",
    )


def named(given: Any, kind: type[T], name_of: Callable[[T], str]) -> dict[str, T]:
    """One thing, a list or a dict, as a dict by names that differ."""
    items = list(given.values()) if isinstance(given, Mapping) else given
    things = items if isinstance(items, list | tuple) else [items]
    if not things or not all(isinstance(thing, kind) for thing in things):
        raise SettingError(f"Expected a {kind.__name__}, or a list or dict of them.")
    if isinstance(given, Mapping):
        return {str(name): thing for name, thing in given.items()}
    names = [name_of(thing) for thing in things]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name} ({number})": thing
        for number, (name, thing) in enumerate(zip(names, things, strict=True), 1)
    }


def named_models(models: Several[Model]) -> dict[str, Model]:
    """``models`` by name. They must be of the same channels."""
    found = named(models, Model, lambda model: model.title)  # type: ignore[type-abstract]
    if len({(model.inputs, model.outputs) for model in found.values()}) > 1:
        raise SettingError("Models in one plot need the same inputs and outputs, in one order.")
    return found
