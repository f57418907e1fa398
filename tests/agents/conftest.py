"""A scratch home that has the real programs, and a scripted model."""

import pytest

from agents.cast import AGENTS, PROGRAMS, prepare_home
from support.model import ModelServer
from support.project import Project


@pytest.fixture(autouse=True)
def programs(home):
    assert (PROGRAMS / "patchbay/agents").is_dir(), "The agent programs are not installed. Run tests/agents/run."
    prepare_home(home)


@pytest.fixture(params=AGENTS)
def agent(request):
    """Each program in turn. `parametrize("agent", names, indirect=True)` picks some."""
    return AGENTS[request.param]


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project").resolve() / "my project")
    project.commit({"a.py": "n = 1\n", "other.py": "m = 1\n"})
    return project
