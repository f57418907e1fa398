"""Every test runs in a scratch home, with none of this machine's keys, logins or git configuration."""

import os
import signal
from contextlib import suppress

import psutil
import pytest
from hypothesis import HealthCheck, settings

from patchbay.backends import registry
from patchbay.process.platform import files
from support.project import Project, clean_environment, kill_engines

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts background jobs with SIGINT ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home").resolve()
    for name in list(os.environ):
        if not name.startswith(("PYTEST_", "PATCHBAY_TEST_")):
            monkeypatch.delenv(name)
    for name, value in clean_environment(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(files, "LASTING_TEMPORARY", folder)
    yield folder
    kill_engines(folder)


@pytest.fixture(autouse=True, scope="session")
def no_engine_left(tmp_path_factory):
    """Also those that a test has started with a home of its own."""
    yield
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if "patchbay.engine" in words and words[-2].startswith(str(tmp_path_factory.getbasetemp().resolve())):
            with suppress(psutil.Error):
                process.kill()


@pytest.fixture(autouse=True)
def no_registered_backends(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture
def project(tmp_path_factory):
    """An empty git repository on branch main."""
    return Project(tmp_path_factory.mktemp("project").resolve())
