"""Verdicts, remedies and decisions during the check, in the program and the chat."""

import json
import re
import shlex
import subprocess

import pytest

from patchbay.cli.main import build_parser
from patchbay.cli.runs import command_for
from patchbay.errors import Remedy
from patchbay.runs.checking import branch
from support.editor import until
from support.project import PATCHBAY
from support.terminal import CTRL_C, Terminal

# Its first attempt sets n to 2, and its repair to 3.
AGENT = "shell:if grep -q 2 a.py; then echo 'n = 3' > a.py; else echo 'n = 2' > a.py; fi"
EDIT = ("edit", "-m", "Raise n", "--backend", AGENT)


@pytest.fixture
def gate(call, configure, tmp_path):
    """The check prints, waits until this is called, and fails only where n is 2."""
    waiting = f"echo collecting; until [ -e {tmp_path}/open ]; do sleep 0.02; done; ! grep -q 2 a.py"
    configure(f'[verify]\ncommand = "{waiting}"\n')
    return (tmp_path / "open").touch


def remedy(said, title):
    return shlex.split(re.search(f"{title}:  patchbay (.*)", said)[1])


def newest(call):
    return next(iter(json.loads(call("log", "--json")[1])), {})


def test_a_change_is_accepted_during_its_check_and_the_failure_is_told(project, gate):
    with Terminal(project.root, *EDIT) as terminal:
        for words in ("+n = 2", "collecting"):
            terminal.see(words)
        terminal.enter("y")
        terminal.see("The check is running.")
        assert project.read("a.py") == b"n = 2\n"
        gate()
        terminal.see("The check FAILED.")
        assert terminal.exit_status() == 1 and "n = 3" not in terminal.text


def test_an_answer_that_was_begun_before_a_repair_does_not_land_it(project, call, gate):
    with Terminal(project.root, *EDIT) as terminal:
        terminal.see("[y/n]")
        terminal.press("yes")
        terminal.see("yes")
        gate()
        until(lambda: newest(call)["status"] == "proposed")
        terminal.enter("")
        for words in ("nothing was done", "+n = 3", "The check passed after 2 attempts.", "[y/N]"):
            terminal.see(words)
        assert project.read("a.py") == b"n = 1\n"
        terminal.enter("y")
        assert terminal.exit_status() == 0 and project.read("a.py") == b"n = 3\n"


