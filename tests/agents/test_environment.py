"""A real agent program works with the project's own environment, and what it installs stays in its copy."""

import venv
from pathlib import Path

import pytest

from agents.cast import AGENTS, editor_for
from patchbay.backends.programs.packages import installed_program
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


@pytest.mark.parametrize("name", ["aider", "mini_swe_agent", "openhands"])
def test_a_python_agent_is_installed_with_its_bytecode(name):
    packages = next(Path(installed_program(name)).parents[1].glob("lib/*/site-packages"))
    assert len(list(packages.rglob("*.pyc"))) > 0.9 * len(list(packages.rglob("*.py")))
