"""A file that is not whole is refused, and a write that fails leaves the old one."""

import io
import pickle
import stat
import struct
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from storage import keep
from storage.archives import members, packed

import priorid as pid
from priorid.storage import archive

ARX = keep.SAVED / "arx.priorid"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "plant.priorid"


def npy(array):
    np.save(content := io.BytesIO(), array, allow_pickle=True)
    return content.getvalue()


def with_member(name, content, compression=zipfile.ZIP_STORED):
    return packed(members(ARX) | {name: content}, compression)


def with_text(old, new):
    text = members(ARX)["model.json"]
    assert old in text
    return with_member("model.json", text.replace(old, new, 1))


def test_a_truncated_file_is_refused(file):
    whole = ARX.read_bytes()
    for size in [*range(0, len(whole), 97), len(whole) - 1]:
        file.write_bytes(whole[:size])
        with pytest.raises(pid.ModelFileError, match="truncated"):
            pid.load(file)


def test_a_flipped_bit_is_refused_or_changes_nothing(file):
    rng, whole = np.random.default_rng(0), ARX.read_bytes()
    pid.load(ARX).save(file)
    expected, refused = file.read_bytes(), 0
    for place in rng.integers(len(whole), size=300):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        file.write_bytes(damaged)
        try:
            pid.load(file).save(file)
            assert file.read_bytes() == expected
        except pid.ModelFileError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"u,y\n1,2\n", "not a priorid model"),
        (lambda: pickle.dumps({"model": 1}), "not a priorid model"),
        (lambda: packed({"u.npy": npy(np.ones(3))}), "not a priorid model"),
        (lambda: with_text(b'"priorid"', b'"keras"'), "its format is 'keras'"),
        (lambda: with_text(b'"version": 1', b'"version": 2'), "format version 2.*upgrade"),
        (lambda: with_text(b'  "version": 1', b'  "version": 9'), "'pem.arx' version 9.*upgrade"),
        (lambda: with_text(b'"pem.arx"', b'"this.s"'), "'this.s'.*does not know"),
        (lambda: with_text(b'"dt": 0.5', b'"dt": "0.5"'), "field 'dt'"),
        (lambda: with_member("model.json", b"[" * 100_000), "damaged"),
        (lambda: with_member("0.npy", npy(np.array([print]))), "damaged"),
        (lambda: with_member("0.npy", npy(np.ones(1, np.float32))), "field 'mean'"),
    ],
)
def test_foreign_newer_and_tampered_files_are_refused(file, content, message):
    file.write_bytes(content())
    with pytest.raises(pid.ModelFileError, match=message):
        pid.load(file)
    assert "this" not in sys.modules


def understated(content):
    """An archive of one member, which claims to be small."""
    place = content.rindex(b"PK\x01\x02") + 24
    return content[:place] + struct.pack("<I", 100) + content[place + 4 :]


@pytest.mark.parametrize(
    "content",
    [
        lambda: with_member("0.npy", npy(np.zeros(3_000_000)), zipfile.ZIP_DEFLATED),
        lambda: with_member(
            "0.npy", npy(np.ones(1)).replace(b"(1,), }" + b" " * 8, b"(100000000,), }")
        ),
        lambda: understated(packed({"model.json": b" " * 24_000_000}, zipfile.ZIP_DEFLATED)),
        lambda: understated(packed({"model.json": b" " * 24_000_000}, zipfile.ZIP_BZIP2)),
    ],
)
def test_an_inflating_file_is_refused_before_it_takes_memory(file, content):
    file.write_bytes(content())
    pid.load(ARX)  # Imports take memory too.
    tracemalloc.start()
    try:
        with pytest.raises(pid.ModelFileError):
            pid.load(file)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_a_file_that_was_zipped_anew_still_opens(file):
    file.write_bytes(packed(members(ARX), zipfile.ZIP_DEFLATED))
    assert pid.load(file).parameters == pid.load(ARX).parameters


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.slow
def test_an_edited_file_is_refused_or_works():
    command = [sys.executable, Path(__file__).with_name("fuzz.py"), "30"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr[-2_000:]


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(file, monkeypatch, error):
    def fail(member, *_, **__):
        member.write(b"half an array")
        raise error

    file.write_bytes(b"old")
    monkeypatch.setattr(archive.np.lib.format, "write_array", fail)
    with pytest.raises(error):
        pid.load(ARX).save(file)
    assert {each: each.read_bytes() for each in file.parent.iterdir()} == {file: b"old"}


def test_a_process_that_dies_while_writing_leaves_the_old_file(file):
    file.write_bytes(b"old")
    code = (
        "import os, sys; from priorid.storage import replacing\n"
        "with replacing(sys.argv[1]) as new: new.write(b'half'); new.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, file]).returncode == 9
    assert file.read_bytes() == b"old"


@pytest.mark.skipif(sys.platform == "win32", reason="modes and links are POSIX's")
def test_saving_keeps_a_private_file_private_and_follows_a_link(file):
    file.touch(0o600)
    (link := file.with_name("link")).symlink_to(file)
    pid.load(ARX).save(link)
    assert link.is_symlink() and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert pid.load(file).outputs == ("y",)


def test_a_write_protected_file_is_kept(file, monkeypatch):
    file.write_bytes(b"kept")
    monkeypatch.setattr("os.access", lambda path, _: path != file.resolve())  # Root may write all.
    with pytest.raises(PermissionError, match="read-only"):
        pid.load(ARX).save(file)
    assert file.read_bytes() == b"kept"