def test_another_terminal_watches_and_decides_only_what_it_was_shown(project, call, gate):
    with subprocess.Popen([PATCHBAY, *EDIT], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as editing:
        until(lambda: newest(call).get("verification"))
        _, diff, said = call("show")
        assert "+n = 2" in diff and "The check is running." in said
        with Terminal(project.root, *remedy(said, "Watch It")) as watching:
            watching.see("collecting")
            gate()
            watching.see("The check passed")
            assert watching.exit_status() == 0
        status, _, said = call("accept", "--all")
        assert (status, project.read("a.py")) == (1, b"n = 1\n") and remedy(said, "Show the New Version")
        status, diff, _ = call("accept")
        assert (status, project.read("a.py")) == (1, b"n = 1\n") and "+n = 3" in diff
        assert "+n = 2" not in editing.stdout.read()
    assert call("reject", "--revision", "1")[0] == 1
    assert call("accept")[0] == 0 and project.read("a.py") == b"n = 3\n"


def test_the_chat_reviews_during_the_check_and_runs_what_is_pasted(project, gate):
    with Terminal(project.root, "chat", "--backend", AGENT) as terminal:
        terminal.enter("Raise n")
        for words in ("+n = 2", "collecting"):
            terminal.see(words)
        terminal.enter("")
        terminal.see("accept the rest")
        terminal.press("y")
        terminal.see("The check is running.")
        terminal.enter("!cat a.py | tr n N")
        terminal.see("N = 2")
        gate()
        terminal.see("The check FAILED.")
        terminal.enter("/finish")
        terminal.see("patchbay finish --force")
        terminal.enter("patchbay finish --force")
        terminal.see("Committed")
    assert project.changed_lines("HEAD") == ["-n = 1", "+n = 2"]


def test_a_pass_that_a_pull_has_broken_is_stale_and_does_not_finish(project, call, configure):
    configure('[verify]\ncommand = "! grep -qs 2 a.py || ! test -e strict"\n')
    assert call(*EDIT)[0] == 0
    project.commit({"strict": ""})
    said = call("show")[2]
    assert "stale: strict changed since" in said and "stale" in call("accept")[2]
    status, _, said = call("finish")
    assert status == 1 and "what the branch would get" in call(*remedy(said, "Show the Check's Output"))[1]
    assert call(*remedy(said, "Commit Anyway"))[0] == 0 and project.changed_lines("HEAD") == ["-n = 1", "+n = 2"]


def test_a_slow_check_is_asked_about_and_told_after_the_commit(project, call, configure, monkeypatch):
    configure('[verify]\ncommand = "! grep -qs 2 a.py || ! test -e strict"\n')
    call(*EDIT, "--yes")
    project.write({"strict": ""})
    project.git("add", "strict")
    project.git("commit", "-m", "Be strict")
    call("stop")  # Finishing then takes place in this process.
    monkeypatch.setattr(branch, "QUICK_CHECK", -1)
    monkeypatch.setattr("patchbay.cli.commands.finish.is_attended", lambda: True)
    status, printed, said = call("finish", typed="n\n")
    assert status == 1 and "Committed" in printed and said.index("Wait for it?") < said.index("fails on your branch")


def test_in_current_mode_a_commit_that_fails_is_told(project, call, configure):
    configure('[git]\nmode = "current"\n[verify]\ncommand = "! grep -qs 2 a.py || ! test -e strict"\n')
    call(*EDIT)
    project.commit({"strict": ""})
    status, _, said = call("accept")
    assert status == 1 and said.index("on your branch.") < said.index("The check fails on your branch")


def test_what_the_check_lacks_is_let_in_by_the_printed_command(project, call, configure):
    configure("")
    project.commit({".gitignore": ".env\n"})
    project.write({".env": "PLACE=somewhere\n"})
    assert call("check", "--use", "cat .env")[0] == 0
    status, _, said = call(*EDIT)
    assert status == 1 and remedy(said, "Give the check .env")[2:] == ["--allow", "verify.files=.env"]
    assert call(*remedy(said, "Give the check .env"))[0] == 0
    assert [call("check", "--allow", wrong)[0] for wrong in ("sandbox=none", "verify.files", "verify.network=x")] == [
        2
    ] * 3


def test_an_ignored_file_is_marked_and_finishing_asks_about_it(project, call, configure):
    configure("")
    project.commit({".gitignore": "lib/\n"})
    call(
        "edit", "-m", "Add", "--yes", "--backend", "shell:mkdir lib; echo 'x = 1' > 'lib/my x.py'; echo 'n = 2' > a.py"
    )
    assert "lib/my x.py:1  applied, ignored by git" in call("show")[2]
    status, _, said = call("finish")
    assert status == 1 and call(*remedy(said, "Commit It Too"))[0] == 0
    assert "lib/my x.py" in project.git("ls-files")


def test_what_the_agents_git_did_is_proposed_after_all(project, call, configure):
    configure("")
    project.commit({"a.py": "n = 5\n"})
    said = call("edit", "-m", "Go back", "--backend", "shell:git reset -q --hard HEAD~1")[2]
    assert "+n = 1" in call(*remedy(said, "Propose It After All"))[1]


@pytest.mark.parametrize(("command", "argument", "parsed"), [
    ("accept", {"id": "r", "hunks": [1, 3], "keep_both": True}, {"ids": ["r"], "hunk": [1, 3], "keep_both": True}),
    ("steer", {"id": "r", "text": "--don't\n$(x)"}, {"message": "--don't\n$(x)"}),
    ("check", {"allow": {"verify.network": True, "include": ["a=b"]}}, {"allow": ["verify.network", "include=a=b"]}),
    (
        "finishSession",
        {"uri": "file:///p", "squash": False, "messages": {"r": "A b"}, "omit": ["-x"], "check": "after"},
        {"squash": False, "reword": [["r", "A b"]], "omit": ["-x"], "check": "after"},
    ),
])  # fmt: skip
def test_a_remedy_is_a_command_of_the_program(command, argument, parsed):
    words = command_for(Remedy("", f"patchbay.{command}", argument))
    assert vars(build_parser(words[:1]).parse_args(words)).items() >= parsed.items()


@pytest.mark.parametrize(("keys", "said", "asks_again"), [("n\r", "is rejected", False), (CTRL_C, "NOT CHECKED", True)])
def test_a_check_that_is_called_off_is_no_pass(project, gate, keys, said, asks_again):
    with Terminal(project.root, *EDIT) as terminal:
        terminal.see("[y/n]")
        terminal.press(keys)
        terminal.see(said)
        if asks_again:
            terminal.see("[y/N]")
            terminal.enter("n")
        assert terminal.exit_status() == 0 and project.read("a.py") == b"n = 1\n"
    assert "passed" not in terminal.text and ("NOT CHECKED" in terminal.text) == asks_again
