from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import priorid as pid
from priorid.cli import console

TRUTH = {"constant": 0, "level(t-1)": 0.8, "valve(t-1)": 0.4, "heat(t-1)": -0.1}


def test_fit_finds_the_plant_and_describe_repeats_it(priorid, log, fit):
    fitted = priorid(f"{fit} log.csv -o plant.priorid --json").json
    assert fitted["parameters"] == pytest.approx(TRUTH, abs=1e-9)
    assert (fitted["inputs"], fitted["outputs"], fitted["dt"]) == (["valve", "heat"], ["level"], 2)
    assert fitted["tables"]["Scores"][0]["fit %"] == pytest.approx(100)
    assert priorid("describe plant.priorid --json").json["parameters"] == fitted["parameters"]
    assert [path["gain"]["value"] for path in fitted["responses"]] == pytest.approx([2, -0.5])
    assert priorid("describe plant.priorid --json").json["responses"] == fitted["responses"]
    text = priorid("describe plant.priorid").out
    assert text.index("settling time") < text.index("level(t) = 0.8 level(t-1)")


@pytest.mark.parametrize("inputs", ["-u valve -u heat", "-u 'Valve, HEAT'", "-u 2,3"])
def test_columns_may_be_listed_or_repeated(priorid, log, inputs):
    channels = priorid(f"inspect log.csv {inputs} -y level --json").json["tables"]["Channels"]
    assert [row["max"] for row in channels] == pytest.approx(list(log.max()[1:]))


def test_a_name_with_a_comma_wins_over_a_list(priorid, log):
    log.assign(**{"valve,heat": log.valve + log.heat}).to_csv("log.csv", index=False)
    assert priorid("fit log.csv -u valve,heat -y level --model arx --json").json["inputs"] == [
        "valve,heat"
    ]


def test_each_input_may_have_its_own_orders(priorid, log):
    line = "fit log.csv -u valve,heat -y level --model arx --na 1 --nb 1,2 --nk 1 --nk 0 --json"
    assert set(priorid(line).json["parameters"]) == {*TRUTH, "heat(t)"}


def test_held_out_and_test_data_are_scored_but_not_fitted(priorid, log, fit):
    shifted = log.assign(level=log.level + (log.index >= 210))
    shifted.to_csv("shifted.csv", index=False)
    found = priorid(f"{fit} shifted.csv --hold-out 0.3 --test log.csv --json").json
    assert found["parameters"] == pytest.approx(TRUTH, abs=1e-9)
    errors = {row["data"]: row["RMSE"] for row in found["tables"]["Scores"]}
    held_out = np.sqrt(np.mean((1 - 0.8 ** np.arange(1, 90)) ** 2))
    assert errors == pytest.approx({"training": 0, "held out": held_out, "log.csv": 0}, abs=1e-9)


@pytest.mark.parametrize(
    "flags",
    [
        "dwo --na 1 --nb 1 --nk 1 --Q 0.01 --sigma 0.01 --anchor none",
        "process --no-delay",
        "armax --na 1 --nb 1 --nc 2",
        "output-error --nb 1 --nf 1,1",
        "box-jenkins --nb 1 --nf 1 --nd 0",
        "transfer-function --poles 1 --zeros 0 --max-delay 5",
        "state-space --order 1 --seed 3",
        "hammerstein-wiener --order 1 --input-bends 1 --output-bends 0 --max-iterations 10",
    ],
    ids=lambda flags: flags.split()[0],
)
@pytest.mark.slow
def test_models_are_fitted_saved_and_simulated_through_gaps(priorid, log, flags):
    log.loc[100, "valve"], log.loc[[0, 150], "level"] = np.nan, np.nan
    log.drop([200, 201]).to_csv("log.csv", index=False)
    assert priorid(f"fit log.csv -u valve,heat -y level -o m --model {flags}").code == 0
    result = priorid("simulate m log.csv -o out.csv --json").json
    assert result["restarts"] == 2 and result["tables"]["Scores"][0]["fit %"] > 95
    assert len(pd.read_csv("out.csv")) == 298


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        ("process --noise none --loss robust --start steady", (None, "robust", "steady")),
        ("arx --noise 2,1", (pid.Noise(2, 1, at="equation"), "squared", "free")),
        (
            "process --noise 1,0,integrated,input --loss squared --start free",
            (pid.Noise(1, 0, True, "input"), "squared", "free"),
        ),
    ],
)
@pytest.mark.slow
def test_the_disturbance_the_loss_and_the_start_can_be_given(priorid, log, flags, method):
    assert priorid(f"fit log.csv -u valve,heat -y level -o m --model {flags}").code == 0
    found = pid.load("m").report.method
    assert (found.noise, found.loss, found.start) == method


@pytest.mark.slow
def test_the_default_is_a_search_that_honours_priors(priorid, log):
    line = "fit log.csv -u valve,heat -y level --effort 0.02 --workers 1 --gain valve,level=2.1"
    found = priorid(f"{line} -o m --report fit.html --json").json
    assert found["tables"]["Leaderboard"] and found["members"]
    assert pid.load("m").linearize().gain[0, 0] == pytest.approx(2.1, rel=1e-3)
    page = Path("fit.html").read_text(encoding="utf-8")
    assert "Leaderboard" in page and "The best candidates" in page and "StaticGain(2.1" in page
    assert "StaticGain(2.1" in priorid("describe m").out


