"""What a file journal asks of Windows and of macOS. Stand-ins take the place of their calls."""

import errno
import fcntl
import subprocess
import sys

import pytest

import toolstate as ts

WINDOWS = """
import os, sys, types
import toolstate as ts

def locking(fd, mode, length):
    print(mode, os.lseek(fd, 0, os.SEEK_CUR), length)

sys.modules["msvcrt"] = types.SimpleNamespace(locking=locking, LK_NBLCK="lock", LK_UNLCK="unlock")
platform, sys.platform = sys.platform, "win32"
import toolstate.engine.journal.locks
sys.platform = platform
del sys.modules["msvcrt"]
engine = ts.Engine(ts.Scripted(["Hi."]))
assert engine.run("Hi", journal=sys.argv[1]) == ts.load(sys.argv[1])
"""


def test_on_windows_the_lock_covers_no_byte_that_a_reader_needs(tmp_path):
    calls = subprocess.check_output([sys.executable, "-c", WINDOWS, tmp_path / "run.jsonl"])
    assert calls.decode().splitlines() == [f"lock {2**40} 1", f"unlock {2**40} 1"]


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP, errno.EIO])
def test_on_macos_a_write_starts_only_once_the_drive_has_its_record(tmp_path, monkeypatch, refusal):
    happened = []

    def control(fd, command):
        happened.append(command)
        if refusal:
            raise OSError(refusal, "refused")

    @ts.tool
    def pay() -> None:
        happened.append("pay")

    engine = ts.Engine(ts.Scripted([ts.call("pay"), "Paid."]), [pay])
    ts.save(engine.replace(model=ts.Scripted(["Hi."])).run("Hi"), tmp_path / "warm.jsonl")
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "flush", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    if refusal == errno.EIO:
        with pytest.raises(ts.JournalError, match="refused"):
            engine.run("Pay", journal=tmp_path / "run.jsonl")
        assert "pay" not in happened
    else:
        engine.run("Pay", journal=tmp_path / "run.jsonl")
        assert happened == ["flush", "flush", "pay", "flush"]  # The second is for the folder.
