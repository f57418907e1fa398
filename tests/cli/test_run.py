"""`patchbay run` on a real terminal: any command, and a stand-in agent that signals its turns as Claude Code does."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from patchbay.process.child import Child
from support.copies import need
from support.editor import Editor, until
from support.project import LINES, PATCHBAY, kill_engines
from support.terminal import CTRL_C, CTRL_D, CTRL_Z, Terminal

RAISE = "sed -i 's/^line_15 = 15/line_15 = 99/' a.py"
RAISED = LINES.replace("line_15 = 15", "line_15 = 99")
AGENT = """#!{python}
import json, subprocess, sys
hooks = json.load(open(sys.argv[sys.argv.index("--settings") + 1]))["hooks"]
def run_hook(event, **about):
    subprocess.run(hooks[event][0]["hooks"][0]["command"], shell=True, input=json.dumps(about).encode())
print("ready", sys.argv[-1], flush=True)
for line in sys.stdin:
    run_hook("UserPromptSubmit", prompt=line.partition("#")[2].strip())
    subprocess.run(line, shell=True)
    run_hook("Stop", last_assistant_message="Done.")
    print("\\nover", flush=True)
"""


@pytest.fixture(autouse=True)
def start(project):
    project.commit({"a.py": LINES})


@pytest.fixture
def settings(home):
    (home / "claude").write_text(AGENT.format(python=sys.executable))
    (home / "claude").chmod(0o755)
    (home / ".config/patchbay").mkdir(parents=True)
    own = {"cli_path": str(home / "claude"), "env": {"ANTHROPIC_API_KEY": "dummy"}}

    def write(**values):
        (home / ".config/patchbay/config.yaml").write_text(json.dumps({"backends": {"claude_code": own}} | values))

    write()
    return write


@pytest.fixture(params=["none", "bubblewrap"])
def any_sandbox(request, settings, monkeypatch):
    if request.param == "bubblewrap":
        need("bwrap", monkeypatch)
    settings(sandbox=request.param)


def shell(project, script, *options):
    return Terminal(project.root, "run", *options, "--", "sh", "-c", script)


def runs(project):
    return json.loads(project.patchbay("log", "--json").stdout)


def turn(terminal, line):
    terminal.enter(line)
    terminal.see("\nover")


@pytest.mark.parametrize(
    ("answer", "status", "text"), [("y", "applied", RAISED), ("n", "rejected", LINES), ("not yet", "proposed", LINES)]
)
def test_what_a_command_changes_is_checked_and_reviewed_when_it_exits(project, settings, answer, status, text):
    settings(verify={"command": "grep -q 99 a.py"})
    with shell(project, f"test -t 0 && test -t 1 && {RAISE}") as terminal:
        terminal.see("+line_15 = 99")
        terminal.see("The check passed.")
        terminal.see("Enter for later")
        terminal.enter(answer)
        assert terminal.exit_status() == 0
    assert ([run["status"] for run in runs(project)], project.read("a.py").decode()) == ([status], text)


@pytest.mark.parametrize(("ending", "status"), [("exit 3", 3), ("kill -SEGV $$", 139)])
def test_after_a_crash_the_status_is_the_programs_and_nothing_lands_unseen(project, any_sandbox, ending, status):
    done = project.patchbay("run", "--yes", "--", "sh", "-c", f"{RAISE}; {ending}")
    assert (done.returncode, "may be incomplete" in done.stderr, project.read("a.py").decode()) == (status, True, LINES)
    assert project.patchbay("accept").returncode == 0 and project.read("a.py").decode() == RAISED


def test_ctrl_c_and_resizing_reach_the_program_and_end_nothing_else(project, any_sandbox):
    script = "trap 'echo interrupted' INT; trap 'stty size' WINCH; echo ready; until read x; do :; done"
    with shell(project, f"{script}; {RAISE}", "--yes") as terminal:
        terminal.see("ready")
        terminal.press(CTRL_C)
        terminal.see("interrupted")
        terminal.resize(33, 77)
        terminal.see("33 77")
        terminal.enter("")
        assert terminal.exit_status() == 0
    assert project.read("a.py").decode() == RAISED


@pytest.mark.parametrize("name", ["INT", "QUIT"])
def test_a_key_pressed_in_the_programs_first_instant_does_not_end_it(tmp_path, name):
    argv = ["sh", "-c", f"kill -{name} $PPID; sleep 0.02"]
    children = [Child(argv, tmp_path, os.environ, merge_stderr=False, in_terminal=True) for _ in range(20)]
    assert [child.wait() for child in children] == [0] * 20


def job(project, script):
    """Under a shell with job control. The script's output differs from its echo, by quotes within words."""
    terminal = Terminal(project.root, program=["bash", "--norc", "-i"])
    terminal.enter(shlex.join([PATCHBAY, "run", "--yes", "--", "sh", "-c", f"{script}; {RAISE}"]))
    return terminal


