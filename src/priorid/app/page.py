"""The frame around the steps, and what they all need of it."""

import asyncio
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from nicegui import background_tasks, ui
from nicegui.events import MultiUploadEventArguments

from priorid import progress
from priorid.app import saving
from priorid.app import widgets as w
from priorid.app.choices import Setup
from priorid.app.script import Script
from priorid.app.tasks import explained, in_thread, with_warnings
from priorid.app.work import Fit, Work
from priorid.errors import PrioridError

T = TypeVar("T")
_DROPPING = """<script>
addEventListener("dragover", (e) => e.preventDefault());
addEventListener("drop", (e) => {
  e.preventDefault();
  getElement(%d).$refs.qRef.addFiles(e.dataTransfer.files);
});
</script>"""


class Page:
    """One tab of the browser. ``steps`` draw themselves on it, by their titles."""

    def __init__(self, work: Work, steps: Mapping[str, Callable[["Page"], None]]) -> None:
        self.work, self._steps, self._client = work, steps, ui.context.client
        self._turn, self._changes, self._waiting = asyncio.Lock(), asyncio.Lock(), 0
        ui.add_css(files(__package__).joinpath("page.css").read_text(encoding="utf-8"))
        ui.colors(primary="#1560a8", negative="#c23934")
        ui.on_exception(lambda error: self.complain(explained(error)))
        self._upload = ui.upload(multiple=True, auto_upload=True, on_multi_upload=self._uploaded)
        self._upload.classes("unseen")
        ui.add_body_html(_DROPPING % self._upload.id)
        with ui.element("header").classes("top"):
            ui.label("priorid").classes("brand")
            self._tabs = w.Part(self._draw_tabs, "steps")
            self.opener(w.button("Open", icon="folder_open", look="flat"))
            save = partial(self.download, "work.priorid.zip", partial(saving.save, work))
            w.button("Save work", save, "save", "flat")
            self._bar = w.box("busy")
            self._bar.set_visibility(False)
        self._body = w.Part(lambda: steps[self.step](self), "body")
        self._dialog = ui.dialog()
        self.refresh()

    @property
    def step(self) -> str:
        """The title of the step that is shown."""
        step = str(self.work.forms.get("step"))
        return step if step in self._steps else next(iter(self._steps))

    def go(self, step: str) -> None:
        """Show another step."""
        self.work.forms["step"] = step
        self._client.run_javascript("scrollTo(0, 0)")
        self.refresh()

    def refresh(self) -> None:
        """Draw the step afresh."""
        self._turn = asyncio.Lock()  # Its results need not wait for those of the step before.
        self._tabs.refresh()
        self._body.refresh()

    def _draw_tabs(self) -> None:
        for number, step in enumerate(self._steps, 1):
            tab = ui.element("button").classes("step").on("click", partial(self.go, step))
            with tab.props(f"role=tab aria-selected={str(step == self.step).lower()}"):
                ui.label(str(number)).classes("count").props("aria-hidden=true")
                ui.label(step)

    def next_button(self) -> None:
        """The way to the following step."""
        titles = list(self._steps)
        following = titles[titles.index(self.step) + 1]
        made = w.button(f"Next: {following}", partial(self.go, following), look="unelevated")
        made.props("icon-right=arrow_forward")

    def opener(self, element: ui.element) -> None:
        """Make a click on ``element`` ask for files."""
        element.on(
            "click", js_handler=f"() => getElement({self._upload.id}).$refs.qRef.pickFiles()"
        )

    async def _uploaded(self, event: MultiUploadEventArguments) -> None:
        self._upload.reset()
        with TemporaryDirectory(dir=self.work.folder) as folder:
            paths = [Path(folder, str(n), file.name or "log") for n, file in enumerate(event.files)]
            for file, path in zip(event.files, paths, strict=True):
                await file.save(path)
            before = self.work.forms.get("step")
            self.work.forms["step"] = None  # Saved work goes on at its own step.
            if not await self.attempt(partial(saving.open_files, self.work, paths)):
                self.work.forms["step"] = before
        self.refresh()

    async def attempt(self, action: Callable[[], object]) -> bool:
        """Do something slow, in the order of the clicks. A failure becomes a message."""
        self._waiting += 1
        self._bar.set_visibility(True)
        try:
            async with self._changes:
                await in_thread(action)
        except Exception as error:
            self.complain(explained(error))
            return False
        finally:
            self._waiting -= 1
            self._bar.set_visibility(self._waiting > 0)
        return True

    async def change(self, changed: Callable[[Setup], Setup], *then: w.Handler) -> None:
        """Make a choice of the first two steps, and then draw what depends on it."""
        await self.attempt(partial(self.work.change, changed))
        for each in then:
            each()

    def complain(self, message: str) -> None:
        """Show what went wrong, until it is closed."""
        with self._client:
            close = [{"label": "Close", "color": "white"}]
            text = self.work.plain(message)
            ui.notify(text, type="negative", multi_line=True, timeout=20_000, actions=close)

    async def download(self, name: str, write: Callable[[Path], object]) -> None:
        """Give the browser the file that ``write`` makes."""
        path = self.work.folder / "downloads" / name / name

        def written() -> None:
            shutil.rmtree(path.parent, ignore_errors=True)
            path.parent.mkdir(parents=True)
            write(path)

        if await self.attempt(written):
            with self._client:
                ui.download.file(path, name, "application/octet-stream")

    def dialog(self, title: str) -> ui.element:
        """An open dialog, to fill."""
        with self._dialog.clear(), w.box("card dialog") as card, w.box("line"):
            w.heading(title)
            w.icon_button("close", "Close", self._dialog.close)
        self._dialog.open()
        return card

    def script_button(self, script: Callable[[], Script]) -> None:
        """A button that shows the Python for a result."""

        def show() -> None:
            text = str(made := script())
            with self.dialog("The Python that repeats this"):
                ui.label(text).classes("code")
                w.hint("It finds its files by name, in the folder where it runs.")
                with w.box("line start"):
                    w.button("Copy", lambda: ui.clipboard.write(text), "content_copy")
                    alone = partial(
                        self.download, "script.py", lambda p: p.write_text(text, "utf-8")
                    )
                    w.button("Download", alone, "download")
                    whole = partial(self.download, "script.zip", partial(saving.bundle, made))
                    w.button("Download with its files", whole, "folder_zip")

        w.button("Python", show, "code", "flat dense").classes("python")

    def later(self, key: str, compute: Callable[[], T], show: Callable[[T], object]) -> None:
        """A place that ``show`` fills with the result of ``compute``, which ``key`` identifies."""
        with w.box("stack") as place:
            ui.label("Working …").classes("waiting")

        def check(*_: object) -> None:
            if place.is_deleted:  # Nobody waits for it any more.
                raise KeyboardInterrupt

        def computed() -> tuple[T, list[str]]:
            check()
            with progress.listening(check):
                result = with_warnings(compute)
            check()  # An interrupted search would return its best so far, which must not be kept.
            return result

        def found() -> tuple[T, list[str]] | None:
            with suppress(KeyboardInterrupt):
                return self.work.remembered(key, computed)
            return None

        async def fill(turn: asyncio.Lock) -> None:
            try:
                async with turn:
                    result = await in_thread(found)
                if result and not place.is_deleted:
                    with place.clear():
                        show(result[0])
                        w.said(map(self.work.plain, result[1]))
            except Exception as error:
                if not place.is_deleted:
                    with place.clear():
                        w.said([self.work.plain(explained(error))], "problem")

        background_tasks.create(fill(self._turn))

    def result(
        self,
        title: str,
        fits: Sequence[Fit],
        script: Script,
        compute: Callable[[dict[str, Any]], T],
        show: Callable[[T], object],
        about: str = "",
    ) -> None:
        """A card with a result of ``fits``, and the Python for it, which ends with ``script``.

        ``compute`` is given the variables that ``script`` starts with.
        """
        whole, names = self.work.script(fits) + script, self.variables(fits)
        with w.box("card") as card:
            card.props["aria-label"], card.props["role"] = title, "region"
            with w.box("line"):
                w.heading(title)
                self.script_button(lambda: whole)
            if about:
                w.hint(about)
            self.later(f"{title}\n{whole}", partial(compute, names), show)

    def variables(self, fits: Sequence[Fit]) -> dict[str, Any]:
        """What ``work.script(fits)`` leaves."""
        train, test = self.work.split()
        names = {"data": self.work.logs.data, "train": train, "test": test}
        return names | {fit.variable: fit.model for fit in fits}

    def is_ready(self, *, model: bool = False) -> bool:
        """Whether there is data, and a ``model`` if one is needed. If not, say where to get it."""
        titles = list(self._steps)
        try:
            self.work.split()
        except PrioridError as error:
            message, step = self.work.plain(str(error)), titles[0]
        else:
            if not model or self.work.usable():
                return True
            message, step = "There is no model of these channels yet.", titles[2]
        with w.box("empty"):
            ui.label(message).classes("lead")
            w.button(f"Go to {step}", partial(self.go, step), look="unelevated")
        return False
