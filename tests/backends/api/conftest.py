"""The real SDKs, each pointed at a scripted model, working on a real project."""

import pytest

from patchbay import CodingAgentFactory
from patchbay.backends.adapters import RunContext
from patchbay.backends.api import openai, served
from patchbay.backends.interface import Workplace
from patchbay.process.cancel import Cancel
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from support.model import ModelServer
from support.model.strict import StrictService
from support.talk import Talk

APIS = {
    "claude": ("claude", {}),
    "bedrock": ("claude", {"env": {"AWS_BEARER_TOKEN_BEDROCK": "dummy-bearer"}, "aws_region": "us-east-1"}),
    "gemini": ("gemini", {}),
    "openai": ("openai", {}),
    "responses": ("openai", {"api": "responses"}),
}


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(openai, "_refused", set())  # A port may be used again.
    monkeypatch.setattr(openai, "_found_to_be_claude", set())
    monkeypatch.setattr(served, "_known", {})
    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def waits(monkeypatch):
    """The seconds that were to be waited between attempts."""
    seconds = []
    monkeypatch.setattr(Cancel, "sleep", lambda _, wait: seconds.append(wait))
    return seconds


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def start(project, model):
    """Gives a backend that works on a copy of a project whose a.py is `n = 1`."""
    project.write({"a.py": "n = 1\n"})
    copies = []

    def start(api="claude", context=None, **options):
        name, own = APIS.get(api, (api, {}))
        agent = CodingAgentFactory.create(CodingAgentFactory.build_config(name, **own | options))
        copies.append(Copy(project.root, Settings(sandbox="none")))
        agent.attach(copies[-1], context or RunContext())
        agent.initialize(str(project.root))
        return agent

    yield start
    for copy in copies:
        copy.__exit__()


@pytest.fixture
def service(model):
    model.replies = StrictService()
    return model.replies


@pytest.fixture
def talk_to(start):
    """Opens an agent. `place` holds fields of its workplace."""
    talks = []

    def talk_to(api="claude", place=None, **options):
        interface = start(api, **options)
        talks.append(Talk(interface.backend.open(Workplace(**{"files": interface.files, **(place or {})}))))
        return talks[-1]

    yield talk_to
    for talk in talks:
        talk.agent.close()
