"""Whatever happens to the cache, the result is right."""

import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
import numpy as np
from priorid.compiled import kernel
from priorid.compiled.lanes import load, total

@kernel
def pick(values, index):
    return 2 * values[index]

@kernel
def add(values, row):
    return total(load(values, 0, row))

exec(sys.argv[1])
print(pick(np.arange(3, dtype=sys.argv[2]), 2), sum(pick.stats.cache_hits.values()))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def start(before="", dtype="float64", **settings):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "0"} | settings
        command = [sys.executable, tmp_path / "script.py", before, dtype]
        return subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    return start


def printed(process):
    """The result, and how often the cache served."""
    return process.communicate()[0].strip()


def test_a_damaged_entry_is_compiled_again_and_mended(start, tmp_path):
    assert printed(start()) == "4.0 0"
    [entry] = tmp_path.rglob("*.nb?")
    whole = entry.read_bytes()
    code = whole.index(b"\x7fELF" if b"\x7fELF" in whole else b"pick") + 80
    for damaged in b"", whole[:-100], whole[:code] + bytes(64) + whole[code + 64 :]:
        entry.write_bytes(damaged)
        assert printed(start()) == "4.0 0"
    assert printed(start()) == "4.0 1"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on the size of files")
def test_a_full_disk_only_costs_a_compile(start, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert printed(start(full)) == "4.0 0"
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["script.py"]


def test_writers_at_the_same_time_keep_each_others_entries(start):
    for hits in 0, 1:
        running = [start(dtype=dtype) for dtype in ("float64", "int64")]
        assert [*map(printed, running)] == [f"4.0 {hits}", f"4 {hits}"]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it names a processor")
def test_each_processor_has_its_own_entry(start):
    other = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}
    for hits in 0, 1:
        assert [printed(start()), printed(start(**other))] == [f"4.0 {hits}"] * 2


@pytest.mark.parametrize("call", ["pick(np.ones(9)[:3], 3)", "add(np.ones((9, 1, 8))[:1], 1)"])
def test_bounds_are_checked_on_request_despite_a_cache_without_checks(start, call):
    assert "Error" not in printed(start(call))
    assert printed(start(call, NUMBA_BOUNDSCHECK="1")).endswith("index is out of bounds")
