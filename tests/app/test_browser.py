"""A user goes through the app in Chromium."""

import os
import re
import shutil
import zipfile
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from support import SHARED, needs_shared
from support.app import CHROMIUM, FLAGS, User, serving

import priorid as pid

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
# The server notes each use of a socket, such as a connection or a look-up of a name.
WATCHER = """
import sys
def note(event, arguments):
    if event.startswith("socket."):
        print(event, file=open(__file__ + ".log", "a"), flush=True)
sys.addaudithook(note)
"""
VALVE, FLOW = "FC1.OP <img src=x onerror=alert(1)>", "FC1.PV <a href='#'>'); x</a>"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def start(browser, tmp_path, monkeypatch, capfd):
    """Open the app, as its launcher does. It must neither fail nor reach out, on either side."""
    monkeypatch.chdir(tmp_path)
    (watcher := tmp_path / "watcher").mkdir()
    (watcher / "sitecustomize.py").write_text(WATCHER)
    path = os.pathsep.join(filter(None, [str(watcher), os.environ.get("PYTHONPATH")]))
    with ExitStack() as stack:
        users = []

        def opened(*files):
            server = stack.enter_context(serving(tmp_path, *files, "--no-browser", PYTHONPATH=path))
            origin = urlsplit(server.link()).netloc
            users.append((User(browser, (server.folder / "open.html").as_uri()), origin))
            stack.callback(users[-1][0].page.context.close)
            return users[-1][0]

        yield opened
        for user, origin in users:
            # NiceGUI may ask Plotly to resize a chart that has just left the page.
            assert [error for error in user.errors if "Resize must" not in error] == []
            assert {urlsplit(url).netloc for url in user.requests} <= {origin, ""}
        events = set((watcher / "sitecustomize.py.log").read_text().split())
        assert events - {"socket.__new__", "socket.gethostname"} == {"socket.bind"}
        assert "Traceback" not in capfd.readouterr().err


def run(script):
    exec(script, names := {})
    plt.close("all")
    return names


def assert_same(script, file):
    """The script's model and the downloaded one give the same run."""
    names = run(script)
    runs = [model.simulate(names["test"]).y for model in (names["model_1"], pid.load(file))]
    np.testing.assert_allclose(*runs, rtol=1e-9)
    return names


def refusal(url, method):
    with pytest.raises(HTTPError) as caught:
        build_opener(ProxyHandler({})).open(Request(url, method=method))
    return caught.value.code


@needs_shared
def test_five_steps_on_tclab(start, tmp_path):
    for name in "train.csv", "test.csv":
        shutil.copy(SHARED / "data" / "tclab" / name, tmp_path)
    user = start("train.csv", "test.csv")
    user.click("Test on test.csv")
    user.sees("600 to test on")
    user.card("Diagnosis")

    user.step("What you know")
    user.click("The plant is stable")
    user.sees("pid.Stable()")
    user.click("Rises", user.group("u0 to y0"))
    user.sees("pid.Monotone(input='u0', output='y0')")

    user.step("Fit")
    user.choose("Structure", "State space")
    user.click("Fit this structure")
    user.card("Free run on the held-out data")
    script = user.script(user.group("1. State space"))

    user.step("Judge")
    titles = "Findings", "Free run", "Step response", "Frequency response", "Residuals", "What-if"
    heights = [card.bounding_box()["y"] for card in [*map(user.card, titles)]]
    assert heights == sorted(heights)
    scores = user.card("Free run").inner_text()

    user.step("Use")
    user.sees("y0 by u0, reverse acting", user.card("PID tuning"))
    names = assert_same(script, user.download("Model", tmp_path))
    for fit in names["model_1"].score(names["test"]).fit:
        assert fit > 50 and f"{fit:.1f}%" in scores
    user.click("MPC")
    loop = run(user.script(user.card("Predictive control")))["loop"]
    assert loop.y[-1] == pytest.approx(loop.setpoint[-1], abs=0.05)
    assert "controller_step" in user.download("This controller as C", tmp_path).read_text()


