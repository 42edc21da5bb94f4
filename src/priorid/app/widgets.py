"""The page's small parts. Text is only ever set as text, or as the library's escaped tables."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from nicegui import ui

from priorid.app.choices import Value
from priorid.app.tasks import explained
from priorid.summary import Summary, Table

Handler = Callable[[], Any]
_FIELD = "dense outlined stack-label hide-bottom-space"


def box(classes: str) -> ui.element:
    """A container that the style sheet lays out."""
    return ui.element("div").classes(classes)


def heading(text: str) -> None:
    """The title of a card, or of a group of fields."""
    ui.label(text).classes("heading").props("role=heading aria-level=2")


def hint(text: str) -> ui.label:
    """A quiet explanation."""
    return ui.label(text).classes("hint")


def said(texts: Iterable[str], kind: str = "note") -> None:
    """Messages of one ``kind``: a finding, a note or a problem."""
    for text in texts:
        ui.label(text).classes(kind)


def table(content: Table | Summary) -> None:
    """One of the library's tables or summaries."""
    markup(content._repr_html_())


def markup(html: str) -> None:
    """The library's own HTML, in which it has escaped all text."""
    ui.html(html, sanitize=False).classes("tables")


def button(
    text: str, on_click: Handler | None = None, icon: str | None = None, look: str = "outline"
) -> ui.button:
    """A button that is ``outline``, ``flat``, or for the main action ``unelevated``."""
    return ui.button(text, on_click=on_click, icon=icon).props(f"no-caps no-wrap {look}")


def icon_button(icon: str, label: str, on_click: Handler) -> ui.button:
    """A small button that a tooltip explains."""
    made = ui.button(icon=icon, on_click=on_click, color="blue-grey-6")
    made.props["aria-label"] = label
    return made.props("flat round dense size=sm").tooltip(label)


def toggle(options: Mapping[Any, str], value: Any, on_change: Callable[[Any], Any]) -> ui.toggle:
    """One of a few, side by side."""
    made = ui.toggle(dict(options), value=value, on_change=lambda event: on_change(event.value))
    return made.props("no-caps no-wrap unelevated dense").classes("toggle")


def number(label: str, value: float | None, on_change: Callable[[Any], Any]) -> ui.number:
    """A field for a number, which reports once the typing pauses."""
    made = ui.number(label, value=value, on_change=lambda event: on_change(tidy(event.value)))
    return made.props(f"{_FIELD} debounce=500 step=any")


def text(label: str, value: str, on_change: Callable[[str], Any]) -> ui.input:
    """A field for text, which reports once the typing pauses."""
    made = ui.input(label, value=value, on_change=lambda event: on_change(event.value or ""))
    return made.props(f"{_FIELD} debounce=600")


def select(
    label: str, options: Mapping[Any, str], value: Any, on_change: Callable[[Any], Any]
) -> ui.select:
    """One of many."""
    made = ui.select(dict(options), label=label, value=value)
    return made.on_value_change(lambda event: on_change(event.value)).props(
        f"{_FIELD} options-dense"
    )


def tidy(value: float | None, digits: int = 15) -> float | None:
    """A number to so many digits, and as an int if it is whole."""
    if value is None:
        return None
    value = float(f"{value:.{digits}g}")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


class Form:
    """Fields whose values are kept in ``store``. ``form[key]`` is a value, or else its default."""

    def __init__(self, store: dict[str, Value], name: str, changed: Handler = lambda: None) -> None:
        self._store, self._name, self._changed = store, name, changed
        self._values: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def number(self, key: str, label: str, default: float | None = None) -> ui.number:
        """A number, or None if the field is empty."""
        value = self._value(key, tidy(default, 4), lambda v: not isinstance(v, str))
        return number(label, value, self._setter(key))

    def text(self, key: str, label: str, default: str) -> ui.input:
        """A line of text."""
        value = self._value(key, default, lambda v: isinstance(v, str))
        return text(label, value, self._setter(key))

    def check(self, key: str, label: str, default: bool) -> ui.checkbox:
        """Yes or no."""
        value, store = self._value(key, default, lambda v: isinstance(v, bool)), self._setter(key)
        return ui.checkbox(label, value=value, on_change=lambda e: store(e.value)).props("dense")

    def select(self, key: str, label: str, options: Mapping[Any, str], default: Any) -> ui.select:
        """One of many."""
        value = self._value(key, default, options.__contains__)
        return select(label, options, value, self._setter(key))

    def toggle(self, key: str, options: Mapping[Any, str], default: Any) -> ui.toggle:
        """One of a few."""
        return toggle(options, self._value(key, default, options.__contains__), self._setter(key))

    def slider(self, key: str, low: float, high: float, step: float, default: float) -> ui.slider:
        """A number in a range, which counts once the handle is let go."""
        value = self._value(key, default, lambda v: isinstance(v, int | float))
        made, store = ui.slider(min=low, max=high, step=step, value=value), self._setter(key)
        return made.props("label-always").on("change", lambda event: store(tidy(event.args, 6)))

    def _value(self, key: str, default: Value, is_valid: Callable[[Value], bool]) -> Any:
        stored = self._store.get(f"{self._name}.{key}", default)
        self._values[key] = stored if is_valid(stored) else default
        return self._values[key]

    def _setter(self, key: str) -> Callable[[Value], Any]:
        def store(value: Value) -> Any:
            self._values[key] = self._store[f"{self._name}.{key}"] = value
            return self._changed()

        return store


class Part:
    """A container with what ``draw`` puts into it, which can be drawn again."""

    def __init__(self, draw: Callable[[], object], classes: str = "stack") -> None:
        self._draw, self._box = draw, box(classes)

    def refresh(self) -> None:
        """Draw it afresh, unless the page has moved on. A failure becomes a message."""
        if not self._box.is_deleted:
            with self._box.clear():
                try:
                    self._draw()
                except Exception as error:
                    said([explained(error)], "problem")
