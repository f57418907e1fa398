"""The program, as a user runs it."""

import json
import signal
import subprocess

import pytest

from patchbay import __version__
from patchbay.cli.main import COMMANDS
from support.editor import until
from support.project import PATCHBAY
from support.terminal import Terminal

TWO = ("edit", "a.py:1-1", "-m", "make it two", "--backend", "shell:echo 'n = 2' > a.py")


def test_from_edit_to_finish_and_undo(project, call):
    status, diff, said = call(*TWO)
    assert (status, project.read("a.py")) == (0, b"n = 1\n") and "+n = 2\n" in diff and "patchbay accept" in said
    assert call("show")[1] == diff and "make it two" in call("show", "--log")[1]
    assert "patchbay/main" in call("accept")[2] and project.read("a.py") == b"n = 2\n"
    assert "# Make it two\n" in call("finish", "--preview")[1] and project.git("rev-list", "--count", "HEAD") == "1"
    done, head = json.loads(call("finish", "--json")[1]), project.git("rev-parse", "HEAD")
    assert (done["commits"], done["error"], done["runs"][0]["commit"]) == ([head], None, head)
    status, _, said = call("undo")
    assert status == 0 and "on patchbay/main" in said and project.read("a.py") == b"n = 1\n"
    assert call("undo", "--redo")[0] == 0 and project.read("a.py") == b"n = 2\n"
    assert "applied" in call("log")[1] and len(json.loads(call("log", "--json")[1])) == 1
    assert call("cost")[1].splitlines()[-1].split() == ["total", "1", "unknown", "1"]
    assert " \n" not in call("backends")[1]


def test_hunks_are_listed_and_decided_one_by_one(project, call):
    call("edit", "a.py", "-m", "two", "--backend", "shell:echo 'n = 2' > a.py; echo new > b.py; echo new > c.py")
    assert "hunk 1  a.py:1  pending\n  hunk 2  b.py:1  pending\n" in call("show")[2]
    assert call("reject", "--hunk", "2")[0] == 0 and "b.py:1  rejected" in call("show")[2]
    assert "1 more hunk" in call("accept", "--hunk", "1")[2]
    call("reject")
    assert project.git("status", "--short") == " M a.py" and call("reject")[0] == 2
    assert call("reopen", "--hunk", "2")[0] == 0 and call("accept")[0] == 0 and project.read("b.py") == b"new\n"


def test_in_one_pipe_the_summary_follows_the_diff(call):
    said = subprocess.run([PATCHBAY, *TWO], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    assert "+n = 2\nshell proposes 1 hunk" in said


def test_refine_goes_on_with_feedback_and_lands_only_when_told(project, call):
    backend = "shell:grep -m1 -o 'also [0-9]' >> a.py || echo first >> a.py"
    call("edit", "a.py", "-m", "add", "--yes", "--backend", backend)
    status, diff, _ = call("refine", "-m", "also 3")
    assert (status, project.read("a.py")) == (0, b"n = 1\nfirst\n") and "+also 3\n" in diff
    assert call("refine", "--yes")[0] == 0 and project.read("a.py") == b"n = 1\nfirst\nalso 3\nalso 3\n"
    assert [run["status"] for run in json.loads(call("log", "--json")[1])] == ["applied", "superseded", "applied"]


def test_trust_lets_the_projects_settings_count(project, call):
    project.write({".patchbay.toml": 'backend = "mock"\n'})
    status, _, said = call("ask", "a.py", "-m", "why?")
    assert status == 1 and "patchbay trust" in said
    call("trust")
    assert "why?" in call("ask", "a.py", "-m", "why?")[1]
    call("trust", "--revoke")
    assert call("ask", "a.py", "-m", "why?")[0] == 1


@pytest.mark.parametrize(
    ("words", "status", "named"),
    [
        (("edit", "b.py", "-m", "x"), 2, "b.py"),
        (("edit", "a.py:3-4", "-m", "x"), 2, "1-1"),
        (("edit", "a.py", "-m", "x", "--backend", "claud"), 2, "'claude'"),
        (("edit", "a.py", "-m", "x", "--backend", "shell:echo '[red]no' >&2; false"), 1, "[red]no"),
        (("edit", "\x1b[2J", "-m", "x"), 2, r"\x1b[2J"),
        (("show", "nope"), 2, "nope"),
        (("finsh",), 2, "'finish'"),
    ],
)
def test_errors_name_their_cause(call, words, status, named):
    done = call(*words)
    assert done[0] == status and named in done[2]


def test_a_state_folder_that_cannot_be_made_is_told_plainly(project, call, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project.root / "a.py"))
    done = project.patchbay(*TWO, "--yes")
    assert (done.returncode, done.stderr.count("\n")) == (1, 2) and "write to that folder" in done.stderr


def test_help_and_version(project):
    listed = project.patchbay("--help").stdout
    assert all(f"\n    {command}" in listed for command in COMMANDS)
    assert project.patchbay("--version").stdout == f"patchbay {__version__}\n"


def test_a_terminal_gets_a_coloured_diff_and_a_question(project, call):
    with Terminal(project.root, *TWO) as terminal:
        terminal.see("[y/N]")
        terminal.enter("y")
        assert terminal.exit_status() == 0
    assert b"\x1b[32m+n = 2" in terminal.written and project.read("a.py") == b"n = 2\n"


def test_ctrl_c_cancels_the_run(call, tmp_path):
    backend = f"shell:touch {tmp_path}/started; sleep 60"
    with subprocess.Popen([PATCHBAY, *TWO[:4], "--backend", backend, "--json"], stdout=subprocess.PIPE) as program:
        until((tmp_path / "started").exists)
        status, _, said = call("refine", json.loads(call("log", "--json")[1])[0]["id"])
        assert status == 1 and "still running" in said
        program.send_signal(signal.SIGINT)
        assert json.load(program.stdout)["status"] == "cancelled"


def test_the_demo_repairs_its_first_attempt_and_leaves_nothing(project, home):
    done = project.patchbay("demo")
    shown = (
        "scripted",
        "FAILED",
        "attempt 2",
        "Check: OK",
        "+    if len(ordered) % 2:",
        "   OK",
        "patchbay/main) Average",
        "git status: ?? mean.py",
        "docstring: The check fails with run",
        "(docstrings) Test that",
    )
    assert done.returncode == 0 and sorted(shown, key=done.stdout.index) == list(shown)
    assert [path.name for path in home.iterdir()] == [".gitconfig"]


@pytest.mark.parametrize(("encoding", "old", "new"), [("cp1251", "привет", "пока"), ("shift_jis", "表示する", "変更")])
def test_utf8_in_a_closed_legacy_file_is_shown_amended_and_committed_right(project, call, encoding, old, new):
    project.commit({"m.c": f"// {old}\r\n".encode(encoding)})
    with Terminal(project.root, "edit", "-m", "Add", "--backend", f"shell:echo '// {new}' >> m.c") as terminal:
        terminal.see(f"+// {new}")
        terminal.see("[y/N]")
    wanted = f"// {old}\r\n// {new} {old}\r\n"
    assert call("amend", "m.c", "--from", "-", typed=wanted)[0] == call("accept")[0] == call("finish")[0] == 0
    assert project.blob("HEAD", "m.c") == project.read("m.c") == wanted.encode(encoding)
