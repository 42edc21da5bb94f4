"""The examples of the DWO paper, beside its figures and two other models."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from priorid import progress
from priorid.checks import whole_number
from priorid.dwo import DWO
from priorid.errors import SettingError
from priorid.families import ARX, NeuralNARX
from priorid.model import Run
from priorid.pem import Ridge, Stable
from priorid.storage import replacing
from priorid.summary import Summary, Table
from priorid.systems import Example, example_1, example_2, example_3

_NOTES = (
    "Example 1 is nearly linear, so ARX fits it better than the paper's DWO does.",
    "The paper gives no input for Example 3. Ours is 20 random levels, each held for 10 samples.",
    "The data is drawn anew, so the paper's figures are for another draw of it.",
)


class PaperExample(NamedTuple):
    """An example with the paper's settings, and the fits that the paper reports."""

    name: str
    data: Callable[[int], Example]
    order: int
    dwo: DWO
    units: int
    paper_dwo: float
    paper_network: float


PAPER_EXAMPLES = (
    PaperExample(
        "1: NARX", example_1, 2, DWO(2, 2, 1, Q=0.1, sigma=0.1, anchor=None), 10, 90.8, 89.8
    ),
    PaperExample(
        "2: Narendra-Li",
        example_2,
        3,
        DWO(3, 3, 1, Q=0.1, sigma=0.1**0.5, anchor=None),
        20,
        49.7,
        47.1,
    ),
    PaperExample("3: cell", example_3, 2, DWO(2, 2, 1, Q="local", anchor=None), 10, 72.9, 66.4),
)


def run_demo(picture: Path, seed: int) -> Summary:
    """Fit and simulate each example, draw the runs into ``picture``, and tabulate the fits."""
    whole_number("seed", seed)
    kind = picture.suffix.lstrip(".").lower() or "png"
    if kind not in FigureCanvasBase.get_supported_filetypes():
        raise SettingError(f"Cannot draw into {picture}; expected a .png, .svg or .pdf file.")
    figure, rows = Figure(figsize=(10, 8), layout="constrained"), []
    panels = figure.subplots(len(PAPER_EXAMPLES))
    for example, axes in zip(progress.track("Examples", PAPER_EXAMPLES), panels, strict=True):
        with progress.listening(None):
            runs = _runs(example, seed)
        axes.plot(runs["DWO"].data.y, color="0.75", linewidth=3.5, label="plant")
        for (name, run), style in zip(runs.items(), ("-", "--", ":"), strict=True):
            axes.plot(run.y, style, linewidth=1.2, label=f"{name}, {run.fit[0]:.1f}%")
        axes.set(title=f"Example {example.name}", ylabel="y", xlim=(0, 200))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        dwo, arx, network = (round(float(run.fit[0]), 1) for run in runs.values())
        rows.append((example.name, dwo, example.paper_dwo, arx, network, example.paper_network))
    panels[-1].set_xlabel("sample")
    with replacing(picture) as file:
        figure.savefig(file, format=kind, dpi=110)

    columns = ("example", "DWO", "paper's DWO", "linear ARX", "neural NARX", "paper's network")
    table = Table("Free-run fit, %", columns, tuple(rows))
    title = "The examples of Roll, Nazin and Ljung (2005)"
    return Summary(title, {"picture": str(picture)}, (table,), _NOTES)


def _runs(example: PaperExample, seed: int) -> dict[str, Run]:
    (train, test), order = example.data(seed), example.order
    network = NeuralNARX(order, order, units=example.units)
    models = {
        "DWO": example.dwo.fit(train),
        "linear ARX": ARX(order, order).fit(train),
        "neural NARX": network.fit(train, [Stable(), Ridge(1e-4)], max_iterations=30),
    }
    return {name: model.simulate(test) for name, model in models.items()}
