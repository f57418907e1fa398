"""A real agent program works with the project's own environment, and what it installs stays in its copy."""

import venv

import pytest

from agents.cast import AGENTS, editor_for
from support.copies import contents
from support.model import Call, Reply

INSTALL = "import site; open(site.getsitepackages()[0] + '/added.py', 'w')"


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_claude_code_installs_into_the_copys_environment(project, model, sandbox):
    venv.create(project.root / ".venv", symlinks=True)
    before = contents(project.root / ".venv")
    command = f'python -c "{INSTALL}" && echo added > requirements.txt'
    model.replies = [Reply(calls=[Call("Bash", {"command": command})]), Reply(text="Done.")]
    settings = {"sandbox": sandbox, "tools": {"shell": True}, "verify": {"command": "python -m added", "attempts": 1}}
    with editor_for(project, AGENTS["claude_code"], model, **settings) as editor:
        run = editor.edit("a.py")
    assert (run["error"], run["files_changed"], run["verification"]["passed"]) == (None, ["requirements.txt"], True)
    assert "install_needed" in [problem["code"] for problem in run["problems"]]
    assert contents(project.root / ".venv") == before
