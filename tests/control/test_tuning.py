"""PID settings, against python-control's margins, a general optimiser and the textbook rules."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.signal import lfilter
from support.control import linear_log, steps
from support.models import formula

import priorid as pid
from priorid.cli import main
from priorid.control.tuning import PID
from priorid.systems.paths import Path as Plant

control = pytest.importorskip("control")
s = control.tf("s")
true_loop = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "tuning.py")["true_loop"]
PLANTS = {
    "lag": Plant(2, (20,), delay=4),
    "dead time": Plant(-3, (2,), delay=40.5),
    "inverse response": Plant(1, (20, 10), zero=-10),
    "resonant": Plant(1, pair=(3, 0.02)),
    "integrating": Plant(0.1, (3,), delay=2, integrator=True),
    "unstable": Plant(1, (-20,), delay=2),
}


def model_of(name):
    b, a = PLANTS[name].sampled
    late = np.flatnonzero(b)[0] - 1
    b, a = (np.pad(each, (0, len(a) + 1 - len(each))) for each in (b[late:], a))
    return pid.from_control(control.tf(np.trim_zeros(b, "f"), a, 1.0), delay=late)


@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize("derivative", [False, True])
def test_the_bound_holds_and_no_settings_nearby_do_better(name, derivative):
    tuning = pid.tune_pid(model_of(name), max_sensitivity=1.8, derivative=derivative)
    peak, error = true_loop(*PLANTS[name].sampled, tuning.settings)
    assert peak == pytest.approx(1.8, rel=0.02) and bool(tuning.Td) == derivative
    assert tuning.candidates["tuned"].load_error == pytest.approx(error, rel=0.02)

    def penalised(logs):
        kc, ti, td = tuning.settings * np.exp(logs)
        other = true_loop(*PLANTS[name].sampled, (kc, max(ti, 0.5), min(td, max(ti, 0.5) / 4)))
        return min(other[1] * (1 + 20 * max(other[0] - peak, 0)), 1e9)

    simplex = {"initial_simplex": 0.2 * np.eye(4, 3), "maxfev": 50}
    assert (
        minimize(penalised, np.zeros(3), method="Nelder-Mead", options=simplex).fun > 0.96 * error
    )


@pytest.mark.filterwarnings("ignore:Badly conditioned")
def test_stability_and_margins_are_those_of_python_control():
    rng, z = np.random.default_rng(0), control.tf("z")
    for name in 3 * ["lag", "inverse response", "integrating", "unstable"]:
        model = model_of(name)
        sign = -1 if name == "unstable" else 1
        kc, ti = sign * np.exp(rng.uniform(-1, 1.5)), rng.choice([8, 30, 90, np.inf])
        found = pid.tune_pid(model, (kc, ti), derivative=False).candidates["current"].margins
        controller = kc * (1 + (z + 1) / (z - 1) / (2 * ti)) if ti < np.inf else kc
        loop = controller * model.linearize(state=np.zeros(model.state_size)).to_control()
        is_stable = np.abs(control.feedback(loop).poles()).max() < 1
        assert np.isfinite(found.peak_sensitivity) == is_stable
        if is_stable:
            response = control.frd(loop, np.geomspace(1e-3, 3.1, 400))
            gains, phases = control.stability_margins(response, returnall=True)[:2]
            distances = np.abs(1 + response.frdata)
            assert found.gain_margin == pytest.approx(np.maximum(gains, 1 / gains).min(), rel=0.01)
            assert found.phase_margin == pytest.approx(np.abs(phases).min(initial=np.inf), abs=0.2)
            assert 1 / found.peak_sensitivity == pytest.approx(distances.min(), abs=0.015)


def test_the_rules_are_the_textbook_s_and_times_are_in_the_data_s_unit():
    tuning = pid.tune_pid(pid.from_control(-2 / (1 + 600 * s), 10.0, delay=55), (0.5, 100))
    assert tuning.candidates["SIMC"].settings == pytest.approx((-2.5, 480, 0), rel=0.01)
    assert tuning.candidates["lambda"].settings == pytest.approx((-5 / 11, 600, 0), rel=0.01)
    assert tuning.candidates["current"].settings == (-0.5, 100, 0)
    per_sample = pid.tune_pid(pid.from_control(-2 / (1 + 60 * s), 1.0, delay=5.5))
    assert tuning.settings == pytest.approx(per_sample.settings * np.array([1, 10, 10]), rel=1e-3)
    level = pid.tune_pid(pid.from_control(0.1 / s, 1.0, delay=4.5))
    assert level.candidates["SIMC"].settings == pytest.approx((1, 40, 0), rel=0.01)


def test_the_three_forms_are_one_controller():
    settings, at = PID(-2.0, 10.0, 2.0), 0.3j
    (kp, ki, kd), (kc, ti, td) = settings.parallel, settings.series
    expected = -2 * (1 + 1 / (10 * at) + 2 * at)
    assert kp + ki / at + kd * at == pytest.approx(expected)
    assert kc * (1 + 1 / (ti * at)) * (1 + td * at) == pytest.approx(expected)
    assert np.isnan(PID(1, 10, 3).series).all()


@pytest.mark.slow
def test_an_uncertain_model_is_tuned_with_more_care():
    u, noise = steps(150)[:, 0], np.random.default_rng(1).normal(size=150)
    data = pid.Data(u, lfilter([0, 0, 0, 0.1], [1, -0.9], u + noise))
    model = pid.ARX(1, 1, 3).fit(data)
    careful, bold = (pid.tune_pid(model, draws=n, derivative=False) for n in (100, 0))
    assert careful.Kc / careful.Ti < 0.9 * bold.Kc / bold.Ti
    peaks = []
    for draw in model.draws(100, 0):
        point = draw.linearize(state=np.zeros(draw.state_size))
        plant = [0, 0, 0, point.step_response(4)[3, 0, 0]], [1, -point.poles[0].real]
        peaks.append(true_loop(*plant, careful.settings)[0])
    assert careful.draw_margins.peak_sensitivity == pytest.approx(peaks, rel=0.01)
    assert np.sort(peaks)[94] == pytest.approx(1.6, rel=0.01)
    with pytest.raises(pid.SettingError, match="too uncertain"):
        pid.tune_pid(pid.ARX(1, 1, 3).fit(pid.Data(u, 0.03 * np.roll(u, 3) + noise)))


def test_a_nonlinear_model_is_tuned_for_its_highest_gain():
    def respond(phi):
        return 0.9 * phi[0] + 0.1 * np.exp(0.4 * phi[1]) - 0.1

    model = formula(respond, linear_log("first order"), 1, 1, 4)
    tuning = pid.tune_pid(model, at=[-1, 0, 2], derivative=False)
    plants = [([0, 0, 0, 0, 0.04 * np.exp(0.4 * u)], [1, -0.9]) for u in (-1, 2)]
    low, high = (true_loop(*plant, tuning.settings)[0] for plant in plants)
    assert low < 1.4 and high == pytest.approx(1.6, rel=0.01)
    assert len(pid.tune_pid(model).loops[0].points) > 2


def test_a_bound_that_cannot_be_met_is_refused_with_one_that_can():
    model = pid.from_control(1 / (10 * s - 1), 1.0, delay=4)
    with pytest.raises(pid.SettingError, match="No PI or PID.*is unstable.*can be met") as caught:
        pid.tune_pid(model, max_sensitivity=1.4)
    advised = float(str(caught.value).split("max_sensitivity=")[1].split()[0])
    assert pid.tune_pid(model, max_sensitivity=advised).margins.peak_sensitivity <= advised
    assert f"These settings meet {advised:g}" in str(pid.tune_pid(model))
    assert pid.tune_pid(model_of("lag"), max_gain=0.3).Kc == pytest.approx(0.3)


def test_several_loops_are_paired_and_hold_together():
    # Wood and Berry's column with its inputs swapped, whose relative gain is 2.01.
    tops = [[[-18.9], [12.8]], [[-19.4], [6.6]]]
    bottoms = [[[21, 1], [16.7, 1]], [[14.4, 1], [10.9, 1]]]
    model = pid.from_control(control.tf(tops, bottoms), 1.0, delay=[3, 1])
    tuning = pid.tune_pid(model, {"y1": (0.375, 8.29)}, derivative=False)
    assert tuning.pairing == {"y1": "u2", "y2": "u1"}
    assert tuning.relative_gains[0] == pytest.approx([-1.01, 2.01], abs=0.01)

    z, (first, second) = control.tf("z"), (loop.settings for loop in tuning.loops)
    parts = [control.ss(c.Kc * (1 + (z + 1) / (z - 1) / (2 * c.Ti))) for c in (first, second)]
    loop = model.linearize().to_control() * np.eye(2)[::-1] * control.append(*parts)
    sensitivity = control.feedback(control.ss([], [], [], np.eye(2), 1.0), loop)
    assert np.abs(sensitivity.poles()).max() < 1
    peaks = np.abs(sensitivity(np.exp(1j * np.geomspace(1e-3, 3, 500)))).max(axis=2).diagonal()
    found = [each.candidates["tuned"].margins.peak_sensitivity for each in tuning.loops]
    assert found == pytest.approx(peaks, rel=0.01) and max(found) <= 1.6001
    with pytest.raises(pid.SettingError, match=r"tuning\['y1'\]"):
        _ = tuning.Kc
    assert pid.tune_pid(model, inputs="u1", outputs="y1").Kc < 0


def test_the_plot_shows_the_true_response_beside_the_one_in_use():
    tuning = pid.tune_pid(model_of("lag"), (9, 5))
    axes = pid.plot.tuning(tuning, Figure())
    (tuned, _), texts = axes[0, 1].lines, axes[0, 0].get_legend().get_texts()
    assert [text.get_text() for text in texts] == ["tuned", "current (unstable)"]
    error = true_loop(*PLANTS["lag"].sampled, tuning.settings)[1]
    assert np.abs(tuned.get_ydata()).sum() == pytest.approx(error, rel=0.02)
    assert axes[0, 1].get_ylim()[1] < 2


def test_the_command(tmp_path, capsys):
    (model := model_of("dead time")).save(tmp_path / "model")
    flags = "--current -0.05,12 --no-derivative --max-sensitivity 1.4 --json --report"
    main(["tune", str(tmp_path / "model"), *flags.split(), str(tmp_path / "tuning.html")])
    found = json.loads(capsys.readouterr().out)
    assert found["loops"][0]["Kc"] == pid.tune_pid(model, max_sensitivity=1.4, derivative=False).Kc
    assert found["tables"]["On the model, y by u"][1]["Kc"] == -0.05
    assert "<img" in (tmp_path / "tuning.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_sensitivity": 1}, "more than 1"),
        ({"current": (1, -5)}, "Ti > 0"),
        ({"current": 3}, r"expected \(Kc, Ti\)"),
        ({"current": {"level": (1, 5)}}, "'level'"),
        ({"inputs": "valve"}, "'valve'"),
        ({"derivative": "yes"}, "True, False or None"),
        ({"draws": -1}, "draws is -1"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(pid.PrioridError, match=message):
        pid.tune_pid(model_of("lag"), **settings)
