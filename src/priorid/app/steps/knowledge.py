"""Step 2: what is known of each path from an input to an output."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from nicegui import ui

from priorid.app import widgets as w
from priorid.app.choices import Known, Setup
from priorid.app.page import Page
from priorid.errors import SettingError

_SIGNS = {"": "Unknown", "+": "Rises", "-": "Falls"}
_RESPONSES = {"": "Unknown", "settles": "Settles", "integrates": "Integrates"}
_MOST_PAIRS = 100


def draw(page: Page) -> None:
    """The grid of pairs, beside the priors that it makes."""
    if not page.is_ready():
        return
    setup = page.work.setup
    inputs, paths = setup.channels("inputs"), setup.paths()

    async def settle_all() -> None:
        def changed(setup: Setup) -> Setup:
            return replace(setup, known=(*(replace(k, response="settles") for k in setup.paths()),))

        await page.change(changed, page.refresh)

    with w.box("side"):
        with w.box("card"):
            w.heading("What you know")
            w.hint(
                "All of this is optional. The model will honour it exactly, which helps most where "
                "data is scarce. So state only what you are sure of."
            )
            w.button("The plant is stable", settle_all)
            w.button("Clear all", partial(page.change, _forgotten, page.refresh), look="flat")
        page.next_button()
    with w.box("main"):
        with w.box("card"):
            w.heading("After a step up in an input, the output …")
            grid = w.box("pairs").style(f"--inputs: {len(inputs)}")
        priors = w.Part(partial(_priors, page), "card")
    with grid:
        ui.label()
        for name in inputs:
            ui.label(f"Step in {name}").classes("strong")
        for place, known in enumerate(paths[:_MOST_PAIRS]):
            if not place % len(inputs):
                ui.label(known.output).classes("strong")
            _pair(page, known, priors)
    priors.refresh()


def _forgotten(setup: Setup) -> Setup:
    return replace(setup, known=())


def _pair(page: Page, known: Known, priors: w.Part) -> None:
    pair, units = (known.input, known.output), page.work.split()[0].units

    async def state(field: str, value: Any) -> None:
        def changed(setup: Setup) -> Setup:
            stated = {(each.input, each.output): each for each in setup.known}
            stated[pair] = replace(stated.get(pair, known), **{field: value})
            return replace(setup, known=tuple(stated.values()))

        if field == "response":
            label(value)
        await page.change(changed, priors.refresh)

    def label(response: str) -> None:
        what, per = ("Slope", " and unit of time") if response == "integrates" else ("Gain", "")
        low.set_label(f"{what} at least")
        high.set_label(f"{what} at most")
        u, y = (units.get(name) or f"unit of {name}" for name in pair)
        unit.set_text(f"In {y.replace('unit of', 'units of')} per {u}{per}")

    with w.box("stack pair") as cell:
        cell.props["aria-label"], cell.props["role"] = " to ".join(pair), "group"
        _choice(_SIGNS, known.sign, partial(state, "sign"))
        _choice(_RESPONSES, known.response, partial(state, "response"))
        with w.box("fields"):
            low = w.number("", known.low, partial(state, "low"))
            high = w.number("", known.high, partial(state, "high"))
        unit = w.hint("")
    label(known.response)


def _choice(options: dict[str, str], value: str, on_change: Callable[[str], Any]) -> None:
    """What is stated stands out from what is unknown."""

    def tint() -> None:
        made.props(f"toggle-color={'primary' if made.value else 'blue-grey-2'}")
        made.props(f"toggle-text-color={'white' if made.value else 'dark'}")

    made = w.toggle(options, value, on_change).props("spread").on_value_change(tint)
    tint()


def _priors(page: Page) -> None:
    setup = page.work.setup
    responses, script = {path.response for path in setup.paths()}, setup.knowing()
    with w.box("line"):
        w.heading("As priors")
        page.script_button(lambda: script)
    if setup.priors():
        ui.label(str(script).partition("\n\n")[2]).classes("code")
    else:
        w.hint("None yet. The data alone will decide.")
    try:
        script.run()
    except SettingError as error:
        w.said([str(error)], "problem")
    if "settles" in responses and len(responses) > 1:
        w.said(["Stability is a prior on the whole model. It is used once every pair settles."])
    if "integrates" in responses:
        w.said(["Only linear models can be made to integrate."])
    if len(setup.paths()) > _MOST_PAIRS:
        w.said([f"The grid shows the first {_MOST_PAIRS} pairs. State the others in Python."])
