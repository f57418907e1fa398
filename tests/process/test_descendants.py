"""However a child ends, nothing that it started lives on."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext

import pytest

from patchbay.errors import Cancelled
from patchbay.process import child
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child, start_child

# Leaves a daemon behind: forked twice, in its own session, deaf to SIGTERM, holding the pipes and a lock.
DAEMON = """
import fcntl, os, signal, sys, time
fcntl.flock(os.open("lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
if not os.fork():
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.fork() or time.sleep(60)
    os._exit(0)
os.wait()
print(os.getppid(), flush=True)
time.sleep(float(sys.argv[1]))
"""
SERVER = """
import os, sys
from patchbay.process import child
child.ADOPTS_ORPHANS = sys.argv[1] == "True"
child.run_child(sys.argv[2:], cwd=".", env=os.environ, on_stdout=lambda line: print(line, flush=True))
"""


@pytest.fixture(params=["adopted", "searched for"] if child.ADOPTS_ORPHANS else ["searched for"])
def orphans(request, monkeypatch):
    monkeypatch.setattr(child, "ADOPTS_ORPHANS", request.param == "adopted")


def daemon(seconds=60):
    return [sys.executable, "-Sc", DAEMON, str(seconds)]


def is_gone(home):
    with (home / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def goes(home):
    deadline = time.monotonic() + 20
    while not is_gone(home) and time.monotonic() < deadline:
        time.sleep(0.01)
    return is_gone(home)


@pytest.mark.parametrize("how", ["exit", "cancel", "callback fails", "supervisor is killed"])
def test_no_descendant_outlives_the_call(home, orphans, how):
    cancel = Cancel()

    def on_line(line):
        assert how == "exit" or not is_gone(home)
        if how == "cancel":
            cancel.stop()
        elif how == "callback fails":
            raise KeyError(line)
        elif how == "supervisor is killed":
            os.kill(int(line), signal.SIGKILL)

    error = {"cancel": Cancelled, "callback fails": KeyError}.get(how)
    with pytest.raises(error) if error else nullcontext():
        run_child(daemon(0 if how == "exit" else 60), cwd=home, env=os.environ, cancel=cancel, on_stdout=on_line)
    assert goes(home)


def test_no_descendant_outlives_the_block(home, orphans):
    with start_child(daemon(), cwd=home, env=os.environ) as child:
        child.stdout.readline()
        assert not is_gone(home)
    assert goes(home)


def test_no_descendant_outlives_a_server_whose_whole_group_is_killed(home, orphans):
    argv = [sys.executable, "-c", SERVER, str(child.ADOPTS_ORPHANS), *daemon()]
    with subprocess.Popen(argv, cwd=home, stdout=subprocess.PIPE, start_new_session=True) as server:
        server.stdout.readline()
        assert not is_gone(home)
        os.killpg(server.pid, signal.SIGKILL)
    assert goes(home)
