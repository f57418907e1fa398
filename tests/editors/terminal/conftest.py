"""A scripted model, and a user at each editor."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from editors.terminal.users import Emacs, Helix, Neovim, PluginNeovim
from support.model import ModelServer
from support.project import PATCHBAY


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def settings(home):
    """Write the user's settings. Until then the backend is `claude`."""
    path = home / ".config/patchbay/config.yaml"
    path.parent.mkdir(parents=True)

    def write(**values):
        path.write_text(json.dumps({"backend": "claude"} | values))

    write()
    return write


@pytest.fixture
def setup(home):
    """`patchbay setup`, from a folder that is not on the PATH and whose name needs quoting."""
    program = home / 'it\'s "my" \\ é $bin' / "patchbay"
    program.parent.mkdir()
    program.symlink_to(PATCHBAY)
    return lambda editor: subprocess.run([program, "setup", editor], capture_output=True, check=True).stdout.decode()


@pytest.fixture
def sit_at(home, project, model, settings, setup):
    (home / "bin").mkdir()
    (home / "bin/ruff").symlink_to(Path(PATCHBAY).with_name("ruff"))
    env = os.environ | model.env | {"PATH": f"{home}/bin:{os.environ['PATH']}"}
    users = []
    yield lambda kind: users.append(kind(home, project, env, setup)) or users[-1]
    for user in users:
        if user.screen:
            print(user.screen.text())
            user.screen.close()


@pytest.fixture
def neovim(sit_at):
    return sit_at(PluginNeovim)


@pytest.fixture(params=[Neovim, Helix, Emacs], ids=lambda kind: kind.name)
def user(request, sit_at):
    return sit_at(request.param)
