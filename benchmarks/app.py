"""How fast the app draws a million rows, and how soon it answers during a search.

    python benchmarks/app.py

It needs the extra "dev" and Chromium. CPU time is that of the server and the browser together.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from scipy.signal import lfilter

from priorid.data.reading import write_csv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.app import CHROMIUM, FLAGS, User, serving

ROWS = 1_000_000
TRACE = "document.querySelector('.chart')?.data?.[0]"
ZOOM = "async (chart, to) => { (await import('nicegui-plotly')).Plotly.relayout(chart, to) }"
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def cpu_seconds():
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() != "node":  # Playwright's driver
                total += sum(process.cpu_times()[:2])
    return total


def timed(user, action, condition):
    cpu, wall = cpu_seconds(), time.perf_counter()
    action()
    user.page.wait_for_function(condition, polling=20)
    user.page.evaluate(PAINTED)
    return time.perf_counter() - wall, cpu_seconds() - cpu


def report(label, times):
    wall, cpu = np.median(times, axis=0)
    print(
        f"{label:<28} {wall:5.2f} s, at worst {np.max(times, axis=0)[0]:5.2f} s; CPU {cpu:5.2f} s"
    )


def measure(user, log):
    def tab(title):
        return lambda: user.page.get_by_role("tab", name=title).dispatch_event("click")

    def zoom(width):
        view = {"xaxis.range[0]": (ROWS - width) / 2, "xaxis.range[1]": (ROWS + width) / 2}
        return lambda: user.page.locator(".chart").evaluate(ZOOM, view)

    report("Upload, read and draw", [timed(user, lambda: user.open(log), TRACE)])
    user.card("Diagnosis")
    draws = []
    for _ in range(3):
        user.step("What you know")
        draws.append(timed(user, tab("Data"), TRACE))
    report("Draw", draws)
    widths = ROWS / 4 ** np.arange(1, 6)
    report("Zoom", [timed(user, zoom(w), f"{TRACE}.x[0] > {ROWS / 2 - w}") for w in widths])

    user.step("Fit")
    user.click("Find a model")
    user.sees("Fitting")
    shown = {"What you know": "document.querySelector('.pairs')", "Data": TRACE}
    times = [timed(user, tab(title), shown[title]) for title in [*shown] * 3]
    report("A click, during a search", times[::2])
    report("Draw, during a search", times[1::2])
    user.step("Fit")
    user.sees("Fitting")


def main():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.normal(size=(ROWS // 50, 2)), 50, axis=0)
    y = lfilter([0, 0.1], [1, -0.9], np.tanh(u), axis=0) + rng.normal(0, 0.05, u.shape)
    with TemporaryDirectory() as folder, sync_playwright() as driver:
        columns = dict(zip(["u1", "u2", "y1", "y2"], np.hstack([u, y]).round(4).T, strict=True))
        write_csv(log := Path(folder, "log.csv"), columns)
        with serving(folder, "--no-browser") as server:
            browser = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
            measure(User(browser, server.link()), log)


if __name__ == "__main__":
    main()