def historian(path):
    """A row for each tag and time, with a valve that is logged on change. Its gain is 2."""
    rng = np.random.default_rng(0)
    valve = np.repeat(rng.uniform(30, 70, 15).round(1), 40)
    flow = 80 + lfilter([0, 0, 0, 0.2], [1, -0.9], valve - valve[0]) + rng.normal(0, 0.3, 600)
    flow[200:230] = 0  # The meter was off.
    stamps = pd.date_range("2024-03-01", periods=600, freq="h").strftime("%d/%m/%Y %H:%M")
    rows = [(VALVE, stamps[t], valve[t], "Good") for t in range(0, 600, 40)]
    rows += [(FLOW, stamps[t], flow[t], "Good") for t in range(600)]
    rows += [("TI7", stamps[t], 20 + np.sin(t), "Good") for t in range(600)]
    table = pd.DataFrame(rows, columns=["Tag", "Time", "Value", "Quality"])
    table.to_csv(path, index=False, float_format="%.3f")
    return path


def test_five_steps_on_a_historian_export(start, tmp_path):
    user = start()
    user.open(historian(tmp_path / "export.csv"))
    user.click("In", user.group(VALVE))
    user.click("Out", user.group(FLOW))
    user.card("Diagnosis")
    user.sees(FLOW, user.page.locator(".chart"))
    user.choose("Axis", "Seconds as hours")
    user.sees("hours", user.page.locator(".chart"))
    user.tool("Bad")
    user.drag(195, 235)
    user.sees(re.compile(r"^4\d bad"))
    user.click("Test on the last 30%")
    user.sees("180 to test on")

    user.step("What you know")
    user.page.get_by_label("Gain at least").fill("1")
    user.sees("pid.StaticGain")
    user.step("Fit")
    user.page.get_by_label("poles").fill("7")
    user.click("Fit this structure")
    user.sees("The fit failed")
    user.page.get_by_label("poles").fill("1")
    user.click("Fit this structure")
    user.card("Free run on the held-out data")

    user.step("Judge")
    user.reload()
    user.page.get_by_label(VALVE).fill("40, 50")
    user.page.wait_for_function(
        "[...document.querySelectorAll('.chart')].at(-1)?.data?.at(-1).y[0] == 40"
    )
    y = run(user.script(user.card("What-if run")))["runs"]["1. Process model"].y[:, 0]
    assert y[-1] - y[0] == pytest.approx(20, rel=0.05)
    assert user.page.locator(".body img, .body a").count() == 0

    user.step("Use")
    user.card("PID tuning")
    user.page.locator(".q-slider__track-container").click(position={"x": 1, "y": 10})
    user.sees("at most 1.2 on the model")
    tuning = assert_same(user.script(user.card("PID")), user.download("Model", tmp_path))["tuning"]
    user.sees(f"{tuning.Kc:.4g}", user.card("PID"))
    user.click("Next test")
    user.card("The next test")
    assert len(pd.read_csv(user.download("The plan as CSV", tmp_path))) >= 200
    assert "plant_step" in user.download("C", tmp_path).read_text(encoding="utf-8")
    assert "modelDescription.xml" in zipfile.ZipFile(user.download("FMU", tmp_path)).namelist()
    assert "Made by priorid" in user.download("Report", tmp_path).read_text(encoding="utf-8")

    saved = user.download("Save work", tmp_path)
    (upload,) = {url for url in user.requests if "/upload/" in url}
    assert refusal(upload, "POST") == refusal(user.downloaded_from, "GET") == 403
    user.step("Data")
    user.click("Close export.csv")
    user.sees("From a log to a controller")
    user.open(saved)
    user.card("The next test")
    user.click("PID")
    user.sees("at most 1.2 on the model")
    user.sees(f"{tuning.Kc:.4g}", user.card("PID"))


