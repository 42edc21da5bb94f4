import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import priorid as pid
from priorid.cli import main
from priorid.report import write_report
from priorid.summary import Summary, Table

pytestmark = pytest.mark.slow


class Page(HTMLParser):
    """The tags, text and pictures of a page, as a browser would find them."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links, self.pictures = set(), "", [], {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        found = dict(attributes)
        self.links += [found[name] for name in ("src", "href") if name in found]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(found["src"].partition(",")[2]))
            self.pictures[found["alt"]] = " ".join(svg.itertext())

    def handle_data(self, data):
        self.text += data + "\n"


def test_the_page_is_complete_self_contained_and_keeps_names_as_text(plant, tmp_path):
    train, test = plant(noise=0.1, names=("<script>", "=1+1\x07")).split(0.5)
    model = pid.ARX(1, 1).fit(train, [pid.StaticGain(1.5), pid.Ridge()])
    write_report(tmp_path / "fit.html", model, train, {'"><b>': test})
    page = Page(tmp_path / "fit.html")

    assert "script" not in page.tags and all(link.startswith(("data:", "#")) for link in page.links)
    assert list(page.pictures) == [
        '"><b>: free run of 200 samples',
        "training: free run of 200 samples",
        "Step response",
        "Frequency response",
        "Poles",
        "Static response",
        '"><b>: one-step errors',
        "training",
        '"><b>',
        "The weight of a penalty",
    ]
    assert page.text.index("settling time") < page.text.index("Scores")
    assert page.text.index("Static response") < page.text.index("<script>(t-1)")
    assert "95% band" in page.pictures["Step response"]
    assert "<script>" in page.pictures["Static response"]
    for expected in "<script>(t-1)", "StaticGain(1.5) (1 indep", f"{model.score(test).fit[0]:.5g}":
        assert expected in page.text


def test_the_members_of_an_average_come_last(plant, tmp_path):
    data = plant(noise=0.1)
    average = pid.Average.of([pid.ARX(n, n).fit(data) for n in (1, 2)], [0.3, 0.7])
    write_report(tmp_path / "fit.html", average, data)
    text = Page(tmp_path / "fit.html").text
    places = [text.rindex(part) for part in ("Step response", "Model", "weight 0.7", "weight 0.3")]
    assert places == sorted(places)


def test_a_long_run_gets_a_close_up_of_its_largest_error(plant, tmp_path):
    data = plant(4_000, noise=0.1)
    spiked = pid.Data(data.u[:, 0], data.y[:, 0] + 5 * (np.arange(4_000) == 1_500), dt=0.5)
    write_report(tmp_path / "fit.html", pid.ARX(1, 1).fit(data), test=spiked)
    ticks = Page(tmp_path / "fit.html").pictures["test: close-up"].split()
    assert "750" in ticks and "1000" not in ticks


def test_a_plot_that_cannot_be_made_leaves_a_note(plant, tmp_path):
    data = plant(noise=0.1)
    pid.ARX(1, 1).fit(data, [pid.Fixed({"y(t-1)": 5}), pid.Ridge(0.1)]).save(tmp_path / "model")
    write_report(tmp_path / "fit.html", pid.load(tmp_path / "model"), data)
    page = Page(tmp_path / "fit.html")
    assert "The free run failed" in page.text and "penalty: not shown" in page.text


def test_commands_write_pages_for_dwo_and_for_a_time_series(plant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = plant(150, noise=0.1)
    np.savez("log.npz", u=data.u, y=data.y)
    np.savez("series.npz", y=data.y)
    dwo = "--model dwo --na 1 --nb 1 --nk 1 --Q 0.1 --sigma 0.1 --anchor none"
    main(f"fit log.npz {dwo} -o model".split())
    main(["simulate", "model", "log.npz", "--horizon", "3", "--report", "dwo.html"])
    pictures = Page(tmp_path / "dwo.html").pictures
    assert "log.npz: 3-step prediction of 150 samples" in pictures
    assert "log.npz: the weights behind one estimate of y" in pictures

    main(["fit", "series.npz", "--model", "arx", "--report", "series.html"])
    page = Page(tmp_path / "series.html")
    assert "Other orders" in page.pictures and "Responses" not in page.text


def test_a_summary_folds_for_a_terminal_and_keeps_its_numbers_for_json():
    table = Table("T", ("name", "value"), (("a", 1.23456789), ("<b>", np.inf)))
    summary = Summary("Title", {"gain": 1 / 3, "words": "one two three " * 3}, (table,))
    assert summary.text(32).splitlines() == [
        "Title",
        "  gain   0.33333",
        "  words  one two three one two",
        "         three one two three",
        "",
        "T",
        "name   value",
        "a     1.2346",
        "<b>      inf",
    ]
    assert summary.as_json()["facts"]["gain"] == 1 / 3
    assert summary.as_json()["tables"]["T"][1] == {"name": "<b>", "value": None}
    assert "&lt;b&gt;" in summary._repr_html_()
