"""On a file system without flock."""

import errno
import fcntl
import subprocess
import sys
import time

import pytest

from jaxtrip import JaxtripError
from jaxtrip.core.runs import locks

LEASE_SECONDS = 1.5
HOLDER = f"""
import errno, fcntl, pathlib, socket, sys, time
def flock(*_):
    raise OSError(errno.ENOSYS, "no flock")
fcntl.flock, socket.gethostname = flock, lambda: "another-host"
from jaxtrip.core.runs import locks
locks.LEASE_SECONDS = {LEASE_SECONDS}
with locks.lock(pathlib.Path(sys.argv[1]), "holding"):
    print(flush=True)
    time.sleep(60)
"""


@pytest.fixture
def holder(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "no flock")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], stdout=subprocess.PIPE) as held:
        assert held.stdout.readline()
        yield held
        held.kill()


def test_a_live_host_keeps_its_lock_and_a_killed_one_loses_it(holder, tmp_path):
    with pytest.raises(JaxtripError, match="another command"), locks.lock(tmp_path, "writing"):
        pass
    holder.kill()
    with locks.lock(tmp_path, "writing"):
        assert locks.is_locked(tmp_path)
    assert not locks.is_locked(tmp_path)


def test_a_peer_sees_that_a_killed_host_has_stopped(holder, tmp_path):
    assert locks.is_locked(tmp_path)
    holder.kill()
    assert any(time.sleep(0.5) or not locks.is_locked(tmp_path) for _ in range(20))
