"""A project with a scripted model, and ways to call the program there."""

import io

import pytest

from patchbay.cli.main import main
from support.model import ModelServer


@pytest.fixture
def call(project, monkeypatch, capsys):
    """In this process, for speed."""
    project.commit({"a.py": "n = 1\n"})
    monkeypatch.chdir(project.root)

    def call(*words, typed=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        status = main(words)
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def configure(home):
    def configure(settings):
        (home / ".config/patchbay").mkdir(parents=True, exist_ok=True)
        (home / ".config/patchbay/config.toml").write_text(f'backend = "claude"\nsandbox = "none"\n{settings}')

    return configure


@pytest.fixture
def model(monkeypatch, configure):
    configure("")
    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
