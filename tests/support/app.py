"""``priorid app`` in a process of its own, and a user at a real browser."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
# Without these, Chromium itself goes to the internet.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
LAPTOP = {"width": 1366, "height": 768}
PATIENCE = 300_000  # Milliseconds. A first fit compiles, on a busy machine too.


class Server:
    """A running app. Its private folder is made in ``home``."""

    def __init__(self, process, home):
        self.process, self.home = process, home

    def link(self):
        """The link that lets in the next browser."""
        for line in self.process.stdout:
            if found := re.search(r"http://\S+", line):
                return found[0]
        raise AssertionError("The app has ended.")

    @property
    def folder(self):
        (folder,) = self.home.glob("priorid-*")
        return folder


@contextmanager
def serving(home, *arguments, stdout=subprocess.PIPE, **variables):
    command = [sys.executable, "-m", "priorid", "app", *map(str, arguments)]
    env = os.environ | {"TMPDIR": str(home), "NUMBA_NUM_THREADS": "1", **variables}
    with subprocess.Popen(command, stdout=stdout, text=True, cwd=home, env=env) as process:
        try:
            yield Server(process, Path(home))
        finally:
            process.terminate()


class User:
    """What a person does on the page. It notes every request, and every error of a script."""

    def __init__(self, browser, link):
        from playwright.sync_api import expect

        expect.set_options(timeout=PATIENCE)
        context = browser.new_context(viewport=LAPTOP, reduced_motion="reduce")
        self.page, self.expect = context.new_page(), expect
        self.requests, self.errors = [], []
        self.page.set_default_timeout(PATIENCE)
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("websocket", lambda socket: self.requests.append(socket.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda m: m.type == "error" and self.errors.append(m.text))
        self.page.goto(link)
        self.connected()

    def connected(self):
        self.page.wait_for_function("window.did_handshake", polling=50)

    def reload(self):
        self.page.reload()
        self.connected()

    def step(self, title):
        tab = self.page.get_by_role("tab", name=title)
        tab.click()
        self.expect(tab).to_have_attribute("aria-selected", "true")

    def click(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def choose(self, label, option):
        self.page.get_by_role("combobox", name=label).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def sees(self, text, within=None):
        self.expect((within or self.page).get_by_text(text).first).to_be_visible()

    def group(self, name):
        return self.page.get_by_role("group", name=name, exact=isinstance(name, str))

    def card(self, title):
        """A result, once it has come, which must be no problem."""
        card = self.page.get_by_role("region", name=title)
        self.expect(card.locator(".tables, .main-svg, .problem").first).to_be_visible()
        assert not (problems := card.locator(".problem").all_inner_texts()), problems
        return card

    def open(self, *files):
        with self.page.expect_file_chooser() as asked:
            self.click("Open")
        asked.value.set_files(files)

    def drag(self, start, stop):
        """Across the first panel, between these values of its x axis."""
        panel = self.page.locator(".nsewdrag").first
        low, high = panel.evaluate("e => e.closest('.chart')._fullLayout.xaxis.range")
        box, mouse = panel.bounding_box(), self.page.mouse
        x = [box["x"] + box["width"] * (end - low) / (high - low) for end in (start, stop)]
        mouse.move(x[0], box["y"] + 20)
        mouse.down()
        mouse.move(x[1], box["y"] + 25, steps=3)
        mouse.up()

    def tool(self, name):
        self.click(name)
        mode = "zoom" if name == "Zoom" else "select"
        self.page.wait_for_function(f"document.querySelector('.chart').layout.dragmode == '{mode}'")

    def download(self, name, folder, within=None):
        with self.page.expect_download() as coming:
            self.click(name, within)
        self.downloaded_from = coming.value.url
        coming.value.save_as(path := Path(folder, coming.value.suggested_filename))
        return path

    def script(self, within):
        self.click("Python", within)
        dialog = self.page.get_by_role("dialog")
        text = dialog.locator(".code").inner_text()
        self.click("Close", dialog)
        self.expect(dialog).to_be_hidden()
        return text
