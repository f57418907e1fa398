"""Each real agent's own interface under `patchbay run`, while real Neovim has unsaved edits in the same file."""

import json
import os
import re
import shlex
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest

from agents.cast import AGENTS, prepare_home, tool
from agents.own_interfaces import INTERFACES, skip_first_questions
from editors.terminal.screen import Screen
from support.editor import until
from support.model import Reply
from support.project import LINES, PATCHBAY


def for_the_turn(replies):
    """An interface also asks its model for titles and hints."""

    def reply(request):
        is_the_turn = "Raise line 15" in request.body and (
            '"tools"' in request.body or "SEARCH/REPLACE" in request.body
        )
        is_a_title = "single-line task title" in request.body or (
            "title" in request.body[:3000].lower() and len(request.body) < 12_000
        )
        return replies.pop(0) if replies and is_the_turn and not is_a_title else Reply(text="Raise it")

    return reply


def send(screen, text):
    screen.type(text)
    screen.see(text)
    time.sleep(0.5)  # An Enter that follows at once is taken for part of a paste.
    screen.press("Enter")


@contextmanager
def own_interface(name, project, home, *options, more=()):
    """At its prompt. The user leaves it when the block ends."""
    prompt, arguments, leave = INTERFACES[name]
    prepare_home(home)
    skip_first_questions(home, project.root)
    (home / "second").mkdir()
    terminal = Screen(home / "second", ["bash", "--norc"], project.root, os.environ)
    try:
        terminal.enter(shlex.join([PATCHBAY, "run", *options, name, "--", *arguments, *more]) + "; echo status $?")
        terminal.see(prompt)
        yield terminal
        send(terminal, leave)
        terminal.see("^status 0")
    finally:
        print(terminal.text())
        terminal.close()


def runs(project):
    return json.loads(project.patchbay("log", "--json").stdout)


def prompts(project):
    return [run["prompt"] for run in runs(project)]


@pytest.mark.parametrize("name", INTERFACES)
def test_both_changes_survive_and_the_commit_holds_the_agents(name, project, home, model, settings, neovim):
    agent = AGENTS[name]
    project.commit({"a.py": LINES})
    settings(**agent.settings(model), verify={"command": "grep -qx 'line_3 = 33' a.py && grep -q 99 a.py"})
    model.replies = for_the_turn(agent.script(project.root / "a.py", "line_15 = 15", "line_15 = 99"))
    editor = neovim.start("a.py")
    with own_interface(name, project, home) as terminal:
        editor.type("3GA3\x1b")
        editor.see("line_3 = 33")
        time.sleep(2.5)  # An agent that signals no start is caught up with every second.
        send(terminal, "Raise line 15")
        editor.see("line_15 = 99")
        editor.see("check passed")
        neovim.command("accept")
        editor.lose("line_15 = 15")
        if name in ("claude_code", "codex"):  # They stop themselves.
            terminal.press("C-z")
            terminal.see("Stopped")
            terminal.enter("clear; fg; echo status $?")
            terminal.see(INTERFACES[name][0])
    assert prompts(project) == ["Raise line 15"]
    neovim.saved({"a.py": LINES.replace("_3 = 3", "_3 = 33").replace("= 15", "= 99")})
    assert project.changed_lines("patchbay/main") == ["-line_15 = 15", "+line_15 = 99"]


def test_a_turn_of_claude_code_that_ends_in_an_error_of_the_service_ends_its_run(project, home, model, settings):
    agent = AGENTS["claude_code"]
    project.commit({"a.py": LINES})
    settings(**agent.settings(model))
    *work, _ = agent.script(project.root / "a.py", "line_15 = 15", "line_15 = 99")
    model.replies = for_the_turn([*work, *[Reply(status=400, error="Your credit balance is too low")] * 9])
    with own_interface("claude_code", project, home) as terminal:
        send(terminal, "Raise line 15")
        until(lambda: [run["files_changed"] for run in runs(project) if run["status"] != "running"] == [["a.py"]])
        assert project.patchbay("accept", "--force").returncode == 0


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock", "none"])
def test_claude_code_continues_the_projects_conversation(project, home, model, settings, sandbox):
    project.commit({"a.py": LINES})
    settings(**AGENTS["claude_code"].settings(model), sandbox=sandbox)
    session, folder = str(uuid4()), home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(project.root))
    said = {"type": "user", "message": {"role": "user", "content": "Said earlier"}, "uuid": str(uuid4())}
    about = {"sessionId": session, "cwd": str(project.root), "timestamp": "2026-01-01T00:00:00Z", "parentUuid": None}
    project.write({folder / f"{session}.jsonl": json.dumps(said | about, separators=(",", ":")) + "\n"})
    with own_interface("claude_code", project, home, more=["--continue"]) as terminal:
        terminal.see("Said earlier")


