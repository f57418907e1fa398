"""Completion, logging in and the bug report."""

import json
import subprocess
from pathlib import Path

import pytest

import patchbay
from support.terminal import Terminal

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["refine", "reject", "reopen", "rewind"]),
        ("accept --b", ["--branch"]),
        ("edit --backend cod", ["codex"]),
        ("edit a", ["a.py"]),
        ("setup ne", ["neovim"]),
    ],
)
def test_bash_completes(call, typed, offered):
    words = ["patchbay", *typed.split()]
    script = f"""{call("setup", "bash")[1]}
        COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1} COMP_LINE="{" ".join(words)}"
        $(complete -p patchbay | sed 's/.*-F //; s/ .*//'); echo "${{COMPREPLY[@]}}"
    """
    assert sorted(subprocess.run(["bash"], input=script, text=True, capture_output=True).stdout.split()) == offered


@pytest.fixture
def codex(home, configure):
    (program := home / "codex").write_text(f'#!/bin/sh\necho "$@" in "$PWD" > {home}/called\n')
    program.chmod(0o755)
    configure(f'backends.codex.cli_path = "{program}"')
    return home / "called"


def test_an_agents_own_login_runs_outside_the_project(call, codex, home):
    assert call("login", "codex", "--revoke")[0] == 0
    assert codex.read_text() == f"logout in {home}/.local/state/patchbay\n"
    assert "patchbay install opencode" in call("login", "opencode")[2]
    assert "Name what to log in to" in call("login")[2]


@pytest.mark.parametrize("words", [("acp", "--login"), ("--login",)])
def test_an_acp_editor_can_run_the_login_either_way(project, codex, words):
    with Terminal(project.root, *words) as terminal:
        terminal.see("Which agent?")
        terminal.enter("codex")
        assert terminal.program.wait(20) == 0
    assert codex.read_text().startswith("login in ")


def test_a_bug_report_has_facts_and_nothing_private(call, configure, project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "private-key")
    configure('budget_usd = 2\nverify.command = "false private"\nverify.attempts = 1\nmodel = "private-model"')
    project.commit({"private.py": "private = 1\n"})
    run = json.loads(call("edit", "-m", "private", "--json", "--backend", "shell:echo private >> private.py")[1])
    frames = '  File "/private/app.py", line 3, in private\n  File "/private/patchbay/runs/solve.py", line 7, in f\n'
    with open(run["log"], "a") as log:
        log.write(f"\nTraceback (most recent call last):\n{frames}    private()\nKeyError: 'private'\n")
    status, written, _ = call("doctor", "--report")
    assert status == 0 and "private" not in written and str(project.root) not in written
    report = json.loads(written.split("```")[1].removeprefix("json"))
    assert (report["patchbay"], report["crashes"]) == (patchbay.__version__, ["KeyError in runs/solve.py:7"])
    assert report["settings"].items() >= {"budget_usd": 2, "sandbox": "none", "verify.command": "set"}.items()
    assert report["runs"][0].items() >= {"backend": "shell", "status": "proposed", "check": "failed"}.items()


def test_a_bug_report_is_written_although_the_settings_are_broken(call, configure):
    configure("private = = 1")
    assert json.loads(call("doctor", "--report", "--json")[1])["settings"] == "cannot be read"


def test_the_extension_and_the_changelog_have_the_packages_version():
    assert json.loads((ROOT / "client-vscode/package.json").read_text())["version"] == patchbay.__version__
    assert f"\n## {patchbay.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()
