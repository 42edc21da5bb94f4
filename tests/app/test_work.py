"""The app without its page: choices, scripts and saved work."""

import json
import time
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import priorid as pid
from priorid.app import saving
from priorid.app.choices import FAMILIES, Known, Method
from priorid.app.examples import EXAMPLES
from priorid.app.script import Call, Let, Script
from priorid.app.work import Work
from priorid.data.reading import Options, write_csv

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
ARX = Method("ARX", {"na": 1, "nb": 1})


@pytest.fixture
def new_work(tmp_path_factory):
    return lambda: Work(tmp_path_factory.mktemp("work"))


@pytest.fixture
def log(tmp_path):
    def write(name="log.csv", rows=200, seed=0):
        rng = np.random.default_rng(seed)
        u = np.repeat(rng.normal(size=rows // 5), 5)
        y = np.convolve(u, [0, *0.4 * 0.8 ** np.arange(40)])[:rows] + rng.normal(0, 0.01, rows)
        write_csv(tmp_path / name, {"time": 2.0 * np.arange(rows), "u": u, "y": y})
        return tmp_path / name

    return write


def fitted(work, method=ARX):
    work.start_fit(method)
    while work.is_fitting:
        time.sleep(0.01)
    return work.job.failure if work.job else work.fits[-1]


def choose(work, **changes):
    work.change(lambda setup: replace(setup, **changes))


def run(script, tmp_path, monkeypatch):
    """As a user would: unpacked with its files into an empty folder."""
    saving.bundle(script, tmp_path / "script.zip")
    zipfile.ZipFile(tmp_path / "script.zip").extractall(tmp_path / "unpacked")
    monkeypatch.chdir(tmp_path / "unpacked")
    exec((tmp_path / "unpacked" / "script.py").read_text(encoding="utf-8"), names := {})
    return names


def test_any_text_is_a_literal_in_a_script():
    values = ["'); raise SystemExit #", '"""\n\\', "\u2028é\0" * 40, (1,), {"a'": [None, -np.inf]}]
    script = Script(Let("values", Call("list", values)))
    exec(str(script), names := {})
    assert names["values"] == [*values[:3], [1], values[4]]
    assert script.run()["values"] == values


def test_one_script_repeats_models_of_different_marks_and_priors(
    new_work, log, tmp_path, monkeypatch
):
    work = new_work()
    work.add_logs([log()])
    fitted(work)
    choose(work, marks=pid.Marks(bad=[(50, 90)]), known=(Known("u", "y", "settles", "+", 2.5, 3),))
    assert fitted(work).model.step_info().gain.value == pytest.approx(2.5)
    choose(work, marks=pid.Marks(test=[(150, 200)]))
    names = run(work.script(work.fits), tmp_path, monkeypatch)
    for fit in work.fits:
        assert names[fit.variable].parameters == fit.model.parameters
    assert len(names["test"]) == 50 and not any(map(work.is_current, work.fits))


@pytest.mark.slow
def test_a_script_repeats_a_search_and_its_compact_model(new_work, log, tmp_path, monkeypatch):
    work = new_work()
    work.add_logs([log()])
    work.add_compact(fitted(work, Method("identify", {"effort": 0.05})))
    names, train = run(work.script(work.fits[1:]), tmp_path, monkeypatch), work.split()[0]
    assert np.array_equal(names["model_2"].simulate(train).y, work.fits[1].model.simulate(train).y)


def test_what_is_known_of_an_integrator_bounds_its_slope():
    (prior,) = Script(Let("p", Known("u", "y", "integrates", "-", -3).priors())).run()["p"]
    assert prior == pid.Integrating((-3, 0), input="u", output="y")


def test_every_structure_takes_the_settings_that_the_page_offers():
    for name, family in list(FAMILIES.items())[1:]:
        made = Script(Method(name, family.defaults).fitting("model").lines[0]).run()["structure"]
        assert type(made) is getattr(pid, name)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.title)
def test_an_example_opens_ready_to_fit(new_work, example):
    example.open(work := new_work())
    assert tuple(work.setup.roles) == work.logs.survey.outputs
    assert all(work.split())


def test_marks_stay_with_their_log(new_work, log):
    work = new_work()
    work.add_logs([log("a.csv", 100), log("b.csv", 200)])
    choose(work, marks=pid.Marks(test=[(80, 140)], bad=[(10, 20), (200, 260)]))
    choose(work, logs=("b.csv",))
    assert work.setup.marks == pid.Marks(test=[(0, 40)], bad=[(100, 160)])
    choose(work, options=Options(time="no such column"))
    assert work.logs.problem
    choose(work, options=Options(resample=4))
    assert work.setup.marks == pid.Marks(test=[(0, 20)], bad=[(50, 80)])


def test_a_bad_file_or_a_failed_fit_loses_nothing(new_work, log, tmp_path):
    work = new_work()
    work.add_logs([log()])
    first, setup = fitted(work), work.setup
    for content in b"", b"a,b\n1,2\n3,4\n", b"PK\3\4broken":
        (tmp_path / "bad.csv").write_bytes(content)
        with pytest.raises(pid.DataError, match="bad") as caught:
            work.add_logs([tmp_path / "bad.csv"])
        assert str(work.folder) not in str(caught.value)
    assert "na is -1" in fitted(work, Method("ARX", {"na": -1, "nb": 1}))
    assert (work.fits, work.setup) == ([first], setup) and fitted(work).number == 2


def test_saved_work_opens_beside_other_work(new_work, log, tmp_path):
    work, other = new_work(), new_work()
    work.add_logs([log()])
    choose(work, marks=pid.Marks(test=[(150, 200)]), known=(Known("u", "y", sign="+"),))
    choose(work, options=Options(missing=("-200",)))
    fit, work.forms["use.pid.peak"] = fitted(work), 1.4
    saving.save(work, tmp_path / "saved.zip")
    other.add_logs([log(seed=1)])  # Another log of the same name.
    fitted(other)
    saving.open_files(other, [tmp_path / "saved.zip"])

    assert other.setup == replace(work.setup, logs=("log (2).csv",), lengths={"log (2).csv": 200})
    assert np.array_equal(other.logs.data.y, work.logs.data.y)
    assert other.fits[1].model.parameters == fit.model.parameters
    assert [*map(other.is_current, other.fits), other.forms["use.pid.peak"]] == [False, True, 1.4]
    saving.open_files(other, [tmp_path / "saved.zip"])
    assert len(other.fits) == 2


@pytest.mark.parametrize(
    "spoil",
    [
        lambda index: index["setup"].update(logs=["../outside.csv"]),
        lambda index: index["setup"].update(logs=["absent.csv"]),
        lambda index: index["setup"]["marks"].update(test=[[5, 1]]),
        lambda index: index["setup"].update(roles={"u": "print()"}),
        lambda index: index["recipes"]["1"]["method"].update(family="load"),
        lambda index: index["recipes"]["1"]["method"].update(settings={"print(), na": 1}),
        lambda index: index.update(version=2),
        None,
    ],
)
def test_damaged_or_foreign_work_is_refused(new_work, log, tmp_path, spoil):
    work, saved, spoiled = new_work(), tmp_path / "saved.zip", tmp_path / "spoiled.zip"
    work.add_logs([log()])
    fitted(work)
    saving.save(work, saved)
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(spoiled, "w") as target:
        first, *others = source.namelist()
        index = json.loads(source.read(first))
        target.writestr(first, json.dumps((spoil and spoil(index)) or index))
        for name in others:
            target.writestr(name, source.read(name))
        target.writestr("logs/../outside.csv", "u,y\n1,2\n")
    if spoil is None:
        spoiled.write_bytes(saved.read_bytes()[:-100])
    before = work.setup, work.fits
    with pytest.raises(pid.ModelFileError, match="spoiled.zip"):
        saving.open_files(work, [spoiled])
    assert (work.setup, work.fits) == before
