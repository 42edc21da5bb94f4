import io
import json
from pathlib import Path


def test_the_exit_code_tells_of_a_change(priorid, model, log):
    assert priorid(f"monitor {model} log.csv --json").json["status"] == "unchanged"
    log.assign(valve=log.valve / 2 + 1).rename(columns={"level": "h"}).to_csv(
        "new.csv", index=False
    )
    outcome = priorid(f"monitor {model} new.csv -y h --report new.html")
    assert outcome.code == 3 and "From 'valve' to 'level'" in outcome.out
    assert "The plant has changed" in Path("new.html").read_text(encoding="utf-8")


def test_samples_come_from_standard_input(priorid, model, log, monkeypatch):
    log.loc[150:, "valve"] = log.valve[150:] / 2 + 1
    lines = log.astype({"level": object}).assign(level=lambda t: t.level.mask(t.index == 9, "Bad"))
    monkeypatch.setattr("sys.stdin", io.StringIO(lines.to_csv(index=False)))
    outcome = priorid(f"monitor {model} --stdin --json")
    said = [json.loads(line) for line in outcome.out.splitlines()]
    assert [each["status"] for each in said[:2]] == ["unknown", "unchanged"]
    assert outcome.code == 3 and said[-1]["changes"][0]["kinds"] == ["gain"]


def test_misuse_is_named(priorid, model, monkeypatch):
    assert "either a log" in priorid(f"monitor {model}").err
    for text, message in ("a,b\n", "no column 'valve'"), ("valve,heat,level\n1,2\n", "Line 2"):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        assert message in priorid(f"monitor {model} --stdin").err
