"""Conversations, one command at a time."""

import json
import subprocess

import pytest

from support.editor import until
from support.model import SUBMIT, Call, Reply, edit
from support.project import PATCHBAY
from support.terminal import Terminal

TO_TWO = Reply([edit("a.py", "n = 1", "n = 2"), SUBMIT], text="Two is better.")
WHICH = Reply([Call("ask_user", {"question": "Which value?", "options": ["two", "nine"]})])


def runs(call, *words):
    return json.loads(call("log", "--json", *words)[1])


def test_a_question_without_a_file_goes_on_as_an_edit(project, call, model, tmp_path):
    (tmp_path / "notes.txt").write_text("Even numbers only.\n")
    model.replies = [Reply(text="Two or nine."), TO_TWO]
    assert call("ask", "-m", "Which values?")[1] == "Two or nine.\n"
    status, diff, said = call("edit", "-m", "The first.", "--conversation", "last", "--attach", f"{tmp_path}/notes.txt")
    assert all(words in model.requests[1].body for words in ("Which values?", "Two or nine.", "Even numbers only."))
    assert status == 0 and diff.startswith("diff --git") and "Two is better." in said and "conversation $" in said

    call("ask", "-m", "Something else.")
    other, first = json.loads(call("conversations", "--json")[1])
    assert [run["id"] for run in runs(call, "--conversation", first["id"])] == first["runs"][::-1]
    assert [line.split()[0] for line in call("log")[1].splitlines()[1:]] == [*other["runs"], *first["runs"]]
    assert "↳ The first" in call("log")[1] and "Which values?" in call("conversations")[1]


def test_another_backend_gets_a_line_comment(project, call, model):
    call("edit", "-m", "More.", "--backend", "shell:echo 'm = 1' >> a.py")
    model.replies = [TO_TWO]
    assert call("refine", "--backend", "claude", "--comment", "a.py:2", "Why m?", "--yes")[0] == 0
    assert "Why m?" in model.requests[0].body and project.read("a.py") == b"n = 2\nm = 1\n"


def test_an_amended_proposal_is_checked_again(project, call, configure):
    configure("[verify]\ncommand = \"grep -q 'n = 2' a.py\"\n")
    call("edit", "-m", "Two.", "--backend", "shell:echo 'n = 2' > a.py")
    status, diff, said = call("amend", "a.py", "--from", "-", typed="n = 3\n")
    assert status == 0 and "+n = 3\n" in diff and "stale" in said
    status, _, said = call("check")
    assert status == 1 and "FAILED" in said and "stale" not in said
    assert call("accept")[0] == 0 and project.read("a.py") == b"n = 3\n"


def test_rewind_takes_back_the_later_runs(project, call):
    for line, more in (("first", ()), ("second", ("--conversation", "last"))):
        call("edit", "-m", line, "--yes", "--backend", f"shell:echo {line} >> a.py", *more)
    assert call("rewind", runs(call)[1]["id"])[0] == 0
    assert project.read("a.py") == b"n = 1\nfirst\n" and "rewound" in call("log")[1]


def test_a_terminal_is_asked_and_a_pipe_is_not(project, call, model):
    model.replies = [WHICH, TO_TWO, WHICH, TO_TWO]
    assert call("edit", "-m", "Change it.")[0] == 0 and "Nobody can answer" in model.requests[1].body
    with Terminal(project.root, "edit", "-m", "Change it.", "--yes") as terminal:
        terminal.see("2  nine")
        terminal.enter("")
        terminal.see("Answer with 1, 2 or in words.")
        terminal.enter("Whichever is even.")
        assert terminal.exit_status() == 0
    assert "Whichever is even." in model.requests[3].body and "Two is better." in terminal.text


def test_a_run_of_another_process_is_answered(project, call, model):
    model.replies = [WHICH, TO_TWO]
    with Terminal(project.root, "chat") as terminal:
        terminal.enter("Change it.")
        terminal.see("2  nine")
        assert "Which value?" in call("show")[2]
        assert call("answer", "--option", "maybe")[0] == 2
        assert call("answer", "-m", "An even one.")[0] == 0
        terminal.see("+n = 2")
    assert "An even one." in model.requests[1].body


def test_a_run_of_another_process_is_steered(project, call, model, configure, tmp_path):
    configure("[tools]\nshell = true\n")
    wait = f"touch {tmp_path}/paused; until [ -e {tmp_path}/resume ]; do sleep 0.02; done"
    model.replies = [Reply([Call("run_shell", {"command": wait})]), TO_TWO]
    with subprocess.Popen([PATCHBAY, "edit", "-m", "Change it."], stdin=subprocess.DEVNULL):
        until((tmp_path / "paused").exists)
        steered = call("steer", "-m", "Keep it even.")
        (tmp_path / "resume").touch()
    assert steered[0] == 0 and "Passed on" in steered[2] and model.requests[-1].body.count("Keep it even.") == 1


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (("edit", "-m", "x", "--conversation", "nope"), "nope"),
        (("chat", "--conversation", "nope"), "nope"),
        (("chat", "--backend", "claud"), "'claude'"),
        (("ask", "-m", "x", "--attach", "none.png"), "none.png"),
        (("refine", "--comment", "a.py", "x"), "FILE:LINE"),
        (("amend", "a.py"), "--from"),
        (("amend", "b.py", "--from", "-"), "a.py"),
        (("answer",), "--option"),
        (("steer", "-m", " "), "empty"),
    ],
)
def test_a_wrong_call_names_its_cause(call, words, named):
    call("edit", "-m", "Two.", "--backend", "shell:echo 'n = 2' > a.py")
    status, _, said = call(*words)
    assert status == 2 and named in said