def test_the_sandbox_holds_in_a_terminal_and_its_question_is_answered_in_another(project, home, model, settings):
    agent = AGENTS["codex"]
    project.commit({"a.py": LINES, home / ".ssh/id_rsa": "canary"})
    settings(**agent.settings(model))
    with socket.create_server(("127.0.0.1", 0)) as users:
        command = f"cat ~/.ssh/id_rsa; bash -c 'echo > /dev/tcp/127.0.0.1/{users.getsockname()[1]}' && touch reached"
        model.replies = for_the_turn([agent.shell(command), *agent.finish])
        with own_interface("codex", project, home, "--yes") as terminal:
            send(terminal, "Raise line 15")
            assert "localhost:" in until(lambda: runs(project)[0]["question"])["text"]
            answered = project.patchbay("answer", "--option", "allow")
            assert answered.returncode == 0, answered.stderr
            until((project.root / "reached").exists)
    assert not any("canary" in request.body for request in model.requests)


def test_a_subagent_of_codex_ends_no_turn(project, home, model, settings):
    project.commit({"a.py": LINES})
    settings(**AGENTS["codex"].settings(model))
    spawn = tool("multi_agent_v1/spawn_agent", message="Look around")
    for_the_user = for_the_turn([spawn, *AGENTS["codex"].script(project.root / "a.py", "line_15 = 15", "line_15 = 99")])
    has_looked = threading.Event()

    def reply(request):
        if "Raise line 15" not in request.body:
            has_looked.set()
        elif "Look around" in request.body:
            has_looked.wait(30)
        return for_the_user(request)

    model.replies = reply
    with own_interface("codex", project, home, "--yes") as terminal:
        send(terminal, "Raise line 15")
        terminal.wait(lambda: b"= 99" in project.read("a.py"))
    assert has_looked.is_set() and prompts(project) == ["Raise line 15"]


def test_a_turn_of_aider_ends_after_its_questions(project, home, model, settings):
    project.commit({"a.py": LINES})
    settings(**AGENTS["aider"].settings(model))
    model.replies = for_the_turn([Reply(text="b.py\n```\n<<<<<<< SEARCH\n=======\nb = 99\n>>>>>>> REPLACE\n```\n")])
    with own_interface("aider", project, home, "--yes") as terminal:
        send(terminal, "Raise line 15")
        terminal.see("Create new file")
        terminal.enter("y")
        terminal.see("The change has landed")
        assert project.read("b.py") == b"b = 99\n"


def test_an_interrupted_turn_of_opencode_is_one_run_and_does_not_land_unseen(project, home, model, settings):
    project.commit({"a.py": LINES})
    agent = AGENTS["opencode"]
    settings(**agent.settings(model))
    edits = agent.edit(project.root / "a.py", "line_15 = 15", "line_15 = 99")
    model.replies = for_the_turn([Reply(text="Shall I?"), *edits, Reply(ending="silent")])
    with own_interface("opencode", project, home, "--yes") as terminal:
        send(terminal, "Raise line 15")
        terminal.see("Shall I")
        terminal.wait(lambda: runs(project)[0]["output"] == "Shall I?")
        send(terminal, "Do so")
        terminal.wait(model.hanging.is_set)
        terminal.press("Escape")
        terminal.see("again to interrupt")
        terminal.press("Escape")
        terminal.wait(lambda: runs(project)[0]["status"] == "proposed")
        assert project.patchbay("reject").returncode == 0
    assert prompts(project) == ["Do so", "Raise line 15"] and project.read("a.py").decode() == LINES


@pytest.mark.parametrize("serve", ["'serve'", "'serve', '--stdio'"])
def test_neovim_opens_it_in_a_terminal_of_its_own(project, home, settings, neovim, serve):
    neovim.serve = serve
    project.commit({"a.py": LINES})
    (program := Path(home, "aider")).write_text("#!/bin/sh\nsed -i 's/= 15/= 99/' a.py\n")
    program.chmod(0o755)
    settings(backends={"aider": {"cli_path": str(program)}})
    screen = neovim.start("a.py")
    neovim.command("terminal", "aider")
    screen.see("Enter for later")
    screen.enter("y")
    screen.see("aider changed a.py")
    assert project.changed_lines("patchbay/main") == ["-line_15 = 15", "+line_15 = 99"]
