"""Hooks that are set in git's configuration, and a repository that is shared with Jujutsu."""

import os
import subprocess
from pathlib import Path

import pytest

from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from support.desk import Desk
from support.project import LINES

PROGRAMS = Path(__file__).parents[3] / ".cache/git/bin"
FIVE = {"a.py": ("= 5\n", "= 50\n")}


@pytest.fixture
def desk(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}")
    project.commit({"a.py": LINES, "b.py": "b = 1\n"})
    return Desk(project.root)


@pytest.fixture
def refusing(project, desk):
    for event in ("pre-commit", "reference-transaction"):
        project.git("config", "--global", "--add", "hook.refuse.event", event)
    project.git("config", "--global", "hook.refuse.command", "false")


def test_a_configured_hook_does_not_run_in_a_copy(project, refusing):
    with Copy(project.root, Settings(sandbox="none")) as copy:
        subprocess.run(["git", "commit", "--allow-empty", "-m", "Mine"], cwd=copy.folder(), check=True)
        assert copy.folder() != project.root


@pytest.mark.parametrize("hooks", [True, False])
def test_it_runs_only_on_the_users_branch_and_if_wanted(project, desk, refusing, hooks):
    desk.settings["git"] = {"hooks": hooks}
    assert desk.change(FIVE, "Five").commit
    desk.finish()
    assert (project.git("log", "-1", "--format=%s") == "Five") != hooks


def test_the_working_change_of_jujutsu_stays_on_top(project, desk):
    def jj(*words):
        return subprocess.run(["jj", *words], cwd=project.root, check=True, capture_output=True, text=True).stdout

    jj("git", "init", "--colocate")
    project.write({"b.py": "b = 2\n"})
    jj("describe", "-m", "Mine")
    mine = jj("log", "--no-graph", "-r@", "-Tchange_id")
    desk.change(FIVE, "Five")
    desk.finish()
    assert jj("log", "--no-graph", "-r@", "-Tchange_id") == mine and jj("diff", "--name-only") == "b.py\n"
    listed = jj("log", "--no-graph", "-r", "all() ~ root()", "-T", "description.first_line() ++ '|'")
    assert listed.split("|")[:2] == ["Mine", "Five"] and listed.count("|") == 1 + int(
        project.git("rev-list", "--count", "HEAD")
    )
    assert project.read("b.py") == b"b = 2\n" and b"= 50\n" in project.read("a.py")
