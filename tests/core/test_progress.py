import time

from jaxtrip.core import progress
from jaxtrip.core.progress import Progress, log_to_file, phase, warnings_only


def test_the_time_left_does_not_count_the_slow_start(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    work = Progress("training", 100)
    for now[0] in (600, 601):
        work.advance(1)
        work.say("so far")
    assert capsys.readouterr().err.splitlines() == ["so far", "so far, 01:38 left"]


def test_the_innermost_silent_phase_speaks_but_not_in_the_log_file(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(progress, "_SILENT_SECONDS", 0)
    said, deadline = "", time.monotonic() + 60
    with log_to_file(tmp_path / "log"), phase("outer"), warnings_only(), phase("inner"):
        while "inner, " not in said and time.monotonic() < deadline:
            time.sleep(0.05)
            said += capsys.readouterr().err
    assert "inner, 00:0" in said
    assert not (tmp_path / "log").exists()
