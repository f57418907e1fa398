"""A copy whose folder outlives its run, seen by a shell that lives on in it."""

import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from patchbay.settings.model import CheckSettings, Settings
from patchbay.workspace.copy import Copy
from patchbay.workspace.pool import copies_folder, has_idle_folder
from support.copies import changed, confined, copy_of

START = {"a": b"1", "d/b": b"2", ".gitignore": b"tools/bin\nvendor\n"}
DEPENDENCIES = {"node_modules/p/index.js": "p1", "d/node_modules/q/index.js": "q1", "vendor/modules.txt": "v1"}


class LivingShell:
    def __init__(self, project, sandbox, stack):
        self.sandbox, self.copy = sandbox, Copy(project.root, Settings(sandbox=sandbox))
        self.copy.keeps_folder = True
        stack.callback(self.copy.release_folder)
        with self.copy:
            self.launch = launch = self.copy.launch_agent(["/bin/sh"], os.environ)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self._process = stack.enter_context(subprocess.Popen(launch.argv, cwd=launch.cwd, env=launch.env, **pipes))
        assert self.run("echo ready") == "ready\n"

    def run(self, command):
        print(f"{command}; printf '\\nEND\\n'", file=self._process.stdin, flush=True)
        return "".join(iter(lambda: self._process.stdout.readline() or "END\n", "END\n"))[:-1]

    def next_run(self, buffers=None, hold_back=(), **settings):
        self.copy.start_again(Settings(**{"sandbox": self.sandbox, **settings}), buffers or {}, hold_back=hold_back)
        return self.copy

    def is_served(self, **options):
        with self.next_run(**options) as copy:
            return copy.still_serves(self.launch)


@pytest.fixture
def shell(project, sandbox):
    project.commit(START)
    project.write(DEPENDENCIES | {"tools/bin/lint": "#!/bin/sh\necho linted"})
    (project.root / "tools/bin/lint").chmod(0o755)
    with ExitStack() as stack:
        yield LivingShell(project, sandbox, stack)


def test_each_run_shows_the_living_program_the_present_text(project, shell):
    with shell.next_run() as copy:
        assert copy.still_serves(shell.launch)
        notes = copy.scratch() / "notes"
        shell.run(f"printf 9 > a; printf 9 > new; rm d/b; git add -A; git commit -qm mine; printf kept > {notes}")
        assert changed(copy) == {"a": (b"1", b"9"), "d/b": (b"2", None), "new": (None, b"9")}
    shell.run("touch between")
    project.write({"saved": "3"})
    with shell.next_run({"a": b"unsaved"}) as copy:
        assert copy.still_serves(shell.launch) and copy.scratch() == notes.parent
        assert shell.run(f"cat a d/b saved {notes}; ls new between 2>/dev/null") == "unsaved23kept"
        assert shell.run("git status -s; git rev-list --count HEAD; git show HEAD:a") == " M a\n?? saved\n1\n1"
        assert shell.run("cat node_modules/p/index.js d/node_modules/q/index.js vendor/modules.txt") == "p1q1v1"
        assert changed(copy) == {} and copy.commit_message() is None and copy.warnings == []
    with shell.next_run() as copy:
        assert copy.read("a").data == b"1" and shell.run("cat a") == "1"


def test_a_check_that_gets_more_ignored_files_does_not_disturb_it(shell):
    for _ in range(2):
        with shell.next_run(verify=CheckSettings(command="tools/bin/lint")) as copy:
            with copy.scratch_writes():
                assert confined(copy, "tools/bin/lint").stdout == "linted\n"
            assert copy.still_serves(shell.launch) and changed(copy) == {}
    assert shell.is_served() and shell.run("git status -s; cat vendor/modules.txt") == "v1"


def test_a_replaced_dependency_folder_is_seen_or_needs_a_new_start(project, shell):
    shutil.rmtree(project.root / "node_modules")
    project.write({"node_modules/r/index.js": "r1"})
    is_served = shell.is_served()
    assert is_served == (shell.run("cat node_modules/r/index.js") == "r1") == (shell.sandbox == "none")


UPHEAVALS = {
    "a new dependency folder": lambda project: project.write({"venv/pyvenv.cfg": "", "venv/.gitignore": "*"}),
    "one that is gone": lambda project: shutil.rmtree(project.root / "d/node_modules"),
    "one that joins the project": lambda project: project.write({".gitignore": "tools/bin"}),
    "a file that becomes excluded": lambda project: project.write({".patchbayignore": "a"}),
    "an emptied cache": lambda project: shutil.rmtree(copies_folder()),
}


@pytest.mark.parametrize("upheaval", UPHEAVALS)
def test_it_has_to_start_again_after(project, shell, upheaval):
    UPHEAVALS[upheaval](project)
    with shell.next_run() as copy:
        assert not copy.still_serves(shell.launch)
        again = copy.launch_agent(["/bin/sh"], os.environ)
        assert confined(copy, "cat d/b vendor/modules.txt; git show :d/b").stdout == "2v12" and changed(copy) == {}
    with shell.next_run() as copy:
        assert copy.still_serves(again)


def test_it_has_to_start_again_when_other_files_are_held_back(shell):
    assert not shell.is_served(hold_back=["a"])


def test_it_has_to_start_again_in_another_sandbox(shell, bubblewrap):
    assert not shell.is_served(sandbox="none" if shell.sandbox == bubblewrap else bubblewrap)
    with shell.next_run() as copy:
        assert confined(copy, "cat vendor/modules.txt").stdout == "v1"


def test_the_folder_is_nobody_elses_until_it_is_released(project, shell):
    assert shell.copy.has_folder and not has_idle_folder(project.root)
    for _ in range(2):
        shell.copy.release_folder()
    assert not shell.copy.has_folder and has_idle_folder(project.root) and not shell.is_served()
    with copy_of(project) as copy:
        assert copy.folder() == shell.launch.cwd and not copy.still_serves(shell.launch)
    assert sorted(os.listdir(shell.launch.cwd)) == [".gitignore", "a", "d"]
    assert os.listdir(shell.launch.cwd / "d") == ["b"]