def a_search_survives_a_reload_and_stop_keeps_its_best(user, tmp_path):
    user.page.get_by_text("Reactor").click()
    user.card("Diagnosis")
    user.step("Fit")
    user.click("Thorough")
    user.click("Find a model")
    user.sees("Fitting")
    user.reload()
    user.sees("Best so far")
    user.click("Stop")
    user.sees("stopped early")
    scores = user.card("Free run").inner_text()
    user.click("Python", user.card("Free run"))
    zipfile.ZipFile(user.download("Download with its files", tmp_path)).extractall(tmp_path)
    names = run((tmp_path / "script.py").read_text(encoding="utf-8"))
    assert f"{names['model_1'].score(names['test']).fit[0]:.1f}%" in scores


def a_dropped_file_asks_its_question_and_a_bad_one_loses_nothing(user, tmp_path):
    rows = [f"0{1 + t % 9}/0{1 + t // 9}/2024,{t % 2},{t}" for t in range(9)]
    user.page.evaluate(
        """(text) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], "days.csv"));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        "\n".join(["date,u,y", *rows]),
    )
    user.sees("may have the day or the month first")
    user.choose("Dates", "Day first")
    user.sees("Sample time: 86400")
    (tmp_path / "empty.csv").write_bytes(b"PK\3\4")
    user.open(tmp_path / "empty.csv")
    user.sees("empty.csv: ")
    user.sees("Sample time: 86400")
    user.click("Close days.csv")


def a_server_on_another_port_gets_no_cookie_and_its_page_no_answer(user):
    cookies = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        Thread(target=neighbour.serve_forever, daemon=True).start()
        socket = next(url for url in user.requests if url.startswith("ws:"))
        tab = user.page.context.new_page()
        tab.goto(f"http://127.0.0.1:{neighbour.server_port}/")
        connect = """(url) => new Promise((done) => Object.assign(new WebSocket(url), {
            onopen: () => done("open"), onerror: () => done("refused")}))"""
        assert [page.evaluate(connect, socket) for page in (tab, user.page)] == ["refused", "open"]
        tab.close()
        neighbour.shutdown()
    assert set(cookies) == {None}


def a_million_rows_are_thinned_and_a_zoom_shows_every_sample(user, tmp_path):
    rng = np.random.default_rng(0)
    u, y = np.repeat(rng.normal(size=1000), 1000), rng.uniform(size=1_000_000)
    y[500_000] = 7
    np.savez(tmp_path / "long.npz", u=u, y=y)
    user.open(tmp_path / "long.npz")
    chart, width = user.page.locator(".chart"), 1_000_000
    user.expect(chart.locator(".nsewdrag").first).to_be_visible()
    while width > 1000:
        drawn = chart.evaluate("chart => chart.data[0].y")
        assert len(drawn) < 2000 and max(drawn) == 7
        width /= 12
        user.drag(500_000 - width / 2, 500_000 + width / 2)
        user.page.wait_for_function(
            f"document.querySelector('.chart').data[0].x[0] > {500_000 - width}"
        )
    trace = chart.evaluate("chart => [chart.data[0].x, chart.data[0].y]")
    assert np.array_equal(trace[1], y[int(trace[0][0]) : int(trace[0][-1]) + 1])
    user.click("Close long.npz")


def test_awkward_moments(start, tmp_path):
    """They share one app, since starting it costs more than any of them."""
    user = start()
    a_server_on_another_port_gets_no_cookie_and_its_page_no_answer(user)
    a_dropped_file_asks_its_question_and_a_bad_one_loses_nothing(user, tmp_path)
    user.sees("From a log to a controller")
    a_million_rows_are_thinned_and_a_zoom_shows_every_sample(user, tmp_path)
    a_search_survives_a_reload_and_stop_keeps_its_best(user, tmp_path)
