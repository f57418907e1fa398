"""Reviewing while the check runs, and with the keyboard in a terminal."""

import pytest

from editors.terminal.test_review import change, changed, hold, last_landing
from editors.terminal.users import Emacs, Helix, Neovim, PluginNeovim, ReadmeNeovim
from support.model import SUBMIT, Call, Reply, edit
from support.project import LINES, PATCHBAY


def among(*kinds):
    return pytest.mark.parametrize("user", kinds, indirect=True, ids=lambda kind: kind.name)


@pytest.fixture
def gate(project, settings, tmp_path):
    """The check waits for this file, and fails on 1000."""
    project.commit({"a.py": LINES})
    command = f"echo at work; while [ ! -e {tmp_path}/go ]; do sleep .1; done; ! grep -q '= 1000' a.py"
    settings(sandbox="none", verify={"command": command})
    return tmp_path / "go"


@among(Neovim, PluginNeovim, ReadmeNeovim)
def test_a_terminal_keeps_the_keyboard(user, project, model, settings):
    project.commit({"a.py": LINES})
    settings(sandbox="none")
    go = hold(model, Reply([Call("run_shell", {"command": "true " + "long " * 30}), *change(5).calls]))
    screen = user.start("a.py")
    user.edit("Change five")
    screen.wait(lambda: model.requests)
    screen.enter(":terminal sh")
    screen.see(r"^[$#] *$")
    screen.type("iecho be")
    screen.see("echo be")
    go.set()
    screen.see("Allow once")
    screen.enter("fore > one")
    screen.wait(lambda: (project.root / "one").exists() and project.read("one") == b"before\n")
    screen.enter(f"{PATCHBAY} answer --option allow")
    screen.see(r"claude proposes")
    screen.enter("echo after > two")
    screen.wait(lambda: (project.root / "two").exists() and project.read("two") == b"after\n")
    assert not last_landing(project)


@among(Neovim, Helix, Emacs)
def test_a_hunk_is_accepted_while_the_check_runs(user, project, model, gate):
    model.replies = [change(5, 15)]
    screen = user.start("a.py")
    user.edit("Raise them")
    screen.see("claude proposes|Running the check")
    user.go_in_diff("Code actions here")
    screen.see("# The check is running")
    user.find("line_15 = 1500")  # That may scroll the page's head away.
    user.action("Accept this hunk")
    screen.wait(lambda: last_landing(project) == ["-line_15 = 15", "+line_15 = 1500"])
    gate.touch()
    screen.see("The check passed")
    if user.name != "helix":  # It never reads a file again.
        user.find("Code actions here")
        screen.see("^# The check passed")
        user.find("line_15 = 1500")
    user.action("Undo this hunk")
    screen.wait(lambda: last_landing(project) == ["-line_15 = 1500", "+line_15 = 15"])


def test_the_plugin_shows_a_repair_instead_of_accepting_it_unseen(neovim, project, model, gate):
    model.replies = [change(10, 15), Reply([edit("a.py", "= 1000", "= 10\nmore = 1"), SUBMIT])]
    screen = neovim.start("a.py")
    neovim.edit("Raise them")
    screen.see("┃ The check is running")
    screen.see("Check: at work")
    gate.touch()
    screen.see("┃ The check passed")
    neovim.command("accept")
    screen.see(r"^\+more = 1")
    assert not last_landing(project)
    neovim.command("accept")
    screen.see("claude changed a.py")
    screen.type("G$")
    neovim.press_button("Undo this hunk")
    screen.wait(lambda: project.read("a.py").decode() == changed().replace("= 10\n", "= 10\nmore = 1\n"))


def test_the_plugin_finishes_with_an_ignored_file_into_the_last_commit(neovim, project, model, gate):
    project.commit({".gitignore": "lib/\n"})
    commits = project.git("rev-list", "--count", "HEAD")
    model.replies = [Reply([Call("write_file", {"file_path": "lib/new.py", "contents": "new = 1\n"}), SUBMIT])]
    screen = neovim.start("a.py")
    neovim.edit("Add a library")
    screen.see("claude proposes .* check is running")
    screen.type("gbs")
    screen.see("New file lib/new.py, which git ignores")
    neovim.command("accept")
    screen.wait(lambda: (project.root / "lib/new.py").exists() and project.read("lib/new.py"))
    gate.touch()
    screen.see("check passed")
    screen.type("gbf")
    for button in ("Commit It Too", "Amend the last commit"):
        neovim.press_button(button)
    screen.see("would amend the last commit")
    neovim.press_button("Commit")
    screen.wait(lambda: "lib/new.py" in project.git("ls-tree", "-r", "HEAD"))
    assert project.git("rev-list", "--count", "HEAD") == commits
