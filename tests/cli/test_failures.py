import os
import subprocess
import sys
from pathlib import Path

import pytest

import priorid as pid
from priorid.cli import models

HEAVY = {"sklearn", "matplotlib", "casadi", "piqp", "scipy.signal", "scipy.optimize"}


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], stderr=subprocess.PIPE, text=True, **options
    )


def imported_by(*arguments):
    done = python("-X", "importtime", "-m", "priorid", *arguments, stdout=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fti log.csv", 2, "fit"),
        ("fit", 2, "at least one file"),
        ("{fit} log.csv --colour red", 2, "--colour"),
        ("{fit} log.csv --nk one", 2, "--nk is 'one'"),
        ("{fit} log.csv --Q 1", 2, "--Q is not a setting of --model arx"),
        ("{fit} log.csv --nf 1", 2, "--nf is not a setting of --model arx"),
        ("{fit} log.csv --noise red", 2, "--noise is 'red'; expected auto, none, or NC,ND"),
        ("{fit} log.csv --hold-out 30", 2, "--hold-out is 30"),
        ("{fit} log.csv --init -1", 2, "--init is -1"),
        ("{fit} log.csv -o nowhere/m", 2, "does not exist"),
        ("fit log.csv -u valve heat -y level", 2, "no file heat. Put commas"),
        ("{fit} absent.csv", 1, "absent.csv"),
        ("{fit} log.csv --test slow.csv", 1, "sample time 4"),
        ("fit log.csv -u valve,steam -y level", 1, "no column 'steam'"),
        ("simulate log.csv log.csv", 1, "not a priorid model file"),
        ("simulate absent log.csv", 1, "absent: No such file"),
        ("simulate plant.priorid slow.csv", 1, "sample time 4"),
        ("simulate plant.priorid log.csv --init 300", 1, "Too few rows"),
        ("simulate plant.priorid log.csv --init 0", 1, "Too little history"),
        ("simulate plant.priorid log.csv --level 95", 2, "--level is 95"),
        ("simulate plant.priorid log.csv --horizon 0", 2, "horizon is 0"),
        ("simulate plant.priorid log.csv -o run.xlsx", 2, "written as CSV"),
        ("simulate plant.priorid log.csv --out=-", 2, "stdout"),
        ("{fit} log.csv slow.csv", 1, "slow.csv: The data has sample time 4"),
        ("{fit} log.csv -o slow.csv", 2, "is not a model file"),
        ("{fit} log.csv --report slow.csv", 2, "is not a report"),
        ("simulate plant.priorid log.csv -o slow.csv", 2, "is not the result of a run"),
        ("inspect log.csv.gz", 1, "compressed"),
        ("inspect plant.priorid", 1, "plant.priorid"),
    ],
)
def test_an_error_is_one_line_and_a_code(priorid, log, model, fit, line, code, message):
    log.to_csv("log.csv.gz")
    log[::2].to_csv("slow.csv", index=False)
    outcome = priorid(line.format(fit=fit))
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (code, "", 1)
    assert outcome.err.startswith("priorid: error: ") and message in outcome.err


@pytest.mark.parametrize(
    "line",
    [
        "{fit} log.csv -o log.csv",
        "{fit} log.csv -o link.csv",
        "{fit} log.csv --report ./log.csv",
        "{fit} log.csv -o new --report new",
        "{fit} log.csv --test plant.priorid -o plant.priorid",
        "simulate plant.priorid log.csv -o plant.priorid",
        "simulate plant.priorid link.csv -o log.csv",
        "fit log.csv -u 2,3 -y 4 --model dwo --anchor plant.priorid -o plant.priorid",
        "describe plant.priorid --report plant.priorid",
    ],
)
def test_no_command_overwrites_a_file_that_it_uses(priorid, model, fit, line):
    Path("link.csv").hardlink_to("log.csv")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    outcome = priorid(line.format(fit=fit))
    assert outcome.code == 2 and "would overwrite" in outcome.err
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("line", "content"),
    [
        ("export plant.priorid -o main.c", "/* Calls priorid's C99. */ int main(void) {}"),
        ("export plant.priorid -o main.h", "#define MINE 1"),
        ("export plant.priorid -o mine.casadi", "jhpnnagiieahaaaa"),
        ("export plant.priorid -o mine.mat", "MATLAB 5.0 MAT-file"),
        ("export plant.priorid -o mine.fmu", "PK"),
        ("tune plant.priorid --draws 0 --report index.html", "<!doctype html>"),
        ("describe plant.priorid --report index.html", "<!doctype html><body>Mine</body>"),
    ],
)
def test_only_its_own_files_are_replaced_unless_forced(priorid, model, line, content):
    (target := Path(line.split()[-1])).write_text(content)
    outcome = priorid(line)
    assert (outcome.code, target.read_text()) == (2, content) and "--force" in outcome.err
    assert priorid(f"{line} --force").code == 0 and target.read_bytes() != content.encode()
    assert priorid(line).code == 0


def test_write_report_leaves_a_foreign_page(model):
    Path("index.html").write_text("<!doctype html>")
    with pytest.raises(pid.SettingError, match="force=True"):
        pid.write_report("index.html", pid.load(model))


@pytest.mark.parametrize(
    ("error", "code"), [(KeyboardInterrupt, 130), (MemoryError, 1), (ZeroDivisionError, 70)]
)
def test_a_fit_that_breaks_off_leaves_the_old_model(priorid, model, fit, monkeypatch, error, code):
    def break_off(*_):
        raise error

    monkeypatch.setattr(models, "fit_structure", break_off)
    before, outcome = model.read_bytes(), priorid(f"{fit} log.csv -o {model}")
    assert (outcome.code, outcome.err.count("\n"), model.read_bytes()) == (code, 1, before)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe otherwise")
def test_a_closed_pipe_ends_a_command_quietly(model):
    reader, writer = os.pipe()
    os.close(reader)
    done = python("-m", "priorid", "describe", model, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_help_imports_no_numerics():
    assert not imported_by("--help") & {"numpy", "numba", "pandas", *HEAVY}
    assert not imported_by("fit", "--help") & {"pandas", *HEAVY}  # It lists the families' flags.


@pytest.mark.slow
def test_simulate_imports_nothing_heavy(model):
    assert not imported_by("simulate", model, "log.csv", "-o", "out.csv") & HEAVY
