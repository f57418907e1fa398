"""A suite on real Dask workers, each of which sees no folder of ours or of the other's."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from patchbay import FunctionAgent, WriteFile, run_suite
from patchbay.store.store import Store
from support.copies import need
from support.editor import until
from support.project import PATCHBAY

PYTHON = [sys.executable, "-m"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, stack, folder, shared):
        self._stack, self._shared = stack, shared
        file = folder / "scheduler.json"
        self._start([*PYTHON, "distributed.cli.dask_scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", file])
        until(lambda: file.exists() and file.read_text().endswith("}"), 60)
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, name):
        """Its home, and every other folder of the tests, is an empty one of its own."""
        own = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", self._shared, "--chdir", "/"]
        own += ["--dir", Path.home(), "--setenv", "TMPDIR", Path.home(), "--setenv", "WORKER", name]
        worker = [*PYTHON, "distributed.cli.dask_worker", self.address, *LOOPBACK, "--no-nanny", "--nthreads", "1"]
        return self._start([*own, *worker])

    def _start(self, argv):
        process = self._stack.enter_context(subprocess.Popen(argv, stderr=subprocess.DEVNULL))
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path, tmp_path_factory, monkeypatch):
    need("bwrap", monkeypatch)
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, tmp_path, tmp_path_factory.getbasetemp())


def is_sleeping(worker):
    with contextlib.suppress(psutil.Error):
        return any(child.name() == "sleep" for child in psutil.Process(worker.pid).children(recursive=True))


def test_a_suite_survives_a_worker_that_is_killed_midway(suite, cluster, tmp_path):
    def solve(env, obs):
        assert not env.task.folder.exists()
        if (os.environ["WORKER"], env.task.id) == ("doomed", "b"):
            subprocess.run(["sleep", "20"])
        env.step(WriteFile("a.py", "n = 2\n" if env.task.id == "c" else "n = 3\n"))
        env.step(WriteFile("by.txt", os.environ["WORKER"]))
        env.spend(0.5)

    tasks, doomed = [suite.add(name) for name in "abc"], cluster.add_worker("doomed")
    with ThreadPoolExecutor() as pool:
        options = {"record_dir": tmp_path, "scheduler": cluster.address, "workers": 1}
        running = pool.submit(run_suite, tasks, lambda: FunctionAgent(solve), **options)
        until(lambda: running.done() or is_sleeping(doomed), 60)
        spare = cluster.add_worker("spare")
        for process in psutil.Process(doomed.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        results = running.result(90)
    assert [(r.task_id, r.score, r.error) for r in results] == [("a", 1, None), ("b", 1, None), ("c", 0, None)]
    patches = [(tmp_path / name / "solo.patch").read_text() for name in "abc"]
    assert ["+doomed" in patch for patch in patches] == [True, False, False]
    assert Store().costs.today() == 1.5

    # Ctrl+C must reach an agent that is spending money on another machine.
    words = [PATCHBAY, "suite", "tasks", "--agent", "shell:sleep 100", "--scheduler", cluster.address]
    with subprocess.Popen(words) as program:
        until(lambda: is_sleeping(spare))
        program.send_signal(signal.SIGINT)
        assert program.wait(30) == 130
    until(lambda: not is_sleeping(spare))
