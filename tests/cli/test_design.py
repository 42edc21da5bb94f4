from pathlib import Path

import pandas as pd
import pytest


def test_a_plan_is_written_that_simulate_can_run(priorid, model):
    limits = "--u-min 0 --u-max valve=5,heat=4 --du-max 2 --y-min -3 --y-max 8"
    found = priorid(
        f"design {model} --samples 40 {limits} --data log.csv --typical log.csv --accuracy 1e-9 "
        "-o plan.csv --report plan.html --json"
    ).json
    plan = pd.read_csv("plan.csv")
    assert len(plan) == 40 and plan.heat.max() <= 4 and plan.level_upper.max() <= 8
    assert found["samples_needed"] is None and set(found["error_after"]) == {"level"}
    assert "A test of 40 samples" in Path("plan.html").read_text(encoding="utf-8")
    assert priorid(f"simulate {model} plan.csv").code == 0


def test_a_first_test(priorid, log):
    flags = "--samples 200 --u-min feed=-1 --u-max 1 --settling-time 60 --dt 3"
    assert priorid(f"design {flags} -o plan.csv").code == 0
    plan = pd.read_csv("plan.csv")
    assert (plan.time.max(), plan.feed.min(), plan.feed.max()) == (597, -1, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--u-min 0 --u-max 1 -o log.csv", "not a planned test"),
        ("--u-min low --u-max 1", "--u-min is 'low'"),
        ("--u-min a=0,1 --u-max 1", "NAME=VALUE"),
        ("--u-min 0 --u-max 1 --data log.csv", "need a model"),
    ],
)
def test_misuse_is_named(priorid, log, flags, message):
    outcome = priorid(f"design --samples 50 {flags}")
    assert outcome.code == 2 and message in outcome.err