@pytest.mark.parametrize("trap", ["-", "'sleep 0.2; echo tidy; kill -STOP $$'"], ids=["at once", "tidies first"])
def test_ctrl_z_gives_the_shell_back_once_the_program_has_stopped(project, any_sandbox, trap):
    with job(project, f"trap {trap} TSTP; echo rea''dy; until read x; do :; done") as terminal:
        terminal.see("ready")
        terminal.press(CTRL_Z)
        terminal.see("Stopped")
        assert ("tidy\n" in terminal.text) == (trap != "-")
        terminal.press("fg\ngo on\n")
        terminal.see("changed a.py")
    assert project.read("a.py").decode() == RAISED


def test_a_program_that_stops_only_itself_gives_the_shell_back(project, any_sandbox):
    with job(project, "kill -TSTP $$") as terminal:
        terminal.see("Stopped")
        terminal.enter("fg")
        terminal.see("changed a.py")


def test_a_program_that_declines_ctrl_z_keeps_the_terminal(project, any_sandbox):
    with job(project, "trap 'echo decli''ned' TSTP; echo rea''dy; until read x; do :; done") as terminal:
        terminal.see("ready")
        terminal.press(CTRL_Z)
        terminal.see("declined")
        terminal.enter("go on")
        terminal.see("changed a.py")
        assert "Stopped" not in terminal.text


@pytest.mark.parametrize("how", ["closed", "killed"])
def test_work_outlives_its_terminal_and_no_process_does(project, home, any_sandbox, how):
    with Editor(project.root, ours=True) as editor, ExitStack() as stack:
        editor.command("runs")  # By its reply, it has joined the engine.
        terminal = stack.enter_context(shell(project, f"{RAISE}; echo ready; sleep 170"))
        terminal.see("ready")
        until(lambda: [record["status"] for record in editor.records][-1:] == ["running"])
        processes = psutil.Process(terminal.program.pid).children(recursive=True)
        if how == "closed":
            terminal.hang_up()
        else:
            terminal.program.send_signal(signal.SIGKILL)
        until(lambda: editor.records[-1]["status"] == "proposed")
        until(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in processes))
        assert editor.command("accept")["status"] == "applied" and editor.text("a.py") == RAISED


def test_each_turn_is_a_run_and_the_copy_follows_the_user_between_them(project, settings):
    with Editor(project.root) as editor, Terminal(project.root, "run", "claude_code", "--", "--last") as terminal:
        terminal.see("ready --last")
        editor.type("a.py", "line_3 = 3", "line_3 = 0")
        editor.command("runs")
        turn(terminal, f"grep -qx 'line_3 = 0' a.py && {RAISE} && sed -i s/line_9/nine/ a.py # Raise it")
        (first,) = editor.command("runs")
        assert (first["status"], first["prompt"], first["output"], first["cost"]) == (
            "proposed",
            "Raise it",
            "Done.",
            None,
        )
        until(lambda: editor.actions("a.py", "line_15").get('Patchbay: Accept all of "Raise it"'))
        editor.command("reject", hunks=[first["hunks"][0]["id"]])
        project.write({"b.py": "saved\n"})

        terminal.enter("grep -q line_9 a.py && grep -q 99 a.py && cp b.py c.py # Copy it")
        terminal.see("The user rejected or undid this change")
        terminal.see("waits for your review")
        second, first = editor.command("runs")
        assert (first["status"], second["files_changed"]) == ("superseded", ["a.py", "c.py"])
        assert (second["conversation"], second["message"]) == (first["conversation"], "Raise it\n\n- Copy it")
        editor.command("accept")
        terminal.press(CTRL_D)
        assert terminal.exit_status() == 0 and len(editor.command("runs")) == 2
        assert editor.text("a.py") == RAISED.replace("line_3 = 3", "line_3 = 0")