def test_a_saved_model_can_be_the_anchor_and_a_model_replaces_a_model(priorid, log, model, fit):
    priorid(f"{fit} log.csv -o m")
    dwo = "--model dwo --na 1 --nb 1 --nk 1 --Q 1 --sigma 0.1 --delta 0.1 --Delta 0.1"
    assert priorid(f"fit log.csv -u valve,heat -y level {dwo} --anchor {model} -o m").code == 0
    assert pid.load("m").anchor.parameters == pid.load(model).parameters


def test_simulate_writes_the_librarys_run_beside_the_times(priorid, log, model):
    noisy = log.assign(level=log.level + np.random.default_rng(1).normal(0, 0.1, 300))
    noisy.to_csv("noisy.csv", index=False)
    data, plant = pid.Data.from_frame(noisy, ["valve", "heat"], ["level"]), pid.load(model)
    runs = {"--init 50": plant.simulate(data, 50), "--horizon 3": plant.predict(data, 3)}
    for flags, run in runs.items():
        result = priorid(f"simulate {model} noisy.csv -o out.csv --level 0.8 --json {flags}").json
        expected = pd.DataFrame({"time": log.time, **run.columns(0.8)})
        pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, check_dtype=False)
        assert result["tables"]["Scores"][0]["RMSE"] == pytest.approx(run.rmse[0])


def test_a_run_restarts_after_a_missing_input_and_invents_nothing_for_the_gap(priorid, log, model):
    holed = log.copy()
    holed.loc[[100, 102], "heat"] = np.nan  # One row between them is too few to run on.
    holed.loc[[0, 50, 103], "level"] = np.nan
    holed.drop(range(200, 230)).to_csv("holed.csv", index=False)  # A new experiment.
    outcome = priorid(f"simulate {model} holed.csv -o out.csv")
    assert "starts again after 1 gap" in outcome.out and "5 of 270 samples" in outcome.out

    written = pd.read_csv("out.csv", index_col="time").level_sim
    assert list(written.index[written.isna()] // 2) == [0, 100, 101, 102, 103]
    truth = log.set_index("time").level
    np.testing.assert_allclose(written.dropna(), truth[written.dropna().index])


def test_a_log_may_have_other_names_than_the_model(priorid, log, model):
    log.set_axis(["time", "v", "heat", "h"], axis=1).to_csv("other.csv", index=False)
    printed = priorid(f"simulate {model} other.csv -u v,heat -y h -o out.csv").out
    assert "['v', 'heat', 'h'] stand for ['valve', 'heat', 'level']" in printed
    np.testing.assert_allclose(pd.read_csv("out.csv").level_sim, log.level)
    assert "one for each of ['valve', 'heat']" in priorid(f"simulate {model} other.csv -u 2").err
    assert "would swap" in priorid(f"simulate {model} log.csv -u heat,valve").err


def test_outputs_that_end_early_give_a_forecast(priorid, log, model):
    log.assign(level=log.level[:5]).to_csv("plan.csv", index=False)
    assert priorid(f"simulate {model} plan.csv --init 5 -o out.csv --json").json["tables"] == {}
    np.testing.assert_allclose(pd.read_csv("out.csv").level_sim, log.level)


def test_a_log_without_outputs_starts_at_rest(priorid, log, model):
    log.drop(columns="level").to_csv("plan.csv", index=False)
    assert "steady state" in priorid(f"simulate {model} plan.csv -o out.csv").out
    at_rest = 2 * log.valve[0] - 0.5 * log.heat[0]
    assert pd.read_csv("out.csv").level_sim[0] == pytest.approx(at_rest)


def test_names_stay_text_in_a_spreadsheet_and_a_terminal(priorid, log):
    log.rename(columns={"level": "=1+1", "valve": "a\x1b[2Jb"}).to_csv("log.csv", index=False)
    fitted = priorid("fit log.csv -u 2,3 -y 4 --model arx -o m")
    assert fitted.code == 0 and "\x1b" not in fitted.out
    priorid("simulate m log.csv -o out.csv")
    assert Path("out.csv").read_text().startswith("time,'=1+1_sim,")


def test_preparation_is_recalled_with_a_saved_model(priorid, log, fit):
    assert "with --detrend mean too" in priorid(f"{fit} log.csv --detrend mean -o m").out
    assert "with --dt 0.5 too" in priorid(f"{fit} log.csv --dt 0.5 -o m").out
    assert "(--dt)" in priorid("simulate m log.csv").err


def test_progress_goes_to_stderr(priorid, model, monkeypatch):
    monkeypatch.setattr(console, "_QUIET_SECONDS", 0)
    outcome = priorid(f"describe {model} --report fit.html --json")
    assert outcome.json["kind"] == "pem.arx" and "Drawing the report: 0%" in outcome.err