def test_with_yes_a_turn_lands_through_the_editor_and_goes_on_without_it(project, settings):
    settings(verify={"command": "! grep -q broken a.py"})
    with Terminal(project.root, "run", "--yes", "claude_code") as terminal:
        terminal.see("ready")
        with Editor(project.root) as editor:
            editor.type("a.py", "line_3 = 3", "line_3 = 0")
            editor.command("runs")
            turn(terminal, f"{RAISE} # Raise it")
            assert (editor.text("a.py"), project.read("a.py").decode()) == (RAISED.replace("_3 = 3", "_3 = 0"), LINES)
            assert editor.command("undo")["status"] == "undone"
            editor.kill()
        turn(terminal, "echo broken >> a.py # Break it")
        assert "The check FAILED" in terminal.text and project.read("a.py").decode() == LINES
        turn(terminal, "sed -i s/broken/mended/ a.py # Mend it")
        assert "check fails with your change" in terminal.text and project.read("a.py").decode() == LINES + "mended\n"


@pytest.mark.parametrize("words", [["--", "--continue"], ["--conversation", "last"], []])
def test_the_next_start_can_go_on_from_an_open_proposal(project, settings, words):
    with Terminal(project.root, "run", "claude_code") as terminal:
        turn(terminal, "echo one > new.py # Begin")
        terminal.hang_up()
    until(lambda: runs(project)[0]["status"] == "proposed")
    with Terminal(project.root, "run", "claude_code", *words) as terminal:
        turn(terminal, "echo two >> new.py # Go on")
    later, first = (run for run in runs(project) if run["hunks"])
    expected = ("superseded", "one\ntwo\n") if words else ("proposed", "two\n")
    assert (first["status"], later["hunks"][0]["new_text"]) == expected


def test_the_program_ends_with_its_engine_and_its_work_is_kept(project, home, settings):
    with shell(project, f"{RAISE}; echo ready; sleep 170") as terminal:
        until(lambda: list((home / ".local/state/patchbay/unfinished").glob("[!.]*")))
        kill_engines(home)
        terminal.see("engine has stopped")
    assert project.patchbay("accept", "--force").returncode == 0 and project.read("a.py").decode() == RAISED


def test_a_cancel_ends_a_turn_and_not_the_work_of_the_program(project, settings):
    with shell(project, f"{RAISE}; echo ready; read line", "--yes") as terminal:
        terminal.see("ready")
        until(lambda: project.patchbay("cancel").returncode == 0)
        terminal.enter("")
        assert terminal.exit_status() == 0
    assert project.read("a.py").decode() == RAISED


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["mock"], "no terminal interface"), (["codex"], "patchbay install codex"), (["--", "nothing"], "was not found")],
)
def test_what_cannot_start_is_named_and_leaves_no_run(project, words, cause):
    done = subprocess.run([PATCHBAY, "run", *words], cwd=project.root, capture_output=True, text=True)
    assert done.returncode and cause in done.stderr and runs(project) == []


def test_what_a_background_task_writes_during_the_check_is_kept_for_review(project, home, settings):
    check = f"touch {home}/checking; until test -e {home}/written; do sleep 0.01; done"
    settings(sandbox="none", verify={"command": check})
    late = f"(until test -e {home}/checking; do sleep 0.01; done; touch late {home}/written) &"
    with Terminal(project.root, "run", "--yes", "claude_code") as terminal:
        turn(terminal, f"{RAISE}; {late}")
        terminal.press(CTRL_D)
        terminal.see("ended without finishing a turn")
        terminal.see("Apply this change?")
        terminal.enter("y")
        assert terminal.exit_status() == 0
    assert (project.root / "late").exists() and project.read("a.py").decode() == RAISED


@pytest.mark.parametrize("users_own", [None, "{}\n"], ids=["new", "included"])
def test_what_the_agent_saves_for_itself_lasts_and_is_not_proposed(project, settings, users_own):
    saved = ".claude/settings.local.json"
    if users_own:
        project.write({".git/info/exclude": saved, saved: users_own})
        settings(include=[saved])
        project.patchbay("trust")
    with Terminal(project.root, "run", "claude_code") as terminal:
        turn(terminal, f"mkdir -p .claude; echo allow''ed >> {saved}")
        turn(terminal, f"cp {saved} seen")
    assert [hunk["new_text"] for hunk in runs(project)[0]["hunks"]] == [f"{users_own or ''}allowed\n"]


def test_a_turns_warnings_are_shown_and_a_check_is_offered(project, settings):
    project.commit({"Makefile": "test:\n\ttrue\n"})
    with Terminal(project.root, "run", "claude_code") as terminal:
        turn(terminal, RAISE)
        assert "patchbay check --use 'make test'" in terminal.text
